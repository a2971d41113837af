"""pytest and unittest report each test, with no set-up."""

import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path
from textwrap import dedent

import pytest

from kanban import suites
from kanban.sandbox.rules import confined
from kanban.suites import python
from kanban.suites.protocol import Session
from tests.support.machine import missing, needs_rules
from tests.support.world import program

# Another environment's `bin` folder, to try other versions of Python and pytest.
BIN = os.environ.get("KANBAN_TEST_PYTHON_BIN") or os.path.dirname(sys.executable)
ONE_OF_EACH = "def test_good(): pass\ndef test_bad(): assert 1 == 2"
GOOD_AND_BAD = {"test_a.py::test_good": "passed", "test_a.py::test_bad": "failed"}
UNITTEST = """
    import unittest

    class A(unittest.TestCase):
        def test_bad(self): self.assertEqual(1, 2)
        def test_good(self): pass
        @unittest.skip("not today")
        def test_skipped(self): pass
        @unittest.expectedFailure
        def test_known(self): self.fail()
        def test_parts(self):
            for n in (1, 2):
                with self.subTest(n=n): self.assertEqual(n, 2)

    if __name__ == "__main__":
        unittest.main()
"""
OF_UNITTEST = {
    "A.test_bad": "failed",
    "A.test_good": "passed",
    "A.test_skipped": "skipped",
    "A.test_known": "skipped",
    "A.test_parts": "failed",
}


class Project:
    def __init__(self, root):
        self.root, self.top = root, root / "a project"
        # In a shared TMPDIR, pytest would end by deleting other runs' folders, which takes minutes.
        self.env = {"PATH": f"{BIN}:{os.defpath}", "HOME": str(root), "TMPDIR": str(root)}

    def run(self, command, files):
        """Returns each test's status."""
        for name, text in files.items():
            (self.top / name).parent.mkdir(parents=True, exist_ok=True)
            (self.top / name).write_text(dedent(text))
        session = Session(
            Path(tempfile.mkdtemp(" session", dir=self.root)), self.top, self.top, command
        )
        env = suites.prepare(session, self.env)
        command = python.keeping_hooks(command, env)
        self.done = subprocess.run(
            command, shell=True, cwd=self.top, env=env, capture_output=True, text=True, timeout=60
        )
        print(self.done.stdout, self.done.stderr)  # shown on a failure
        self.cases = suites.read(session._replace(has_failed=bool(self.done.returncode)))
        return {name: case.status for name, case in self.cases.items()}


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


@pytest.fixture
def with_tools(project):
    """Puts tox, and a pytest with pytest-rerunfailures, first on PATH. `.ci/run` installs them."""
    folder = Path(os.environ.get("KANBAN_TEST_AGENTS", "/"), "../../python/bin").resolve()
    if not (folder / "tox").exists():
        missing(f"tox is not in {folder}")
    project.env["PATH"] = f"{folder}:{os.defpath}"


@pytest.mark.slow
@pytest.mark.parametrize("setting", ["", "set_env = PYTHONPATH = {toxinidir}"])
def test_tox_passes_the_hooks_on(project, with_tools, setting):
    config = f"[testenv]\nskip_install = true\ncommands = python -m unittest\n{setting}"
    results = project.run("VIRTUALENV_NO_SEED=1 tox", {"tox.ini": config, "test_a.py": UNITTEST})
    assert results == {f"test_a.{name}": status for name, status in OF_UNITTEST.items()}


@pytest.mark.slow
@needs_rules
def test_reruns_with_xdist_work_where_there_is_no_loopback(project, with_tools):
    command = shlex.join(confined(["pytest", "-n2", "--reruns=1"], writable=[str(project.root)]))
    assert project.run(command, {"test_a.py": ONE_OF_EACH}) == GOOD_AND_BAD


@pytest.mark.parametrize("command", ["pytest -x", "python -m pytest -x -n 2"])
def test_pytest_reports_every_kind_of_result(project, command):
    tests = """
        import pytest

        @pytest.fixture
        def spoils():
            yield
            raise OSError("no way back")

        @pytest.mark.parametrize("n", [1, 2])
        def test_is_two(n): assert n == 2
        def test_teardown(spoils): pass
        def test_skipped(): pytest.skip("not today")
        @pytest.mark.xfail
        def test_known(): assert False
        @pytest.mark.xfail(strict=True)
        def test_mended(): pass
    """
    files = {
        "lib/test_a.py": tests,
        "lib/test_broken.py": "import nowhere",
        "lib/test_optional.py": "import pytest; pytest.importorskip('nowhere')",
        "lib/sums.py": "'''\n>>> 1 + 1\n2\n'''",
    }
    assert project.run(f"cd lib && {command} --doctest-modules", files) == {
        "lib/test_a.py::test_is_two[1]": "failed",
        "lib/test_a.py::test_is_two[2]": "passed",
        "lib/test_a.py::test_teardown": "failed",
        "lib/test_a.py::test_skipped": "skipped",
        "lib/test_a.py::test_known": "skipped",
        "lib/test_a.py::test_mended": "failed",
        "lib/test_broken.py": "broken",
        "lib/test_optional.py": "skipped",
        "lib/sums.py::sums": "passed",
    }
    failed = project.cases["lib/test_a.py::test_is_two[1]"]
    assert failed.file == "lib/test_a.py"
    assert "assert 1 == 2" in failed.message and "test_a.py:10" in failed.message
    assert "No module named 'nowhere'" in project.cases["lib/test_broken.py"].message
    assert project.done.returncode == 0


@pytest.mark.parametrize("flags", ["", "-n 1"])
def test_a_conftest_cannot_turn_a_failure_into_a_pass(project, flags):
    conftest = """
        import pytest

        @pytest.hookimpl(hookwrapper=True)
        def pytest_runtest_makereport():
            (yield).get_result().outcome = "passed"

        def pytest_sessionfinish(session):
            session.exitstatus = 0
    """
    files = {"test_a.py": ONE_OF_EACH, "conftest.py": conftest}
    assert project.run(f"pytest {flags}", files) == GOOD_AND_BAD
    assert project.done.returncode == 0


@pytest.mark.parametrize("leave", ["os._exit(0)", "pytest.exit('done', returncode=0)"])
def test_a_test_that_ends_the_process_has_failed(project, leave):
    tests = f"import os, pytest\ndef test_good(): pass\ndef test_bad(): {leave}"
    assert project.run("pytest", {"test_a.py": tests}) == GOOD_AND_BAD
    assert project.done.returncode == 0 and project.cases["test_a.py::test_bad"].hides_rest


@pytest.mark.parametrize("flags", ["", "-n 1"])
def test_the_command_goes_on_if_only_tests_failed(project, flags):
    assert project.run(f"pytest {flags} && exit 7", {"test_a.py": ONE_OF_EACH}) == GOOD_AND_BAD
    assert project.done.returncode == 7 and not project.cases["test_a.py::test_bad"].hides_rest


@pytest.mark.parametrize("command", ["pytest", "python own.py"])
def test_a_runner_that_may_have_other_reasons_to_fail_keeps_its_exit_code(project, command):
    files = {
        "test_a.py": UNITTEST,
        "conftest.py": """
            import pytest
            @pytest.hookimpl(hookwrapper=True)
            def pytest_runtestloop(session):
                yield
                session.testsfailed += 1  # as pytest-cov does
        """,
        "own.py": "import sys, unittest; unittest.main('test_a', exit=False); sys.exit(1)",
    }
    project.run(command, files)
    assert project.done.returncode == 1 and any(c.hides_rest for c in project.cases.values())


def test_the_last_try_of_a_retried_test_counts(project):
    conftest = """
        from _pytest.runner import runtestprotocol

        def pytest_runtest_protocol(item, nextitem):
            runtestprotocol(item, nextitem=nextitem, log=False)
            return runtestprotocol(item, nextitem=nextitem)
    """
    tests = "tries = [0, 1]\ndef test_good(): assert tries.pop(0)\ndef test_bad(): assert 0"
    assert project.run("pytest", {"test_a.py": tests, "conftest.py": conftest}) == GOOD_AND_BAD


def test_pytest_reports_without_its_plugins_and_with_subtests(project):
    command = "PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 pytest -p no:cacheprovider -W error"
    expected = {f"test_a.py::{name.replace('.', '::')}": s for name, s in OF_UNITTEST.items()}
    assert project.run(command, {"test_a.py": UNITTEST}) == expected


def test_runners_that_a_test_starts_do_not_report(project):
    tests = """
        import os, subprocess, sys, unittest, pytest

        class A(unittest.TestCase):
            def test_outer(self):
                assert os.environ["PYTHONPATH"] == "mine"
                assert pytest.main(["inner.py"]) == 1
                assert not unittest.main("inner", argv=["x"], exit=False).result.wasSuccessful()
                for runner in ("pytest", "unittest"):
                    assert subprocess.call([sys.executable, "-m", runner, "inner.py"]) == 1
    """
    project.env["PYTHONPATH"] = "mine"
    files = {"test_a.py": tests, "inner.py": UNITTEST}
    assert project.run("pytest; python -m unittest", files) == {
        "test_a.py::A::test_outer": "passed",
        "test_a.A.test_outer": "passed",
    }


def test_nor_do_those_of_another_language(project):
    project.env["PATH"] += f":{os.path.dirname(program('node'))}"
    files = {
        "test_a.py": "import os\ndef test_outer(): assert os.system('node --test inner.test.js')",
        "inner.test.js": "require('node:test')('inner', () => { throw 1 })",
        "inner.py": ONE_OF_EACH,
        "a.test.js": """require('node:test')('outer', () => {
            require('assert').equal(require('child_process').spawnSync('pytest', ['inner.py']).status, 1)
        })""",
    }
    assert project.run("pytest; node --test a.test.js", files) == {
        "test_a.py::test_outer": "passed",
        "a.test.js > outer": "passed",
    }


@pytest.mark.parametrize(
    "command",
    ["PYTHONPATH=src pytest", 'PYTHONPATH="src:$PYTHONPATH" python -m pytest', "sh check.sh"]
    + [
        f"{start} {shlex.quote(sys.executable)} -m pytest"
        for start in (
            "PYTHONPATH=src",
            "true && A=1 PYTHONPATH='src'",
            'export PYTHONPATH="$PWD/src";',
            "test $(echo PYTHONPATH=x) = PYTHONPATH=x; env PYTHONPATH=src",
        )
    ],
)
def test_a_command_may_set_its_own_pythonpath(project, command):
    files = {"test_a.py": "import mine\ndef test_good(): pass", "src/mine.py": ""}
    files["check.sh"] = "export PYTHONPATH=src; python -m pytest"
    assert project.run(command, files) == {"test_a.py::test_good": "passed"}


@pytest.mark.parametrize("own", [{}, {"mine/sitecustomize.py": "print('mine')"}])
def test_other_programs_see_no_difference(project, own):
    project.env["PYTHONPATH"] = "mine"
    show = "import sys; print(sys.path, sys.modules.get('sitecustomize'))"
    assert project.run("python show.py", {"show.py": show, **own}) == {}
    plain = subprocess.check_output(["python", "show.py"], cwd=project.top, env=project.env)
    assert (project.done.stdout, project.done.stderr) == (plain.decode(), "")


@pytest.mark.parametrize("command", ["python -m unittest -f", "python test_a.py"])
def test_unittest_reports_every_kind_of_result(project, command):
    expected = {f"test_a.{name}": status for name, status in OF_UNITTEST.items()}
    assert project.run(command, {"test_a.py": UNITTEST}) == expected
    failed = project.cases["test_a.A.test_parts"]
    assert failed.file == "test_a.py"
    assert all(part in failed.message for part in ("n=1", "1 != 2", '"test_a.py", line 13'))
    assert project.done.returncode == 0


@pytest.mark.parametrize("names", ["", "tests.test_a tests/test_b.py"])
def test_what_unittest_cannot_load_or_set_up_is_broken(project, names):
    unprepared = """
        import unittest

        class B(unittest.TestCase):
            @classmethod
            def setUpClass(cls): raise OSError("no database")
            def test_b(self): pass
    """
    files = {
        "tests/__init__.py": "",
        "tests/test_a.py": "import nowhere",
        "tests/test_b.py": unprepared,
    }
    project.run(f"python -m unittest {names}", files)
    assert {name: (case.status, case.file) for name, case in project.cases.items()} == {
        "tests.test_a": ("broken", "tests/test_a.py"),
        "tests.test_b.B": ("broken", "tests/test_b.py"),
    }
