"""Telling a run something, and dropping one of its tasks."""

from typing import Annotated

from kanban.core import commands, steering
from kanban.core.messages import say
from kanban.core.model.run import UserMessage
from kanban.core.model.settings import MAX_NOTE
from kanban.core.text import checked_text
from kanban.engine import spawn
from kanban.operations import changes
from kanban.operations.arguments import Arg, Images, OfRun
from kanban.operations.caller import Caller
from kanban.operations.table import NOT_MCP
from kanban.store import inputs, journal
from kanban.store.layout import RunDir
from kanban.system import clock


class Telling(OfRun):
    text: Annotated[str, Arg("What it should know, or do differently.", "TEXT", positional=True)]
    task: Annotated[str | None, Arg("Only for this task.", "ID", http="taskId")] = None
    inputs: Annotated[
        list[str], Arg("A file or an image to go with it.", "FILE", cli="--input", only=NOT_MCP)
    ] = []
    images: Images = []


def tell(caller: Caller, request: Telling) -> RunDir:
    """Get your words to whoever should act on them, whatever state the run is in."""
    directory, by = caller.index.find(request.run), caller.person()
    text = checked_text(request.text, say("subject.message"), MAX_NOTE, required=True)
    given = inputs.check(request.inputs, request.images)
    with inputs.attached(given, directory) as names, caller.locked(directory):
        run, moved = journal.load(directory), None
        task_id = commands.find_task(run, request.task).id if request.task else None
        message = UserMessage(text, by, clock.now(), task_id, names)
        if steering.starts_a_revision(run):
            moved = changes.users_version(directory, run)
        if not caller.may("gates"):
            steering.refuse_passing_gates(run, message)
        with changes.transaction(caller, directory) as draft:
            steering.tell(draft, message, moved)
    spawn.ensure_driver(directory, draft.run)
    return directory


class Skipping(OfRun):
    task: Annotated[str, Arg("A worker's task.", "TASK", positional=True, http="taskId")]


def skip(caller: Caller, request: Skipping) -> RunDir:
    """Drop a task and those that need it. The rest is checked and judged."""
    directory, by = caller.index.find(request.run), caller.person()
    with changes.changing(caller, directory) as draft:
        steering.skip(draft, request.task, by)
    return directory
