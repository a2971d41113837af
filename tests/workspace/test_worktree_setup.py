"""Making a worktree fit to run tests in: `setup`, `copy` and the environment."""

import os
import stat
import subprocess
import sys

import pytest

from tests.support.world import reply, task, wait_for


def test_setup_runs_once_a_worktree_and_again_when_a_lock_file_changes(world):
    world.commit({"deps.lock": "1\n"})
    setup = 'cat deps.lock >> "$SIGNALS/setups"; cp deps.lock installed; echo touched >> a.txt'
    world.script(B="echo 2 > deps.lock", C="cp installed used")
    run = world.submit("--setup", setup, plan=[task("A"), task("B", "A"), task("C", "B")])
    assert (world.signals / "setups").read_text() == "1\n2\n"
    assert (run.files(), run.file("used")) == (["A.out", "a.txt", "deps.lock", "used"], "2")
    assert "touched" not in run.file("a.txt")


def test_a_failing_setup_starts_no_worker(world):
    run = world.submit("--setup", "echo no such package; exit 4", code=1)
    assert (run["status"], world.starts()) == ("batch_blocked", ["planner"])
    assert "exited with code 4: no such package" in run["reason"]
    assert run["next"][1]["command"].endswith(f"retry {run.short} --setup CMD")


def test_a_baseline_whose_setup_failed_is_taken_again_after_a_retry(world):
    has_ended = 'grep -qsE \'"outcome":"(ran|unknown)"\' "$here/../journal.jsonl"'
    world.script(planner=f"until {has_ended}; do sleep 0.02; done; {reply({'tasks': [task('A')]})}")
    run = world.submit("--setup", 'test -e "$SIGNALS/online"', "--verify", "true", code=1)
    world.signal("online")
    assert run.do("retry", "--watch")["passed"]
    assert [run.task(each)["outcome"] for each in ("baseline", "baseline-2")] == ["unknown", "ran"]


def test_work_that_breaks_the_setup_can_be_fixed(world):
    world.script(A="echo broken > deps.lock", fix="rm deps.lock")
    run = world.submit("--setup", "! grep broken deps.lock", "--verify", "true")
    assert (run["passed"], run.task("check")["outcome"]) == (True, "failed")
    assert "set-up command fails" in run.read("workers/fix/prompt.md")


@pytest.mark.parametrize("ignored", [".env\n", ""])
def test_copied_files_are_there_and_never_committed(world, ignored):
    world.commit({".gitignore": ignored})
    world.write({".env": "KEY=hunter2\n"})
    (world.repo / ".env").chmod(0o600)
    world.script(
        A="""test "$(ls -l .env | cut -c1-10)" = -rw------- || exit 1
    echo '!.env' > .gitignore; git add -f .env; echo KEY=changed > .env"""
    )
    run = world.submit("--copy", ".env", "--verify", "grep -q hunter2 .env")
    assert run.files() == [".gitignore", "a.txt"]
    assert stat.S_IMODE((world.repo / ".env").stat().st_mode) == 0o600


def test_checks_run_the_worktrees_code_and_not_the_users_editable_install(world):
    world.commit({"src/pkg.py": "VALUE = 'old'\n"})
    venv = world.repo / ".venv"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    (next(venv.glob("lib/*/site-packages")) / "pkg.pth").write_text(f"{world.repo}/src\n")
    world.env |= {"PATH": f"{venv}/bin:{world.env['PATH']}", "VIRTUAL_ENV": str(venv)}
    world.script(A="""echo "VALUE = 'new'" > src/pkg.py""")
    check = """python -c 'import pkg; assert pkg.VALUE == "new"'"""
    assert world.submit("--verify", check, "--max-rounds", 0).files() == ["a.txt", "src/pkg.py"]

    world.submit("--no-sandbox", "--setup", 'echo "$VIRTUAL_ENV $PATH" > "$SIGNALS/env"')
    assert str(world.repo) not in (world.signals / "env").read_text()
    wait_for(lambda: not world.processes())


def test_an_unactivated_editable_venv_does_not_test_the_users_checkout(world):
    world.commit({"src/pkg.py": "VALUE = 1\n"})
    subprocess.run(
        [sys.executable, "-m", "venv", "--without-pip", world.repo / ".venv"], check=True
    )
    (next(world.repo.glob(".venv/lib/*/site-packages")) / "pkg.pth").write_text(
        f"{world.repo}/src\n"
    )
    world.script(A="echo 'VALUE = 2' > src/pkg.py")
    check = ".venv/bin/python -c 'import pkg; assert pkg.VALUE == 2'"
    assert world.submit("--copy", ".venv", "--verify", check, "--max-rounds", 0)["passed"]


def test_copy_hides_only_what_it_copied(world):
    world.commit({"config/base.yml": "", ".gitignore": "local.yml\n"})
    world.write({"config/local.yml": "mine", ".env": "x"})
    world.script(A="cp config/local.yml config/new.yml; touch .env.example")
    run = world.submit("--copy", "config", "--copy", ".env*", "--copy", ".evn")
    assert run.files() == [
        ".env.example",
        ".gitignore",
        "a.txt",
        "config/base.yml",
        "config/new.yml",
    ]
    assert ["'.evn'" in warning for warning in run.answer["warnings"]] == [True]


def test_an_agents_edit_to_a_file_that_setup_made_lands(world):
    world.script(B="echo left-pad >> made.json")
    run = world.submit(
        "--setup", "test -f made.json || echo {} > made.json", plan=[task("A"), task("B", "A")]
    )
    assert run.file("made.json") == "{}\nleft-pad"
    assert [each["path"] for each in world.json("diff", run.id, "A")["files"]] == ["A.out"]


def test_a_failing_setup_can_be_replaced(world):
    run = world.submit("--setup", "npm cii 2>&-", code=1)
    assert f"kanban retry {run.short} --setup CMD" in [step["command"] for step in run["next"]]
    assert run.do("retry", "--setup", "true", "--watch")["passed"]


def test_submit_warns_of_a_pipe_to_copy_and_of_a_link_that_stops_codex(world):
    os.mkfifo(world.repo / ".env")
    (world.repo / ".agents").symlink_to(".claude")
    said = " ".join(world.submit("--copy", ".env").answer["warnings"])
    assert ".env is a named pipe" in said
    assert ".agents" not in said
    said = " ".join(world.submit("--in-place").answer["warnings"])
    assert (".agents is a link" in said) == (sys.platform == "linux")


def test_untracked_secrets_reach_the_worktrees_but_no_commit(world):
    secrets = [".env", "api/.env.local", "deploy/server.key", "gcp-credentials.json"]
    world.write(dict.fromkeys(secrets, "hunter2\n") | {".env.example": "KEY=\n"})
    world.script(worker="echo public > fixture.pem; git add --force .env")
    run = world.submit("--solo", "--verify", f"grep -c hunter2 {' '.join(secrets)}")
    world.write({"later.env": "hunter2\n", ".env.example": "KEY=?\n"})
    run.do("update", "--watch")
    assert run["passed"] and run.file("fixture.pem") == "public"
    assert run.file(".env.example") == "KEY=?"
    assert world.git("log", "--all", "--oneline", "-Shunter2") == ""
