"""The scheduler: one process for a runs directory, which lives while any run waits for it.

It forks a supervisor for each run whose time or turn has come, or whose own has died. It keeps each
run's environment in memory. All else that it knows is in the admission file.
"""

import os
import select
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from kanban.core import status
from kanban.core.errors import KanbanError
from kanban.core.scheduling.admission import Admission, Grant, Reservation, RunEntry
from kanban.engine import spawn, supervisor, transactions
from kanban.store import admission_file, attempt_files, journal
from kanban.store.layout import RunDir
from kanban.store.scheduler_pipe import Environments, SchedulerPipe, read_messages
from kanban.system import clock, files, flock, locks, log, posix

INTERVAL = 2.0  # between looks. A freed slot wakes it, but the death of a process does not
GRACE = 2.0  # for whoever has just changed a run to send its environment
LINGER = 1.0  # so that a pull worker who claims again at once does not have to start another
SHORTEST_SLEEP = 0.02
MOST_STARTING = 8
LONGEST_BACKOFF = 600.0


class _LastStart(NamedTuple):
    entry: RunEntry  # if this has not changed since, that supervisor made no progress
    at: float
    backoff: float


class Scheduler:
    def __init__(self, runs_dir: Path, descriptor: int) -> None:
        self._runs_dir, self._descriptor = runs_dir, descriptor
        self._pipe = SchedulerPipe(runs_dir)
        self._environments: Environments = {}
        self._unread = b""
        self._last_starts: dict[str, _LastStart] = {}
        self._due_since: dict[str, float] = {}
        self._standby = posix.Standby()

    def serve(self) -> None:
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        seconds = 0.0
        idle_since: float | None = None
        with self._standby:
            while self._pipe.folder.is_dir():
                self._sleep(seconds)
                seconds = INTERVAL
                with log.logged("Scheduling", KanbanError, OSError):  # it tries again
                    admission = admission_file.read(self._runs_dir)
                    waiting = {n: e for n, e in admission.entries.items() if e.needs_scheduler}
                    self._forget_all_but(waiting)
                    if waiting:
                        self._withdraw_removed(admission)
                        seconds, idle_since = self._start_due_runs(admission, waiting), None
                        continue
                    idle_since = idle_since or time.monotonic()
                    seconds = max(idle_since + LINGER - time.monotonic(), SHORTEST_SLEEP)
                    if seconds == SHORTEST_SLEEP and self._close_pipe():
                        return

    def _sleep(self, seconds: float) -> None:
        """Sleep until woken, and then read the environments that were sent through the pipe."""
        select.select([self._descriptor], [], [], seconds)
        with suppress(BlockingIOError):
            while True:
                self._unread += os.read(self._descriptor, 2**20)
        *lines, self._unread = self._unread.replace(posix.WAKE, b"").split(b"\n")
        messages = [each for each in read_messages(lines) if each]
        for environments in messages:
            self._environments |= environments
        if messages or not self._standby:
            pid = os.getpid()
            self._standby.renew()
            if os.getpid() != pid:  # this is the standby, which has taken over
                with log.logged("Noting the scheduler's pid", OSError):
                    files.write(self._pipe.pid, str(os.getpid()))

    def _close_pipe(self) -> bool:
        """Close it only if no message is pending, which would be lost. Returns whether it did."""
        with locks.if_free(self._pipe.folder) as lock:
            if lock is None or select.select([self._descriptor], [], [], 0)[0]:
                return False
            self._pipe.path.unlink(missing_ok=True)
            return True

    def _forget_all_but(self, waiting: dict[str, RunEntry]) -> None:
        for known in (self._environments, self._last_starts):
            for run_id in known.keys() - waiting.keys():
                del known[run_id]

    def _withdraw_removed(self, admission: Admission) -> None:
        """A run that someone deleted while it was set aside or paused may still have a key."""
        for run_id, entry in admission.entries.items():
            if entry.keys and not entry.needs_scheduler and self._is_removed(run_id):
                _withdraw(self._directory(run_id))

    def _start_due_runs(self, admission: Admission, waiting: dict[str, RunEntry]) -> float:
        """Returns how long it can sleep."""
        now, ticks = clock.now(), time.monotonic()
        granted = {name for name, _, answer in admission.allocate(now) if isinstance(answer, Grant)}
        due_before, self._due_since = self._due_since, {}
        recent = (name for name, last in self._last_starts.items() if ticks - last.at < 1)
        starting = sum(map(self._has_supervisor, recent))
        sleeps = [INTERVAL]
        for name, entry in waiting.items():
            is_due = name in granted or (entry.due and entry.due <= now)
            needs_look = any(self._needs_look(each, admission) for each in entry.reservations)
            if entry.after and entry.awaits != "gone" and self._is_removed(entry.after):
                needs_look = True
            if not (is_due or needs_look or self._is_removed(name)) or self._has_supervisor(name):
                continue
            self._due_since[name] = due_before.get(name, ticks)
            last = self._last_starts.get(name)
            backoff = last.backoff if last and last.entry == entry else 0
            start_at = last.at + backoff if last else ticks
            if entry.launches and name not in self._environments:
                start_at = max(start_at, self._due_since[name] + GRACE)
            if start_at > ticks or starting >= MOST_STARTING:
                sleeps.append(max(start_at - ticks, SHORTEST_SLEEP))
                continue
            next_backoff = min(2 * backoff or 0.5, LONGEST_BACKOFF)
            self._last_starts[name] = _LastStart(entry, ticks, next_backoff)
            self._start(self._directory(name))
            starting += 1
        times = [e.due for e in waiting.values()] + [p.until for p in admission.parked.values()]
        return min(sleeps + [(at - now).total_seconds() for at in times if at and at > now])

    def _needs_look(self, reservation: Reservation, admission: Admission) -> bool:
        """A keeper needs a supervisor. So does a child that is not as its parent last saw it."""
        if not reservation.child:
            return reservation.has_keeper
        if reservation.child in admission.entries and not reservation.child_waits:
            return False
        try:
            child = journal.load(self._directory(reservation.child))
        except journal.LoadFailed:
            return True  # it is yet to be made
        return not (reservation.child_waits and child.stage and status.holds_up_parent(child))

    def _start(self, directory: RunDir) -> None:
        try:
            run = journal.load(directory)
        except journal.LoadFailed:
            _withdraw(directory)
            return
        parents = self._environments.get(run.parent.run_id) if run.parent else None
        # Even a sandboxed process can write to a named pipe, so what came through it is checked.
        offered = self._environments.get(directory.id) or parents or os.environ
        environment, missing = spawn.environment_for(directory, run, offered)
        if missing is not None:
            spawn.set_aside(directory, run, missing)
            return
        if (lock := locks.take_lock(directory.supervisor_lock)) is None:
            return

        def supervise() -> None:
            os.environ.clear()
            os.environ.update(environment)
            supervisor.main(directory, lock, is_forked=True)

        try:
            posix.run_forked(supervise, [lock], directory.supervisor_log)
        finally:
            os.close(lock)

    def _directory(self, run_id: str) -> RunDir:
        return RunDir(self._runs_dir / run_id)

    def _is_removed(self, run_id: str) -> bool:
        return not os.path.isdir(f"{self._runs_dir}/{run_id}")

    def _has_supervisor(self, run_id: str) -> bool:
        return spawn.has_supervisor(self._directory(run_id))


def _withdraw(directory: RunDir) -> None:
    """Take a damaged or removed run out of everyone's way, once its agents have ended."""
    patterns = (f"{depth}/{attempt_files.SPEC}" for depth in ("*", "*/*"))
    specs = (path for pattern in patterns for path in directory.path.glob(pattern))
    if not any(flock.is_locked(spec.parent) for spec in specs):
        with transactions.admission_lock(directory.path.parent) as shared:
            transactions.withdraw(shared, directory.id)


if __name__ == "__main__":
    import kanban.runners.keeper  # noqa: F401  (once, for every fork)

    log.write_to(Path(sys.argv[1]))
    Scheduler(Path(sys.argv[1]), int(sys.argv[2])).serve()
