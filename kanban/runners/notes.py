"""A keeper's notes: how far it got, for the next one if it dies."""

import re
import time
from contextlib import suppress
from pathlib import Path

import msgspec

from kanban.core.model.record import Record
from kanban.runners.attempt_spec import Observation
from kanban.store.attempt_files import NOTES
from kanban.system import durable, files, flock


class Note(Record):
    pid: int
    directory: str
    seen: Observation
    generation: int
    leader: tuple[int, float] | None = None  # the agent's pid and start time
    epoch: str = ""


def append(note: Note, is_durable: bool) -> None:
    path = Path(note.directory, NOTES)
    with open(path, "ab", buffering=0) as file:
        file.write(b"\n" + msgspec.json.encode(note))  # after a torn line too
    if is_durable:
        durable.sync([path, path.parent])


def last(directory: Path) -> Note | None:
    """After a power cut, notes that were not synced can read as NULs."""
    for line in reversed(re.split("[\n\0]+", files.tail(directory / NOTES, 2**26))):
        with suppress(msgspec.DecodeError):
            return msgspec.json.decode(line, type=Note)
    return None


def agent_seconds(directory: Path) -> float:
    """For how long the attempt's agent has been running, or 0 if it is not."""
    note = last(directory) if flock.is_locked(directory) else None
    if not note or not note.seen.agent_started or note.seen.exit:
        return 0
    return (time.time_ns() - note.seen.started_ns) / 1e9
