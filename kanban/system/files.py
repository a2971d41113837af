"""Writing files whole or not at all, and reading them within bounds."""

import itertools
import os
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

import msgspec

from kanban.core.errors import BadInput
from kanban.core.messages import Message, say
from kanban.system import durable

MAX_OBJECTS = 100_000  # in a user's JSON

Shape = TypeVar("Shape")


@contextmanager
def replacing(path: Path, data: bytes, mode: int = 0o666) -> Iterator[None]:
    """Put `data` on disk, run the block, and only if that went well give it the name `path`."""
    partial = path.with_name(f".{path.name}.{os.urandom(4).hex()}")
    try:
        with open(partial, "wb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            file.write(data)
            file.flush()
            durable.fsync(file.fileno())
        yield
        partial.replace(path)
    except BaseException:
        partial.unlink(missing_ok=True)
        raise


def write(path: Path, data: bytes | str, mode: int = 0o666) -> None:
    """Whole or not at all, and on the disk when it returns."""
    with replacing(path, data.encode(errors="replace") if isinstance(data, str) else data, mode):
        pass
    durable.sync([path.parent])


def to_json(value: Any) -> bytes:
    """Indented, as people read these files too."""
    return msgspec.json.format(msgspec.json.encode(value), indent=1) + b"\n"


def write_json(path: Path, value: Any) -> None:
    write(path, to_json(value))


def read_json(path: Path, shape: type[Shape]) -> Shape | None:
    try:
        return msgspec.json.decode(path.read_bytes(), type=shape)
    except FileNotFoundError:
        return None


def make_ignored_folder(path: Path, mode: int = 0o777) -> None:
    """Make a folder that git ignores, as the runs directory may be inside a project."""
    path.mkdir(mode, exist_ok=True)
    if not head(path / ".gitignore", 1):
        (path / ".gitignore").write_text("*\n")


def head(path: Path, limit: int) -> str:
    """The start of something that a program wrote; empty if it wrote nothing."""
    return _read(path, limit, from_end=False)


def tail(path: Path, limit: int) -> str:
    """The end of a log, without its colours."""
    return re.sub(r"\x1b\[[\d;]*m", "", _read(path, limit, from_end=True))


def _read(path: Path, limit: int, from_end: bool) -> str:
    try:
        with open(path, "rb") as file:
            size = os.fstat(file.fileno()).st_size
            file.seek(max(size - limit, 0) if from_end else 0)
            return file.read(min(size, limit)).decode(errors="replace")
    except FileNotFoundError:
        return ""


def read_user_file(path: Path, what: Message | str, limit: int) -> str:
    try:
        with open(path, "rb") as file:
            return read_user_stream(file, say("subject.at_path", what=what, path=path), limit)
    except OSError as error:
        raise BadInput("unreadable_file", what=what, path=path, cause=error.strerror) from None


def read_user_json(path: Path, what: Message | str, limit: int, code: str) -> Any:
    text = read_user_file(path, what, limit)
    return parse_user_json(text, say("subject.at_path", what=what, path=path), code)


def parse_user_json(text: str, what: Message | str, code: str) -> Any:
    import json  # unlike orjson, it can see repeated keys

    objects = itertools.count(1)

    def unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if next(objects) > MAX_OBJECTS:
            raise BadInput("too_long.objects", what=what, objects=MAX_OBJECTS)
        if len(fields := dict(pairs)) < len(pairs):
            [(twice, _)] = Counter(key for key, _ in pairs).most_common(1)
            raise ValueError(f"the key {twice!r} is given twice in one object")
        return fields

    try:
        return json.loads(text, object_pairs_hook=unique, strict=False)
    except (ValueError, RecursionError) as error:
        raise BadInput(code, say("problem.not_json", what=what, error=error)) from None


def read_user_toml(path: Path, what: Message | str, limit: int, code: str) -> dict[str, Any]:
    import tomllib

    try:
        return tomllib.loads(read_user_file(path, what, limit))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise BadInput(code, say("problem.not_toml", what=what, path=path, error=error)) from None


def read_user_stream(stream: BinaryIO, what: Message | str, limit: int) -> str:
    data = stream.read(limit + 1)
    if len(data) > limit:
        raise BadInput("too_long.file", what=what, limit=limit)
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise BadInput("not_text.line", what=what, line=line) from None


def remove_tree(path: Path) -> None:
    import shutil  # slow to import, and commands that only read do without it

    shutil.rmtree(path, ignore_errors=True)
    if path.exists():  # some tools make their caches read-only
        for folder, names, _ in os.walk(path):
            for name in names:
                if not os.path.islink(child := os.path.join(folder, name)):
                    os.chmod(child, 0o700)
        shutil.rmtree(path)


def discard(path: Path) -> None:
    """Remove a folder, or rename it if it has another user's files, as containers leave."""
    try:
        remove_tree(path)
    except PermissionError:
        path.rename(path.with_name(f"{path.name}-unremovable-{os.urandom(3).hex()}"))
