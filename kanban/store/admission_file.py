"""The one file that all runs share. Its lock is taken before any run's."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path

import msgspec

from kanban.config import locations
from kanban.core.scheduling.admission import Admission, RunEntry
from kanban.system import clock, durable, files, locks, log


class AdmissionFile:
    def __init__(self, runs_dir: Path) -> None:
        self._path = path(runs_dir)
        self._stored, self.admission = b"", Admission()
        self.afterwards: list[Callable[[], None]] = []  # for when the lock is free again
        # If the file is lost, each run writes its entry again when it next decides.
        with log.logged(f"Reading {self._path}", msgspec.DecodeError), suppress(FileNotFoundError):
            self._stored = self._path.read_bytes()
            self.admission = msgspec.json.decode(self._stored, type=Admission)
            if b'"demands":' in self._stored:
                self.admission.enlist(_runs_of_first_release(self._stored), clock.now())

    def save(self) -> None:
        if (data := msgspec.json.encode(self.admission)) != self._stored:
            files.write(self._path, data)
            self._stored = data


def _runs_of_first_release(stored: bytes) -> list[str]:
    """Version 0.1.0 kept its entries in another form. Each run writes a new one when it decides."""
    return list(msgspec.json.decode(stored).get("demands", ()))


def path(runs_dir: Path) -> Path:
    return runs_dir / ".admission" / "state.json"


def read(runs_dir: Path) -> Admission:
    return AdmissionFile(runs_dir).admission


def version(runs_dir: Path) -> int:
    """Changes with each save, even within one tick of the file system's clock."""
    try:
        found = os.stat(path(runs_dir))
    except FileNotFoundError:
        return 0
    return hash((found.st_mtime_ns, found.st_ino, found.st_size))


def entry(runs_dir: Path, run_id: str) -> RunEntry | None:
    return _entries(runs_dir, version(runs_dir)).get(run_id)


def lacking(runs_dir: Path, run_id: str) -> list[str] | None:
    """The environment variables that the run waits for; None if it waits for none."""
    found = entry(runs_dir, run_id)
    return found.lacks if found else None


@lru_cache(maxsize=1)
def _entries(runs_dir: Path, version: int) -> dict[str, RunEntry]:
    return read(runs_dir).entries


@contextmanager
def locked(runs_dir: Path) -> Iterator[AdmissionFile]:
    """Changes are kept only by `save`."""
    if not (folder := runs_dir / ".admission").is_dir():
        locations.make_private(runs_dir)
        files.make_ignored_folder(folder)
        durable.sync([folder / ".gitignore", runs_dir])
    with locks.locked(folder, locks.BRIEF):
        yield AdmissionFile(runs_dir)
