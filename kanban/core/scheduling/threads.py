"""Which of an agent's threads an attempt goes on with, so that nothing is read twice."""

from collections.abc import Sequence
from typing import NamedTuple

from kanban.core.model.attempt import INTERRUPTED, Attempt
from kanban.core.model.run import Run
from kanban.core.model.task import Task

Known = Sequence[tuple[Task, Attempt]]  # the attempts whose prompts a thread holds, oldest first


class Thread(NamedTuple):
    id: str
    lane: str | None
    slot: int  # some agents find a thread only in the folder that it began in


def to_continue(run: Run, task: Task) -> Thread | None:
    """The task's own thread if it was interrupted or asked something, or an earlier task's."""
    if task.attempts:
        return own(task)
    giver = _giver(run, task)
    return _of(giver.attempts[-1]) if giver and giver.attempts else None


def own(task: Task) -> Thread | None:
    ending = task.attempts[-1].ending if task.attempts else None
    if not ending or ending.was_resolving or ending.may_be_damaged:
        return None  # its thread would count on edits that are not carried over
    goes_on = ending.kind in (*INTERRUPTED, "blocked") and ending.kind != "no_thread"
    return _of(task.attempts[-1]) if goes_on else None


def earlier_attempts(run: Run, thread_id: str | None) -> list[tuple[Task, Attempt]]:
    """The attempts that have ended in this thread, oldest first."""
    found = (
        (task, attempt)
        for task in (run.tasks.values() if thread_id else ())
        for attempt in task.attempts
        if attempt.ending and attempt.ending.thread_id == thread_id
    )
    return sorted(found, key=lambda each: each[1].serial)


def known(run: Run, task: Task) -> Known:
    """The attempts whose prompts are in the thread that the task's latest attempt resumes."""
    earlier = earlier_attempts(run, task.attempts[-1].resumes)
    return [(each, a) for each, a in earlier if a.ending and a.ending.has_prompt]


def _giver(run: Run, task: Task) -> Task | None:
    """The task whose thread this one takes over: a one-task job's workers use the planner's."""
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
