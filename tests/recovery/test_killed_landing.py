"""A kill at each step of `land` in turn, after which it is repeated."""

import inspect
import subprocess
import sys
from itertools import count

import pytest

from tests.support import dying
from tests.support.checkouts import install_hook
from tests.support.world import wait_for

DYING_LAND = (
    inspect.getsource(dying)
    + """
import runpy, sys
from kanban.store import journal
from kanban.workspace import checkout_update, committing, git, replacing

die_at(
    int(sys.argv.pop(1)),
    (journal, "_commit"),
    (committing.TemporaryCheckout, "commit"),
    (checkout_update.CheckoutUpdate, "apply"),
    (git.Git, "stage"),
    (replacing, "_put"),
)
runpy.run_module("kanban", run_name="__main__")
"""
)


def test_the_work_lands_exactly_once(world):
    install_hook(world, ".git/hooks/pre-commit", "git stash store $(git stash create)")
    world.script(worker='echo "$KANBAN_RUN_ID" | tee -a a.txt > "$KANBAN_RUN_ID"')
    world.write({"untracked": "mine"})
    for step in count():
        run, before = world.submit("--solo", "--base", "main"), world.git("rev-parse", "main")
        argv = [sys.executable, "-c", DYING_LAND, str(step), "land", run.id]
        code = subprocess.run(argv, env=world.env, cwd=world.repo, capture_output=True).returncode
        assert before in world.git("rev-parse", "main", "main^@").split()

        (fate,) = world.json("land", run.id)["runs"]
        assert [commit["id"] for commit in fate["commits"]] == [world.git("rev-parse", "main")]
        assert world.git("rev-parse", "main^") == before
        assert not world.git("diff", "main", run["commit"]) and not world.git("stash", "list")
        assert world.git("status", "--short") == "?? untracked"
        assert not list((world.repo / ".git").glob("*.lock"))
        if code != -9:
            break
    assert (code, step) == (0, 14)


@pytest.mark.parametrize("command", ["update", "submit"])
def test_half_landed_files_are_not_taken_for_the_users_own(world, command):
    world.script(worker="touch one two")
    run = world.submit("--solo")
    for step in count():
        argv = [sys.executable, "-c", DYING_LAND, str(step), "land", run.id]
        assert subprocess.run(argv, env=world.env, cwd=world.repo).returncode == -9
        if (world.repo / "one").exists():
            break
    if command == "update":
        run.do("update", "--watch")
    else:
        assert not world.submit("--solo")["includesUncommitted"]
    assert not world.git("status", "--short")
    assert world.json("land", run.id)["runs"][0]["fate"] == "landed"
    assert world.git("ls-tree", "--name-only", "main").split() == ["a.txt", "one", "two"]


DYING_UPDATE = (
    inspect.getsource(dying)
    + """
import runpy, sys
from kanban.store import journal
from kanban.workspace.repository import Repository

die_at(int(sys.argv.pop(1)), (journal, "_commit"), (Repository, "_update_ref"))
runpy.run_module("kanban", run_name="__main__")
"""
)


def test_a_killed_update_leaves_a_passed_runs_branch_at_its_proved_commit(world):
    run = world.submit("--verify", "true")
    for step in count():
        world.commit({"b.txt": f"{step}"})
        argv = [sys.executable, "-P", "-c", DYING_UPDATE, str(step), "update", run.id]
        code = subprocess.run(argv, cwd=world.repo, env=world.env, capture_output=True).returncode
        world.cli("resume", run.id, code=None)
        assert run.finish()["passed"]
        wait_for(lambda: not world.processes())
        assert world.git("rev-parse", run["branch"]) == run["commit"]
        if not code:
            break
    assert step >= 4 and run.file("b.txt") == f"{step}"
