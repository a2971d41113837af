"""Getting a run's supervisor to look, from any process."""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from kanban.core import commands, status
from kanban.core.errors import KanbanError
from kanban.engine.launch import supervisor_argv
from kanban.runners import job
from kanban.store import admissions, journal
from kanban.store.layout import RunDir
from kanban.system import files, posix


def wake(directory: RunDir) -> int | None:
    """See that the run has a supervisor if it needs one, and return that one's pid."""
    if not status.needs_supervisor(journal.load(directory)):
        posix.ring(directory.doorbell)
        return None
    if (lock := posix.claim(directory.supervisor_lock)) is None:
        posix.ring(directory.doorbell)
        return int(files.head(directory.supervisor_lock, 20).partition(" ")[0] or 0) or None
    try:
        argv = [*supervisor_argv(directory), str(lock)]
        return posix.start_detached(argv, directory.supervisor_log, keep=[lock])
    finally:
        os.close(lock)


def invite(runs_dir: Path, run_ids: Iterable[str]) -> None:
    """Have other runs decide again. One that cannot is taken out of everyone's way."""
    for run_id in run_ids:
        directory = RunDir(runs_dir / run_id)
        with suppress(KanbanError, OSError):
            # Read after ringing: a supervisor that is about to leave may not hear the bell.
            if posix.ring(directory.doorbell) and status.needs_driving(journal.load(directory)):
                continue
            with journal.transaction(directory) as draft:
                commands.reconsider(draft)
            wake(directory)
        with admissions.locked(runs_dir) as ledger:
            if _is_over(directory):
                ledger.admission.claims.pop(run_id, None)
                ledger.save()


def is_forsaken(directory: RunDir) -> bool:
    """Whether it has no supervisor, not even one that has met an error and will try again."""
    return not any(map(posix.is_locked, (directory.supervisor_lock, directory.supervisor_log)))


def _is_over(directory: RunDir) -> bool:
    try:
        return not status.needs_supervisor(journal.load(directory))
    except journal.LoadFailed:  # its agents may still be at work
        jobs = (
            path for depth in ("*", "*/*") for path in directory.path.glob(f"{depth}/{job.JOB}")
        )
        return not any(posix.is_locked(path.parent) for path in jobs)
