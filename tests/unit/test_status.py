"""What a run's state amounts to."""

import pytest

from kanban.core import notices, status
from kanban.core.model.events import ApplyFailed, BranchMoved, Draft, RunApplied
from kanban.core.scheduling.admission import Admission
from kanban.locales import english
from tests.support.core import tasks
from tests.support.flows import END, flow, stage
from tests.support.situations import SITUATIONS, judging


@pytest.mark.parametrize(
    ("situation", "word", "facts"),
    [
        ("held before planning", "created", {"needs_person"}),
        ("planning", "planning", {"is_busy"}),
        ("planner failed", "plan_failed", {"needs_person"}),
        ("empty plan", "plan_empty", set()),
        ("held before work", "planned", {"needs_person"}),
        ("plan to approve", "waiting", {"needs_person"}),
        ("plan rejected", "failed", set()),
        ("queued", "created", {"is_busy"}),
        ("working", "running", {"is_busy"}),
        ("one task failed, one running", "running", {"is_busy", "needs_person"}),
        ("task failed", "batch_blocked", {"needs_person"}),
        ("rate limited", "running", {"is_busy"}),
        ("logged out", "waiting", {"needs_person"}),
        ("paused", "waiting", {"needs_person"}),
        ("budget spent", "waiting", {"needs_person"}),
        ("stopping", "running", {"is_busy"}),
        ("stopped", "stopped", set()),
        ("archived", "batch_blocked", set()),
        ("checking", "batches_completed", {"is_busy"}),
        ("check failed for good", "failed", set()),
        ("judging", "judging", {"is_busy"}),
        ("judge failed", "judge_failed", {"needs_person"}),
        ("escalated", "waiting", {"needs_person"}),
        ("passed", "judged", {"passed", "succeeded"}),
        ("did not pass", "judged", set()),
        ("done without a judge", "completed", {"succeeded"}),
        ("in a stage", "running", {"is_busy"}),
        ("at a gate", "waiting", {"needs_person"}),
        ("at an external gate", "running", {"is_busy"}),
        ("gate approved", "completed", {"succeeded"}),
        ("gate rejected", "failed", set()),
    ],
)
def test_each_situation_has_its_status(core, situation, word, facts):
    run = SITUATIONS[situation](core).state
    questions = (status.is_busy, status.needs_person, status.passed, status.succeeded)
    assert (run.status, {each.__name__ for each in questions if each(run)}) == (word, facts)


def test_a_pass_counts_only_for_the_commit_that_was_judged(core):
    run = SITUATIONS["passed"](core).emit(BranchMoved("branch", "another"))
    assert not status.passed(run.state)
    notices.update(Draft(run.state, run.state.updated_at), Admission(), english)
    assert "not proved" in run.state.notice.text


@pytest.mark.parametrize(
    ("verdict", "since", "is_due"),
    [
        ("passed", None, True),
        ("partial", None, False),
        ("passed", RunApplied("commit-of-a"), False),
        ("passed", ApplyFailed("A conflict."), False),
    ],
)
def test_a_run_applies_itself_once_and_only_if_it_succeeded(core, verdict, since, is_due):
    run = judging(core, apply=True, max_rounds=0).answer("judge", verdict)
    if since:
        run.emit(since)
    assert status.should_apply(run.state) == is_due


def test_after_a_fix_the_checks_and_the_judge_start_over(core):
    run = core.submit(tasks("A"), verify=("test",)).land("A").answer("check", "passed")
    run.answer("judge", "failed", "A fault").land("fix")
    assert status.verdict(run.state) is None
    assert status.passed(run.answer("check-2", "passed").answer("judge-2", "passed").state)


TWO_JUDGES = flow(
    stage("build"),
    stage("style", role="judge", dependsOn=["build"]),
    stage("safety", role="judge", dependsOn=["build"]),
    {"id": "join", "dependsOn": ["style", "safety"], "on": {"complete": "done"}},
    END,
)


@pytest.mark.parametrize(
    ("answers", "verdict"),
    [
        ({"style": "passed", "safety": "passed"}, "passed"),
        ({"style": "failed", "safety": "passed"}, "failed"),
        ({"safety": "passed", "style": "failed"}, "failed"),
        ({"style": "passed", "safety": "partial"}, "partial"),
        ({"safety": "blocked", "style": "passed"}, "blocked"),
        ({"style": "passed"}, None),
        ({"safety": "passed"}, None),
        ({"style": "failed"}, "failed"),
    ],
)
def test_of_several_judges_every_one_must_pass(core, answers, verdict):
    run = core.submit(workflow=TWO_JUDGES).land("build", "complete")
    for judge, outcome in answers.items():
        run.answer(judge, outcome)
    result = status.verdict(run.state)
    assert (result and result.outcome) == verdict
    assert status.passed(run.state) == (verdict == "passed")


def test_a_judge_of_an_earlier_commit_is_asked_again_before_the_run_ends(core):
    stages = stage("style", {"passed": "build"}, role="judge"), stage("build", "done")
    run = (
        core.submit(workflow=flow(*stages, END)).answer("style", "passed").land("build", "complete")
    )
    assert (run.state.status, run.running) == ("judging", ["style-2"])
    assert status.passed(run.answer("style-2", "passed").state)


def test_a_judges_pass_does_not_outweigh_a_gate_that_then_says_no(core):
    stages = stage("a", "review"), stage("review", {"passed": "done"}, role="judge")
    workflow = flow(*stages, END, gates=[{"id": "merge", "after": "review"}])
    run = core.submit(workflow=workflow).land("a", "complete").answer("review", "passed").reject()
    assert (run.state.status, status.succeeded(run.state)) == ("failed", False)
