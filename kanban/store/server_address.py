"""Where the server of a runs directory can be found."""

import os
from pathlib import Path

import msgspec

from kanban.core.model.record import Record
from kanban.system import files, flock


class Address(Record):
    pid: int
    url: str


def folder(runs_dir: Path) -> Path:
    """A server holds its lock for as long as it lives."""
    return runs_dir / ".server"


def publish(runs_dir: Path, url: str) -> None:
    files.write_json(folder(runs_dir) / "address.json", Address(os.getpid(), url))


def read(runs_dir: Path) -> Address | None:
    try:
        return files.read_json(folder(runs_dir) / "address.json", Address)
    except msgspec.DecodeError:
        return None


def running_url(runs_dir: Path) -> str | None:
    found = read(runs_dir) if flock.is_locked(folder(runs_dir)) else None
    return found.url if found else None
