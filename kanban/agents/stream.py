"""Reading a log by lines, in flat memory, while it may still be growing."""

import os
from collections.abc import Iterator
from pathlib import Path

MAX_LINE = 3 * 2**19  # Codex's longest are just over 1 MiB; what is longer is cut
CHUNK = 2**16


def lines(path: Path, offset: int = 0, final: bool = False) -> Iterator[tuple[bytes, int]]:
    """Each line from `offset`, with the offset after it. An open last line counts if `final`."""
    try:
        with open(path, "rb") as file:
            file.seek(offset)
            while line := file.readline(MAX_LINE):
                end = line
                while end and not end.endswith(b"\n"):
                    end = file.readline(CHUNK)
                if not end and not final:
                    return
                yield line, file.tell()
                del line, end  # or two long lines would be held at once
    except FileNotFoundError:
        return


def offset_before(path: Path, count: int, end: int | None = None, reach: int = 2**23) -> int:
    """Where the last `count` lines before `end` start, going back about `reach` bytes at most."""
    try:
        with open(path, "rb") as file:
            size = os.fstat(file.fileno()).st_size
            end = size if end is None else min(end, size)
            position, earliest = end - 1, end  # a line's own newline does not start another
            while position > 0 and end - position < (reach if earliest < end else 2 * MAX_LINE):
                start = max(position - CHUNK, 0)
                file.seek(start)
                chunk = file.read(position - start)
                found = len(chunk)
                while (found := chunk.rfind(b"\n", 0, found)) >= 0:
                    earliest, count = start + found + 1, count - 1
                    if count <= 0:
                        return earliest
                position = start
            return 0 if position <= 0 else earliest if earliest < end else position
    except FileNotFoundError:
        return 0
