"""The demo's project and job."""

import shlex
import sys
import tempfile
from pathlib import Path

from kanban.engine.submit import Request
from kanban.system import posix
from kanban.workspace.git import Git

JOB = """\
Demo with no model: word counts and slugs

Add `count_words` and `slugify` to the textkit package, each with tests, export them from the
package, and document them in the README."""

FILES = {
    "README.md": "# textkit\n\nSmall helpers for text.\n",
    "textkit/__init__.py": 'from textkit.case import shout\n\n__all__ = ["shout"]\n',
    "textkit/case.py": 'def shout(text):\n    return text.upper() + "!"\n',
    "tests/__init__.py": "",
    "tests/test_case.py": (
        "import unittest\n\nfrom textkit import shout\n\n\n"
        "class Case(unittest.TestCase):\n"
        '    def test_shout(self):\n        self.assertEqual(shout("hi"), "HI!")\n'
    ),
}


def create() -> Request:
    folder = Path(tempfile.mkdtemp(prefix="kanban-demo-"))
    project = folder / "textkit"
    for name, text in FILES.items():
        (project / name).parent.mkdir(parents=True, exist_ok=True)
        (project / name).write_text(text)
    git = Git(project)
    git("-c", "init.defaultBranch=main", "init", "--quiet")
    git("add", "--all")
    git("commit", "--quiet", "--message", "Start textkit")

    agent = folder / "scripted-agent"
    agent.write_text(
        f'#!/bin/sh\nexec {shlex.join(posix.python_module("kanban.demo.agent"))} "$@"\n'
    )
    agent.chmod(0o755)
    python = shlex.quote(sys.executable)
    # Every setting that could change the story is given, whatever the user's config says.
    flags = {
        "codex_bin": str(agent),
        "verify": [f"{python} -m unittest -q"],
        "setup": "",
        "copy": [],
    }
    flags |= {
        "worker_sandbox": "workspace-write",
        "max_parallel": "3",
        "max_retries": "1",
        "max_rounds": "3",
    }
    flags |= dict.fromkeys(("in_place", "apply", "plan_approval"), "false")
    return Request(JOB, str(project), flags=flags)
