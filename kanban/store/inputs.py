"""Files that the user gives with a job."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from kanban.core.errors import BadInput
from kanban.core.messages import say
from kanban.core.text import checked_text

MAX_FILES = 10_000
MAX_BYTES = 2**30


def check(names: Sequence[str]) -> dict[str, Path]:
    """By the name that each will have."""
    found: dict[str, Path] = {}
    count = size = 0
    for name in names:
        checked_text(name, say("subject.input_path"), 4096, required=True)
        path = Path(name).expanduser().absolute()
        if not (path.is_file() or path.is_dir()):
            raise BadInput("unreadable_file.input", name=name)
        short = path.resolve().name if path.name in ("", "..") else path.name
        if found.setdefault(short, path) != path:
            raise BadInput("bad_usage.same_input_name", short=short)
        for each in path.rglob("*") if path.is_dir() else [path]:
            count, size = count + 1, size + (each.lstat() if each != path else each.stat()).st_size
            if count > MAX_FILES or size > MAX_BYTES:
                raise BadInput("too_long.inputs", files=MAX_FILES, size=MAX_BYTES >> 30)
    return found


def copy(inputs: dict[str, Path], folder: Path) -> None:
    for name, path in inputs.items():
        if folder.is_relative_to(path.resolve()):
            raise BadInput("bad_usage.input_holds_runs", path=path)
        try:
            if path.is_dir():
                shutil.copytree(path, folder / name, symlinks=True)
            else:
                shutil.copyfile(path, folder / name)
        except OSError as error:
            raise BadInput("unreadable_file.copy", path=path, error=error) from None
