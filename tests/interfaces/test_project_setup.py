"""`init`, `trust` and `doctor`."""

import os
import sys
import venv
from pathlib import Path

import pytest

from tests.support.world import program, wait_for

CONFIG = ".kanban/config.toml"


@pytest.mark.parametrize(
    "line",
    [
        "setup = 'touch \"$SIGNALS/ran\"'",
        "verify = 'touch \"$SIGNALS/ran\"'",
        "worker_sandbox = 'Danger-Full-Access'",
        "in_place = true",
        "network = true",
    ],
)
def test_a_workspace_config_that_runs_or_widens_needs_trust(world, line):
    world.commit({CONFIG: line})
    assert world.error("submit", "--task", "x", code=2)["code"] == "untrusted_config"
    assert line.split()[0] in world.cli("trust", code=1)
    assert not world.json("doctor", code=1)["ok"]
    assert world.submit("--no-workspace-config")["passed"]
    assert not (world.signals / "ran").exists()
    world.cli("trust", "--yes")
    assert world.submit()["passed"]
    assert (world.signals / "ran").exists() == ("ran" in line)


def test_trust_is_in_the_content_and_an_agents_copy_is_never_read(world):
    world.commit({CONFIG: "verify = ['true']\n"})
    world.cli("trust", "--yes")
    world.script(A=f"""echo 'verify = ["touch $SIGNALS/ran"]' > {CONFIG}""")
    run = world.submit("--apply")
    assert [check["command"] for check in run.answer["result"]["checks"]] == ["true"]
    assert world.error("submit", "--task", "x", code=2)["code"] == "untrusted_config"
    assert (
        world.error("trust", "--yes", env=world.env | {"KANBAN_RUN_ID": "x"})["code"]
        == "needs_person"
    )


def test_init_proposes_saves_and_trusts(world):
    program("make")
    world.commit({"Makefile": "test:\n\ttest -f .env\n", ".gitignore": ".env\n"})
    world.write({".env": "A=1"})
    assert 'verify = ["make test"]' in world.cli("init", code=1)
    assert not (world.repo / CONFIG).exists()
    world.cli("init", "--yes")
    settings = world.submit("--no-auto").state()["settings"]
    assert (settings["verify"], settings["copy"]) == (["make test"], [".env"])
    assert world.error("init", "--yes")["code"] == "config_exists"


def python_project(world, test):
    """Its tests run with the interpreter that runs these, and pip finds nothing to install."""
    world.env["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{world.env['PATH']}"
    world.env["PIP_NO_INDEX"] = "1"
    world.commit({"calc.py": "add = lambda a, b: a + b\n", "tests/test_calc.py": test})


def test_init_finds_tests_that_unittest_would_skip_and_they_catch_a_broken_change(world):
    python_project(world, "from calc import add\ndef test_add():\n    assert add(1, 2) == 3\n")
    assert world.json("init", "--yes")["config"]["verify"] == ["python3 -m pytest"]
    world.script(A="echo 'add = max' > calc.py; reply Done")
    assert world.submit("--max-rounds", "0", code=1)["status"] == "failed"


def test_the_check_for_a_package_in_src_and_its_own_environment_reports_each_test(world):
    test = "import unittest, calc\nclass T(unittest.TestCase):\n    def test_it(self): pass\n"
    world.commit({"src/calc/__init__.py": "", "tests/test_calc.py": test, ".gitignore": ".venv\n"})
    venv.create(world.repo / ".venv", symlinks=True)
    (check,) = world.json("init", "--yes")["config"]["verify"]
    assert check.startswith("PYTHONPATH=src .venv/bin/python")
    assert world.submit("--solo").answer["result"]["proof"]["kept"] == 1
    assert "No results for single tests" not in world.cli("result")


def test_init_keeps_tests_that_fail_and_leaves_out_a_linter_that_does(world):
    steps = "[{run: make lint}, {run: make typecheck}, {run: make deploy}]"
    world.commit(
        {
            "Makefile": "test:\n\t@echo '1 failing'; false\nlint:\n\t@echo Too long; false\n"
            "typecheck:\n\ttrue\n"
            'deploy:\n\ttouch "$$SIGNALS/deployed"\n',
            ".github/workflows/ci.yml": f"on: push\njobs:\n  all:\n    steps: {steps}\n",
        }
    )
    said = world.cli("init", "--yes")
    assert "The tests fail today" in said and "`make lint` does not pass today" in said
    assert "left out: Too long\n" in said
    assert world.submit("--no-auto").state()["settings"]["verify"] == [
        "make test",
        "make typecheck",
    ]
    assert not (world.signals / "deployed").exists()


@pytest.mark.parametrize(("body", "tries"), [("assert False", 1), ("import not_installed", 2)])
def test_init_installs_and_tries_again_only_if_a_failing_test_lacks_a_package(world, body, tries):
    python_project(world, f"def test_add():\n    {body}\n")
    world.commit({"requirements.txt": "pytest\n"})
    answer = world.json("init", "--yes")
    assert [each["name"] for each in answer["checks"]].count("worktree") == tries
    assert answer["config"]["verify"] == ["python3 -m pytest"] and answer["trusted"]


def test_tests_of_which_none_loads_are_not_saved_as_failing_ones(world):
    world.commit({"test_a.py": "import unittest\nraise RuntimeError('No settings')\n"})
    answer = world.json("init", "--yes", code=1)
    assert answer["config"]["verify"] == ["python3 -m unittest"] and not answer["trusted"]


def test_init_does_not_save_a_check_that_runs_no_test(world):
    world.commit({"Makefile": "test:\n\tfalse\n", "test/data": ""})  # so it is up to date
    answer = world.json("init", "--yes")
    assert answer["config"]["verify"] == [] and "ran no test" in answer["checks"][-1]["detail"]
    assert "ran no test" in world.cli("doctor", "--verify", "make test")


def test_tests_that_cannot_start_leave_a_draft_that_stops_submit(world):
    world.commit({"Makefile": "test:\n\tno-such-runner\n"})
    answer = world.json("init", "--yes", code=1)
    assert (answer["error"]["code"], answer["trusted"]) == ("not_ready", False)
    assert world.error("doctor")["message"] == "Not ready: config."
    assert "no-such-runner" in answer["checks"][-1]["detail"]
    assert world.error("submit", "--task", "x", code=2)["code"] == "untrusted_config"


def test_a_submit_with_no_checks_offers_the_projects_own(world):
    assert world.submit("--no-auto").answer["warnings"] == []
    world.commit({"Makefile": "test:\n\ttrue\n"})
    [offer] = world.submit("--no-auto").answer["warnings"]
    assert offer.endswith("--verify 'make test'")
    assert world.submit("--no-auto", "--verify", "true").answer["warnings"] == []
    world.commit({CONFIG: ""})
    assert world.submit("--no-auto").answer["warnings"] == []


def test_doctor_names_the_sandbox_and_never_runs_a_check_in_place(world):
    found = world.json("doctor", "--no-sandbox", "--in-place", "--verify", "touch ran")["checks"]
    states = {each["name"]: each["state"] for each in found}
    assert (states["sandbox"], states["check"]) == ("warning", "warning")
    assert not (world.repo / "ran").exists()


def test_what_doctor_installs_serves_the_first_run(world):
    world.commit({".gitignore": "node_modules\n"})
    install = 'mkdir node_modules; touch node_modules/x; echo once >> "$SIGNALS/installs"'
    args = "--install", install, "--verify", "test -f node_modules/x"
    world.cli("doctor", *args)
    assert world.submit(*args)["passed"]
    assert (world.signals / "installs").read_text() == "once\n"
    assert not (world.repo / "node_modules").exists()


def test_a_doctor_that_is_terminated_leaves_no_process_and_no_branch(world):
    with world.start("doctor", "--verify", 'touch "$SIGNALS/checking"; sleep 600') as doctor:
        world.await_signal("checking")
        doctor.terminate()
        doctor.communicate(timeout=60)
    assert world.git("for-each-ref", "--format=%(refname)") == "refs/heads/main"
    wait_for(lambda: not world.processes())
    assert not list(world.runs_dir.glob(".doctor-*"))


def test_doctor_tries_a_real_worktree_and_leaves_nothing(world):
    args = [
        "--setup",
        "touch installed",
        "--verify",
        "test -f installed",
        "--verify",
        "echo boom; false",
    ]
    found = world.json("doctor", *args, code=1)["checks"]
    found = [each for each in found if each["name"] != "worker"]
    assert [(each["name"], each["state"]) for each in found[-3:]] == [
        ("worktree", "ok"),
        ("check", "ok"),
        ("check", "failed"),
    ]
    assert "boom" in found[-1]["detail"]
    assert world.json("doctor", "--setup", "false", code=1)["checks"][-1]["name"] == "worktree"
    assert "Ready." in world.cli("doctor")
    assert (world.starts(), world.json("runs")["count"]) == ([], 0)
    assert world.git("for-each-ref", "--format=%(refname)") == "refs/heads/main"
    assert world.git("status", "--porcelain") == ""
