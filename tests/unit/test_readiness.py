"""Which of a run's tasks may start, and in which order."""

from datetime import timedelta

import pytest

from kanban.core import commands
from kanban.core.model.attempt import Usage
from tests.support.core import START, tasks
from tests.support.flows import END, flow, stage
from tests.support.world import task

PLANS = {
    "diamond": [task("A"), task("B", "A"), task("C", "A"), task("D", "B", "C")],
    "two chains": [task("A"), task("B"), task("C", "A"), task("D", "B")],
    "batches": {"batches": [{"tasks": tasks("AB")}, {"tasks": tasks("CD")}]},
    "C needs A, and may use B": [*tasks("AB"), task("C", "A", optionalDependsOn=["B"])],
    "C may use B, which needs A": [task("A"), task("B", "A"), task("C", optionalDependsOn=["B"])],
}


@pytest.mark.parametrize(
    ("plan", "completed", "failed", "running"),
    [
        ("diamond", "", "", "A"),
        ("diamond", "A", "", "BC"),
        ("diamond", "AB", "", "C"),
        ("diamond", "ABC", "", "D"),
        ("diamond", "AB", "C", ""),
        ("two chains", "A", "", "BC"),
        ("two chains", "A", "B", "C"),
        ("batches", "", "", "AB"),
        ("batches", "A", "", "B"),
        ("batches", "A", "B", ""),
        ("batches", "AB", "", "CD"),
        ("C needs A, and may use B", "A", "", "B"),
        ("C needs A, and may use B", "A", "B", "C"),
        ("C needs A, and may use B", "B", "A", ""),
        ("C may use B, which needs A", "A", "", "B"),
        ("C may use B, which needs A", "", "A", "C"),
    ],
)
def test_a_task_waits_for_its_dependencies_and_for_earlier_batches(
    core, plan, completed, failed, running
):
    run = core.submit(PLANS[plan], max_retries=0)
    for task_id in completed:
        run.land(task_id)
    for task_id in failed:
        run.end(task_id, "failed")
    assert run.running == list(running)


def test_a_task_records_the_optional_dependencies_that_it_did_without(core):
    run = core.submit(PLANS["C needs A, and may use B"]).land("A").end("B", "blocked")
    assert run["C"].missed == ("B",)


def test_the_longest_chain_goes_first(core):
    assert core.submit([*tasks("AB"), task("C", "B")], max_parallel=1).running == ["B"]


@pytest.mark.parametrize(
    ("left", "first"), [({}, "C"), ({"edits": "some"}, "B"), ({"thread_id": "thread"}, "B")]
)
def test_a_task_that_was_begun_goes_before_a_longer_chain(core, left, first):
    plan = {"tasks": [*tasks("AB"), task("C", "A"), task("D", "C")]}
    run = core.submit(plan, max_parallel=2).pause().land("A").end("B", "lost", **left).resume()
    started = min(run.state.running(), key=lambda each: each.attempts[-1].serial)
    assert started.id == first


def test_checks_run_one_at_a_time_after_the_work_and_before_the_judge(core):
    run = core.submit(tasks("AB"), verify=("lint", "test"))
    assert run.land("A").running == ["B"]
    assert run.land("B").running == ["check"]
    assert run.answer("check", "passed").running == ["check-2"]
    assert run.answer("check-2", "passed").running == ["judge"]


def test_a_join_waits_for_every_stage_that_it_depends_on(core):
    sides = [stage(name, dependsOn=["a"]) for name in "bc"]
    run = core.submit(
        workflow=flow(stage("a"), *sides, stage("j", "done", dependsOn=["b", "c"]), END)
    )
    assert run.land("a", "complete").running == ["b", "c"]
    assert run.land("c", "complete").running == ["b"]
    assert run.land("b", "complete").running == ["j"]


def test_a_held_run_starts_nothing_until_it_is_released(core):
    run = core.submit(tasks("A"), hold="work")
    assert run.running == []
    assert run.do(commands.release).running == ["A"]


def test_a_pause_starts_nothing_and_leaves_attempts_running(core):
    run = core.submit(tasks("ABC"), max_parallel=2).pause().land("A")
    assert (run.running, run.blockage) == (["B"], ("paused", ""))
    assert run.resume().running == ["B", "C"]


def test_resume_starts_the_tasks_that_were_stopped(core):
    run = core.submit(tasks("AB")).land("A").stop()
    assert run.running == []
    assert run.resume().running == ["B"]


@pytest.mark.parametrize(
    ("budget", "spent"),
    [
        ({"max_tokens": 121}, None),
        ({"max_tokens": 120}, "max_tokens"),
        ({"max_cost": 0.51}, None),
        ({"max_cost": 0.5}, "max_cost"),
        ({"deadline": START + timedelta(seconds=3)}, None),
        ({"deadline": START + timedelta(seconds=2)}, "deadline"),
    ],
)
def test_nothing_starts_once_a_budget_is_reached(core, budget, spent):
    run = core.submit([task("A"), task("B", "A")], **budget)
    run.land("A", usage=Usage(input_tokens=100, cached_input_tokens=40, output_tokens=20, cost=0.5))
    assert (run.running, run.blockage) == (([], ("budget", spent)) if spent else (["B"], None))


def test_a_spent_budget_holds_up_the_judge_but_no_check(core):
    run = core.submit(tasks("A"), verify=("test",), max_tokens=1).land("A", usage=Usage(1))
    assert run.running == ["check"]
    assert run.answer("check", "passed").blockage == ("budget", "max_tokens")
