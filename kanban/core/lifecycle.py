"""The life of a task: what each way of ending an attempt leads to."""

from datetime import datetime, timedelta

from kanban.core import permissions
from kanban.core.model.attempt import INTERRUPTED, Ending, EndKind
from kanban.core.model.events import (
    AttemptEnded,
    Draft,
    TaskCompleted,
    TaskHalted,
    TaskRetried,
    TaskSkipped,
)
from kanban.core.model.run import Run
from kanban.core.model.task import Result, Task

# Each kind of trouble has a bound of its own, so that a crash or a conflict costs no retry.
BOUND_OF: dict[EndKind, str] = {
    "failed": "retries",
    "timed_out": "retries",
    "unmet": "retries",
    "invalid": "retries",
    "lost": "losses",
    "conflict": "conflicts",
    "unresolved": "conflicts",
}
FIXED_BOUNDS = {"repairs": 1, "losses": 3, "conflicts": 4}

# After these endings the edits are still good, so the next attempt starts with them.
KEEPS_EDITS = (*INTERRUPTED, "conflict", "blocked", "unlanded", "needs_setting")


def end_attempt(draft: Draft, task_id: str, ending: Ending, result: Result | None = None) -> None:
    task = draft.run.tasks[task_id]
    bound = _bound(task, ending)
    draft.emit(
        AttemptEnded(task_id, ending, bound, _carry(task, ending), _pause(draft, task, bound))
    )

    if task.kind == "permit":
        permissions.after_decider(draft, task, ending, result)
    elif result:
        draft.emit(TaskCompleted(task_id, result))
    elif task.skipped_by:
        draft.emit(TaskSkipped(task_id, task.skipped_by))
    elif task.trial:  # a trial never waits for a person: its check goes on without the result
        may_retry = bound and task.spent[bound] <= _limit(draft.run, bound)
        if ending.kind != "stopped" and not may_retry:
            draft.emit(TaskCompleted(task_id, Result("unknown", ending.reason)))
    elif ending.kind == "stopped":
        draft.emit(TaskHalted(task_id, "stopped"))
    elif ending.kind in ("blocked", "unlanded", "needs_setting"):
        draft.emit(TaskHalted(task_id, "failed"))
    elif bound and task.spent[bound] > _limit(draft.run, bound):
        draft.emit(TaskHalted(task_id, "unknown" if bound == "losses" else "failed"))
    elif bound in ("retries", "repairs"):
        draft.emit(TaskRetried(task_id, automatic=True, reason=ending.reason))


def _bound(task: Task, ending: Ending) -> str | None:
    if ending.kind == "invalid" and task.kind != "work":
        return "repairs"
    return BOUND_OF.get(ending.kind)


def _limit(run: Run, bound: str) -> int:
    return FIXED_BOUNDS.get(bound, run.settings.max_retries)


def _pause(draft: Draft, task: Task, bound: str | None) -> datetime | None:
    """The time at which the workflow's backoff lets the task try again."""
    steps = draft.run.policies.retry.backoff_seconds
    if not steps or bound not in ("retries", "losses"):
        return None
    failures = task.spent.get("retries", 0) + task.spent.get("losses", 0)
    return draft.now + timedelta(seconds=steps[min(failures, len(steps) - 1)])


def _carry(task: Task, ending: Ending) -> str | None:
    """The edits that the next attempt starts with.

    After a failure, these are the edits that the failed attempt itself started with.
    """
    if ending.may_be_damaged:
        return task.carry  # a file that the power cut emptied would look like an edit
    if ending.kind == "lost" and task.attempts[-1].lease:
        return task.carry  # some of them may have been made after the lease ran out
    # A half-resolved merge is not carried: one side's changes could be lost with no marker left.
    is_whole = not ending.was_resolving or ending.kind in ("conflict", "unlanded")
    return ending.edits if ending.kind in KEEPS_EDITS and ending.edits and is_whole else task.carry
