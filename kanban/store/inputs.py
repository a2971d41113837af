"""Files that the user gives with a job."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from kanban.core.errors import BadInput
from kanban.core.text import checked_text

MAX_FILES = 10_000
MAX_BYTES = 2**30


def check(names: Sequence[str]) -> dict[str, Path]:
    """By the name that each will have."""
    found: dict[str, Path] = {}
    count = size = 0
    for name in names:
        checked_text(name, "An input's path", 4096, required=True)
        path = Path(name).expanduser().absolute()
        if not (path.is_file() or path.is_dir()):
            raise BadInput("unreadable_file", f"The input {name} is not a file or a folder.")
        short = path.resolve().name if path.name in ("", "..") else path.name
        if found.setdefault(short, path) != path:
            raise BadInput("bad_usage", f"Two inputs are called {short}: rename one.")
        for each in path.rglob("*") if path.is_dir() else [path]:
            count, size = count + 1, size + (each.lstat() if each != path else each.stat()).st_size
            if count > MAX_FILES or size > MAX_BYTES:
                limit = f"{MAX_FILES:,} files or {MAX_BYTES >> 30} GiB"
                raise BadInput("too_long", f"The inputs are over the limit of {limit}.")
    return found


def copy(inputs: dict[str, Path], folder: Path) -> None:
    for name, path in inputs.items():
        if folder.is_relative_to(path.resolve()):
            raise BadInput("bad_usage", f"The input {path} holds the runs directory.")
        try:
            if path.is_dir():
                shutil.copytree(path, folder / name, symlinks=True)
            else:
                shutil.copyfile(path, folder / name)
        except OSError as error:
            raise BadInput(
                "unreadable_file", f"The input {path} cannot be copied: {error}."
            ) from None
