"""`overview`, and staying with several runs until each is at rest."""

import signal
import time
from collections.abc import Sequence
from typing import Annotated, Any

from msgspec.structs import asdict
from typer import Option

from kanban.cli import options
from kanban.cli.output import printable, session
from kanban.config import locations
from kanban.core.errors import KanbanError, Waiting
from kanban.core.model.run import Run
from kanban.core.text import headline
from kanban.store import journal
from kanban.store.index import short_id
from kanban.store.layout import RunDir
from kanban.views import overview as overviews
from kanban.views import report, run_summary

POLL = 0.2


def overview(
    workspace: options.Workspace = None,
    since: Annotated[
        str, Option(metavar="TIME", help="Leave out runs that ended before this.")
    ] = overviews.USUAL_PERIOD,
) -> None:
    """See what is ready to land, what waits for you, what failed, and what it all cost."""
    wanted = overviews.Period(str(locations.find_workspace(workspace)), since)
    found = overviews.recent(session.index(), wanted, locations.find_workspace(None))
    session.reply(lambda: _show(found), **asdict(found))


def command(workspace: str) -> str:
    here, runs_dir = locations.find_workspace(None), session.index().runs_dir
    return overviews.command("overview", workspace, here, runs_dir)


def follow(directories: Sequence[RunDir], **fields: Any) -> None:
    """Their own supervisors drive them. Ctrl-C stops them all."""
    from kanban.engine import transactions
    from kanban.operations import control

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
    session.reply(lambda: _show(found), _shortfall(runs), runs=summaries, **asdict(found), **fields)


def _wait(directories: Sequence[RunDir]) -> None:
    """Print each run's changes of phase. It also ends if nothing drives those that are left."""
    from kanban.operations import wait

    runs = {directory: journal.load(directory) for directory in directories}
    told: dict[RunDir, str] = {}
    last_moving = time.monotonic()
    while time.monotonic() - last_moving < wait.STALLED:
        runs = {directory: journal.load(directory, run) for directory, run in runs.items()}
        for directory, run in runs.items():
            if run.notice and told.get(directory) != run.notice.text and not session.json:
                told[directory] = run.notice.text
                news = f"{short_id(directory)} {headline(run.label, 40):40} {run.notice.text}"
                print(f"{run.notice.at.astimezone():%H:%M:%S} {printable(news)}", flush=True)
        if not (left := [each for each, run in runs.items() if not wait.has_settled(run)]):
            break
        if not all(run_summary.is_stalled(each, runs[each]) for each in left):
            last_moving = time.monotonic()
        time.sleep(POLL)
    if told:
        print()


def _shortfall(runs: list[Run]) -> KanbanError | None:
    """As for one run. A failure counts before a run that waits."""
    errors = [
        error for run in runs if not report.is_held(run) and (error := report.shortfall(run, ""))
    ]
    if not errors:
        return None
    if all(isinstance(error, Waiting) for error in errors):
        return Waiting("run_waiting.some", n=len(errors), total=len(runs))
    return KanbanError("run_not_passed.some", n=len(errors), total=len(runs))


def _show(found: overviews.Overview) -> None:
    from kanban.cli import render_runs

    render_runs.overview(found)
