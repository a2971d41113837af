"""Starting keepers in a millisecond, by forking them from one small process.

That process also stands guard: if the supervisor vanishes without a goodbye, it becomes the next.
"""

import os
import socket
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Self

from kanban.system import posix

FORK_SERVER = "kanban.runners.forkserver"
RELAY = "kanban.runners.ray.relay"
GOODBYE = b"\n"
MESSAGE_SIZE = 4096  # a path, padded: a stream has no boundaries of its own


class Launcher:
    """Attempts for a cluster go to a relay instead, by the same kind of link."""

    def __init__(
        self, log: Path, wake_pipe: Path, supervisor_argv: Sequence[str], env: dict[str, str] | None
    ) -> None:
        self._log, self._env = log, env
        self._arguments = [str(wake_pipe), *supervisor_argv]
        self._links: dict[str, socket.socket] = {}

    def warm_up(self, by_forking: bool = False, module: str = FORK_SERVER) -> socket.socket:
        """Forking is for a caller that has one thread, and has done the imports already."""
        if module not in self._links:
            ours, theirs = socket.socketpair()
            with theirs:
                descriptor = theirs.fileno()
                if by_forking:
                    from kanban.runners.forkserver import main

                    wake_pipe, *supervisor = self._arguments
                    posix.run_forked(
                        lambda: main(descriptor, wake_pipe, supervisor), [descriptor], self._log
                    )
                else:
                    argv = posix.python_module(module, str(descriptor), *self._arguments)
                    posix.start_detached(argv, self._log, [descriptor], self._env)
            self._links[module] = ours
        return self._links[module]

    def launch(self, directory: Path, lock: int, is_remote: bool = False) -> None:
        """The attempt's lock travels with the request, so it is never free in between."""
        message = os.fsencode(directory).ljust(MESSAGE_SIZE, b"\0")
        module = RELAY if is_remote else FORK_SERVER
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
    """An attempt's directory and lock or, at the end, whether the sender said goodbye."""
    message, locks, *_ = socket.recv_fds(link, MESSAGE_SIZE, 1)
    if not locks:
        return message == GOODBYE
    if len(message) < MESSAGE_SIZE:
        message += link.recv(MESSAGE_SIZE - len(message), socket.MSG_WAITALL)
    os.set_inheritable(locks[0], False)
    return Path(os.fsdecode(message.rstrip(b"\0"))), locks[0]
