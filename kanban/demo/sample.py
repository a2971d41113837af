"""The demo's project and job."""

import os
import shlex
import shutil
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import asdict

from kanban.config.teams import Staff
from kanban.core.model.settings import Settings
from kanban.core.model.team import BUILT_IN_ROLES, Lane, Role, Team
from kanban.operations.caller import Caller
from kanban.operations.submit import NewRun, create
from kanban.sandbox import choice
from kanban.store.layout import RunDir
from kanban.system import posix
from kanban.workspace.git import Git

JOB = """\
Add `count_words` and `slugify` to the textkit package, each with tests, export them from the
package, and document them in the README."""


class Scenario(NamedTuple):
    """One way that the job can go."""

    label: str
    variant: str = "none"  # what the scripted agent does differently
    pace: float = 0.5  # seconds for each of the agent's steps
    plan_approval: bool = False


SCENARIOS = (
    Scenario("word counts and slugs"),
    Scenario("a worker that needs an answer", "question", 0.1),
    Scenario("a judge who is never satisfied", "strict", 0.1),
    Scenario("a plan to approve first", pace=1, plan_approval=True),
    Scenario("a careful judge", "slow-judge", 0.1),
    Scenario("slow workers, side by side", pace=6),
    Scenario("a planner that reads everything", "slow-planner", 3),
)

FILES = {
    "README.md": "# textkit\n\nSmall helpers for text.\n",
    "textkit/__init__.py": 'from textkit.case import shout\n\n__all__ = ["shout"]\n',
    "textkit/case.py": 'def shout(text):\n    """In capitals."""\n    return text.upper() + "!"\n',
    "tests/__init__.py": "",
    "tests/test_case.py": (
        "import unittest\n\nfrom textkit import shout\n\n\n"
        "class Case(unittest.TestCase):\n"
        '    def test_shout(self):\n        self.assertEqual(shout("hi"), "HI!")\n'
    ),
    "tests/test_style.py": (
        "import unittest\n\nimport textkit\n\n\n"
        "class Style(unittest.TestCase):\n"
        "    def test_docstrings(self):\n        for name in textkit.__all__:\n"
        '            self.assertTrue(getattr(textkit, name).__doc__, f"{name} has no docstring")\n'
    ),
}


class Sample:
    def __init__(self) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="kanban-demo-"))
        self.project = self.folder / "textkit"
        for name, text in FILES.items():
            (self.project / name).parent.mkdir(parents=True, exist_ok=True)
            (self.project / name).write_text(text)
        git = Git(self.project)
        git("-c", "init.defaultBranch=main", "init", "--quiet")
        git("add", "--all")
        git("commit", "--quiet", "--message", "Start textkit")

    def agent(self, scenario: Scenario) -> Path:
        path = self.folder / f"scripted-agent-{SCENARIOS.index(scenario) + 1}"
        pace = os.environ.get("KANBAN_DEMO_PACE") or str(scenario.pace)
        command = shlex.join(posix.python_module("kanban.demo.agent", scenario.variant, pace))
        path.write_text(f'#!/bin/sh\nexec {command} "$@"\n')
        path.chmod(0o755)
        return path

    def create_run(self, caller: Caller, scenario: Scenario) -> RunDir:
        """It gives every setting, so that the user's config cannot change the scenario."""
        flags = asdict(Settings()) | {
            "verify": [f"{_python()} -m unittest -q"],
            "sandbox": choice.choose(caller.index.runs_dir).kind != "none",  # its code is our own
            "plan_approval": scenario.plan_approval,
        }
        roles = {name: Role(lanes=("scripted",)) for name in BUILT_IN_ROLES}
        staff = Staff(Team({"scripted": Lane("codex", str(self.agent(scenario)))}, roles), {})
        label = f"Demo, no model: {scenario.label}"
        request = NewRun(task=JOB, workspace=str(self.project), label=label, settings=flags)
        return create(caller, request, staff).directories[0]


def _python() -> str:
    """This interpreter, by its short name if that is on the PATH."""
    found = shutil.which("python3")
    is_same = found and os.path.samefile(found, sys.executable)
    return "python3" if is_same else shlex.quote(sys.executable)
