"""`logs` and `events`: what the agents did, and what the run did."""

import sys
import time
from collections.abc import Iterator
from typing import Annotated

import typer
from typer import Option

from kanban.cli.options import AnyTask, LatestRun
from kanban.cli.output import printable, session
from kanban.core import commands, status
from kanban.core.errors import BadInput
from kanban.core.model.run import Run
from kanban.core.text import duration
from kanban.locales import english
from kanban.runners import attempt_spec
from kanban.store import attempt_files, journal
from kanban.store.layout import RunDir
from kanban.views import run_summary, timeline, titles
from kanban.views.logs import Log

_STYLES = {"command": "cyan", "tool": "cyan", "edit": "green", "warning": "yellow", "error": "red"}
_STYLES |= dict.fromkeys(("reasoning", "printed"), "bright_black")


def logs(
    run: LatestRun = None,
    task: AnyTask = None,
    follow: Annotated[
        bool, Option("--follow", "-f", help="Keep printing as more is written.")
    ] = False,
    attempt: Annotated[
        int | None, Option(metavar="N", help="Only this attempt of the task.")
    ] = None,
    tail: Annotated[
        int, Option(min=0, metavar="N", help="The last N events of each attempt; 0 for all.")
    ] = 200,
    raw: Annotated[bool, Option("--raw", help="The agent's own JSON lines.")] = False,
    stderr: Annotated[bool, Option("--stderr", help="The agent's standard error.")] = False,
) -> None:
    """Read what the agents did, attempt by attempt."""
    directory = session.find(run)
    state = journal.load(directory)
    wanted = commands.find_task(state, task) if task else None
    if attempt is not None and not (wanted and attempt in [a.number for a in wanted.attempts]):
        if not task:
            raise BadInput("attempt_not_found.of_any_task", attempt=attempt)
        raise BadInput("attempt_not_found.of_task", attempt=attempt, task=task)

    def open_logs(state: Run) -> Iterator[Log]:
        for each in [state.tasks[wanted.id]] if wanted else state.tasks.values():
            for tried in each.attempts:
                if attempt in (None, tried.number):
                    yield Log(directory, each, tried, attempt_files.STDERR if stderr else None, raw)

    readers: dict[tuple[str, int], Log] = {}
    printer, collected = _Printer(headings=not raw or not wanted), []
    while True:
        for log in sorted(open_logs(state), key=lambda log: log.attempt.started_at):
            key = log.task.id, log.attempt.number
            if (earlier := readers.get(key)) and earlier.attempt.ending:
                continue
            if earlier:
                earlier.attempt, log = log.attempt, earlier
            elif tail:
                log.skip_to_last(tail)
            readers[key] = log
            if session.json:
                collected.append(
                    {"taskId": key[0], "attempt": key[1], "activity": list(log.read())}
                )
            else:
                printer.show(log, skipped=not earlier and log.offset > 0)
        if not (follow and _has_more(directory, state, wanted.id if wanted else None, attempt)):
            break
        time.sleep(0.2)
        state = journal.load(directory)
    if not readers:
        session.note("Nothing has been started yet.")
    session.reply(lambda: None, runId=directory.id, logs=collected)


def _has_more(directory: RunDir, state: Run, task_id: str | None, number: int | None) -> bool:
    task = state.tasks[task_id] if task_id else None
    is_over = task and (
        task.status not in ("pending", "running")
        or any(each.ending for each in task.attempts if each.number == number)
    )
    return status.is_busy(state) and not is_over and not run_summary.is_stalled(directory, state)


class _Printer:
    """Shows several attempts in turn, with a heading whenever another attempt's output begins."""

    def __init__(self, headings: bool) -> None:
        self._headings = headings
        self._last_shown: tuple[str, int] | None = None

    def show(self, log: Log, skipped: bool) -> None:
        ending = log.attempt.ending
        if skipped and self._headings:
            self._say(log, "(earlier events are left out: see --tail)", "bright_black")
        for kind, text in log.lines():
            self._say(log, text, _STYLES.get(kind))
        if ending and self._headings:
            how: str = ending.kind
            if how == "ok" and ending.exit_code:  # a check that failed has still run to its end
                how = f"exit code {ending.exit_code}"
            said = f"[{how} after {duration(ending.seconds)}] {ending.reason}"
            self._say(log, said.strip(), "bright_black" if how in ("ok", "told") else "red")
        sys.stdout.flush()

    def _say(self, log: Log, text: str, colour: str | None) -> None:
        key = log.task.id, log.attempt.number
        if self._headings and key != self._last_shown:
            placement = attempt_spec.placement(log.path.parent) if log.path else None
            node = f" on {placement.node}" if placement and placement.node else ""
            name = english(titles.of_trial(log.task)) or log.task.name
            heading = printable(f"== {key[0]}, attempt {key[1]}{node}: {name}")
            typer.secho(f"\n{heading}" if self._last_shown else heading, bold=True)
            self._last_shown = key
        text = printable(text)
        print(typer.style(text, fg=colour) if colour and sys.stdout.isatty() else text)


def events(
    run: LatestRun = None,
    after: Annotated[
        int, Option(min=0, metavar="SEQ", help="With --json, only transactions after this one.")
    ] = 0,
) -> None:
    """Show the run's journal: all that happened to it, in order."""
    directory = session.find(run)
    journal.load(directory)

    def show() -> None:
        for moment in timeline.Timeline(directory).read():
            print(f"{moment.at.astimezone():%Y-%m-%d %H:%M:%S} {printable(moment.text)}")

    entries = [entry for entry, _ in journal.entries(directory) if entry.seq > after]
    session.reply(show, runId=directory.id, events=entries)
