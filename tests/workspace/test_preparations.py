"""Worktrees are prepared while the planner thinks, and are not held by a run that queues."""

import json

import psutil

from tests.support.world import is_alive, reply, task, wait_for

COUNTED = 'echo ran >> "$SIGNALS/{}"'
HANGING = 'touch "$SIGNALS/began"; [ -e "$SIGNALS/go" ] || exec sleep 987'
ONE_SLOT = ("--max-parallel", 1)


def times(world, name):
    path = world.signals / name
    return len(path.read_text().split()) if path.exists() else 0


def hanging_setup(world):
    """Its pid outside the sandbox."""

    def find():
        return [each.pid for each in world.processes() if is_sleeping(each)]

    def is_sleeping(process):
        try:
            return process.cmdline() == ["sleep", "987"]
        except psutil.Error:
            return False

    return wait_for(find)[0]


def kill_preparing_keeper(run):
    notes = run.read("worktrees/slot-1.preparation/keeper.jsonl")
    psutil.Process(pid := json.loads(notes.split("\n")[-1])["pid"]).kill()
    wait_for(lambda: not is_alive(pid))


def test_install_and_setup_run_while_the_planner_thinks(world):
    world.script(planner=f"await think; {reply({'tasks': [task('A'), task('B'), task('C')]})}")
    commands = "--install", COUNTED.format("installs"), "--setup", COUNTED.format("setups")
    run = world.submit("-d", *commands)
    wait_for(lambda: times(world, "setups") == 3)
    world.signal("think")
    assert run.finish()["verdict"] == "passed"
    assert (times(world, "installs"), times(world, "setups")) == (1, 3)
    assert "setups" in run.read("workers/B/setup.log")


def test_the_planner_waits_for_neither_and_stop_ends_them(world):
    run = world.submit("-d", "--install", HANGING, *ONE_SLOT)
    pid = hanging_setup(world)
    wait_for(lambda: run.do("status").state()["status"] == "running")
    run.do("stop", code=None)
    wait_for(lambda: not (is_alive(pid) or (run.dir / "worktrees").exists()))
    assert len(world.starts()) == 1


def test_a_killed_preparation_is_ended_before_a_worker_gets_its_worktree(world):
    world.script(planner=f"await go; {reply({'tasks': [task('A')]})}")
    run = world.submit("-d", "--setup", HANGING, *ONE_SLOT)
    pid = hanging_setup(world)
    kill_preparing_keeper(run)
    world.signal("go")
    assert run.finish()["verdict"] == "passed"
    assert not is_alive(pid)


def test_a_killed_preparation_does_not_outlive_its_run(world):
    world.script(planner="await never")
    run = world.submit("-d", "--setup", HANGING, *ONE_SLOT)
    pid = hanging_setup(world)
    kill_preparing_keeper(run)
    run.do("stop", code=None)
    wait_for(lambda: not is_alive(pid))


def test_a_run_that_queues_after_planning_holds_no_worktree(world):
    world.configure("[roles.worker]\nslots = 1\n")
    world.script(A="signal working; await go; touch A")
    first = world.submit("-d", plan=[task("A")])
    world.await_signal("working")
    second = world.submit("-d", "--setup", "true")
    wait_for(lambda: second.do("status")["tasks"] and not (second.dir / "worktrees").exists())
    world.signal("go")
    assert first.finish()["passed"] and second.finish()["passed"]
