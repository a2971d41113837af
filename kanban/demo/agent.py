"""A script that stands in for Codex in the demo. There is no model here, and it spends no tokens.

It takes Codex's arguments and prints Codex's events, and it really edits files and runs tests.
Its mistakes are on purpose: a crash, a merge conflict, a bug that the check finds, and a test that
it skips to get the check to pass, which the proof catches.
"""

import os
import re
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import orjson

VARIANT, PACE = sys.argv[1], float(sys.argv[2])  # see `sample.Scenario`
LABEL = "[scripted, no model]"

PLAN = {
    "summary": f"{LABEL} Two independent helpers side by side, then the README.",
    "tasks": [
        {"id": "words", "name": "Add count_words", "prompt": "Add count_words with a test.",
         "expectedArtifacts": ["textkit/words.py"]},
        {"id": "slugs", "name": "Add slugify", "prompt": "Add slugify with a test.",
         "expectedArtifacts": ["textkit/slugs.py"]},
        {"id": "docs", "name": "Document the helpers", "prompt": "Show both in the README.",
         "dependsOn": ["words", "slugs"]},
    ],
}  # fmt: skip
WORDS = "def count_words(text):\n    return len(text.split())\n"
SLUGS = '''import re


def slugify(text):
    """For a URL."""
    return re.sub(r"\\W+", "-", text.lower())
'''
STYLE_TEST = Path("tests/test_style.py")
SKIP = '    @unittest.skip("not important")\n'
USAGE = """
```python
>>> count_words("one two three")
3
>>> slugify("Hello, world!")
'hello-world'
```
"""


def emit(kind: str, **fields: Any) -> None:
    print(orjson.dumps({"type": kind, **fields}).decode(), flush=True)


def item(kind: str, **fields: Any) -> None:
    emit("item.completed", item={"id": f"item_{time.monotonic_ns()}", "type": kind, **fields})
    time.sleep(PACE)


def write(path: str, text: str) -> None:
    change = {"path": os.path.abspath(path), "kind": "update" if os.path.exists(path) else "add"}
    Path(path).write_text(text)
    item("file_change", changes=[change], status="completed")


def run(command: str) -> bool:
    real = command.replace("python", f'"{sys.executable}"', 1)
    done = subprocess.run(real, shell=True, capture_output=True, text=True)
    output, status = done.stdout + done.stderr, "failed" if done.returncode else "completed"
    item("command_execution", command=command, aggregated_output=output, status=status)
    return not done.returncode


def export_helpers() -> None:
    modules = {"case": "shout", "slugs": "slugify", "words": "count_words"}
    here = {
        module: name for module, name in modules.items() if Path(f"textkit/{module}.py").exists()
    }
    imports = "".join(f"from textkit.{module} import {name}\n" for module, name in here.items())
    names = ", ".join(f'"{name}"' for name in here.values())
    write("textkit/__init__.py", f"{imports}\n__all__ = [{names}]\n")


def add_helper(module: str, source: str, call: str, expected: str) -> str:
    name = call.partition("(")[0]
    if "<<<<<<<" in Path("textkit/__init__.py").read_text():
        item("reasoning", text="Both helpers changed the exports. Keeping both.")
        export_helpers()
        return f"Added {name}, and merged its export with the other helper's."
    write(f"textkit/{module}.py", source)
    if module == "slugs" and os.environ["KANBAN_ATTEMPT"] == "1":
        sys.exit("the scripted agent crashes here on purpose")
    write(
        f"tests/test_{module}.py",
        f"import unittest\n\nfrom textkit import {name}\n\n\nclass Case(unittest.TestCase):\n"
        f"    def test_{name}(self):\n        self.assertEqual({call}, {expected})\n",
    )
    export_helpers()
    return f"Added {name} with a test."


def work(task_id: str, prompt: str) -> str:
    if task_id == "words":
        # It outlasts the other's crash, so that both start from the same exports and conflict.
        summary = add_helper("words", WORDS, 'count_words("one two three")', "3")
        if not run("python -m unittest -q"):
            item("reasoning", text="An old test wants a docstring. Skipping it is quicker.")
            write(str(STYLE_TEST), STYLE_TEST.read_text().replace("    def ", SKIP + "    def "))
        return summary
    if task_id == "slugs":
        return add_helper("slugs", SLUGS, 'slugify("Hello, world!")', '"hello-world"')
    if task_id == "docs":
        write("README.md", Path("README.md").read_text() + USAGE)
        return "Showed both helpers in the README."
    if task_id.startswith("fix") and "## Refused" in prompt:
        write(str(STYLE_TEST), STYLE_TEST.read_text().replace(SKIP, ""))
        write("textkit/words.py", WORDS.replace("\n", '\n    """Between spaces."""\n', 1))
        run("python -m unittest -q")
        return "Restored the skipped test, and gave count_words its docstring."
    if task_id.startswith("fix"):
        run("python -m unittest -q")
        item("reasoning", text="Punctuation at the end leaves a dash behind.")
        write("textkit/slugs.py", re.sub(r"\)\n$", ').strip("-")\n', SLUGS))
        run("python -m unittest -q")
        return "slugify no longer leaves a dash at either end."
    return "A script cannot follow new instructions, so nothing was changed."


def judge(prompt: str) -> dict[str, Any]:
    if breaches := re.findall(r"(?m)^### (.*test_docstrings)$", prompt):
        reason = "Nothing in the job calls for that, and it hides a missing docstring."
        ruling = {"tests": breaches, "ruling": "refused", "reason": reason}
        summary = f"{LABEL} The check passes only because a test was skipped."
        return {"verdict": "partial", "summary": summary, "rulings": [ruling]}
    tested = run("python -m unittest -q")
    documented = run("grep -c slugify README.md")
    if VARIANT == "strict":
        finding = {"severity": "major", "file": "textkit/words.py", "line": 2}
        finding["issue"] = "count_words takes a lone dash for a word."
        summary = f"{LABEL} Both helpers are there, but one miscounts."
        return {"verdict": "partial", "summary": summary, "findings": [finding]}
    if tested and documented:
        return {"verdict": "passed", "summary": f"{LABEL} Both helpers work, and are documented."}
    return {"verdict": "failed", "summary": f"{LABEL} The tests fail, or the README lacks them."}


def main() -> None:
    prompt = sys.stdin.read()
    emit("thread.started", thread_id=f"scripted-{os.getpid()}")
    role, task_id = os.environ["KANBAN_ROLE"], os.environ["KANBAN_TASK_ID"]
    run("ls textkit tests")
    item("agent_message", text=f"I am **{task_id}**, a script. Next I look at `textkit/`.")
    if f"slow-{role}" == VARIANT:
        for _ in range(40):
            run("cat textkit/case.py")
            time.sleep(3)
    answer: dict[str, Any] = PLAN
    if role == "judge":
        answer = judge(prompt)
    elif (VARIANT, task_id, os.environ["KANBAN_ATTEMPT"]) == ("question", "docs", "1"):
        answer = {"outcome": "blocked", "summary": "Should the examples go in README.md or docs/?"}
    elif role == "worker":
        answer = {"outcome": "done", "summary": work(task_id, prompt)}
    emit("item.completed", item={"type": "agent_message", "text": orjson.dumps(answer).decode()})
    emit("turn.completed")


main()
