"""Telling the lock files that a crash of ours left in the user's repository from anyone else's.

Before git takes a lock for us, we create an empty file of the same name in a folder of our own. If
that note is still there after a crash, a lock that was made just after it is ours.
"""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from kanban.system import durable

BRIEF = 2  # seconds. An editor's `git status` holds the index's lock for less
SAME_AGE = 5  # seconds


@contextmanager
def noted(folder: Path, lock_files: Sequence[Path]) -> Iterator[None]:
    """Those that exist already are not ours, and get no note."""
    notes = [folder / lock.name for lock in lock_files if not is_held(lock)]
    for path in notes:
        path.touch()
    durable.sync([*notes, folder, folder.parent])
    yield
    durable.sync(lock.parent for lock in lock_files)
    for path in notes:
        path.unlink()


def clear(folder: Path, lock_files: Sequence[Path]) -> None:
    for lock in lock_files:
        with suppress(FileNotFoundError):
            age = lock.stat().st_mtime - (folder / lock.name).stat().st_mtime
            if 0 <= age < SAME_AGE and is_held(lock):
                lock.unlink()


def is_held(lock: Path) -> bool:
    """Whether it still exists after a short wait."""
    deadline = time.monotonic() + BRIEF
    while lock.exists() and time.monotonic() < deadline:
        time.sleep(0.05)
    return lock.exists()
