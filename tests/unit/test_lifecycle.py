"""What each way of ending an attempt leads to."""

from datetime import timedelta

import pytest

from kanban.core import commands
from kanban.core.model.attempt import Lease
from kanban.core.model.team import Lane, Role, Team
from kanban.core.scheduling import schedule
from kanban.core.scheduling.admission import PullWorker
from tests.support.core import tasks
from tests.support.flows import END, flow, stage


def attempts_until_halted(run, task_id, kind):
    for number in range(1, 20):
        if run.end(task_id, kind)[task_id].status != "running":
            return number
    return None


@pytest.mark.parametrize(
    ("kind", "attempts", "status", "retries"),
    [
        ("failed", 3, "failed", 2),
        ("timed_out", 3, "failed", 2),
        ("unmet", 3, "failed", 2),
        ("invalid", 3, "failed", 2),
        ("lost", 4, "unknown", 0),
        ("conflict", 5, "failed", 0),
        ("unresolved", 5, "failed", 0),
        ("blocked", 1, "failed", 0),
        ("unlanded", 1, "failed", 0),
        ("stopped", 1, "stopped", 0),
        ("provider", None, "running", 0),
    ],
)
def test_a_worker_is_tried_until_the_bound_for_its_ending(core, kind, attempts, status, retries):
    run = core.submit(tasks("A"), max_retries=2)
    assert attempts_until_halted(run, "A", kind) == attempts
    assert (run["A"].status, run["A"].retry_count) == (status, retries)


@pytest.mark.parametrize("max_retries", [0, 5])
def test_an_unusable_plan_or_verdict_gets_one_repair_whatever_the_retries(core, max_retries):
    planning = core.submit(max_retries=max_retries)
    judging = core.submit(tasks("A"), max_retries=max_retries).land("A")
    assert attempts_until_halted(planning, "planner", "invalid") == 2
    assert attempts_until_halted(judging, "judge", "invalid") == 2


@pytest.mark.parametrize(
    ("endings", "status"),
    [
        (["lost", "lost", "lost", "conflict", "provider", "failed"], "running"),
        (["failed", "timed_out"], "failed"),
        (["conflict", "unresolved", "conflict", "unresolved", "conflict"], "failed"),
    ],
)
def test_an_ending_counts_only_against_its_own_bound(core, endings, status):
    run = core.submit(tasks("A"), max_retries=1)
    for kind in endings:
        run.end("A", kind)
    assert run["A"].status == status


@pytest.mark.parametrize(("kind", "attempts"), [("failed", 2), ("lost", 4), ("conflict", 5)])
def test_a_persons_retry_renews_the_bounds(core, kind, attempts):
    run = core.submit(tasks("A"), max_retries=1)
    attempts_until_halted(run, "A", kind)
    assert attempts_until_halted(run.retry(), "A", kind) == attempts


def test_the_history_says_why_each_retry_was_made_and_by_whom(core):
    run = core.submit(tasks("A")).end("A", "failed", reason="exit 1").end("A", "failed")
    run.do(commands.retry, "A", reason="I mended it")
    history = [(retry.automatic, retry.reason) for retry in run["A"].retry_history]
    assert history == [(True, "exit 1"), (False, "I mended it")]


@pytest.mark.parametrize(
    ("kind", "facts", "carried"),
    [
        ("provider", {}, "new"),
        ("lost", {}, "new"),
        ("stopped", {}, "new"),
        ("conflict", {}, "new"),
        ("blocked", {}, "new"),
        ("unlanded", {}, "new"),
        ("failed", {}, "earlier"),
        ("timed_out", {}, "earlier"),
        ("unmet", {}, "earlier"),
        ("invalid", {}, "earlier"),
        ("unresolved", {}, "earlier"),
        ("lost", {"edits": None}, "earlier"),
        ("lost", {"may_be_damaged": True}, "earlier"),
        ("lost", {"was_resolving": True}, "earlier"),
        ("blocked", {"was_resolving": True}, "earlier"),
        ("conflict", {"was_resolving": True}, "new"),
        ("unlanded", {"was_resolving": True}, "new"),
    ],
)
def test_edits_are_carried_only_if_whole_and_not_at_fault(core, kind, facts, carried):
    run = core.submit(tasks("A")).end("A", "lost", edits="earlier")
    assert run["A"].attempts[-1].carried == "earlier"
    run.end("A", kind, **{"edits": "new", **facts})
    assert run["A"].carry == carried


def test_a_completed_task_carries_nothing(core):
    run = core.submit(tasks("A")).end("A", "lost", edits="earlier").land("A")
    assert (run["A"].status, run["A"].carry) == ("completed", None)


@pytest.mark.parametrize(("kind", "carried"), [("lost", None), ("stopped", "new")])
def test_a_pull_workers_edits_are_dropped_if_its_lease_ran_out(core, kind, carried):
    run = core.submit(tasks("A"), team=Team({"desk": Lane()}, {"worker": Role(lanes=("desk",))}))
    lease = Lease("ann", "digest", 60, core.now + timedelta(seconds=60))
    run.do(schedule.decide, core.admission, schedule.Claimant(PullWorker("worker", "ann"), lease))
    assert run.end("A", kind, edits="new")["A"].carry == carried


@pytest.mark.parametrize(
    ("kind", "facts", "resumes"),
    [
        ("provider", {}, "thread"),
        ("lost", {}, "thread"),
        ("failed", {}, None),
        ("conflict", {}, None),
        ("lost", {"may_be_damaged": True}, None),
        ("lost", {"was_resolving": True}, None),
    ],
)
def test_a_thread_is_resumed_only_after_an_interruption_that_kept_its_edits(
    core, kind, facts, resumes
):
    run = core.submit(tasks("A")).end("A", kind, thread_id="thread", **facts)
    assert run["A"].attempts[-1].resumes == resumes


def with_backoff(core):
    policies = {"retry": {"backoffSeconds": [10, 60]}}
    return core.submit(workflow=flow(stage("a", "done"), END, policies=policies), max_retries=9)


def test_a_backoff_grows_with_each_failure_and_repeats_its_last_step(core):
    run = with_backoff(core)
    for kind, seconds in [("failed", 10), ("lost", 60), ("failed", 60)]:
        run.end("a", kind)
        core.wait(seconds=seconds - 1)
        assert run.blockage == ("backoff", "a")
        core.wait(seconds=1)
        assert run.running == ["a"]


def test_a_conflict_is_not_backed_off(core):
    assert with_backoff(core).end("a", "conflict").running == ["a"]


def test_resume_cuts_a_backoff_short(core):
    assert with_backoff(core).end("a", "failed").resume().running == ["a"]
