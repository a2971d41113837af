"""Runs the commands of docs/tutorial.md, with the real Codex and a scripted model."""

import json
import re
import subprocess
import sys
from pathlib import Path

from tests.support.mock_model import MockModel, codex_program, prompt_of

PAGE = Path(__file__).parents[2] / "docs" / "tutorial.md"
SHOWN_ID = "3fa9c1"


def work(body, test, text, count):
    """A worker's command, which replaces the function's body and adds a test."""
    code = f"def count_words(text):\n    return {body}\n"
    case = f'\n    def {test}(self):\n        self.assertEqual(count_words("{text}"), {count})\n'
    return {"shell": f"printf '{code}' > words.py; printf '{case}' >> tests/test_words.py"}


def answer(**fields):
    return {"message": json.dumps(fields)}


def model(request):
    prompt = prompt_of(request)
    has_worked = request["input"][-1].get("type") == "function_call_output"
    is_revised = "hyphenated" in prompt
    if prompt.startswith("You are the planner"):
        name = "Ignore repeated spaces in count_words"
        return answer(tasks=[{"id": "fix-spaces", "name": name, "prompt": f"{name}, with a test."}])
    if prompt.startswith("You are the judge"):
        summary = "count_words does what was asked, and new tests cover the change."
        return answer(verdict="passed", summary=summary, commitMessage="Fix how words are counted")
    if has_worked:
        return answer(outcome="done", summary="Changed count_words, and added a test.")
    if is_revised:
        return work('len(text.replace("-", " ").split())', "test_hyphen", "well-known", 2)
    return work("len(text.split())", "test_repeated_spaces", "hello   world", 2)


def test_the_tutorials_commands_land_a_proved_change(world):
    world.env["KANBAN_CODEX_BIN"] = codex_program()
    world.env["PATH"] = f"{Path(sys.executable).parent}:{world.env['PATH']}"
    page, project, printed = PAGE.read_text("utf-8"), world.root / "words", ""
    with MockModel(model) as mock:
        mock.configure(world.home / ".codex")
        for commands in re.findall(r"```sh\n(.*?)```", page, re.S):
            for run in world.runs_dir.glob("run_*"):
                commands = commands.replace(SHOWN_ID, run.name[-6:])
            done = subprocess.run(
                ["sh", "-ec", commands],
                cwd=project if project.exists() else world.root,
                env=world.env,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                encoding="utf-8",
            )
            print(commands, done.stdout, sep="\n")  # with -s, the output to show on the page
            assert done.returncode == 0
            printed += done.stdout

    assert (
        world.git("log", "-1", "--format=%an: %s", cwd=project) == "Test: Fix how words are counted"
    )
    assert world.git("status", "--porcelain", cwd=project) == ""
    assert 'replace("-", " ")' in (project / "words.py").read_text()
    shown = re.findall(r"^  ✓  (.*)", page, re.M)
    assert shown
    assert [line for line in shown if line not in printed] == []
