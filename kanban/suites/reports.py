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
from kanban.suites.protocol import Session

MAX_FILE = 2**27  # bytes
MAX_LINE = 2**20
# A hook makes this file, beside its reports, if it has a runner exit with 0 despite failures.
WENT_ON = "went-on"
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
    hides_rest: bool = False  # it ended its process, and other tests did not get to run


def cases(session: Session, folder: Path) -> Iterator[tuple[str, Case]]:
    """The results in a folder's `.jsonl` files, which hold `Line`s."""
    may_have_stopped = session.has_failed and not went_on(folder)
    for path in find(folder, ".jsonl"):
        running: dict[str, Case] = {}
        for line in records(path, Line):
            if line.status == "started":
                running[line.name] = Case("failed", line.file, UNFINISHED, hides_rest=True)
            else:
                running.pop(line.name, None)
                is_red = line.status in ("failed", "broken")
                hides_rest = is_red and (line.hides_rest or may_have_stopped)
                yield line.name, Case(line.status, line.file, line.message, hides_rest)
        yield from running.items()


def went_on(folder: Path) -> bool:
    return bool(find(folder, WENT_ON))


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
