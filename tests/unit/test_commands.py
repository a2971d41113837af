"""What a person may ask of a run in each situation, and the code with which the rest is refused."""

import pytest

from kanban.core import commands
from kanban.core.errors import BadInput, Refused
from kanban.core.parsing import plans
from tests.support.core import tasks
from tests.support.situations import SITUATIONS

COMMANDS = {
    "approve": lambda run: run.approve(),
    "approve a": lambda run: run.approve("a"),
    "approve REVIEW": lambda run: run.approve("REVIEW"),
    "approve this commit": lambda run: run.approve(commit="commit-of-a"),
    "approve another commit": lambda run: run.approve(commit="another"),
    "approve three letters of this commit": lambda run: run.approve(commit="com"),
    "reject": lambda run: run.reject(),
    "revise": lambda run: run.revise(),
    "revise from a": lambda run: run.revise(stage="a"),
    "revise from z": lambda run: run.revise(stage="z"),
    "agent revises": lambda run: commands.refuse_passing_gates(run.state, None),
    "agent revises from a": lambda run: commands.refuse_passing_gates(run.state, "a"),
    "replan": lambda run: run.do(commands.set_plan, None, "Split it."),
    "give a plan": lambda run: run.do(commands.set_plan, plans.from_user({"tasks": tasks("Z")})),
    "dispatch": lambda run: run.do(commands.dispatch, "me"),
    "retry": lambda run: run.retry(),
    "retry a": lambda run: run.retry("a"),
    "retry z": lambda run: run.retry("z"),
    "mark A completed": lambda run: commands.completable(run.state, "A"),
    "mark judge completed": lambda run: commands.completable(run.state, "judge"),
    "give A an unknown outcome": lambda run: commands.outcome_by_hand(run.state, run["A"], "odd"),
    "read A's second attempt": lambda run: commands.find_attempt(run["A"], 2),
    "judge": lambda run: run.do(commands.judge),
    "pause": lambda run: run.pause(),
    "stop": lambda run: run.stop(),
    "resume": lambda run: run.resume(),
    "archive": lambda run: run.archive(),
}


@pytest.mark.parametrize(
    ("situation", "command", "code"),
    [
        ("working", "approve", "no_gate"),
        ("held before work", "approve", "no_gate"),
        ("passed", "reject", "no_gate"),
        ("at a gate", "approve a", "no_gate"),
        ("at a gate", "approve another commit", "changed"),
        ("at a gate", "approve three letters of this commit", "changed"),
        ("at a gate, in place", "approve this commit", "in_place"),
        ("plan to approve", "revise", "no_work"),
        ("working", "revise", "not_at_rest"),
        ("task failed", "revise", "not_at_rest"),
        ("child ended", "revise", "child"),
        ("at a gate", "agent revises", "needs_person"),
        ("gate rejected", "agent revises", "needs_person"),
        ("gate approved", "agent revises from a", "needs_person"),
        ("planning", "replan", "planning"),
        ("planning", "give a plan", "planning"),
        ("working", "replan", "work_started"),
        ("in a stage", "replan", "no_plan"),
        ("working", "retry", "nothing_to_retry"),
        ("working", "retry a", "task_running"),
        ("judging", "retry a", "not_failed"),
        ("working", "mark A completed", "task_running"),
        ("held before work", "mark A completed", "not_failed"),
        ("judge failed", "mark judge completed", "not_a_worker"),
        ("working", "judge", "not_ready"),
        ("passed", "pause", "finished"),
        ("passed", "stop", "finished"),
        ("stopping", "resume", "stopping"),
        ("task failed", "resume", "nothing_to_resume"),
        ("plan to approve", "resume", "nothing_to_resume"),
        ("budget spent", "resume", "budget_spent"),
        ("archived", "resume", "archived"),
        ("working", "archive", "busy"),
        ("queued", "archive", "busy"),
    ],
)
def test_a_command_that_does_not_fit_the_situation_is_refused(core, situation, command, code):
    run = SITUATIONS[situation](core)
    with pytest.raises(Refused) as caught:
        COMMANDS[command](run)
    assert caught.value.code == code


@pytest.mark.parametrize("situation", ["stopped", "archived"])
@pytest.mark.parametrize(
    "command", ["approve", "revise", "replan", "dispatch", "retry", "mark A completed", "pause"]
)
def test_a_stopped_or_archived_run_refuses_to_go_on(core, situation, command):
    run = SITUATIONS[situation](core)
    with pytest.raises(Refused) as caught:
        COMMANDS[command](run)
    assert caught.value.code == situation


@pytest.mark.parametrize(
    ("situation", "command", "code"),
    [
        ("task failed", "retry z", "task_not_found"),
        ("task failed", "read A's second attempt", "attempt_not_found"),
        ("task failed", "give A an unknown outcome", "bad_outcome"),
        ("passed", "revise from a", "bad_usage"),
        ("at a gate", "revise from z", "bad_usage"),
    ],
)
def test_a_name_that_the_run_does_not_have_is_bad_input(core, situation, command, code):
    run = SITUATIONS[situation](core)
    with pytest.raises(BadInput) as caught:
        COMMANDS[command](run)
    assert caught.value.code == code


@pytest.mark.parametrize(
    ("situation", "command", "status", "running"),
    [
        ("plan to approve", "approve", "running", ["A"]),
        ("plan to approve", "dispatch", "running", ["A"]),
        ("plan to approve", "replan", "planning", ["planner"]),
        ("plan rejected", "give a plan", "waiting", []),
        ("planner failed", "give a plan", "running", ["Z"]),
        ("held before work", "dispatch", "running", ["A"]),
        ("held before work", "resume", "running", ["A"]),
        ("task failed", "retry a", "running", ["A"]),
        ("judge failed", "judge", "judging", ["judge"]),
        ("stopped", "resume", "running", ["A"]),
        ("stopped", "stop", "stopped", []),
        ("escalated", "approve", "running", ["fix"]),
        ("escalated", "revise", "running", ["revise"]),
        ("passed", "revise", "running", ["revise"]),
        ("at a gate", "approve REVIEW", "completed", []),
        ("at a gate", "approve this commit", "completed", []),
        ("at a gate", "dispatch", "waiting", []),
        ("at a gate", "revise", "running", ["a-2"]),
        ("gate approved", "revise from a", "running", ["a-2"]),
    ],
)
def test_a_command_that_fits_leads_on(core, situation, command, status, running):
    run = COMMANDS[command](SITUATIONS[situation](core))
    assert (run.state.status, run.running) == (status, running)


def test_the_name_judge_means_the_latest_one(core):
    run = SITUATIONS["judging"](core).answer("judge", "failed").land("fix")
    assert commands.find_task(run.state, "Judge").id == "judge-2"
