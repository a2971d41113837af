"""The one process that minds all the waiting runs of a runs directory, while there are any.

It forks a supervisor for a run whose time or turn has come. It keeps each run's environment in
memory, so that no run gets another's. All else that it knows is in the admission shared.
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
from kanban.store import admission_file, attempt_files, journal, scheduler_pipe
from kanban.store.layout import RunDir
from kanban.system import clock, files, locks, posix

PATROL = 2.0  # a freed slot rings, but a holder that has died does not
GRACE = 2.0  # for whoever has just changed a run to hand over its environment
LINGER = 1.0  # so that a pull worker who claims again at once does not have to start another
MOST_STARTING = 8
LONGEST_BACKOFF = 600.0


class _Try(NamedTuple):
    entry: RunEntry
    at: float
    backoff: float


class Scheduler:
    def __init__(self, runs_dir: Path, bell: int) -> None:
        self._runs_dir, self._bell, self._pipe = (
            runs_dir,
            bell,
            scheduler_pipe.SchedulerPipe(runs_dir),
        )
        self._environments: scheduler_pipe.Environments = {}
        self._unread = b""
        self._tries: dict[str, _Try] = {}
        self._noticed: dict[str, float] = {}
        self._standby = posix.Standby()

    def serve(self) -> None:
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        seconds = 0.0
        idle_since: float | None = None
        with self._standby:
            while self._pipe.folder.is_dir():
                self._listen(seconds)
                seconds = PATROL
                with suppress(KanbanError, OSError):  # such as a full disk: it tries again
                    admission = admission_file.read(self._runs_dir)
                    waiting = {n: c for n, c in admission.entries.items() if c.needs_scheduler}
                    for known in (self._environments, self._tries):
                        for run_id in known.keys() - waiting.keys():
                            del known[run_id]
                    if waiting:
                        self._forget_removed(admission)
                        seconds, idle_since = self._patrol(admission, waiting), None
                        continue
                    idle_since = idle_since or time.monotonic()
                    seconds = max(idle_since + LINGER - time.monotonic(), 0.02)
                    if seconds <= 0.02 and self._may_leave():
                        return

    def _listen(self, seconds: float) -> None:
        select.select([self._bell], [], [], seconds)
        with suppress(BlockingIOError):
            while True:
                self._unread += os.read(self._bell, 2**20)
        *lines, self._unread = self._unread.replace(posix.WAKE, b"").split(b"\n")
        told = [each for each in scheduler_pipe.read_messages(lines) if each]
        for environments in told:
            self._environments |= environments
        if told or not self._standby:
            pid = os.getpid()
            self._standby.renew()
            with suppress(OSError):
                if os.getpid() != pid:  # this is the twin, which has taken over
                    files.write(self._pipe.pid, str(os.getpid()))

    def _may_leave(self) -> bool:
        """Not with a caller at the door, who would think that it had been heard."""
        if (lock := locks.try_lock(self._pipe.folder)) is None:
            return False
        try:
            if select.select([self._bell], [], [], 0)[0]:
                return False
            self._pipe.bell.unlink(missing_ok=True)
            return True
        finally:
            os.close(lock)

    def _patrol(self, admission: Admission, waiting: dict[str, RunEntry]) -> float:
        """Returns how long it can sleep."""
        now, ticks = clock.now(), time.monotonic()
        granted = {name for name, _, answer in admission.allocate(now) if isinstance(answer, Grant)}
        noticed, self._noticed = self._noticed, {}
        starting = sum(ticks - each.at < 1 for name, each in self._tries.items() if self._has(name))
        waits = [PATROL]
        for name, entry in waiting.items():
            is_due = name in granted or (entry.due and entry.due <= now)
            is_at_work = any(
                h.has_keeper or self._has_news(h, admission) for h in entry.reservations
            )
            is_gone = not os.path.isdir(f"{self._runs_dir}/{name}")
            if not (is_due or is_at_work or is_gone) or self._has(name):
                continue
            self._noticed[name] = since = noticed.get(name, ticks)
            last = self._tries.get(name)
            backoff = last.backoff if last and last.entry == entry else 0
            ready_at = last.at + backoff if last else ticks
            if entry.launches and name not in self._environments:
                ready_at = max(ready_at, since + GRACE)
            if ready_at > ticks or starting >= MOST_STARTING:
                waits.append(max(ready_at - ticks, 0.02))
                continue
            self._tries[name] = _Try(entry, ticks, min(2 * backoff or 0.5, LONGEST_BACKOFF))
            self._start(RunDir(self._runs_dir / name))
            starting += 1
        times = [c.due for c in waiting.values()] + [p.until for p in admission.parked.values()]
        return min(waits + [(at - now).total_seconds() for at in times if at and at > now])

    def _forget_removed(self, admission: Admission) -> None:
        """One that someone deleted while it was set aside or paused may still have a key."""
        for run_id, entry in admission.entries.items():
            if (
                entry.keys
                and not entry.needs_scheduler
                and not os.path.isdir(f"{self._runs_dir}/{run_id}")
            ):
                _give_up(RunDir(self._runs_dir / run_id))

    def _has_news(self, reservation: Reservation, admission: Admission) -> bool:
        """Whether a child run is otherwise than its parent has seen it, or is yet to be made."""
        if not reservation.child or (
            reservation.child in admission.entries and not reservation.child_waits
        ):
            return False
        try:
            child = journal.load(RunDir(self._runs_dir / reservation.child))
        except journal.LoadFailed:
            return True
        return not (reservation.child_waits and child.stage) or not status.holds_up_parent(child)

    def _has(self, run_id: str) -> bool:
        return not spawn.has_no_supervisor(RunDir(self._runs_dir / run_id))

    def _start(self, directory: RunDir) -> None:
        try:
            run = journal.load(directory)
        except journal.LoadFailed:
            return _give_up(directory)
        if not (environment := self._environments.get(directory.id)):
            environment, missing = spawn.environment_for(directory, run)
            if missing is not None:
                return spawn.set_aside(directory, run, missing)
        if (lock := locks.take_lock(directory.supervisor_lock)) is None:
            return None

        def supervise() -> None:
            os.environ.clear()
            os.environ.update(environment)
            supervisor.main(directory, lock, is_forked=True)

        try:
            return posix.run_forked(supervise, [lock], directory.supervisor_log)
        finally:
            os.close(lock)


def _give_up(directory: RunDir) -> None:
    """A run that is damaged or gone is taken out of everyone's way, once its agents have ended."""
    jobs = (
        path
        for depth in ("*", "*/*")
        for path in directory.path.glob(f"{depth}/{attempt_files.SPEC}")
    )
    if not any(locks.is_locked(path.parent) for path in jobs):
        with transactions.admission_lock(directory.path.parent) as shared:
            transactions.withdraw(shared, directory.id)


if __name__ == "__main__":
    import kanban.runners.keeper  # noqa: F401  (once, for every fork)

    Scheduler(Path(sys.argv[1]), int(sys.argv[2])).serve()
