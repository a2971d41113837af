"""Agents' final reports in full. The run's state holds only the start of each."""

from contextlib import suppress

from kanban.core.errors import KanbanError
from kanban.core.model.attempt import Attempt
from kanban.core.model.record import Record
from kanban.core.model.run import Run
from kanban.core.model.task import Task
from kanban.core.parsing import replies
from kanban.store import run_files
from kanban.store.layout import RunDir


class Exchange(Record):
    task_id: str
    question: str
    answer: str  # Markdown


def of_task(directory: RunDir, run: Run, task: Task) -> str:
    """Its report, or its plan's or verdict's summary. Without one, why its last attempt ended."""
    if not task.result:
        return task.endings[-1].reason if task.endings and task.status != "running" else ""
    summary = task.result.summary
    if summary.endswith("…"):
        with suppress(KanbanError):  # its files are gone or damaged
            if task.kind != "plan":
                return run_files.report(directory, run, task).summary or summary
            if (whole := run_files.plan(directory).summary).startswith(summary[:-1]):
                return whole
    return summary


def of_attempt(directory: RunDir, run: Run, task: Task, attempt: Attempt) -> str:
    """The task's report if this attempt completed it, or else the worker's last answer."""
    if task.result and attempt is task.attempts[-1]:
        return of_task(directory, run, task)
    if task.kind == "work" and attempt.ending:
        with suppress(KanbanError):  # it may be why the attempt failed
            said = run_files.answer(directory, task, attempt.number)
            return replies.read_report(said, run.outcomes_of(task)).summary
    return ""


def conversation(directory: RunDir, run: Run) -> list[Exchange]:
    """The questions of an `--ask` run that have been answered."""
    if not run.is_question:
        return []
    return [
        Exchange(
            task.id, task.note or run_files.task_text(directory), of_task(directory, run, task)
        )
        for task in run.of_kind("work")
        if task.status == "completed"
    ]
