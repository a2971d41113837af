"""`logs` and `events`: what the agents did, and what the run did."""

import sys
import time
from collections import defaultdict
from typing import Annotated

import typer
from typer import Option

from kanban.agents.protocol import Activity
from kanban.cli import options
from kanban.cli.output import printable, session
from kanban.core import commands, status
from kanban.core.errors import BadInput
from kanban.core.model.attempt import Attempt
from kanban.core.model.run import Run
from kanban.core.model.task import Task
from kanban.core.text import duration
from kanban.locales import english
from kanban.runners import attempt_spec
from kanban.store import attempt_files, journal
from kanban.store.layout import RunDir
from kanban.views import run_summary, timeline, titles
from kanban.views.logs import Log

_STYLES = {"command": "cyan", "tool": "cyan", "edit": "green", "warning": "yellow", "error": "red"}
_STYLES |= {"reasoning": "bright_black", "printed": "bright_black"}

Key = tuple[str, int]  # a task's id, and the number of one of its attempts


def logs(
    run: options.LatestRun = None,
    task: options.AnyTask = None,
    follow: Annotated[
        bool, Option("--follow", "-f", help="Keep printing as more is written.")
    ] = False,
    attempt: options.Attempt = None,
    tail: Annotated[
        int, Option(min=0, metavar="N", help="The last N events of each attempt; 0 for all.")
    ] = 200,
    raw: Annotated[bool, Option("--raw", help="The agent's own JSON lines.")] = False,
    stderr: Annotated[bool, Option("--stderr", help="The agent's standard error.")] = False,
) -> None:
    """Read what the agents did, attempt by attempt."""
    directory = session.find(run)
    state = journal.load(directory)
    task_id = commands.find_task(state, task).id if task else None
    if attempt is not None and not task:
        raise BadInput("attempt_not_found.of_any_task", attempt=attempt)
    if attempt is not None and not _attempts(state, task_id, attempt):
        raise BadInput("attempt_not_found.of_task", attempt=attempt, task=task)

    name = attempt_files.STDERR if stderr else None
    printer = _Printer(headings=not (raw and task))
    opened: dict[Key, Log] = {}
    activity: dict[Key, list[Activity]] = defaultdict(list)
    while True:
        for owner, latest in _attempts(state, task_id, attempt):
            key = owner.id, latest.number
            if is_new := key not in opened:
                opened[key] = Log(directory, owner, latest, name, raw)
                if tail:
                    opened[key].skip_to_last(tail)
            elif opened[key].attempt.ending:
                continue  # it has been read to its end
            log = opened[key]
            log.attempt = latest
            if session.json:
                activity[key] += log.read()
            else:
                printer.show(log, skipped=is_new and log.offset > 0)
        if not (follow and _has_more(directory, state, task_id, attempt)):
            break
        time.sleep(0.2)
        state = journal.load(directory)
    if not opened:
        session.note("Nothing has been started yet.")
    found = [
        {"taskId": owner_id, "attempt": number, "activity": items}
        for (owner_id, number), items in activity.items()
    ]
    session.reply("", runId=directory.id, logs=found)


def _attempts(run: Run, task_id: str | None, number: int | None) -> list[tuple[Task, Attempt]]:
    """Those that were asked for, oldest first."""
    tasks = [run.tasks[task_id]] if task_id else run.tasks.values()
    found = [
        (task, each) for task in tasks for each in task.attempts if number in (None, each.number)
    ]
    return sorted(found, key=lambda pair: pair[1].started_at)


def _has_more(directory: RunDir, run: Run, task_id: str | None, number: int | None) -> bool:
    if task_id and run.tasks[task_id].status not in ("pending", "running"):
        return False
    if number and any(each.ending for _, each in _attempts(run, task_id, number)):
        return False
    return status.is_busy(run) and not run_summary.is_stalled(directory, run)


class _Printer:
    """Shows several attempts in turn, with a heading whenever another attempt's output begins."""

    def __init__(self, headings: bool) -> None:
        self._headings = headings
        self._last_shown: Key | None = None

    def show(self, log: Log, skipped: bool) -> None:
        ending = log.attempt.ending
        if skipped and self._headings:
            self._print(log, "(earlier events are left out: see --tail)", "bright_black")
        for kind, text in log.lines():
            self._print(log, text, _STYLES.get(kind))
        if ending and self._headings:
            how: str = ending.kind
            if how == "ok" and ending.exit_code:  # a check that failed has still run to its end
                how = f"exit code {ending.exit_code}"
            text = f"[{how} after {duration(ending.seconds)}] {ending.reason}"
            self._print(log, text.strip(), "bright_black" if how in ("ok", "told") else "red")
        sys.stdout.flush()

    def _print(self, log: Log, text: str, colour: str | None) -> None:
        key = log.task.id, log.attempt.number
        if self._headings and key != self._last_shown:
            placement = attempt_spec.placement(log.path.parent) if log.path else None
            node = f" on {placement.node}" if placement and placement.node else ""
            name = english(titles.of_trial(log.task)) or log.task.name
            heading = printable(f"== {key[0]}, attempt {key[1]}{node}: {name}")
            typer.secho(f"\n{heading}" if self._last_shown else heading, bold=True)
            self._last_shown = key
        text = printable(text)
        print(typer.style(text, fg=colour) if colour and session.is_terminal else text)


def events(
    run: options.LatestRun = None,
    after: Annotated[
        int, Option(min=0, metavar="SEQ", help="With --json, only transactions after this one.")
    ] = 0,
) -> None:
    """Show the run's journal: all that happened to it, in order."""
    directory = session.find(run)
    journal.load(directory)  # a damaged run is refused here

    def show() -> None:
        for moment in timeline.Timeline(directory).read():
            print(f"{moment.at.astimezone():%Y-%m-%d %H:%M:%S} {printable(moment.text)}")

    entries = [entry for entry, _ in journal.entries(directory) if entry.seq > after]
    session.reply(show, runId=directory.id, events=entries)
