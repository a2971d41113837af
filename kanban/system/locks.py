"""Locks on files and directories. A lock also proves that its holder is alive.

No wait for a lock is endless or silent, and Ctrl-Z never suspends a process that holds one.
"""

import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from kanban.core.errors import KanbanError
from kanban.core.messages import Message, say
from kanban.core.text import clip
from kanban.locales import english
from kanban.system.flock import is_locked, try_lock

BRIEF = 30.0  # seconds to wait for a lock that is held only to write a few files
LONG = 600.0  # for one that is held while git works
QUIET = 3.0  # a wait that is shorter than this is not reported
LONGEST_PAUSE = 0.005  # between tries

Reporter = Callable[[str], None]


@contextmanager
def if_free(path: Path) -> Iterator[int | None]:
    """`try_lock` for a `with` block."""
    descriptor = try_lock(path)
    try:
        yield descriptor
    finally:
        if descriptor is not None:
            os.close(descriptor)


def take_lock(path: Path) -> int | None:
    """Like `try_lock`, but another process's call to `is_locked` does not count as holding it."""
    while (lock := try_lock(path)) is None:
        if is_locked(path):
            return None
    return lock


def acquire(path: Path, *, shared: bool = False) -> int:
    """Wait for a lock and return its descriptor, which can be passed to other processes."""
    with _waiting(path, LONG) as pause:
        while (descriptor := try_lock(path, shared=shared)) is None:
            pause()
    return descriptor


def locked(path: Path, seconds: float = LONG) -> ExitStack:
    """Hold a file or a directory for a `with` block."""
    with _waiting(path, seconds) as pause:
        while True:
            with ExitStack() as held:
                held.enter_context(_suspension.deferred())
                if (descriptor := try_lock(path)) is not None:
                    held.callback(os.close, descriptor)
                    return held.pop_all()
            pause()


def report_waits(report: Reporter) -> Reporter:
    """`report` gets a sentence when a wait grows long, and an empty one when that wait is over.

    Returns the one that it replaces.
    """
    global _report
    previous, _report = _report, report
    return previous


def handle_ctrl_z() -> None:
    """From now on, Ctrl-Z takes effect only once this process holds no lock."""
    if signal.getsignal(signal.SIGTSTP) == signal.SIG_DFL:
        signal.signal(signal.SIGTSTP, _suspension.request)


class _Suspension:
    def __init__(self) -> None:
        self._mutex = threading.RLock()
        self._held = 0
        self._is_requested = False

    @contextmanager
    def deferred(self) -> Iterator[None]:
        with self._mutex:
            self._held += 1
        try:
            yield
        finally:
            with self._mutex:
                self._held -= 1
                is_due = self._is_requested and not self._held
            if is_due:
                os.kill(os.getpid(), signal.SIGTSTP)  # only the main thread can act on it

    def request(self, *_: object) -> None:
        with self._mutex:
            self._is_requested = self._held > 0
            if not self._is_requested:
                handler = signal.signal(signal.SIGTSTP, signal.SIG_DFL)
                signal.raise_signal(signal.SIGTSTP)
                signal.signal(signal.SIGTSTP, handler)


_suspension = _Suspension()
_report: Reporter = lambda sentence: None  # noqa: E731


@contextmanager
def _waiting(path: Path, seconds: float) -> Iterator[Callable[[], None]]:
    """Gives the pause between two tries, which raises once the time is up."""
    waited, is_reported = 0.0, False

    def pause() -> None:
        nonlocal waited, is_reported
        if waited > seconds:
            raise KanbanError("lock_timeout", seconds=seconds, path=path, holder=_holder(path))
        if waited > QUIET and not is_reported:
            is_reported = True
            _report(english(say("lock.waiting", path=path, holder=_holder(path))))
        began = time.monotonic()
        time.sleep(min(0.0005 + waited / 4, LONGEST_PAUSE))
        waited += min(time.monotonic() - began, 1)  # time spent suspended does not count

    try:
        yield pause
    finally:
        if is_reported:
            _report("")


def _holder(path: Path) -> Message:
    import psutil

    with suppress(OSError, psutil.Error):  # only Linux has this table
        inode, table = path.stat().st_ino, Path("/proc/locks").read_text().splitlines()
        for _, kind, _, _, pid, file, *_ in map(str.split, table):
            if kind == "FLOCK" and file.endswith(f":{inode}") and int(pid) > 0:
                process = psutil.Process(int(pid))
                command = " ".join(word for part in process.cmdline() for word in part.split())
                is_suspended = process.status() == psutil.STATUS_STOPPED
                code = "lock.suspended_process" if is_suspended else "lock.process"
                return say(code, pid=pid, command=clip(command, 300))
    return say("lock.unknown_process", path=path)
