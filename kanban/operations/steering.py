"""Telling a run something, and dropping one of its tasks."""

from contextlib import suppress
from typing import Annotated

from kanban.core import commands, steering
from kanban.core.errors import Refused
from kanban.core.messages import say
from kanban.core.model.run import UserMessage
from kanban.core.model.settings import MAX_NOTE
from kanban.core.text import checked_text
from kanban.engine import spawn
from kanban.engine.executors import child_run
from kanban.operations import control
from kanban.operations.arguments import Arg, OfRun
from kanban.operations.caller import Caller
from kanban.store import journal
from kanban.store.layout import RunDir
from kanban.system import clock, locks


class Telling(OfRun):
    text: Annotated[str, Arg("What it should know, or do differently.", "TEXT", positional=True)]
    task: Annotated[str | None, Arg("Only for this task.", "ID", http="taskId")] = None


def tell(caller: Caller, request: Telling) -> RunDir:
    """Get your words to whoever should act on them, whatever state the run is in."""
    directory, by = caller.index.find(request.run), caller.person()
    text = checked_text(request.text, say("subject.message"), MAX_NOTE, required=True)
    with locks.locked(directory.path):
        run, moved = journal.load(directory), None
        task_id = commands.find_task(run, request.task).id if request.task else None
        if steering.starts_a_revision(run):
            moved = control.users_commits(directory, run)
        if not caller.may("gates") and (run.open_gate() or not run.stage):
            commands.refuse_passing_gates(run, None)
        message = UserMessage(text, by, clock.now(), task_id)
        with control.transaction(caller, directory, "tell") as draft:
            steering.tell(draft, message, moved)
    spawn.ensure_driver(directory, draft.run)
    for task in run.of_kind("child"):
        if task.attempts and not (task.result or task.skipped_by) and message.is_for(task):
            with suppress(Refused, journal.LoadFailed):  # it has just ended, or is yet to be made
                child = child_run.directory_of(directory, task)
                if journal.load(child).stage:
                    tell(caller, Telling(child.id, text))
    return directory


class Skipping(OfRun):
    task: Annotated[str, Arg("A worker's task.", "TASK", positional=True, http="taskId")]


def skip(caller: Caller, request: Skipping) -> RunDir:
    """Drop a task and those that need it. The rest is checked and judged."""
    directory, by = caller.index.find(request.run), caller.person()
    with locks.locked(directory.path), control.transaction(caller, directory, "skip") as draft:
        steering.skip(draft, request.task, by)
    spawn.ensure_driver(directory, draft.run)
    return directory
