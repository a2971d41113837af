"""Limits on how much of what one attempt wrote is saved."""

import os
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from kanban.core.errors import KanbanError
from kanban.core.text import listing, storable

MOST_FILES = 100_000
EDITS_GIB = 1  # for the user's repository
IGNORED_GIB = 10  # for the attempt's directory


def limit_edits(root: Path, paths: Iterable[str]) -> None:
    if names := _largest_if_over(root, paths, EDITS_GIB):
        raise KanbanError("too_much.edits", files=MOST_FILES, size=EDITS_GIB, names=names)


def limit_ignored(root: Path, paths: Iterable[str]) -> None:
    if names := _largest_if_over(root, paths, IGNORED_GIB):
        raise KanbanError("too_much.ignored", files=MOST_FILES, size=IGNORED_GIB, names=names)


def _largest_if_over(root: Path, paths: Iterable[str], gibibytes: int) -> str:
    """If the files are too large or too many, those files or folders that are most to blame."""
    sizes = Counter[str]()
    for path in paths:
        with suppress(OSError):  # it has been deleted
            sizes[path] = os.lstat(f"{root}/{path}").st_size
    if len(sizes) > MOST_FILES:
        sizes = Counter(path.partition("/")[0] for path in sizes)
    elif sizes.total() <= gibibytes * 2**30:
        return ""
    return listing([storable(name) for name, _ in sizes.most_common(3)])
