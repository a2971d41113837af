"""The tools that only read. Each answers in pages that fit a model's context."""

import threading
from contextlib import closing
from typing import Annotated, Any

import msgspec
from msgspec import Meta

from kanban.core import commands
from kanban.core.errors import BadInput
from kanban.core.messages import say
from kanban.core.model.run import Record
from kanban.core.text import checked_text, clip
from kanban.mcp import responses
from kanban.mcp.responses import Page, Result, RunBrief, Status
from kanban.mcp.server import Tool
from kanban.operations import submit, wait, workflows
from kanban.store import attempt_files, journal, run_files
from kanban.store.index import Index
from kanban.views import diffs, run_list
from kanban.views.logs import Log


class Arguments(Record, forbid_unknown_fields=True):
    pass


class Selection(Arguments):
    active: Annotated[bool, Meta(description="Only those under way or waiting.")] = False
    search: str = ""
    offset: Annotated[int, Meta(ge=0, le=10**9)] = 0


class OfRun(Arguments):
    run: Annotated[str, Meta(description="A run's id, or a unique part of it.")]


class Waiting(OfRun):
    timeout: Annotated[
        float, Meta(ge=0, le=3600, description="Seconds. Clients often give up at 60.")
    ] = 50


class OfDiff(OfRun):
    task: str | None = None
    path: Annotated[str | None, Meta(description="Only this file.")] = None
    offset: Annotated[int, Meta(ge=0)] = 0


class OfLogs(OfRun):
    task: str
    attempt: int | None = None
    stderr: bool = False


class OfWorkflows(Arguments):
    name: Annotated[str | None, Meta(description="Also show this one, and the schema.")] = None
    workspace: Annotated[str | None, Meta(description="Default: the server's project.")] = None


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


class Reading:
    def __init__(self, index: Index) -> None:
        self._index = index

    def tools(self) -> list[Tool]:
        methods = (
            self.runs,
            self.status,
            self.wait,
            self.result,
            self.diff,
            self.logs,
            self.workflows,
        )
        return [Tool(method, reads_only=True) for method in methods]

    def runs(self, given: Selection) -> Runs:
        """List runs, newest first, 20 at a time."""
        wanted = run_list.Selection(
            given.active or None, search=given.search, offset=given.offset, limit=20
        )
        found = run_list.listing(self._index, wanted)
        briefs = list(map(responses.brief, found.runs))
        for each in briefs:
            each.reason = clip(each.reason, 200)
        return Runs(briefs, found.has_more)

    def status(self, given: OfRun) -> Status:
        """A run, why it is where it is, and its most urgent tasks."""
        return responses.status(self._index.find(given.run))

    def wait(self, given: Waiting, cancelled: threading.Event) -> Status:
        """Block until a run ends or needs a person. Wait again if `busy` and not `needsPerson`."""
        directory = self._index.find(given.run)
        wait.wait_for(directory, given.timeout, cancelled=cancelled)
        return responses.status(directory)

    def result(self, given: OfRun) -> Result:
        """The verdict, the checks, what is worth a look, and the changed files."""
        return responses.result(self._index.find(given.run))

    def diff(self, given: OfDiff) -> Page:
        """A page of what a run, or one of its tasks, changed."""
        directory = self._index.find(given.run)
        run = journal.load(directory)
        old, new = diffs.span(directory, run, given.task)
        paths = [checked_text(given.path, say("subject.path"), 4096)] if given.path else []
        if any(path.startswith("/") or ".." in path.split("/") for path in paths):
            raise BadInput("bad_request.diff_path")
        with closing(run_files.repository(directory, run).diff(old, new, paths)) as lines:
            return responses.page(lines, given.offset)

    def logs(self, given: OfLogs) -> Page:
        """The end of what a task's agent or command did."""
        directory = self._index.find(given.run)
        task = commands.find_task(journal.load(directory), given.task)
        attempt = commands.find_attempt(task, given.attempt)
        log = Log(directory, task, attempt, attempt_files.STDERR if given.stderr else None)
        log.skip_to_last(60, reach=2**20)
        text = "\n".join(clip(line, 1500) for _, line in log.lines())
        return Page(text[-responses.MOST_TEXT // 2 :], None)

    def workflows(self, given: OfWorkflows) -> Workflows:
        """List the workflows. With a name, such as dev-team, also its definition and the schema."""
        workspace = submit.find_workspace(given.workspace)
        listed = []
        for entry in workflows.entries(workspace)[:100]:
            description = entry.definition.description if entry.definition else entry.error or ""
            listed.append(Listed(entry.name, entry.origin, clip(description, 300)))
        if not given.name:
            return Workflows(listed)
        definition = msgspec.to_builtins(workflows.entry(given.name, workspace).definition)
        return Workflows(listed, definition, workflows.schema())
