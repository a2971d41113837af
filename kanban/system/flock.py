"""Locking without waiting. It is apart from `locks` so that a poll can import it quickly."""

import fcntl
import os


def try_lock(path: str | os.PathLike[str], *, shared: bool = False) -> int | None:
    """A descriptor that holds the lock until its last copy is closed, in whichever process.

    So a lock can be passed to a child without ever being free.
    """
    descriptor = os.open(path, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(descriptor)
        return None
    return descriptor


def is_locked(path: str | os.PathLike[str]) -> bool:
    try:
        descriptor = try_lock(path, shared=True)
    except FileNotFoundError:
        return False
    if descriptor is not None:
        os.close(descriptor)
    return descriptor is None
