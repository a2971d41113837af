"""Reading what a command reported. Its code may have put anything in a report's place."""

import os
import re
import stat
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, Literal, TypeVar

import msgspec

from kanban.core.model.proof import Case, CaseStatus

MAX_FILE = 2**27  # bytes
MAX_LINE = 2**20
UNFINISHED = "The process ended while this was running."
# JSON decoders refuse half of a pair, which would hide the test. Group 1 matches what is valid.
_LONE_SURROGATE = re.compile(r"\\(?:(\\|ud[89ab]..\\ud[c-f]..)|ud[89a-f]..)", re.IGNORECASE)

Shape = TypeVar("Shape")


class Line(msgspec.Struct):
    """What a hook writes for each test, as one line of JSON."""

    name: str
    status: CaseStatus | Literal["started"]  # one that starts and gets no result has failed
    file: str = ""
    message: str = ""


def cases(folder: Path) -> Iterator[tuple[str, Case]]:
    """The results in a folder's `.jsonl` files, which hold `Line`s."""
    for path in find(folder, ".jsonl"):
        running: dict[str, Case] = {}
        for line in records(path, Line):
            if line.status == "started":
                running[line.name] = Case("failed", line.file, UNFINISHED)
            else:
                running.pop(line.name, None)
                yield line.name, Case(line.status, line.file, line.message)
        yield from running.items()


def find(folder: Path, suffix: str) -> list[Path]:
    """The files at any depth, without following links. Oldest first, as the command wrote them."""
    found = []
    with suppress(RecursionError):
        for parent, _, names in () if folder.is_symlink() else os.walk(folder):
            for path in (Path(parent, name) for name in names if name.endswith(suffix)):
                with suppress(OSError):
                    found.append((path.lstat().st_mtime_ns, path))
    return [path for _, path in sorted(found)]


def records(path: Path, shape: type[Shape]) -> Iterator[Shape]:
    """The lines that are JSON of this shape."""
    decoder = msgspec.json.Decoder(shape)
    for line in lines(path):
        with suppress(msgspec.DecodeError, RecursionError):
            yield decoder.decode(
                _LONE_SURROGATE.sub(lambda found: found[0] if found[1] else "\ufffd", line)
            )


def lines(path: Path) -> Iterator[str]:
    """The lines, with their line ends. A very long one comes in pieces."""
    with opened(path) as file:
        while line := file.readline(MAX_LINE):
            yield line.decode(errors="replace")


def opened(path: Path) -> BinaryIO:
    """It reads as empty if it is missing, too large, or not a plain file."""
    with suppress(OSError):
        found = path.lstat()
        if stat.S_ISREG(found.st_mode) and found.st_size <= MAX_FILE:
            return open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb")
    return open(os.devnull, "rb")
