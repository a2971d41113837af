"""What is proposed for a project's files, and what a test runner's output says."""

import json

import pytest

from kanban.workspace.detect import proposals
from kanban.workspace.detect.counting import ran_tests
from kanban.workspace.detect.project import Proposal

PLAIN_TEST = "def test_it():\n    pass\n"
TEST_CASE = "import unittest\nclass It(unittest.TestCase):\n    def test_it(self): pass\n"
PIP = "python3 -m venv .venv && .venv/bin/pip install -q"


def package(scripts, **fields):
    return json.dumps({"scripts": scripts, "devDependencies": {"x": "1"}, **fields})


def workflow(*steps, on="pull_request"):
    steps = [{"run": step} if isinstance(step, str) else step for step in steps]
    return {".github/workflows/ci.yml": json.dumps({"on": on, "jobs": {"a": {"steps": steps}}})}


@pytest.fixture
def detect(tmp_path, monkeypatch):
    def found(files, programs=("uv", "poetry", "pnpm")):
        monkeypatch.setenv("PATH", str(tmp_path / ".bin"))
        for name, text in (files | {f".bin/{program}": "" for program in programs}).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
            (tmp_path / name).chmod(0o755)
        return proposals(tmp_path)

    return found


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({}, [("", [])]),
        (
            {"package.json": package({"test": "vitest"}), "package-lock.json": ""},
            [("npm ci", ["npm test"])],
        ),
        (
            {
                "package.json": package({"test": "jest"}),
                "yarn.lock": "",
                ".yarnrc.yml": "",
                "node_modules/x": "",
            },
            [("", ["npm test"]), ("yarn install --immutable", ["yarn test"])],
        ),
        (
            {"package.json": package({"test": 'echo "Error: no test specified" && exit 1'})},
            [("npm install --no-package-lock", [])],
        ),
        (
            {
                "package.json": '{"private": true}',
                "pnpm-lock.yaml": "",
                "pnpm-workspace.yaml": "packages:\n  - 'packages/**'\n",
                "packages/a/package.json": package({"test": "vitest"}),
            },
            [("pnpm install --frozen-lockfile", ["pnpm -r test"])],
        ),
        (
            {
                "pyproject.toml": "[dependency-groups]\ntests = ['pytest']\ndocs = []",
                "uv.lock": "",
                ".venv/pyvenv.cfg": "",
                "tests/test_a.py": PLAIN_TEST,
            },
            [
                ("", ["uv run --no-sync python -m pytest"]),
                ("uv sync --frozen --group=tests", ["uv run --no-sync python -m pytest"]),
            ],
        ),
        (
            {"pyproject.toml": "[tool.pytest.ini_options]", "poetry.lock": ""},
            [
                ("", ["poetry run python -m pytest"]),
                (
                    "POETRY_VIRTUALENVS_IN_PROJECT=true poetry install --all-extras",
                    ["poetry run python -m pytest"],
                ),
            ],
        ),
        (
            {
                "pyproject.toml": "[project.optional-dependencies]\ntest = []\ndocs = []",
                "src/a/__init__.py": "",
                "venv/pyvenv.cfg": "",
                "test_a.py": PLAIN_TEST,
            },
            [
                ("", ["PYTHONPATH=src venv/bin/python -m pytest"]),
                (f"{PIP} -e '.[test]' pytest", [".venv/bin/python -m pytest"]),
            ],
        ),
        (
            {
                "tox.ini": "[testenv]\ndeps =\n  six>=1\n  py27: mock\ncommands = {envpython} -m pytest -q {posargs:checks}"
            },
            [
                ("", ["python3 -m pytest -q checks"]),
                (f"{PIP} 'six>=1' pytest", [".venv/bin/python -m pytest -q checks"]),
            ],
        ),
        (
            {"tox.ini": "[testenv]\ncommands = coverage run -m django test --settings=s {posargs}"},
            [("", ["python3 -m django test --settings=s"])],
        ),
        ({"runtests.py": "", "tests/test_a.py": TEST_CASE}, [("", ["python3 runtests.py"])]),
        ({"manage.py": "", "app/tests.py": TEST_CASE}, [("", ["python3 manage.py test"])]),
        (
            {"manage.py": "", "tox.ini": "[pytest]"},
            [("", ["python3 -m pytest"]), (f"{PIP} pytest", [".venv/bin/python -m pytest"])],
        ),
        (
            {
                "pyproject.toml": "[tool.uv.workspace]\nmembers = ['packages/*']",
                "uv.lock": "",
                "packages/a/tests/test_a.py": PLAIN_TEST,
            },
            [("uv sync --frozen --all-packages", ["uv run --no-sync python -m pytest"])],
        ),
        (
            {"pyproject.toml": "[dependency-groups]\ndev = []\ndocs = []", "test_a.py": PLAIN_TEST},
            [
                ("", ["python3 -m pytest"]),
                (
                    f"{PIP} 'pip>=25.1' && .venv/bin/pip install -q --group dev pytest",
                    [".venv/bin/python -m pytest"],
                ),
            ],
        ),
        (
            {
                "pyproject.toml": "[tool.poetry.group.test.dependencies]\nsix = '*'\nours = {path = 'ours'}",
                "test_a.py": PLAIN_TEST,
            },
            [("", ["python3 -m pytest"]), (f"{PIP} six pytest", [".venv/bin/python -m pytest"])],
        ),
        (
            {"gradlew": ""},
            [("", ["./gradlew test"]), ("./gradlew testClasses", ["./gradlew test"])],
        ),
        ({"tests/test_a.py": TEST_CASE}, [("", ["python3 -m unittest discover -s tests"])]),
        (
            {"go.mod": "", "Cargo.toml": "[workspace]", "Makefile": "test:"},
            [
                ("", ["cargo test --workspace", "go test ./..."]),
                ("cargo fetch && go mod download", ["cargo test --workspace", "go test ./..."]),
            ],
        ),
        ({"Makefile": "test := 1\nall check: x"}, [("", ["make check"])]),
        (
            {"web app/package.json": package({"test": "jest"}), "web app/package-lock.json": ""},
            [("(cd 'web app' && npm ci)", ["cd 'web app' && npm test"])],
        ),
    ],
)
def test_what_is_installed_is_proposed_before_installing(detect, files, expected):
    assert [(each.install, list(each.tests)) for each in detect(files)] == expected


def test_ci_gives_the_linters_but_none_that_rewrites_files_or_needs_its_variables(detect):
    files = workflow(
        "uv run --group mypy mypy src/*.py && ruff format .\nruff format \\\n  --check .",
        "ruff check --fix\nflake8 $FILES\npip install black\ncd docs && pylint .",
        {"run": "pyright", "continue-on-error": True},
        {"run": "isort --check .", "working-directory": "other"},
        {"uses": "astral-sh/ruff-action@v3"},
        "make requirements lint publish",
    )
    files |= {"setup.py": "", ".venv/pyvenv.cfg": "", "Makefile": "lint:\npublish:\n"}
    assert detect(files)[0].linters == (
        ".venv/bin/mypy src/*.py",
        ".venv/bin/ruff format --check .",
        ".venv/bin/ruff check",
        'PATH="$PWD/.venv/bin:$PATH" make lint',
    )


def test_a_tox_environment_that_ci_names_gives_its_commands(detect):
    toml = """[tool.tox.env_run_base]
commands = [["pytest", "--basetemp={env_tmp_dir}", {replace = "posargs", default = []}]]
[tool.tox.env.typing]
commands = [["mypy", "--strict"]]
[tool.tox.env.other]
commands = [["pylint"]]"""
    found = detect({"pyproject.toml": toml} | workflow("uv run tox run -e typing"))[0]
    assert (found.tests, found.linters) == (("python3 -m pytest",), ("mypy --strict",))


def test_a_build_is_set_up_only_if_ci_runs_it_before_the_tests(detect):
    scripts = {"build": "tsc", "test": "jest", "lint": "eslint .", "lint:fix": "eslint --fix"}
    files = {"package.json": package(scripts)}
    found = detect(
        files | workflow("npm run lint:fix\nnpm run -s lint", "npm run build", "npm test")
    )
    assert (found[0].setup, found[0].linters) == ("npm run build", ("npm run lint",))
    assert detect(files | workflow("npm test", "npm run build"))[0].setup == ""
    assert detect(files | workflow("npm run build", "npm test", on="release"))[0].setup == ""


@pytest.mark.parametrize(
    "text", ["\0{[", "[1]", "on: push\njobs: [1]", '{"workspaces": ["/"]}', "tool = 1"]
)
def test_malformed_files_propose_nothing(detect, text):
    names = "package.json pyproject.toml tox.ini setup.cfg pnpm-workspace.yaml .gitlab-ci.yml"
    files = dict.fromkeys([*names.split(), ".github/workflows/a.yml", "Makefile/a"], text)
    assert detect(files) == [Proposal()]


@pytest.mark.parametrize(
    ("output", "expected"),
    [
        ("==== 1 failed, 20 passed in 0.12s ====", True),
        ("==== no tests ran in 0.01s ====", False),
        ("3 skipped, 1 warning in 0.01s", False),
        ("==== 2 errors in 0.30s ====", None),
        ("python3: No module named pytest", None),
        ("Ran 0 tests in 0.000s\n\nOK", False),
        ("Ran 1 test in 0.000s\n\nOK", True),
        ("      Tests  12 passed (12)", True),
        ("Tests:       2 skipped, 3 passed, 5 total", True),
        ("No tests found, exiting with code 0", False),
        ("  0 passing (1ms)", False),
        ("  10 passing (1ms)", True),
        ("# tests 0\n# pass 0\n# fail 0", False),
        ("test result: ok. 0 passed; 0 failed\ntest result: ok. 4 passed; 0 failed", True),
        ("test result: ok. 0 passed; 0 failed", False),
        ("?   \tx/a\t[no test files]\nok  \tx/b\t0.01s", True),
        ("?   \tx/a\t[no test files]\nok  \tx/b\t0.01s [no tests to run]", False),
        ("?   \tx/a\t[no test files]\nFAIL\tx/b [setup failed]", None),
        ("make: 'test' is up to date.", False),
        ("make: Nothing to be done for 'all'.\nall 12 cases are fine", None),
    ],
)
def test_output_tells_whether_tests_ran(output, expected):
    assert ran_tests(output) is expected
