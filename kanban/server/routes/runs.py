"""The routes that show runs. None takes a run lock, changes a run or starts an agent."""

import os
from collections import Counter
from contextlib import suppress
from html import escape

from kanban import __version__
from kanban.config import loader, locations
from kanban.core.errors import KanbanError
from kanban.core.messages import Message
from kanban.core.model.record import Record
from kanban.core.model.settings import Settings
from kanban.core.parsing.plans import Plan
from kanban.core.text import headline
from kanban.locales import english
from kanban.operations.prepare import warnings
from kanban.operations.train import receipt
from kanban.server import markup
from kanban.store import journal, run_files
from kanban.store.index import Index
from kanban.store.layout import RunDir
from kanban.views import logs, report, run_list, run_view, task_reports, timeline
from kanban.views.overview import Overview, Period, recent
from kanban.views.run_list import Listing, Selection
from kanban.views.run_view import RunView


class Health(Record):
    version: str


class Info(Record):
    runs_dir: str
    default_workspace: str
    workspaces: list[str]  # that runs have used, the most used first
    workflows: list[str]  # that runs have used, the latest first


class WorkspaceQuery(Record):
    path: str = ""


class Defaults(Record):
    workspace: str
    settings: Settings
    warnings: list[str]


class RunReply(Record):
    run_id: str
    status: str
    run: RunView

    @classmethod
    def of(cls, directory: RunDir) -> "RunReply":
        run = run_view.view(directory)
        return cls(run.run_id, run.status, run)


class Doing(Record):
    actions: dict[str, str]  # by the id of each running task
    wordings: dict[str, Message]  # of `actions`


class ResultReply(Record):
    run: RunView
    result: report.RunReport
    landed: receipt.LandingReceipt | None


class WholeReport(Record):
    task_id: str
    question: str | None  # that it answers, in an `--ask` run
    html: str


class Reports(Record):
    reports: list[WholeReport]


class PlanReply(Record):
    plan: Plan
    named_by_prompt: list[str]  # the tasks whose name is only the start of their prompt


class History(Record):
    events: list[timeline.Moment]


def health() -> Health:
    """Whether the server is up. Needs no token."""
    return Health(__version__)


def info(index: Index) -> Info:
    """Where runs are kept, and the workspaces that they have used."""
    used = Counter(row.workspace for row in index.all() if row.workspace)
    try:
        default = str(locations.find_workspace(None))
    except KanbanError:
        default = os.path.expanduser("~")
    flows = dict.fromkeys(row.workflow for row in index.all() if row.workflow and not row.archived)
    workspaces = [path for path, _ in used.most_common(200)]
    return Info(str(index.runs_dir), default, workspaces, list(flows)[:200])


def defaults(query: WorkspaceQuery) -> Defaults:
    """The settings that a run in this workspace would get."""
    workspace = locations.find_workspace(query.path)
    settings = loader.settings_for(workspace, {})
    notes = warnings.about_worktrees(workspace, settings)
    return Defaults(str(workspace), settings, notes)


def runs(index: Index, query: Selection) -> Listing:
    """Runs, newest first."""
    return run_list.listing(index, query)


def overview(index: Index, query: Period) -> Overview:
    """Recent runs: what is ready to land, what waits for a person, what failed, and the cost."""
    return recent(index, query)


def status(directory: RunDir) -> RunReply:
    """A run with its tasks."""
    return RunReply.of(directory)


def doing(directory: RunDir) -> Doing:
    """One line on what each running task is doing."""
    run = journal.load(directory)
    wordings = {task.id: logs.current_action(directory, run, task) for task in run.running()}
    return Doing({task_id: english(each) for task_id, each in wordings.items()}, wordings)


def result(directory: RunDir) -> ResultReply:
    """The verdict, the checks, the flags and the changed files."""
    run = journal.load(directory)
    view, landed = run_view.view(directory, run), None
    if view.standing == "landed":
        with suppress(KanbanError):  # the repository may have been moved or removed
            landed = receipt.of(directory)
    return ResultReply(view, report.report(directory, run), landed)


def reports(directory: RunDir) -> Reports:
    """The full report of each completed worker, as HTML."""
    run = journal.load(directory)
    questions = {each.task_id: each.question for each in task_reports.conversation(directory, run)}
    found = []
    for task in run.of_kind("work"):
        if task.status == "completed":
            text = task_reports.of_task(directory, run, task)
            is_too_long = len(text) > markup.MAX_MARKDOWN
            html = f"<pre>{escape(text)}</pre>" if is_too_long else markup.markdown(text)
            found.append(WholeReport(task.id, questions.get(task.id), html))
    return Reports(found)


def plan(directory: RunDir) -> PlanReply:
    """The plan, in the form that `POST plan` takes."""
    found = run_files.current_plan(directory, journal.load(directory))
    unnamed = [str(task.id) for _, task in found.entries() if task.name == headline(task.prompt)]
    return PlanReply(found, unnamed)


def events(directory: RunDir) -> History:
    """The journal in plain words."""
    return History(list(timeline.Timeline(directory).read()))
