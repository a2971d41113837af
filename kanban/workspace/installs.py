"""The results of `install`, which all runs in a runs directory share.

Each has a folder, named by its key. Its maker locks that exclusively, and its users share the lock,
so it is made once and never removed while in use. It counts only once it has a record, which is
written when everything else is on the disk.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from kanban.core.model.record import Record
from kanban.system import durable, files, flock

MAX_BYTES = 10 * 2**30
MAX_ENTRIES = 20
_RECORD = "install.json"  # its time is that of the last use


class Installed(Record):
    """What an install made."""

    top: str  # the worktree that it ran in, which now holds only `folders` and `files`
    folders: tuple[str, ...]
    caches: dict[str, str]  # for each tool cache, the folder that has what was added to it
    output: str = ""  # its end, for the attempts that waited
    size: int = 0
    files: tuple[str, ...] = ()  # such as lock files, which each worktree gets a copy of
    builds: bool = False  # whether it made more, which each worktree has to make again


class Installs:
    def __init__(self, runs_dir: Path) -> None:
        self.path = (runs_dir / ".installs").resolve()  # a rehearsal has a link here

    def use(self, key: str) -> Installed | None:
        """If it is there, it stays for as long as this process lives."""
        folder = self.path / key
        if (lock := _try_lock(folder, shared=True)) is None:
            return None
        found = _record(folder)
        if found:
            os.utime(folder / _RECORD)
        else:
            os.close(lock)
        return found

    def try_to_make(self, key: str, make: Callable[[Path], Installed | None]) -> bool:
        """Call `make` with an empty folder, unless the entry exists or another process has it.

        Returns False if `make` failed.
        """
        folder = self.path / key
        files.make_ignored_folder(self.path)
        with suppress(FileExistsError):
            folder.mkdir()
        with _exclusively(folder) as is_ours:
            if not is_ours or _record(folder):
                return True
            for unfinished in folder.iterdir():
                with suppress(OSError):
                    files.remove_tree(unfinished)
            # A new name, as the processes of a maker that was killed may still be writing.
            build = folder / os.urandom(4).hex()
            build.mkdir()
            if not (made := make(build)):
                files.discard(folder)
                return False
            made.size = _size(build)
            durable.sync_tree(build)
            files.write_json(folder / _RECORD, made)
        return True

    def trim(self) -> None:
        """Remove what is unfinished, and the least recently used that are over the limits."""
        size = 0
        for number, folder in enumerate(sorted(self.entries(), key=_last_use, reverse=True)):
            found = _record(folder)
            size += found.size if found else 0
            if not found or (number and size > MAX_BYTES) or number >= MAX_ENTRIES:
                _remove(folder)

    def clear(self) -> int:
        """Remove all that are not in use. Returns how many."""
        return sum(map(_remove, self.entries()))

    def entries(self) -> list[Path]:
        return list(self.path.glob("*/"))


def _record(folder: Path) -> Installed | None:
    found = files.read_json(folder / _RECORD, Installed)
    # It is of no use in a runs directory that has been moved or copied.
    return found if found and Path(found.top).is_relative_to(folder) else None


def _remove(folder: Path) -> bool:
    with _exclusively(folder) as is_ours:
        if is_ours:
            (folder / _RECORD).unlink(missing_ok=True)
            durable.sync([folder])
            with suppress(OSError):  # what is left is tried again next time
                files.remove_tree(folder)
        return is_ours


@contextmanager
def _exclusively(folder: Path) -> Iterator[bool]:
    lock = _try_lock(folder, shared=False)
    try:
        yield lock is not None
    finally:
        if lock is not None:
            os.close(lock)


def _try_lock(folder: Path, shared: bool) -> int | None:
    """Also None if the folder is missing, or was removed just before it was locked."""
    lock = None
    with suppress(FileNotFoundError):
        lock = flock.try_lock(folder, shared=shared)
        if lock is not None and os.path.samestat(os.fstat(lock), folder.stat()):
            return lock
    if lock is not None:
        os.close(lock)
    return None


def _last_use(folder: Path) -> float:
    with suppress(FileNotFoundError):
        return (folder / _RECORD).stat().st_mtime
    return 0


def _size(top: Path) -> int:
    paths = (os.path.join(folder, name) for folder, _, names in os.walk(top) for name in names)
    return sum(os.lstat(path).st_blocks * 512 for path in paths)
