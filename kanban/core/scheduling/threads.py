"""Which of an agent's threads an attempt goes on with, so that nothing is read twice."""

from typing import NamedTuple

from kanban.core.model.run import INTERRUPTED, Attempt, Run, Task


class Thread(NamedTuple):
    id: str
    lane: str | None
    slot: int  # some agents find a thread only in the folder that it began in


def to_continue(run: Run, task: Task) -> Thread | None:
    """The task's own, if it was cut short or asked a question, or one that is handed over."""
    if task.attempts and not all(map(_never_began, task.attempts)):
        return own(task)
    giver = _giver(run, task)
    return _of(giver.attempts[-1]) if giver and giver.attempts else None


def own(task: Task) -> Thread | None:
    last = next((each for each in reversed(task.attempts) if not _never_began(each)), None)
    ending = last.ending if last else None
    if not (last and ending) or ending.was_resolving or ending.may_be_damaged:
        return None  # its thread would count on edits that are not carried over
    return _of(last) if ending.kind in (*INTERRUPTED, "blocked") else None


def earlier_attempts(run: Run, thread_id: str | None) -> list[tuple[Task, Attempt]]:
    """Those that have ended in this thread, oldest first."""
    found = (
        (task, attempt)
        for task in (run.tasks.values() if thread_id else ())
        for attempt in task.attempts
        if attempt.ending and attempt.ending.thread_id == thread_id
    )
    return sorted(found, key=lambda each: each[1].serial)


def _giver(run: Run, task: Task) -> Task | None:
    """A job with one task is one agent's throughout. A judge always starts fresh."""
    if run.workflow or task.kind != "work" or task.update or run.current != (task.id,):
        return None
    workers = run.of_kind("work")
    if sum(each.stage == "work" for each in workers) > 1:
        return None
    done = [each for each in (*run.of_kind("plan"), *workers) if each.status == "completed"]
    return next((each for each in reversed(done) if not each.update), None)


def _of(attempt: Attempt) -> Thread | None:
    thread_id = attempt.ending and attempt.ending.thread_id
    return Thread(thread_id, attempt.lane, attempt.slot) if thread_id else None


def _never_began(attempt: Attempt) -> bool:
    """Whether it was ended before its agent had opened a thread."""
    ending = attempt.ending
    return bool(
        ending and ending.kind in ("stopped", "told") and not (ending.thread_id or ending.edits)
    )
