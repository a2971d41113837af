"""Staying with a run until it is at rest, and saying how it came out."""

import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from kanban.cli.output import printable, session
from kanban.core import status
from kanban.core.errors import KanbanError, Refused
from kanban.engine import actions, report, supervisor, timeline, views
from kanban.runners.launcher import Launcher
from kanban.store import journal
from kanban.store.layout import RunDir

FRAME = 0.2
STALLED_FRAMES = 8  # a supervisor that is being replaced is back well within this


def drive(directory: RunDir, launcher: Launcher | None = None) -> None:
    """Supervise from this process. If it dies, as with a closed terminal, another takes over."""
    errors: list[Exception] = []

    def supervise() -> None:
        try:
            supervisor.drive(directory, launcher)
        except Exception as error:
            errors.append(error)

    thread = threading.Thread(target=supervise, daemon=True)
    thread.start()
    try:
        with _display(directory) as refresh:
            while thread.is_alive():
                refresh()
                thread.join(FRAME)
    except KeyboardInterrupt:
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        session.note("Stopping the agents. Their work is kept.")
        with suppress(Refused):  # it ended in that very moment
            actions.stop(directory, "Interrupted with Ctrl-C")
        thread.join()
    if errors:
        way_out = views.command(directory, "resume RUN")
        code = getattr(errors[0], "code", "system_error")
        raise KanbanError(
            code, f"The run cannot go on: {errors[0]}. Once that is mended: {way_out}"
        )


def watch(directory: RunDir) -> None:
    """Only reads. Ctrl-C ends the watching, and not the run."""
    stalled = 0
    with _display(directory) as refresh:
        while status.needs_driving(run := journal.load(directory)) and stalled < STALLED_FRAMES:
            stalled = stalled + 1 if views.is_stalled(directory, run) else 0
            refresh()
            time.sleep(FRAME)


def conclude(directory: RunDir, judge_exit: bool = True, **fields: Any) -> None:
    """The report, with the run's exit code if `judge_exit`."""
    run = journal.load(directory)
    view, result = views.view(directory, run), report.report(directory, run)

    def show() -> None:
        from kanban.cli import render

        render.show(render.report(view, result))
        render.advice(view)

    error = report.shortfall(run, view.reason) if judge_exit else None
    session.reply(show, error, run=view, result=result, **fields)


@contextmanager
def _display(directory: RunDir) -> Iterator[Callable[[], None]]:
    if session.json:
        yield lambda: None
    elif sys.stdout.isatty():
        from kanban.cli import render

        with render.live(directory) as refresh:
            yield refresh
    else:
        story = timeline.Timeline(directory)

        def print_news() -> None:
            for moment in story.read():
                print(f"{moment.at.astimezone():%H:%M:%S} {printable(moment.text)}", flush=True)

        yield print_news
        print_news()
        print()
