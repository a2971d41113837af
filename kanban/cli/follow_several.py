"""Following the runs of one list until each has ended or needs a person."""

import signal
import time
from collections.abc import Sequence
from typing import Any

from msgspec.structs import asdict

from kanban.cli import overview
from kanban.cli.output import session
from kanban.config import locations
from kanban.core.errors import KanbanError, Waiting
from kanban.core.model.run import Run
from kanban.core.text import headline
from kanban.engine import transactions
from kanban.operations import control, wait
from kanban.store import journal
from kanban.store.index import short_id
from kanban.store.layout import RunDir
from kanban.views import overview as overviews
from kanban.views import report, run_summary

POLL = 0.2


def follow(directories: Sequence[RunDir], **fields: Any) -> None:
    """Start them, each under its own supervisor, and wait. Ctrl-C stops them all."""
    try:
        for directory in directories:
            transactions.start_run(directory)
        _wait(directories)
    except KeyboardInterrupt:
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        session.note("Stopping the agents. Their work is kept.")
        control.stop_runs(directories, "Interrupted with Ctrl-C")
    runs = [journal.load(directory) for directory in directories]
    found = overviews.of(session.index(), list(runs), locations.find_workspace(None))
    by_id = {entry.run.run_id: entry.run for group in found.groups for entry in group.entries}
    summaries = [by_id[run.run_id] for run in runs]
    session.reply(
        lambda: overview.show(found), _exit_error(runs), runs=summaries, **asdict(found), **fields
    )


def _wait(directories: Sequence[RunDir]) -> None:
    """Print each run's changes of phase. Return early if all that are left have stalled."""
    runs = {directory: journal.load(directory) for directory in directories}
    printed: dict[RunDir, str] = {}
    last_moving = time.monotonic()
    while time.monotonic() - last_moving < wait.STALLED:
        runs = {directory: journal.load(directory, run) for directory, run in runs.items()}
        for directory, run in runs.items():
            if run.notice and printed.get(directory) != run.notice.text and not session.json:
                printed[directory] = run.notice.text
                line = f"{short_id(directory)} {headline(run.label, 40):40} {run.notice.text}"
                session.echo(f"{run.notice.at.astimezone():%H:%M:%S} {line}")
        if not (left := [each for each, run in runs.items() if not wait.has_settled(run)]):
            break
        if not all(run_summary.is_stalled(each, runs[each]) for each in left):
            last_moving = time.monotonic()
        time.sleep(POLL)
    if printed:
        print()


def _exit_error(runs: list[Run]) -> KanbanError | None:
    """A run that has failed decides the exit code before one that waits."""
    errors = [
        error for run in runs if not report.is_held(run) and (error := report.exit_error(run, ""))
    ]
    if not errors:
        return None
    if all(isinstance(error, Waiting) for error in errors):
        return Waiting("run_waiting.some", n=len(errors), total=len(runs))
    return KanbanError("run_not_passed.some", n=len(errors), total=len(runs))
