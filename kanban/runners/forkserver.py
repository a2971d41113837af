"""The fork server: one small process that starts each keeper in a millisecond, by forking.

It also watches its supervisor. If that exits without saying goodbye, it becomes the next one.
"""

import os
import signal
import socket
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Self

from kanban.runners.protocol import Runner
from kanban.system import log, posix

GOODBYE = b"\n"
MESSAGE_SIZE = 4096  # each path is padded to this size, as a stream has no message boundaries


class Launcher:
    """A supervisor's link to the fork server, or to whichever server its runner has."""

    def __init__(
        self, log: Path, wake_pipe: Path, supervisor_argv: Sequence[str], env: dict[str, str] | None
    ) -> None:
        self._log, self._env = log, env
        self._arguments = [str(wake_pipe), *supervisor_argv]
        self._links: dict[str, socket.socket] = {}

    def warm_up(self, by_forking: bool = False, module: str = Runner.server) -> socket.socket:
        """Start the server. Use `by_forking` only in a process that has one thread."""
        if module not in self._links:
            ours, theirs = socket.socketpair()
            with theirs:
                descriptor = theirs.fileno()
                if by_forking:
                    wake_pipe, *supervisor = self._arguments
                    posix.run_forked(
                        lambda: main(descriptor, wake_pipe, supervisor), [descriptor], self._log
                    )
                else:
                    argv = posix.python_module(module, str(descriptor), *self._arguments)
                    posix.start_detached(argv, self._log, [descriptor], self._env)
            self._links[module] = ours
        return self._links[module]

    def launch(self, directory: Path, lock: int, module: str) -> None:
        """The attempt's lock travels with the request, so it is never free in between."""
        message = os.fsencode(directory).ljust(MESSAGE_SIZE, b"\0")
        try:
            socket.send_fds(self.warm_up(module=module), [message], [lock])
        except ConnectionError:
            self._links.pop(module).close()
            socket.send_fds(self.warm_up(module=module), [message], [lock])

    def close(self) -> None:
        while self._links:
            with self._links.popitem()[1] as link, suppress(ConnectionError):
                link.sendall(GOODBYE)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def receive(link: socket.socket) -> tuple[Path, int] | bool:
    """The next attempt's directory and lock. At the end, whether the sender said goodbye."""
    message, locks, *_ = socket.recv_fds(link, MESSAGE_SIZE, 1)
    if not locks:
        return message == GOODBYE
    if len(message) < MESSAGE_SIZE:
        message += link.recv(MESSAGE_SIZE - len(message), socket.MSG_WAITALL)
    os.set_inheritable(locks[0], False)
    return Path(os.fsdecode(message.rstrip(b"\0"))), locks[0]


def main(descriptor: int, wake_pipe: str, supervisor_argv: list[str]) -> None:
    posix.leave_parent()

    # Imported once here, and shared by every keeper.
    import gc

    from kanban.runners import keeper

    def report_deaths(*_: object) -> None:
        if any(code < 0 or code == keeper.UNFINISHED for code in posix.reap()[0].values()):
            posix.wake(Path(wake_pipe))

    log.write_to(Path(wake_pipe).parents[1])
    keeper.warm_up()
    gc.freeze()
    signal.signal(signal.SIGCHLD, report_deaths)
    link = socket.socket(fileno=descriptor)
    while isinstance(request := receive(link), tuple):
        directory, lock = request
        if posix.fork_session():
            link.close()
            try:
                keeper.keep(directory)
            except (
                OSError
            ) as error:  # such as a full disk. After a pause, another keeper takes over
                log.error(f"The keeper of {directory} failed")
                with suppress(OSError):
                    print(f"{directory}: {error}", file=sys.stderr, flush=True)
                time.sleep(1)
                os._exit(keeper.UNFINISHED)
            os._exit(0)
        os.close(lock)
    link.close()
    if not request:
        posix.become(supervisor_argv)
    os._exit(0)


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2], sys.argv[3:])
