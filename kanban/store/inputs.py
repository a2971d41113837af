"""Files that the user gives with a job or with a message."""

import os
import re
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from kanban.core.errors import BadInput, KanbanError
from kanban.core.messages import say
from kanban.core.text import checked_text
from kanban.store.layout import RunDir
from kanban.system import durable, files

MAX_FILES = 10_000
MAX_BYTES = 2**30
MAX_IMAGES = 20  # in one prompt, and in one request
MAX_IMAGE = 20 * 2**20  # a larger one is given as any other file
MAX_UPLOAD = 5 * 2**20
_SIGNATURES = {  # of the formats that every provider takes
    "png": rb"\x89PNG\r\n\x1a\n",
    "jpeg": rb"\xff\xd8\xff",
    "gif": rb"GIF8[79]a",
    "webp": rb"RIFF....WEBP",
}

Given = dict[str, Path | bytes]  # by the name that each will have


def check(names: Sequence[str], uploads: Sequence[bytes] = ()) -> Given:
    found: Given = {}
    number = size = 0
    for name in names:
        checked_text(name, say("subject.input_path"), 4096, required=True)
        path = Path(name).expanduser().absolute()
        if not (path.is_file() or path.is_dir()):
            raise BadInput("unreadable_file.input", name=name)
        short = path.resolve().name if path.name in ("", "..") else path.name
        if found.setdefault(short, path) != path:
            raise BadInput("bad_usage.same_input_name", short=short)
        for each in path.rglob("*") if path.is_dir() else [path]:
            number += 1
            size += (each.lstat() if each != path else each.stat()).st_size
            if number > MAX_FILES or size > MAX_BYTES:
                raise BadInput("too_long.inputs", files=MAX_FILES, size=MAX_BYTES >> 30)
    if len(uploads) > MAX_IMAGES or any(len(data) > MAX_UPLOAD for data in uploads):
        raise BadInput("too_long.images", images=MAX_IMAGES, size=MAX_UPLOAD >> 20)
    for data in uploads:
        if not (kind := _format(data)):
            raise BadInput("bad_image")
        free = (name for n in count(1) if (name := f"pasted-{n}.{kind}") not in found)
        found[next(free)] = data
    return found


def copy(inputs: Given, folder: Path) -> None:
    for name, path in inputs.items():
        if isinstance(path, bytes):
            (folder / name).write_bytes(path)
            continue
        if folder.is_relative_to(path.resolve()):
            raise BadInput("bad_usage.input_holds_runs", path=path)
        try:
            if path.is_dir():
                shutil.copytree(path, folder / name, symlinks=True)
            else:
                shutil.copyfile(path, folder / name)
        except OSError as error:
            raise BadInput("unreadable_file.copy", path=path, error=error) from None


@contextmanager
def attached(inputs: Given, directory: RunDir) -> Iterator[tuple[str, ...]]:
    """Store a message's files, and give their names. They are removed if it is refused."""
    folder = directory.attachments / os.urandom(4).hex()
    try:
        if inputs:
            folder.mkdir(parents=True)
            copy(inputs, folder)
            durable.sync_tree(folder)
            durable.sync(durable.folders_between(directory.path, folder))
        yield tuple(f"{folder.name}/{name}" for name in inputs)
    except KanbanError:
        files.remove_tree(folder)
        raise


def images(paths: Iterable[Path]) -> tuple[Path, ...]:
    """The last few of those that can be shown to a model as images."""
    return tuple(path for path in paths if image_format(path))[-MAX_IMAGES:]


def image_format(path: Path) -> str | None:
    """By its content, whatever its name."""
    with suppress(OSError), open(path, "rb") as file:
        return _format(file.read(12)) if path.stat().st_size <= MAX_IMAGE else None
    return None


def _format(data: bytes) -> str | None:
    return next((k for k, start in _SIGNATURES.items() if re.match(start, data, re.DOTALL)), None)
