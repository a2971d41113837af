"""Running a person's shell or command in a copy of a run's code, which is then removed.

A forked keeper prepares the copy as for an attempt, and runs the command. Each of the two processes
cleans up if the other is killed. If both are, the next `try` or `prune` does.
"""

import os
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from kanban.core.messages import say
from kanban.locales import english, explain
from kanban.runners import attempt_spec, keeper, process_tree
from kanban.runners.attempt_spec import AttemptSpec
from kanban.sandbox.place import Launch
from kanban.store import attempt_files
from kanban.system import files, flock, locks, posix, terminal

FOLDER = ".tries"  # in the runs directory, whose disk is known to suit the sandbox
KEEPER = "keeper"  # the keeper's directory, in a try's folder
INTERRUPTED = 130
POLL_SECONDS = 0.02

# It runs inside the sandbox, so that job control and Ctrl-C involve only the processes in there.
_IN_OWN_SESSION = """\
import fcntl, os, signal, sys, termios
has_terminal, *argv = sys.argv[1:]
os.setsid()
if has_terminal:
    fcntl.ioctl(0, termios.TIOCSCTTY, 0)
for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
    signal.signal(ignored_by_python, signal.SIG_DFL)
try:
    os.execvp(argv[0], argv)
except OSError as error:
    print(f"kanban: {argv[0]}: {error.strerror}", file=sys.stderr)
    sys.exit(127 if isinstance(error, FileNotFoundError) else 126)
"""

Reporter = Callable[[str], None]


@contextmanager
def new_folder(runs_dir: Path) -> Iterator[Path]:
    """It is locked for as long as this process or its keeper lives."""
    remove_abandoned(runs_dir)
    files.make_ignored_folder(parent := runs_dir.resolve() / FOLDER)
    with locks.locked(parent):
        folder = Path(tempfile.mkdtemp(dir=parent))
        lock = locks.acquire(folder)
    try:
        yield folder
    finally:
        _remove(folder)
        os.close(lock)


def remove_abandoned(runs_dir: Path) -> None:
    if (parent := runs_dir.resolve() / FOLDER).is_dir():
        with locks.locked(parent):
            for folder in parent.glob("*/"):
                if not flock.is_locked(folder):
                    _remove(folder)


def run(folder: Path, spec: AttemptSpec, argv: Sequence[str], report: Reporter) -> int:
    """Returns the command's exit code, as a shell would give it."""
    (folder / KEEPER).mkdir()
    (folder / KEEPER / attempt_files.SPEC).write_bytes(attempt_spec.encode(spec))
    ours, theirs = terminal.open_like_own() if os.isatty(0) and os.isatty(1) else (None, None)
    to_keeper, to_parent = socket.socketpair()
    if not (pid := os.fork()):
        code = 1
        try:
            os.setsid()
            to_keeper.close()
            if ours is not None:
                os.close(ours)
            code = _keep(folder / KEEPER, argv, theirs, to_parent, report)
        except Exception as error:
            report(explain(error))
        finally:
            try:
                process_tree.end(None)
                _remove(folder)
            finally:
                os._exit(code)
    to_parent.close()
    if theirs is not None:
        os.close(theirs)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), to_keeper:  # closing it tells the keeper to end
        if to_keeper.recv(1) and ours is not None:
            terminal.relay(ours)
        to_keeper.recv(1)
    return _as_in_shell(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))


def _keep(
    directory: Path, argv: Sequence[str], tty: int | None, parent: socket.socket, report: Reporter
) -> int:
    def stop_once_parent_is_gone() -> None:
        with suppress(OSError):
            parent.recv(1)
        with suppress(OSError):
            attempt_spec.request_stop(directory)

    threading.Thread(target=stop_once_parent_is_gone, daemon=True).start()
    prepared = keeper.finish(directory)
    if prepared.watcher.told_to_end():
        return INTERRUPTED
    if prepared.seen.error:
        report(prepared.seen.error)
        return 1
    if failed := prepared.seen.failed:
        output = files.tail(directory / failed.log, 4000).rstrip()
        report(english(say("try.setup_failed", output=output)))
    python = [os.path.realpath(sys.executable), "-I", "-S", "-c", _IN_OWN_SESSION]
    launch = Launch(
        [*python, "" if tty is None else "yes", *argv], Path(prepared.spec.cwd), prepared.env
    )
    with prepared.sandbox.command(launch, has_network=True) as confined:
        parent.send(posix.WAKE)
        pid = _start(confined, tty)
        while not prepared.watcher.told_to_end() and pid not in (codes := posix.reap()[0]):
            time.sleep(POLL_SECONDS)
        process_tree.end(str(directory))
    return INTERRUPTED if prepared.watcher.told_to_end() else _as_in_shell(codes[pid])


def _start(launch: Launch, tty: int | None) -> int:
    stderr = tty if os.isatty(2) else None
    process = subprocess.Popen(
        launch.argv, cwd=launch.cwd, env=launch.env, stdin=tty, stdout=tty, stderr=stderr
    )
    process.returncode = 0  # it is reaped along with adopted orphans
    if tty is not None:
        os.close(tty)
    return process.pid


def _as_in_shell(code: int) -> int:
    return 128 - code if code < 0 else code


def _remove(folder: Path) -> None:
    if folder.exists():
        process_tree.kill_marked(str(folder / KEEPER))
        files.discard(folder)
