"""When a run asks a person before another round, and where each answer leads."""

import pytest

from kanban.core.model.task import Finding
from kanban.core.workflow.escalation import overlap
from tests.support.core import tasks
from tests.support.flows import END, flow, stage
from tests.support.situations import judging


def causes(run):
    gate = run.state.open_gate()
    return gate.causes if gate else ()


def fail_and_fix(run, *issues):
    """The judge or the check that is running fails the work, and the fix for that lands."""
    run.answer(run.running[0], "failed", *issues)
    return run.land(run.running[0])


@pytest.mark.parametrize(
    ("verdict", "running", "why"),
    [
        ("passed", [], ()),
        ("partial", ["fix"], ()),
        ("failed", ["fix"], ()),
        ("blocked", [], ("undecided",)),
    ],
)
def test_a_fix_follows_a_verdict_unless_the_judge_cannot_decide(core, verdict, running, why):
    run = judging(core).answer("judge", verdict)
    assert (run.running, causes(run)) == (running, why)


@pytest.mark.parametrize(
    ("again", "threshold", "why"),
    [
        (["No lock", "A typo"], 0.8, ("same_findings",)),
        (["No lock"], 0.8, ()),
        (["No lock"], 0.5, ("same_findings",)),
        (["It is slow"], 0.5, ()),
        ([], 0.5, ()),
    ],
)
def test_findings_that_outlast_a_fix_are_escalated(core, again, threshold, why):
    run = fail_and_fix(judging(core, escalate_overlap=threshold), "No lock", "A typo")
    assert causes(run.answer("judge-2", "failed", *again)) == why


@pytest.mark.parametrize(("again", "why"), [("5 failed", ("same_checks",)), ("4 failed", ())])
def test_a_check_that_fails_as_before_is_escalated(core, again, why):
    run = fail_and_fix(judging(core, verify=("test",)), "5 failed")
    assert causes(run.answer("check-2", "failed", again)) == why


@pytest.mark.parametrize(
    ("before", "now", "severity", "is_same"),
    [
        ("test_a failed in 0.31s", "test_a failed in 12.5s", "check", True),
        ("error at a.py:10", "error at a.py:31", "check", True),
        ("bad object at 0x7f01", "bad object at 0x7fab", "check", True),
        ("the run ended and test_a has failed", "the run ended and test_b has failed", "check", False),
        ("the run ended and test_a has failed", "the run ended and test_b has failed", "major", True),
        ("the run ended and 5 have failed", "the run ended and 4 have failed", "major", False),
    ],
)  # fmt: skip
def test_timings_lines_and_addresses_do_not_make_a_finding_new(before, now, severity, is_same):
    assert overlap([Finding(now, severity)], [Finding(before, severity)]) == is_same


@pytest.mark.parametrize(("files", "why"), [(9, ()), (10, ("wide",))])
def test_a_fix_that_touches_many_files_is_escalated_and_planned_work_is_not(core, files, why):
    run = core.submit(tasks("A"), escalate_files=10).land("A", changed_files=99)
    assert causes(run.answer("judge", "failed").land("fix", changed_files=files)) == why


@pytest.mark.parametrize(
    ("proposed", "running", "why"),
    [("xy", ["follow-up", "follow-up-2"], ()), ("xyz", [], ("growing",))],
)
def test_follow_ups_become_tasks_unless_there_are_many(core, proposed, running, why):
    run = core.submit(tasks("A"), escalate_follow_ups=3).land("A", follow_ups=tuple(proposed))
    assert (run.running, causes(run)) == (running, why)


def test_without_its_follow_ups_the_work_is_still_judged(core):
    run = core.submit(tasks("A")).land("A", follow_ups=("x", "y", "z"))
    assert run.reject().running == ["judge"]


def out_of_rounds(core, rounds):
    run = judging(core, max_rounds=rounds)
    for _ in range(rounds):
        fail_and_fix(run)
    return run.answer(run.running[0], "failed")


@pytest.mark.parametrize("rounds", [1, 3])
def test_once_the_rounds_are_spent_each_approval_grants_one_more(core, rounds):
    run = out_of_rounds(core, rounds)
    assert causes(run) == ("spent",)
    run.approve().land(run.running[0])
    assert causes(run.answer(run.running[0], "failed")) == ("spent",)


def test_a_rejected_escalation_ends_the_run_with_its_verdict(core):
    run = out_of_rounds(core, 1).reject()
    assert (run.state.status, run.running) == ("judged", [])


def test_a_revision_renews_the_rounds(core):
    run = out_of_rounds(core, 1).revise().land("revise")
    assert run.answer("judge-3", "failed").running == ["fix-2"]


def test_with_no_rounds_nothing_is_fixed_followed_up_or_asked(core):
    run = core.submit(tasks("A"), max_rounds=0).land("A", follow_ups=("x",))
    assert run.answer("judge", "failed").state.status == "judged"


@pytest.mark.parametrize(("bound", "visits"), [({"maxVisits": 2}, 2), ({}, 4)])
def test_a_workflows_loop_asks_after_its_visits_and_then_after_each(core, bound, visits):
    loop = stage("a", {"again": "a", "complete": "done"}, **bound)
    run = core.submit(workflow=flow(loop, END), max_rounds=3)
    for _ in range(visits):
        run.land(run.running[0], "again")
    assert causes(run) == ("visits",)
    assert causes(run.approve().land(run.running[0], "again")) == ("visits",)
    assert run.reject().state.status == "failed"
