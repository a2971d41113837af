"""What runs share: pools, keys, the queue, and lanes with their health."""

from datetime import timedelta

import pytest

from kanban.core.model.attempt import Usage
from kanban.core.model.run import Parent
from tests.support.core import tasks, team
from tests.support.flows import END, flow, stage
from tests.support.world import task

TWO_LANES = team({"one": None, "two": None})


def no_judge(*plan):
    return {"tasks": list(plan), "finalJudgeRequired": False}


def lanes(run):
    return [each.attempts[-1].lane for each in run.state.running()]


def parked_for(core, lane="main"):
    until = core.admission.parked[lane].until
    return until and until - core.now


# Pools


@pytest.mark.parametrize(
    "limit",
    [
        {"plan": tasks("ABC"), "max_parallel": 2},
        {"plan": {"batches": [{"maxParallel": 2, "tasks": tasks("ABC")}]}},
    ],
    ids=["run", "batch"],
)
def test_a_runs_own_limit_holds_up_no_other_run_and_is_no_blockage(core, limit):
    first, second = core.submit(**limit), core.submit(**limit)
    assert first.running == second.running == ["A", "B"]
    assert first.blockage is None
    assert first.land("A").running == ["B", "C"]


@pytest.mark.parametrize(
    ("limit", "pool"),
    [
        ({"global_limit": 3}, "global"),
        ({"team": team(slots=3)}, "role worker"),
        ({"team": team({"main": 3})}, "lane main"),
    ],
)
def test_a_shared_pool_holds_across_runs_and_is_named(core, limit, pool):
    first, second = core.submit(tasks("AB"), **limit), core.submit(tasks("AB"), **limit)
    assert (second.running, second.blockage) == (["A"], ("pool", pool))
    first.land("A")
    assert (second.running, second.blockage) == (["A", "B"], None)


@pytest.mark.parametrize(
    ("workflow", "pool"),
    [
        (flow(stage("a", "done", key="db"), END), "key db"),
        (flow(stage("a", "done"), END, policies={"concurrency": {"global": 1}}), "workflow flow"),
    ],
)
def test_a_workflows_limit_holds_across_its_runs(core, workflow, pool):
    first, second = core.submit(workflow=workflow), core.submit(workflow=workflow)
    assert second.blockage == ("pool", pool)
    first.land("a", "complete")
    assert second.running == ["a"]


def test_conflicts_are_resolved_one_at_a_time(core):
    run = core.submit(tasks("AB")).end("A", "conflict").end("B", "conflict")
    assert run.running == ["A"]
    assert run.land("A").running == ["B"]


def test_a_run_that_has_ended_holds_nothing(core):
    core.submit(no_judge(task("A")), key="db").land("A")
    assert core.admission.entries == {}


# The queue


@pytest.mark.parametrize(
    ("priorities", "order"),
    [([0, 0, 0], [0, 1, 2]), ([0, 0, 5], [2, 0, 1]), ([-1, 1, 0], [1, 2, 0])],
)
def test_the_queue_is_by_priority_and_then_by_time(core, priorities, order):
    plan = no_judge(task("A"))
    ahead = core.submit(plan, global_limit=1)
    runs = [core.submit(plan, global_limit=1, priority=priority) for priority in priorities]
    for index in order:
        ahead.land("A")
        ahead = runs[index]
        assert [run for run in runs if run.running] == [ahead]


def test_a_stages_priority_is_added_to_its_runs(core):
    ahead = core.submit(no_judge(task("A")), global_limit=1)
    plain = core.submit(tasks("A"), global_limit=1, priority=3)
    urgent = core.submit(
        workflow=flow(stage("a", "done", priority=2), END), global_limit=1, priority=2
    )
    ahead.land("A")
    assert (plain.running, urgent.running) == ([], ["a"])


def test_a_run_with_a_larger_limit_does_not_overtake_one_that_waits(core):
    core.submit(tasks("A"))
    core.submit(tasks("A"), global_limit=1)
    assert core.submit(tasks("A"), global_limit=8).blockage == ("pool", "global")


def test_pausing_everything_holds_up_every_run_for_a_person(core):
    core.admission.paused = True
    run = core.submit(tasks("A"))
    assert (run.blockage, run.state.status) == (("paused_all", ""), "waiting")


# Keys


@pytest.mark.parametrize(
    ("first", "second", "key"),
    [
        ({"key": "db"}, {"key": "db"}, "db"),
        ({"key": "db"}, {"key": "web"}, None),
        ({"key": "db"}, {"key": "db", "priority": 9}, "db"),
        ({"key": "db"}, {"key": "db", "parent": Parent("run-1", "A", ("db",))}, None),
        ({"in_place": True}, {"in_place": True}, "workspace /project"),
        ({"in_place": True}, {}, None),
    ],
)
def test_a_run_waits_for_a_key_that_another_than_its_parent_has(core, first, second, key):
    core.submit(tasks("A"), **first)
    assert core.submit(tasks("A"), **second).blockage == (key and ("key", key))


@pytest.mark.parametrize(
    ("event", "is_kept"),
    [
        pytest.param(lambda run: run.land("A"), True, id="goes on to its judge"),
        pytest.param(lambda run: run.pause().land("A"), True, id="is paused"),
        pytest.param(lambda run: run.refuse("A", "rate"), True, id="waits for its lane"),
        pytest.param(lambda run: run.stop(), False, id="is stopped"),
        pytest.param(lambda run: run.end("A", "blocked"), False, id="asks a person"),
        pytest.param(lambda run: run.land("A").answer("judge", "passed"), False, id="ends"),
    ],
)
def test_a_key_is_kept_until_its_run_ends_or_asks_a_person(core, event, is_kept):
    owner = core.submit(tasks("A"), key="db")
    other = core.submit(tasks("A"), key="db", priority=9, team=team({"other": None}))
    event(owner)
    core.wait(seconds=1)
    assert other.running == ([] if is_kept else ["A"])


# Lanes


@pytest.mark.parametrize(
    ("sizes", "chosen"),
    [
        ({"one": 2, "two": 2}, ["one", "two", "one", "two"]),
        ({"one": 1, "two": 4}, ["one", "two", "two", "two"]),
        ({"one": 1, "two": 1}, ["one", "two"]),
    ],
)
def test_the_lane_with_the_smallest_share_in_use_is_chosen(core, sizes, chosen):
    assert lanes(core.submit(tasks("ABCD"), team=team(sizes), max_parallel=4)) == chosen


def test_a_refused_task_moves_to_another_lane_with_its_edits_but_not_its_thread(core):
    run = core.submit(tasks("A"), team=TWO_LANES).refuse("A", "rate", edits="some", thread_id="t")
    attempt = run["A"].attempts[-1]
    assert (attempt.lane, attempt.carried, attempt.resumes) == ("two", "some", None)


@pytest.mark.parametrize(
    "bound",
    [
        {"plan": [task("A", lane="one")], "team": TWO_LANES},
        {"plan": tasks("A"), "team": team({"one": None, "two": None}, pin_retries=True)},
    ],
    ids=["by the plan", "by its role"],
)
def test_a_task_that_is_bound_to_a_lane_waits_for_it(core, bound):
    assert core.submit(**bound).refuse("A", "rate").blockage == ("parked", "one")


def test_an_interrupted_task_goes_back_to_the_lane_that_has_its_thread(core):
    run = core.submit(tasks("AB"), team=TWO_LANES).land("A").end("B", "lost", thread_id="t")
    assert (lanes(run), run["B"].attempts[-1].resumes) == (["two"], "t")


# Parking and probes


@pytest.mark.parametrize(
    ("fault", "resets_in", "minutes"),
    [
        ("rate", None, 1),
        ("outage", None, 1),
        ("network", None, 1),
        ("usage", 300, 300),
        ("usage", -5, 1),
        ("login", None, None),
        ("billing", 300, None),
    ],
)
def test_a_refusal_parks_the_lane_for_every_run_until_a_time_or_a_person(
    core, fault, resets_in, minutes
):
    run = core.submit(tasks("A"))
    refused_at = core.now + timedelta(seconds=1)
    run.refuse("A", fault, resets_in and refused_at + timedelta(minutes=resets_in))
    assert parked_for(core) == (minutes and timedelta(minutes=minutes))
    other = core.submit(tasks("A"))
    assert other.blockage == run.blockage == ("parked", "main")
    assert other.state.blockage.for_person == (minutes is None)


def test_each_refused_probe_parks_for_longer_and_at_last_a_person_is_asked(core):
    run = core.submit(tasks("A"))
    for minutes in [1, 10, 30, *[60] * 13]:
        run.refuse("A", "rate")
        assert parked_for(core) == timedelta(minutes=minutes)
        core.wait(minutes=minutes)
    assert run.refuse("A", "rate").state.status == "waiting"
    assert run["A"].retry_count == 0


def test_attempts_that_began_before_the_parking_neither_lengthen_nor_lift_it(core):
    run = core.submit(tasks("ABC")).refuse("A", "rate")
    parking = core.admission.parked["main"]
    run.refuse("B", "rate").land("C")
    assert core.admission.parked == {"main": parking}


def test_one_attempt_probes_a_lane_and_its_success_frees_the_rest(core):
    run = core.submit(tasks("AB")).refuse("A", "rate").refuse("B", "rate")
    other = core.submit(tasks("A"))
    core.wait(minutes=1)
    assert (run.running, other.running, other.blockage) == (["A"], [], ("probe", "main"))
    run.land("A")
    assert (run.running, other.running) == (["B"], ["A"])


@pytest.mark.parametrize(
    ("kind", "tokens", "is_lifted"),
    [
        ("unmet", 0, True),
        ("blocked", 0, True),
        ("failed", 10, True),
        ("lost", 10, True),
        ("failed", 0, False),
        ("timed_out", 0, False),
        ("lost", 0, False),
        ("stopped", 0, False),
    ],
)
def test_only_a_probe_that_reached_the_provider_lifts_a_parking(core, kind, tokens, is_lifted):
    run = core.submit(tasks("A")).refuse("A", "rate")
    core.wait(minutes=1)
    run.end("A", kind, usage=Usage(tokens))
    assert ("main" not in core.admission.parked) == is_lifted
