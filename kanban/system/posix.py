"""What is POSIX-only: waking a process, detaching, and adopting orphans."""

import errno
import os
import select
import signal
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, NoReturn, Self

WAKE = b"."


def make_pipe(path: Path) -> int:
    path.unlink(missing_ok=True)
    os.mkfifo(path, 0o600)
    return os.open(path, os.O_RDWR | os.O_NONBLOCK)


class WakePipe:
    """A named pipe on which one process sleeps until another writes to it."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self.descriptor = make_pipe(path)

    def wait(self, seconds: float) -> bool:
        """Returns whether it was woken."""
        poller = select.poll()
        poller.register(self.descriptor, select.POLLIN)
        if is_woken := bool(poller.poll(max(seconds, 0) * 1000)):
            os.read(self.descriptor, 65536)
        return is_woken

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._path.unlink(missing_ok=True)
        os.close(self.descriptor)


def wake(path: Path, message: bytes = WAKE) -> bool:
    """Wake the process that reads this pipe. Returns False if there is none."""
    try:
        descriptor = os.open(path, os.O_WRONLY | os.O_NONBLOCK)
    except OSError:
        return False
    with suppress(BlockingIOError, BrokenPipeError):
        os.write(descriptor, message)
    os.close(descriptor)
    return True


def send(path: Path, message: bytes, seconds: float) -> bool:
    """Like `wake`, for a message that may not fit in the pipe at once."""
    try:
        descriptor = os.open(path, os.O_WRONLY | os.O_NONBLOCK)
    except OSError:
        return False
    try:
        poller = select.poll()
        poller.register(descriptor, select.POLLOUT)
        while message:
            if not poller.poll(seconds * 1000):
                raise TimeoutError(f"No one has read {path} for {seconds:g}s")
            with suppress(BlockingIOError):
                message = message[os.write(descriptor, message) :]
    except BrokenPipeError:
        return False
    finally:
        os.close(descriptor)
    return True


def python_module(name: str, *arguments: str) -> list[str]:
    # -P, so that a `kanban` or `json` in the user's working directory is not imported.
    return [sys.executable, "-P", "-m", name, *arguments]


def start_detached(
    argv: Sequence[str],
    log: Path,
    keep: Sequence[int] = (),
    env: Mapping[str, str] | None = None,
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
            env=env,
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


def run_forked(function: Callable[[], object], keep: Sequence[int], log: Path) -> None:
    """Like `start_detached`, with no interpreter to start. Only for a process with one thread."""
    if not fork_session():
        return
    try:
        output = os.open(log, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o666)
        for number in (1, 2):
            os.dup2(output, number)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.chdir("/")
        for name in os.listdir("/dev/fd"):
            with suppress(OSError):
                if int(name) > 2 and int(name) not in keep:
                    os.close(int(name))
        function()
    except BaseException:
        sys.excepthook(*sys.exc_info())
    finally:
        os._exit(0)


class Standby:
    """A sleeping fork of this process, which takes over if this one is killed."""

    def __init__(self) -> None:
        self._pipe: int | None = None

    def __bool__(self) -> bool:
        return self._pipe is not None

    def renew(self) -> None:
        """Fork a new standby. If that takes over later, this call returns in it too."""
        while True:
            theirs, ours = os.pipe()
            if os.fork():
                os.close(theirs)
                self._dismiss()
                self._pipe = ours
                return
            for descriptor in filter(None, (ours, self._pipe)):
                os.close(descriptor)
            self._pipe = None
            if os.read(theirs, 1):
                os._exit(0)
            os.close(theirs)

    def _dismiss(self) -> None:
        if self._pipe is not None:
            with suppress(BrokenPipeError):
                os.write(self._pipe, WAKE)
            os.close(self._pipe)
            self._pipe = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._dismiss()


def become(argv: Sequence[str]) -> NoReturn:
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    os.execv(argv[0], list(argv))


@cache
def libc() -> Any:
    import ctypes

    return ctypes.CDLL(None, use_errno=True)


def call(name: str, *arguments: object) -> None:
    """A function of the C library that Python does not wrap."""
    import ctypes

    function = getattr(libc(), name, None)
    if not function or function(*arguments):
        code = ctypes.get_errno() if function else errno.ENOSYS
        raise OSError(code, os.strerror(code))


def rename_atomically(source: Path, target: Path, exchange: bool) -> None:
    """Swap two files or, without `exchange`, rename one unless the new name is taken."""
    names, current_folder = (os.fsencode(source), os.fsencode(target)), -100
    if sys.platform == "darwin":
        call("renamex_np", *names, 2 if exchange else 4)  # RENAME_SWAP, RENAME_EXCL
    else:
        flag = 2 if exchange else 1  # RENAME_EXCHANGE, RENAME_NOREPLACE
        call("renameat2", current_folder, names[0], current_folder, names[1], flag)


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
