"""The processes of one attempt: finding them all, and ending them."""

import os
import signal
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import psutil

from kanban.runners.attempt_spec import MARK
from kanban.system import posix

GRACE = 3.0

Identity = tuple[int, float]  # a pid with its start time, which no later process shares


def identity(pid: int) -> Identity:
    return pid, psutil.Process(pid).create_time()


def descendants() -> list[psutil.Process]:
    return psutil.Process().children(recursive=True)


def marked(mark: str, leader: Identity | None) -> list[psutil.Process]:
    """The attempt's processes that are not this one's descendants, found by mark or identity."""
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            is_leader = leader and process.pid == leader[0] and process.create_time() == leader[1]
            if process.pid != os.getpid() and (is_leader or process.environ().get(MARK) == mark):
                found += [process, *process.children(recursive=True)]
    return found


def kill_marked(mark: str) -> None:
    """Kill an attempt's processes from outside it. The caller's other children are left alone."""
    for process in marked(mark, None):
        with suppress(psutil.Error):
            process.kill()


class OrphanFinder:
    """Finds an attempt's orphans where they do not come to the keeper, as on macOS.

    There Apple's own programs, such as `sh` and `sleep`, also hide their environment and so the
    attempt's mark. They are known by their session, by their output, or by where they work.
    """

    def __init__(self, began: float, logs: Path, worktree: Path | None) -> None:
        self._began, self._logs, self._worktree = began, logs, worktree
        self.sessions: set[int] = set()

    def follow(self) -> None:
        """Call it often: once a session is empty, its number can be reused."""
        self.sessions &= _sessions_of(psutil.pids())
        self.sessions |= _sessions_of(process.pid for process in descendants()) - {os.getsid(0)}

    def orphans(self) -> list[psutil.Process]:
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error, OSError):
                if process.create_time() >= self._began and self._is_ours(process):
                    found += [process, *process.children(recursive=True)]
        return found

    def _is_ours(self, process: psutil.Process) -> bool:
        if os.getsid(process.pid) in self.sessions:
            return True
        # Any other may be the user's, unless it has no parent, terminal or visible environment.
        if process.ppid() != 1 or process.terminal() or _environment(process):
            return False
        outputs = (Path(file.path) for file in process.open_files() if file.fd in (1, 2))
        is_inside = self._worktree and Path(process.cwd()).is_relative_to(self._worktree)
        return is_inside or any(path.parent == self._logs for path in outputs)


def _sessions_of(pids: Iterable[int]) -> set[int]:
    found = set()
    for pid in pids:
        with suppress(OSError):
            found.add(os.getsid(pid))
    return found


def _environment(process: psutil.Process) -> dict[str, str]:
    with suppress(psutil.AccessDenied):
        return process.environ()
    return {}


def cpu_seconds(processes: list[psutil.Process]) -> float:
    """Their CPU time, with that of children that have already ended."""
    total = sum(os.times()[2:4])
    for process in processes:
        with suppress(psutil.Error):
            total += sum(process.cpu_times()[:4])
    return total


def end(
    mark: str | None,
    leader: Identity | None = None,
    finder: OrphanFinder | None = None,
    first: signal.Signals = signal.SIGINT,
) -> dict[int, int]:
    """End the attempt's processes and wait until all are gone. Returns children's exit codes.

    The `first` signal is usually SIGINT, the only one on which every Codex version cleans up.
    """
    codes: dict[int, int] = {}
    known: set[psutil.Process] = set()
    asked: dict[psutil.Process, int] = {}
    began = time.monotonic()
    while True:
        codes |= posix.reap()[0]
        known |= {*descendants(), *(marked(mark, leader) if mark else ())}
        known.update(finder.orphans() if finder else ())
        alive = [process for process in known if _is_alive(process)]
        if not alive:
            return codes | posix.reap()[0]
        waited = time.monotonic() - began
        number = signal.SIGKILL if waited > GRACE else signal.SIGTERM if waited > 1 else first
        for process in alive:
            if asked.get(process) != number:
                asked[process] = number
                with suppress(psutil.Error):
                    process.send_signal(number)  # psutil refuses if the pid has been reused
        time.sleep(min(0.005 + waited / 4, 0.1))


def _is_alive(process: psutil.Process) -> bool:
    """A process that now runs as another user, as through sudo, counts as gone."""
    with suppress(psutil.Error, OSError):
        os.kill(process.pid, 0)
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False
