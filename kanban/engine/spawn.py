"""Starting the process that a run needs: a supervisor, the scheduler, or a sender of its notice."""

import os
from collections.abc import Mapping
from contextlib import suppress
from datetime import timedelta
from functools import lru_cache
from pathlib import Path

from kanban.config import notifications
from kanban.core import status
from kanban.core.errors import KanbanError
from kanban.core.model.run import Run
from kanban.core.scheduling.admission import Admission
from kanban.store import admission_file, environments, journal, outbox
from kanban.store.index import Index
from kanban.store.layout import RunDir
from kanban.store.scheduler_pipe import Environments, SchedulerPipe
from kanban.system import clock, files, flock, locks, log, posix

SETTLING = timedelta(seconds=2)


def supervisor_argv(directory: RunDir) -> list[str]:
    return posix.python_module("kanban.engine.supervisor", str(directory.path))


def ensure_driver(directory: RunDir, run: Run, is_own_process: bool = False) -> int | None:
    """Returns the pid of the supervisor or the scheduler, if the run needs one.

    Only the run's own processes pass on their environment as it is. Any other passes on the run's,
    if it can restore that.
    """
    needs_supervisor = status.needs_supervisor(run)
    if not (needs_supervisor or status.needs_scheduler(run)):
        posix.wake(directory.wake_pipe)
        return None
    own = environments.Restored(dict(os.environ), None)
    variables, missing = own if is_own_process else environment_for(directory, run)
    # Take the lock only to start a supervisor, or other callers would think that one is running.
    starts_one = needs_supervisor and missing is None
    if starts_one and (lock := locks.take_lock(directory.supervisor_lock)) is not None:
        try:
            argv = [*supervisor_argv(directory), str(lock)]
            return posix.start_detached(argv, directory.supervisor_log, [lock], variables)
        finally:
            os.close(lock)
    if starts_one or flock.is_locked(directory.supervisor_lock):
        posix.wake(directory.wake_pipe)
        return _pid_in(directory.supervisor_lock)
    pipe = SchedulerPipe(directory.path.parent)
    if missing is not None and not pipe.is_running():  # so no process has the environment
        set_aside(directory, run, missing)
        return None
    pipe.call({directory.id: variables} if missing is None else {})
    return _pid_in(pipe.pid)


def environment_for(
    directory: RunDir, run: Run, offered: Mapping[str, str] = os.environ
) -> environments.Restored:
    """Nothing counts as missing for a run that will start no program."""
    variables, missing = environments.restore(directory, offered)
    return environments.Restored(variables, missing if status.needs_environment(run) else None)


def set_aside(directory: RunDir, run: Run, missing: list[str]) -> None:
    """Leave the run to a person. A keeper that is still alive will start a supervisor itself."""
    with admission_file.locked(directory.path.parent) as shared:
        entry = shared.admission.entries.get(directory.id)
        has_keeper = any(flock.is_locked(directory.latest_attempt(task)) for task in run.running())
        if entry and not has_supervisor(directory) and not has_keeper:
            entry.set_aside(missing)
            shared.save()


def wake_those_due(runs_dir: Path, admission: Admission, own: str) -> None:
    """Wake the runs that are due, and start the scheduler if one needs it, as after a reboot."""
    now, pipe = clock.now(), SchedulerPipe(runs_dir)
    waiting = {name: entry for name, entry in admission.entries.items() if entry.needs_scheduler}
    due = (
        name for name, entry in waiting.items() if name != own and entry.due and entry.due <= now
    )
    unheard = [name for name in due if not posix.wake(RunDir(runs_dir / name).wake_pipe)]
    if pipe.is_running():
        if unheard or not waiting:
            posix.wake(pipe.path)
    elif not all(has_supervisor(RunDir(runs_dir / name)) for name in waiting if name != own):
        pipe.call({})


def ensure_scheduler(index: Index) -> None:
    """For a server: hand the scheduler each run that should be moving and that nothing drives."""
    start_senders(index.runs_dir)
    pipe, found = SchedulerPipe(index.runs_dir), Environments()
    is_running = pipe.is_running()
    for row in index.maybe_active():
        entry = admission_file.entry(index.runs_dir, row.id)
        if entry and entry.needs_scheduler and is_running:
            continue
        directory = index.directory(row.id)
        with suppress(OSError, journal.LoadFailed):  # it is damaged, or has just been removed
            run = _if_it_needs_a_driver(directory.path, directory.journal.stat().st_size)
            # One that has only just changed is left to the command that changed it.
            if not run or has_supervisor(directory) or clock.now() - run.updated_at < SETTLING:
                continue
            variables, missing = environment_for(directory, run)
            if missing is None or not (entry and entry.lacks is not None):
                found[row.id] = variables if missing is None else {}
    if found:
        with admission_file.locked(index.runs_dir) as shared:
            shared.admission.enlist(found, clock.now())
            shared.save()
        pipe.call(found)


@lru_cache(maxsize=10_000)
def _if_it_needs_a_driver(path: Path, journal_size: int) -> Run | None:
    run = journal.load(RunDir(path))
    return run if status.needs_supervisor(run) or status.needs_scheduler(run) else None


def send_notice(directory: RunDir, run: Run) -> None:
    """Have the run's latest notice sent, unless it has been. It never raises."""
    with log.logged("Queueing a notice", KanbanError, OSError):
        if not (run.notice and (wanted := notifications.wanted())):
            return
        has_cards = any(url.lower().startswith(("matrix", "${")) for url in wanted.urls)
        mark, number = directory.notices / "last", str(run.notice.number)
        is_news = clock.now() - run.notice.at < timedelta(days=1)
        if is_news and (has_cards or run.notice.kind != "phase") and files.head(mark, 20) != number:
            directory.notices.mkdir(exist_ok=True)
            outbox.add(directory, run.notice)
            mark.write_text(number)
        start_senders(directory.path.parent)


def start_senders(runs_dir: Path) -> None:
    """For each unsent notice that has none, as after a reboot. It never raises."""
    for entry in outbox.entries(runs_dir):
        with log.logged("Starting a sender", KanbanError, OSError), suppress(FileNotFoundError):
            if not (folder := outbox.run_of(entry).notices).is_dir():  # the run has been removed
                entry.unlink()
            elif notifications.wanted():
                with locks.if_free(entry) as lock:
                    if lock is not None:
                        argv = posix.python_module("kanban.notify.sender", str(entry))
                        posix.start_detached(argv, folder / "log", [lock])


def has_supervisor(directory: RunDir) -> bool:
    """A supervisor that is waiting to try again after an error counts too."""
    return any(map(flock.is_locked, (directory.supervisor_lock, directory.supervisor_log)))


def _pid_in(path: Path) -> int | None:
    pid = files.head(path, 20).partition(" ")[0]
    return int(pid) or None if pid.isdecimal() else None
