"""The read-only tools. They have the form of operations, and their answers are kept short."""

import threading
from contextlib import closing
from typing import Annotated, Any

import msgspec
from msgspec import Meta
from msgspec.structs import replace

from kanban.config import locations
from kanban.core import commands
from kanban.core.errors import BadInput
from kanban.core.messages import say
from kanban.core.model.record import Record
from kanban.core.text import checked_text, clip
from kanban.locales import english
from kanban.mcp import responses
from kanban.mcp.responses import Page, Result, RunBrief, Status
from kanban.operations.arguments import Arg, OfRun, Request, Workspace
from kanban.operations.caller import Caller
from kanban.operations.wait import wait_for
from kanban.operations.workflows import entries, entry, schema
from kanban.store import attempt_files, journal
from kanban.views import diffs, run_list, task_reports
from kanban.views import overview as overviews
from kanban.views.logs import Log

Offset = Annotated[int, Meta(ge=0), Arg("The `nextOffset` of the page before.")]
TaskId = Annotated[str, Arg("A task's id.")]


class Selection(Request):
    active: Annotated[bool, Arg("Only those under way or waiting.")] = False
    search: Annotated[str, Arg("In the label or the id.")] = ""
    offset: Annotated[int, Meta(ge=0, le=10**9), Arg("Runs to skip.")] = 0


class Period(Request):
    workspace: Workspace = None
    since: Annotated[str, Arg("Such as 12h.")] = overviews.USUAL_PERIOD


class Waiting(OfRun):
    timeout: Annotated[float, Meta(ge=0, le=3600), Arg("Seconds. Many clients allow 60.")] = 50


class OfDiff(OfRun):
    task: Annotated[str | None, Arg("Default: the whole run.")] = None
    attempt: Annotated[int | None, Arg("Of the task.")] = None
    path: Annotated[str | None, Arg("Only this file.")] = None
    offset: Offset = 0


class OfReport(OfRun):
    task: TaskId
    offset: Offset = 0


class OfLogs(OfRun):
    task: TaskId
    attempt: Annotated[int | None, Arg("Default: the latest.")] = None
    stderr: Annotated[bool, Arg("Its standard error instead.")] = False


class OfWorkflows(Request):
    name: Annotated[str | None, Arg("Also show this one, and the schema.")] = None
    workspace: Workspace = None


class Runs(Record):
    runs: list[RunBrief]
    has_more: bool


class Listed(Record):
    name: str
    origin: str
    description: str


class Workflows(Record):
    workflows: list[Listed]
    definition: dict[str, Any] | None = None
    schema: dict[str, Any] | None = None


def runs(caller: Caller, request: Selection) -> Runs:
    """List runs, newest first, 20 at a time."""
    wanted = run_list.Selection(
        request.active or None, search=request.search, offset=request.offset, limit=20
    )
    found = run_list.listing(caller.index, wanted)
    return Runs([responses.brief(run, longest_reason=200) for run in found.runs], found.has_more)


def overview(caller: Caller, request: Period) -> responses.Overview:
    """A project's recent runs: which are ready, waiting, failed or working, and the cost."""
    workspace = locations.find_workspace(request.workspace)
    wanted = overviews.Period(str(workspace), request.since)
    return responses.overview(overviews.recent(caller.index, wanted))


def status(caller: Caller, request: OfRun) -> Status:
    """A run, why it is where it is, and its most urgent tasks."""
    return responses.status(caller.index.find(request.run))


def wait(caller: Caller, request: Waiting, cancelled: threading.Event) -> Status:
    """Block until a run ends or needs a person. Wait again if `busy` and not `needsPerson`."""
    directory = caller.index.find(request.run)
    wait_for(directory, request.timeout, cancelled=cancelled)
    return responses.status(directory)


def result(caller: Caller, request: OfRun) -> Result:
    """The verdict or the answer, the checks, what is worth a look, and the changed files."""
    return responses.result(caller.index.find(request.run))


def report(caller: Caller, request: OfReport) -> Page:
    """A page of one task's whole report or answer."""
    directory = caller.index.find(request.run)
    run = journal.load(directory)
    text = task_reports.of_task(directory, run, commands.find_task(run, request.task))
    end = request.offset + responses.MOST_TEXT
    return Page(text[request.offset : end], end if end < len(text) else None)


def diff(caller: Caller, request: OfDiff) -> Page:
    """A page of what a run, or one of its tasks, has changed so far."""
    directory = caller.index.find(request.run)
    run = journal.load(directory)
    paths = [checked_text(request.path, say("subject.path"), 4096)] if request.path else []
    if any(path.startswith("/") or ".." in path.split("/") for path in paths):
        raise BadInput("bad_request.diff_path")
    with (
        diffs.opened(directory, run, request.task, request.attempt, live=True) as found,
        closing(found.repository.diff(found.old, found.new, paths)) as lines,
    ):
        return replace(responses.page(lines, request.offset), note=english(found.note))


def logs(caller: Caller, request: OfLogs) -> Page:
    """The end of what a task's agent or command did."""
    directory = caller.index.find(request.run)
    task = commands.find_task(journal.load(directory), request.task)
    attempt = commands.find_attempt(task, request.attempt)
    log = Log(directory, task, attempt, attempt_files.STDERR if request.stderr else None)
    log.skip_to_last(60, reach=2**20)
    text = "\n".join(clip(line, 1500) for _, line in log.lines())
    return Page(text[-responses.MOST_TEXT // 2 :], None)


def workflows(caller: Caller, request: OfWorkflows) -> Workflows:
    """List the workflows. With a name, such as dev-team, also its definition and the schema."""
    workspace = locations.find_workspace(request.workspace)
    listed = []
    for each in entries(workspace)[:100]:
        description = each.definition.description if each.definition else each.error or ""
        listed.append(Listed(each.name, each.origin, clip(description, 300)))
    if not request.name:
        return Workflows(listed)
    definition = msgspec.to_builtins(entry(request.name, workspace).definition)
    return Workflows(listed, definition, schema())


TOOLS = (runs, overview, status, wait, result, report, diff, logs, workflows)
