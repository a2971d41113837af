"""A kill at each step of a run in turn: before and after every commit, launch and move of a ref."""

import subprocess
import sys

import pytest

from tests.support.world import task

# The product has no hooks for this, so the supervisor is run with its steps wrapped.
DYING_SUPERVISOR = """
import os, sys
from pathlib import Path
from kanban.engine import supervisor
from kanban.core import commands
from kanban.engine.transactions import transaction
from kanban.runners.forkserver import Launcher
from kanban.store import journal
from kanban.store.layout import RunDir
from kanban.workspace.repository import Repository

steps = int(sys.argv[2])

def step():
    global steps
    steps -= 1
    if steps < 0:
        os.kill(os.getpid(), 9)

def wrap(owner, name):
    real = getattr(owner, name)
    def wrapped(*args):
        step()
        result = real(*args)
        step()
        return result
    setattr(owner, name, wrapped)

directory = RunDir(Path(sys.argv[1]))
with transaction(directory) as draft:
    commands.release(draft)
wrap(journal, "_commit")
wrap(Launcher, "launch")
wrap(Repository, "move_branch")
wrap(Path, "rename")
supervisor.drive(directory)
"""
STEPS = 24


@pytest.mark.parametrize("step", range(STEPS + 1))
def test_nothing_is_lost_or_doubled(world, step):
    world.script({"A.1": "echo bad >> a.txt; exit 1", "worker": 'echo "$KANBAN_TASK_ID" >> a.txt'})
    run = world.submit("--no-auto", plan=[task("A"), task("B", "A")])
    argv = [sys.executable, "-c", DYING_SUPERVISOR, str(run.dir), str(step)]
    died = subprocess.run(argv, env=world.env, cwd=world.root).returncode == -9
    assert died == (step < STEPS), "STEPS must be the number of steps that this run has"
    done = {each["id"] for each in run.do("status")["tasks"] if each["status"] == "completed"}
    assert done <= set(run.file("a.txt").split()), "done is recorded only after the merge"

    assert run.finish()["passed"]
    assert world.starts() == ["A", "A", "B", "judge"]
    assert run.file("a.txt").split("\n")[-3:] == ["line 20", "A", "B"]
    assert world.git("rev-list", "--count", f"main..{run['branch']}") == "2"
    assert world.git("rev-parse", run["branch"]) == run["commit"]
    snapshot = run.state()
    assert run.do("rebuild").state() == snapshot
