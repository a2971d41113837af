"""Calling `advance` whenever something happens, for as long as a run needs it."""

import os
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from kanban.core import status
from kanban.core.errors import BadInput, KanbanError
from kanban.core.model.run import Run
from kanban.core.scheduling import readiness
from kanban.engine import spawn, transactions
from kanban.engine.advance import advance
from kanban.engine.executors.local import launcher_for
from kanban.locales import explain
from kanban.runners.forkserver import Launcher
from kanban.store import journal
from kanban.store.layout import RunDir
from kanban.system import clock, locks, log, posix

# After an error such as a full disk. In between, the run shows as stalled.
RETRY_SECONDS = (1, 5, 30, 120, 600, 600, 600)
BLOCKED_SECONDS = 2.0  # a freed slot wakes it, but the death of its holder does not
FOLLOW_SECONDS = 0.1
PAUSE_SECONDS = 1.0


def poll_seconds() -> float:
    """How often to look although nothing has woken it. Only a safety net."""
    value = os.environ.get("KANBAN_AUTO_POLL_MS") or "3000"
    if not value.isdecimal() or not 0 < int(value) <= 86_400_000:
        raise BadInput("bad_setting.poll_interval", value=value)
    return int(value) / 1000


def drive(
    directory: RunDir,
    launcher: Launcher | None = None,
    goes_on: Callable[[Run], bool] = status.needs_driving,
) -> None:
    """Supervise while `goes_on`, or wait while another process does. Then hand the run over."""
    with launcher or launcher_for(directory) as launcher:
        while goes_on(run := journal.load(directory)):
            if (lock := locks.take_lock(directory.supervisor_lock)) is None:
                time.sleep(FOLLOW_SECONDS)
                continue
            try:
                launcher.warm_up()
                _supervise(directory, launcher, goes_on)
            finally:
                os.close(lock)
    if run.attempt_count:
        spawn.ensure_driver(directory, run, is_own_process=True)
    else:  # the run was held from the start, so it has no admission entry or notice yet
        transactions.start_run(directory)


def _supervise(directory: RunDir, launcher: Launcher, goes_on: Callable[[Run], bool]) -> None:
    def tell_status(note: str) -> None:
        directory.supervisor_lock.write_text(f"{os.getpid()} {note}".strip())

    tell_status("")
    log.write_to(directory.path.parent)
    usual_report = locks.report_waits(tell_status)
    with posix.WakePipe(directory.wake_pipe) as wake_pipe:
        try:
            began, run = clock.now(), None
            while goes_on(run := advance(directory, launcher, run)):
                _sleep(directory, run, wake_pipe, _seconds_to_sleep(run, began))
                began = clock.now()
        except Exception as error:
            log.error(f"The supervisor of {directory.id} failed")
            with suppress(OSError):
                directory.supervisor_lock.write_text(
                    f"0 Its supervisor ended with: {explain(error)}"
                )
            raise
        finally:
            locks.report_waits(usual_report)


def _sleep(directory: RunDir, run: Run, wake_pipe: posix.WakePipe, seconds: float) -> None:
    """Sleep until woken. In a pause, bring a large run's snapshot up to date."""
    if len(run.tasks) > journal.SMALL_RUN and seconds > PAUSE_SECONDS:
        if wake_pipe.wait(PAUSE_SECONDS):
            return
        journal.refresh_snapshot(directory, run)
        seconds -= PAUSE_SECONDS
    wake_pipe.wait(seconds)


def _seconds_to_sleep(run: Run, decided_at: datetime) -> float:
    now = clock.now()
    times = (readiness.due(run, decided_at), run.blockage and run.blockage.until)
    waits = [(at - now).total_seconds() for at in times if at and at > decided_at]
    return min([BLOCKED_SECONDS if run.blockage else poll_seconds(), *waits])


def main(directory: RunDir, lock: int | None, is_forked: bool = False) -> None:
    """Supervise while attempts run. A run that only waits is then left to the scheduler."""
    failed_at, delays = 0.0, iter(RETRY_SECONDS)
    while directory.path.is_dir():
        try:
            if lock is None and (lock := locks.take_lock(directory.supervisor_lock)) is None:
                return
            try:
                with launcher_for(directory) as launcher:
                    launcher.warm_up(is_forked)
                    _supervise(directory, launcher, status.needs_supervisor)
            finally:
                os.close(lock)
                lock = None
            # Check again: a command that has just seen the lock held has left the run to us.
            if not status.needs_supervisor(run := journal.load(directory)):
                spawn.ensure_driver(directory, run, is_own_process=True)
                return
        except (KanbanError, OSError) as error:
            with suppress(OSError):
                print(
                    f"{clock.now():%Y-%m-%dT%H:%M:%SZ} {explain(error)}",
                    file=sys.stderr,
                    flush=True,
                )
            if time.monotonic() - failed_at > 2 * max(RETRY_SECONDS):  # a new kind of trouble
                delays = iter(RETRY_SECONDS)
            failed_at = time.monotonic()
            is_hopeless = isinstance(error, journal.LoadFailed) or not directory.path.is_dir()
            if is_hopeless or (delay := next(delays, None)) is None:
                return
            if (waiting := locks.take_lock(directory.supervisor_log)) is None:
                return  # another is already waiting to try again
            time.sleep(delay)
            os.close(waiting)


if __name__ == "__main__":
    main(RunDir(Path(sys.argv[1])), int(sys.argv[2]) if sys.argv[2:] else None)
