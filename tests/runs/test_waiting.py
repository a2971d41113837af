"""Runs that only wait have no process of their own, and lose nothing by that."""

import os
import signal

from tests.support.flows import until
from tests.support.world import task, wait_for

PLAN = {"tasks": [task("A")], "finalJudgeRequired": False}


def queue_up(world, count):
    world.script(worker='echo "$WHOSE" > whose')
    world.cli("lanes", "park", "codex")
    return [
        world.submit("-d", plan=PLAN, env=world.env | {"WHOSE": f"secret-{n}\udcff"})
        for n in range(count)
    ]


def each_had_its_own_environment(world, runs):
    world.cli("lanes", "unpark", "codex", env=world.env | {"WHOSE": "stranger"})
    said = [until(run, status="completed").file("whose") for run in runs]
    return said == [f"secret-{n}\ufffd" for n in range(len(runs))]


def test_waiting_runs_share_one_scheduler_which_keeps_their_environments_off_the_disk(world):
    runs = queue_up(world, 5)
    wait_for(lambda: len(world.processes()) == 2)  # the scheduler and its twin
    assert len({run.answer["supervisorPid"] for run in runs}) == 1
    stored = (path for path in world.home.rglob("*") if path.is_file())
    assert not any(b"secret-" in path.read_bytes() for path in stored)
    assert each_had_its_own_environment(world, runs)
    wait_for(lambda: not world.processes())


def test_a_scheduler_that_is_killed_loses_nothing(world):
    runs, pid = queue_up(world, 2), world.runs_dir / ".scheduler/pid"
    wait_for(lambda: len(world.processes()) == 2)
    first = int(pid.read_text())
    os.kill(first, signal.SIGKILL)
    wait_for(lambda: pid.read_text() not in ("", str(first)))
    assert each_had_its_own_environment(world, runs)


def test_the_scheduler_leaves_when_its_runs_are_stopped(world):
    (run,) = queue_up(world, 1)
    run.do("stop")
    wait_for(lambda: not world.processes())
