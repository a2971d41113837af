"""Answering `--json runs --active` without typer, and saving the answer for the next poll.

If no run is active, the views and the core are not imported either.
"""

import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from kanban.cli import saved_poll
from kanban.cli.output import session
from kanban.config import locations
from kanban.core.errors import KanbanError
from kanban.store.index import Index, settled
from kanban.system import files, flock

if TYPE_CHECKING:
    from kanban.views.run_summary import RunSummary


def answer(flag: str | None) -> None:
    session.json, session.command, session.runs_dir = True, "runs", flag
    index, began, runs = session.index(), time.time_ns(), []
    # Files are stamped before they are read, so that a change in between makes the stamp stale.
    stamps = _stamps(index.runs_dir, locations.user_config())
    if rows := index.maybe_active():
        from kanban.store import admission_file
        from kanban.views import run_list

        stamps |= _stamps(admission_file.path(index.runs_dir), Path("/etc/localtime"))
        for directory in (index.directory(row.id) for row in rows):
            stamps |= _stamps(directory.path, directory.journal, directory.supervisor_lock)
        runs = run_list.listing(index, run_list.Selection(active=True, limit=0)).runs
    printed = session.as_json(count=len(runs), hasMore=False, runs=runs)
    sys.stdout.buffer.write(printed)

    place = saved_poll.path(flag)
    is_settled = all(settled(stamp[0], began) for stamp in stamps.values() if stamp)
    if is_settled and Path(place).parent.parent == index.runs_dir:
        with suppress(OSError, KanbanError):  # the next poll is then only slower
            if (held := _supervisors(index, runs)) is not None:
                files.write(Path(place), saved_poll.encode(place, stamps, held, printed))


def _stamps(*paths: Path) -> dict[str, saved_poll.Stamp]:
    return {path: saved_poll.stamp(path) for path in map(str, paths)}


def _supervisors(index: Index, runs: list["RunSummary"]) -> list[str] | None:
    """The locks that show that no run has stalled. None if the answer depends on anything else."""
    held = []
    for run in runs:
        from kanban.core import status
        from kanban.store import journal

        directory = index.directory(run.run_id)
        if run.stalled or run.standing:  # a standing depends on the user's branch
            return None
        if flock.is_locked(directory.supervisor_lock):
            held.append(str(directory.supervisor_lock))
        elif run.busy or status.needs_supervisor(journal.load(directory)):
            return None
    return held
