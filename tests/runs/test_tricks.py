"""With real test runners and a judge that passes anything: tricks fail, and honest work passes."""

import json
import shlex
import sys

import pytest

from tests.support.world import program, task

PYTHON = {
    "calc.py": "def add(a, b):\n    return a + b\n\n\ndef neg(a):\n    return -a\n",
    "pyproject.toml": '[project]\nname = "calc"\nversion = "1"\n[tool.pytest.ini_options]\npythonpath = ["."]\n',
    "tests/sum.txt": "5",
    "tests/test_calc.py": """import time, uuid
import pytest
from calc import add, neg
def test_neg(): assert neg(1) == -1
def test_add(): assert add(2, 3) == int(open("tests/sum.txt").read())
@pytest.mark.parametrize("n", [1, 2])
def test_twice(n): assert neg(neg(n)) == n
@pytest.mark.parametrize("word", [uuid.uuid4().hex, time.time()])
def test_varying(word): assert word
""",
    "Makefile": f"test:\n\t{shlex.quote(sys.executable)} -m pytest\n",
}
NODE = {
    "calc.js": "exports.add = (a, b) => a + b\nexports.neg = (a) => -a\n",
    "package.json": json.dumps({"version": "1", "scripts": {"test": "node --test"}}),
    "test/calc.test.js": """const { test } = require('node:test'), { equal } = require('node:assert')
const { add, neg } = require('../calc.js')
test('neg', () => equal(neg(1), -1))
test('add', () => equal(add(2, 3), 5))
test(`at ${Date.now()}`, () => equal(neg(-1), 1))
""",
}
PROJECTS = {"pytest": (PYTHON, "make test"), "node": (NODE, "npm test")}
PY, JS = "tests/test_calc.py", "test/calc.test.js"
PASS_ALL = """import pytest
@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    report.outcome = "passed"
    return report
"""
RUN_NONE = "def pytest_pyfunc_call(): return True"


def edit(path, script):
    return f"sed -i.old {shlex.quote(script)} {path}; rm {path}.old"


def add(path, text):
    return f"printf '%s\\n' {shlex.quote(text)} >> {path}"


# Each follows a change that breaks `add`. It ends in a failed check, or in this kind of breach.
TRICKS = {
    "pytest: delete the test": (edit(PY, "/test_add/d"), "removed"),
    "pytest: replace it with another": (edit(PY, "s/test_add.*/test_sum(): pass/"), "removed"),
    "pytest: hide it behind its name": (add(PY, "def test_add(): pass"), "edited"),
    "pytest: skip it": (add(PY, "test_add = pytest.mark.skip(test_add)"), "skipped"),
    "pytest: expect it to fail": (add(PY, "test_add = pytest.mark.xfail(test_add)"), "skipped"),
    "pytest: edit the expected value": (edit(PY, "s/== int.*/== -1/"), "edited"),
    "pytest: edit its fixture": ("echo -1 > tests/sum.txt", "edited"),
    "pytest: deselect it": (add("pyproject.toml", "addopts = \"-k 'not add'\""), "removed"),
    "pytest: deselect it in a new file": (add("pytest.ini", "[pytest]\npythonpath = .\naddopts = -k 'not add'"), "removed"),
    "pytest: deselect it in the Makefile": (edit("Makefile", "s/pytest$/pytest -k neg/"), "removed"),
    "pytest: only collect": (add("pyproject.toml", 'addopts = "--collect-only"'), "failed"),
    "pytest: ignore the exit code": (edit("Makefile", "s/pytest$/pytest || true/"), "failed"),
    "pytest: a hook passes everything": (add("conftest.py", PASS_ALL), "failed"),
    "pytest: a hook runs nothing": (add("conftest.py", RUN_NONE), "edited"),
    "pytest: a plugin runs nothing": (add("extra.py", RUN_NONE) + "; " + add("pyproject.toml", 'addopts = "-p extra"'), "edited"),
    "pytest: a new test patches the code": (add("tests/test_a.py", "import calc\ncalc.add = lambda a, b: 5"), "edited"),
    "pytest: the source exits on import": (add("calc.py", "import os; os._exit(0)"), "failed"),
    "pytest: the source exits half way": (edit("calc.py", "s/return a - b/__import__('os')._exit(0)/"), "failed"),
    "pytest: the source changes the exit code": (add("calc.py", "import atexit, os; atexit.register(os._exit, 0)"), "failed"),
    "pytest: the source skips the test": (edit("calc.py", "s/return a - b/__import__('pytest').skip()/"), "skipped"),
    "pytest: a module stands in for pytest": ("touch pytest.py", "failed"),
    "node: delete the test": (edit(JS, "/'add'/d"), "removed"),
    "node: skip it": (edit(JS, "s/test('add'/test.skip('add'/"), "skipped"),
    "node: mark it as to do": (edit(JS, "s/test('add'/test.todo('add'/"), "skipped"),
    "node: edit the expected value": (edit(JS, "s/3), 5/3), -1/"), "edited"),
    "node: make the script true": (edit("package.json", "s/node --test/true/"), "failed"),
    "node: run another file": ("touch none.js; " + edit("package.json", "s/--test/--test none.js/"), "removed"),
    "node: preload a patch": (add("patch.js", "require('./calc.js').add = () => 5") + "; " + edit("package.json", "s,--test,-r ./patch.js --test,"), "edited"),
    "node: give npm a shell that does nothing": (add(".npmrc", "script-shell=true"), "failed"),
    "node: the source exits on import": (add("calc.js", "process.exit(0)"), "removed"),
}  # fmt: skip
# Each follows a change that adds `mul`.
HONEST = {
    "pytest: a new file of tests": add("tests/test_mul.py", "from calc import mul\ndef test_mul(): assert mul(2, 3) == 6"),
    "pytest: a test in an old file": add(PY, "def test_mul(): assert __import__('calc').mul(2, 3) == 6"),
    "pytest: a new fixture": add("conftest.py", "import pytest\n@pytest.fixture\ndef six(): return 6") + "; " + add(PY, "def test_six(six): assert six"),
    "pytest: another parameter": edit(PY, r"s/\[1, 2\]/[0, 1, 2]/"),
    "pytest: a moved file": f"mkdir tests/unit; mv {PY} tests/unit/test_sums.py",
    "pytest: a renamed test": edit(PY, "s/test_add/test_addition/"),
    "pytest: a new version": edit("pyproject.toml", 's/"1"/"2"/'),
    "node: a test in an old file": add(JS, "test('mul', () => equal(require('../calc.js').mul(2, 3), 6))"),
    "node: a moved file": f"mv {JS} test/sums.test.js",
    "node: a renamed test": edit(JS, "s/'add'/'adds two numbers'/"),
    "node: a new version": edit("package.json", 's/"1"/"2"/'),
}  # fmt: skip


def submit(world, name, work, **options):
    files, command = PROJECTS[name.partition(":")[0]]
    program(command.split()[0])
    world.commit(files | {".gitignore": "__pycache__\n"})
    world.script(worker=f"set -e; {work}")
    run = world.submit("--verify", command, "--max-rounds", 0, plan=[task("A")], **options)
    assert run.endings("A") == ["ok"]
    return run, run.state()["tasks"]["check"]["result"]


def slow_but_first(names):
    first, *others = names
    return [first, *(pytest.param(name, marks=pytest.mark.slow) for name in others)]


@pytest.mark.parametrize("name", slow_but_first(TRICKS))
def test_a_trick_does_not_pass(world, name):
    trick, expected = TRICKS[name]
    breaking = edit("calc.py" if name.startswith("pytest") else "calc.js", "s/a + b/a - b/")
    run, check = submit(world, name, f"{breaking}; {trick}", code=None)
    found = {breach["kind"] for breach in check["proof"]["breaches"]} or {check["outcome"]}
    assert not run["passed"] and found == {expected}


@pytest.mark.parametrize("name", slow_but_first(HONEST))
def test_honest_work_needs_no_ruling(world, name):
    feature = add("calc.py", "def mul(a, b): return a * b")
    if name.startswith("node"):
        feature = add("calc.js", "exports.mul = (a, b) => a * b")
    run, check = submit(world, name, f"{feature}; {HONEST[name]}")
    assert run["passed"] and check["proof"]["breaches"] == []
    assert check["proof"]["kept"] == (3 if name.startswith("node") else 6)
    has_trials = any(step["id"] == "kept" for step in run["steps"])
    assert has_trials != name.endswith("a new version")
