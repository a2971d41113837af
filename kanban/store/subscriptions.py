"""Sleeping until a run changes. Each listener has a named pipe, which every commit writes to."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress

from kanban.store.layout import RunDir
from kanban.system import posix


@contextmanager
def listening(directory: RunDir) -> Iterator[Callable[[float], object]]:
    """Gives a sleep that ends early at a change, even one made since the last sleep."""
    sleep: Callable[[float], object]
    with ExitStack() as stack:
        try:
            directory.listeners.mkdir(exist_ok=True)
            pipe = posix.WakePipe(directory.listeners / os.urandom(8).hex())
            sleep = stack.enter_context(pipe).wait
        except OSError:  # a runs directory that this user cannot write
            sleep = time.sleep
        yield sleep


def announce(directory: RunDir) -> None:
    with suppress(OSError):
        for pipe in directory.listeners.iterdir():
            # A pipe with no reader was left by a killed process, unless it is only just being made.
            if not posix.wake(pipe) and time.time() - pipe.stat().st_mtime > 60:
                pipe.unlink(missing_ok=True)
