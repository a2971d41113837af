"""What a run's state amounts to. The one place where status is derived."""

from kanban.core.model import Result, Run, RunStatus, Task
from kanban.core.schedule import ready

_BUSY = ("created", "planning", "running", "batches_completed", "judging")
_NEEDS_PERSON = ("planned", "waiting", "plan_failed", "batch_blocked", "judge_failed")

_BUSY_IN: dict[str, RunStatus] = {
    "plan": "planning",
    "check": "batches_completed",
    "judge": "judging",
}
_STUCK_IN: dict[str, RunStatus] = {"plan": "plan_failed", "judge": "judge_failed"}


def derive(run: Run) -> RunStatus:
    if run.stage is None:
        if run.outcome == "empty":
            return "plan_empty"
        if verdict(run):
            return "judged"
        return "completed" if run.outcome == "done" else "failed"
    busy = _BUSY_IN.get(run.stage, "running")
    if run.running():
        return busy
    if run.stopped:
        return "stopped"
    if run.open_gate():
        return "waiting"
    if run.hold == run.stage == "work":
        return "planned"
    if not ready(run) and any(task.is_stuck for task in run.current_tasks()):
        return _STUCK_IN.get(run.stage, "batch_blocked")
    if (run.blockage and run.blockage.is_total) or (run.archived and run.hold != "plan"):
        return "waiting"
    return busy if run.attempt_count else "created"


def is_busy(run: Run) -> bool:
    """Whether attempts are running, or will start by themselves."""
    return run.status in _BUSY and run.hold != "plan"


def needs_person(run: Run) -> bool:
    is_unstarted = run.status == "created" and run.hold == "plan"
    has_stuck_task = not run.stopped and any(task.is_stuck for task in run.current_tasks())
    is_kept_back = bool(run.blockage and run.blockage.for_person)
    return not run.archived and (
        run.status in _NEEDS_PERSON or is_unstarted or has_stuck_task or is_kept_back
    )


def this_round(run: Run) -> list[Task]:
    """The checks and the judge that speak for the run's tip."""
    proofs = (task for task in run.tasks.values() if task.kind in ("check", "judge"))
    return [task for task in proofs if task.round == run.round]


def verdict(run: Run) -> Result | None:
    return next((task.result for task in this_round(run) if task.kind == "judge"), None)


def passed(run: Run) -> bool:
    """Every task met its contract, and every check and the judge passed the final commit."""
    proofs = [task.result for task in this_round(run)]
    return (
        run.status == "judged"
        and len(proofs) == len(run.settings.verify) + 1
        and all(task.status == "completed" for task in run.of_kind("work"))
        and all(proof and proof.outcome == "passed" and proof.commit == run.tip for proof in proofs)
    )


def succeeded(run: Run) -> bool:
    """It passed, or it completed a plan of the user's own that asks for no judge."""
    return passed(run) or run.status == "completed"


def should_apply(run: Run) -> bool:
    return run.settings.apply and run.applied != run.tip and not run.apply_error and succeeded(run)


def should_remove_worktrees(run: Run) -> bool:
    will_go_on = run.status in (*_BUSY, "planned", "waiting") and not run.archived
    # One check may need what the one before it has built.
    between_checks = run.stage == "check" and not run.archived
    return run.has_worktrees and not (will_go_on or between_checks)


def needs_driving(run: Run) -> bool:
    """Whether `advance` has, or will have, something to do without a person."""
    return is_busy(run) or should_apply(run) or should_remove_worktrees(run)


def needs_supervisor(run: Run) -> bool:
    """Also while it is in the queue, so that whoever frees it does not lend it an environment."""
    is_queued = run.blockage and run.blockage.kind in ("parked", "paused_all")
    return needs_driving(run) or bool(is_queued and not (run.stopped or run.archived))


def is_active(run: Run) -> bool:
    return needs_person(run) or needs_driving(run)
