"""All that is POSIX-only: locks that prove a process alive, waking a process, and detaching."""

import fcntl
import os
import select
import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any, NoReturn, Self


def try_lock(path: Path, *, shared: bool = False) -> int | None:
    """A descriptor that holds the lock until its last copy is closed, in whichever process.

    That is what filelock cannot do, and it lets a lock pass to a child with no gap.
    """
    descriptor = os.open(path, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(descriptor)
        return None
    return descriptor


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Hold a file or a directory, waiting for as long as another holder lives."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def is_locked(path: Path) -> bool:
    try:
        descriptor = try_lock(path, shared=True)
    except FileNotFoundError:
        return False
    if descriptor is not None:
        os.close(descriptor)
    return descriptor is None


def claim(path: Path) -> int | None:
    """Like `try_lock`, but a reader's glance at the lock does not count as holding it."""
    while (lock := try_lock(path)) is None:
        if is_locked(path):
            return None
    return lock


class Doorbell:
    """A named pipe on which one process sleeps until any other rings."""

    def __init__(self, path: Path) -> None:
        self._path = path
        path.unlink(missing_ok=True)
        os.mkfifo(path, 0o600)
        self.descriptor = os.open(path, os.O_RDWR | os.O_NONBLOCK)

    def wait(self, seconds: float) -> None:
        poller = select.poll()
        poller.register(self.descriptor, select.POLLIN)
        if poller.poll(max(seconds, 0) * 1000):
            os.read(self.descriptor, 65536)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._path.unlink(missing_ok=True)
        os.close(self.descriptor)


def ring(path: Path) -> bool:
    """Whether anyone is there."""
    try:
        descriptor = os.open(path, os.O_WRONLY | os.O_NONBLOCK)
    except OSError:
        return False
    with suppress(BlockingIOError, BrokenPipeError):
        os.write(descriptor, b".")
    os.close(descriptor)
    return True


def python_module(name: str, *arguments: str) -> list[str]:
    # -P, so that a `kanban` or `json` in the user's working directory is not imported.
    return [sys.executable, "-P", "-m", name, *arguments]


def start_detached(
    argv: Sequence[str],
    log: Path,
    keep: Sequence[int] = (),
) -> int:
    """Start a process with no tie to this one's terminal, pipes or working directory."""
    import subprocess
    import threading

    with open(log, "ab") as output:
        process = subprocess.Popen(
            argv,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            cwd="/",
            pass_fds=keep,
            start_new_session=True,
        )
    threading.Thread(target=process.wait, daemon=True).start()  # or it would stay a zombie
    return process.pid


def leave_parent() -> None:
    """Go on as an orphan, so that ending the parent's descendants does not reach this process."""
    if os.fork():
        os._exit(0)


def fork_session() -> bool:
    """True in the child, which has a session of its own and no ignored signals to pass on."""
    if os.fork():
        return False
    os.setsid()
    for number in (signal.SIGCHLD, signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM):
        signal.signal(number, signal.SIG_DFL)
    return True


def become(argv: Sequence[str]) -> NoReturn:
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    os.execv(argv[0], list(argv))


@cache
def libc() -> Any:
    import ctypes

    return ctypes.CDLL(None)


def adopt_orphans() -> bool:
    """Have descendants whose parent dies come to this process. Only Linux can."""
    pr_set_child_subreaper = 36
    return sys.platform == "linux" and not libc().prctl(pr_set_child_subreaper, 1, 0, 0, 0)


def reap() -> tuple[dict[int, int], bool]:
    """The exit codes of the children that have ended, and whether any are left."""
    ended = {}
    try:
        while (child := os.waitpid(-1, os.WNOHANG))[0]:
            ended[child[0]] = os.waitstatus_to_exitcode(child[1])
    except ChildProcessError:
        return ended, False
    return ended, True
