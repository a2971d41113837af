"""The processes of one attempt: finding them all, and ending them."""

import os
import signal
import time
from contextlib import suppress

import psutil

from kanban.runners.job import MARK
from kanban.system import posix

GRACE = 3.0

Identity = tuple[int, float]  # a pid with its start time, which no later process shares


def identity(pid: int) -> Identity:
    return pid, psutil.Process(pid).create_time()


def descendants() -> list[psutil.Process]:
    return psutil.Process().children(recursive=True)


def strays(mark: str, leader: Identity | None) -> list[psutil.Process]:
    """Those that are not this process's descendants. A pid alone is never believed."""
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            is_leader = leader and process.pid == leader[0] and process.create_time() == leader[1]
            if process.pid != os.getpid() and (is_leader or process.environ().get(MARK) == mark):
                found += [process, *process.children(recursive=True)]
    return found


def cpu_seconds(processes: list[psutil.Process]) -> float:
    """With the time of children that have come and gone, such as a build's compilers."""
    total = sum(os.times()[2:4])
    for process in processes:
        with suppress(psutil.Error):
            total += sum(process.cpu_times()[:4])
    return total


def end(mark: str | None, leader: Identity | None = None) -> dict[int, int]:
    """Return when none is left, with the exit codes of children.

    SIGINT comes first because it is the one signal on which every Codex version cleans up.
    """
    codes: dict[int, int] = {}
    known: set[psutil.Process] = set()
    asked: dict[psutil.Process, int] = {}
    began = time.monotonic()
    while True:
        codes |= posix.reap()[0]
        known |= {*descendants(), *(strays(mark, leader) if mark else ())}
        alive = [process for process in known if _is_alive(process)]
        if not alive:
            return codes | posix.reap()[0]
        waited = time.monotonic() - began
        number = (
            signal.SIGKILL if waited > GRACE else signal.SIGTERM if waited > 1 else signal.SIGINT
        )
        for process in alive:
            if asked.get(process) != number:
                asked[process] = number
                with suppress(psutil.Error):
                    process.send_signal(number)  # psutil refuses if the pid has been reused
        time.sleep(min(0.005 + waited / 4, 0.1))


def _is_alive(process: psutil.Process) -> bool:
    """One that has become another user's, through sudo, can be neither ended nor waited for."""
    with suppress(psutil.Error, OSError):
        os.kill(process.pid, 0)
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False
