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

GOODBYE = b"\n"
MESSAGE_SIZE = 4096  # a path, padded: a stream has no boundaries of its own


class Launcher:
    def __init__(self, log: Path, doorbell: Path, supervisor_argv: Sequence[str]) -> None:
        self._log = log
        self._arguments = [str(doorbell), *supervisor_argv]
        self._link: socket.socket | None = None

    def warm_up(self, by_forking: bool = False) -> socket.socket:
        """Forking is for a caller that has one thread, and has done the imports already."""
        if not self._link:
            ours, theirs = socket.socketpair()
            with theirs:
                descriptor = theirs.fileno()
                argv = posix.python_module(
                    "kanban.runners.forker", str(descriptor), *self._arguments
                )
                if by_forking:
                    from kanban.runners.forker import main

                    doorbell, *supervisor = self._arguments
                    posix.run_forked(
                        lambda: main(descriptor, doorbell, supervisor), [descriptor], self._log
                    )
                else:
                    posix.start_detached(argv, self._log, keep=[descriptor])
            self._link = ours
        return self._link

    def launch(self, directory: Path, lock: int) -> None:
        """The attempt's lock travels with the request, so it is never free in between."""
        message = os.fsencode(directory).ljust(MESSAGE_SIZE, b"\0")
        try:
            socket.send_fds(self.warm_up(), [message], [lock])
        except ConnectionError:
            self.close()
            socket.send_fds(self.warm_up(), [message], [lock])

    def close(self) -> None:
        if self._link:
            link, self._link = self._link, None
            with link, suppress(ConnectionError):
                link.sendall(GOODBYE)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
