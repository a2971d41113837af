"""A kill at each step of a run in turn: before and after every commit, launch and move of a ref."""

import inspect
import subprocess
import sys

import pytest

from tests.support import dying
from tests.support.world import task

DYING_SUPERVISOR = (
    inspect.getsource(dying)
    + """
import sys
from pathlib import Path
from kanban.engine import supervisor
from kanban.core import commands
from kanban.engine.transactions import transaction
from kanban.runners.forkserver import Launcher
from kanban.store import journal
from kanban.store.layout import RunDir
from kanban.workspace.repository import Repository

directory = RunDir(Path(sys.argv[1]))
with transaction(directory) as draft:
    commands.release(draft)
steps = (journal, "_commit"), (Launcher, "launch"), (Repository, "move_branch"), (Path, "rename")
die_at(int(sys.argv[2]), *steps)
supervisor.drive(directory)
"""
)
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
