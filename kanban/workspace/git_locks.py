"""Telling the lock files that a crash of ours left in the user's repository from anyone else's.

Before git takes one for us, a note of that name goes into a work folder. A lock that is as old as
its note, in a folder that was never cleared, is ours.
"""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from kanban.system import durable, files

BRIEF = 2  # seconds. An editor's `git status` holds the index's lock for less
SAME_AGE = 5  # seconds


@contextmanager
def work_folder(folder: Path, lock_files: Sequence[Path]) -> Iterator[Path]:
    for lock in lock_files:
        with suppress(FileNotFoundError):
            age = lock.stat().st_mtime - (folder / lock.name).stat().st_mtime
            if 0 <= age < SAME_AGE and stays(lock):
                lock.unlink()
    files.remove_tree(folder)
    folder.mkdir()
    try:
        yield folder
    finally:
        files.remove_tree(folder)


def note(folder: Path, *lock_files: Path) -> None:
    """Those that exist already are not ours, and will be older than their notes."""
    notes = [folder / lock.name for lock in lock_files]
    for path in notes:
        path.touch()
    durable.sync([*notes, folder, folder.parent])


def stays(lock: Path) -> bool:
    deadline = time.monotonic() + BRIEF
    while lock.exists() and time.monotonic() < deadline:
        time.sleep(0.05)
    return lock.exists()
