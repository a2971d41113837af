"""Sending files between a run's directory and its mirror on a node. Links are never sent."""

import os
import shutil
import stat
import tarfile
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from kanban.core.errors import KanbanError
from kanban.store.attempt_files import ANSWER, JUDGE_INPUT, PROMPT, WHOLE_PROMPT

CHUNK = 4 * 2**20
Stamps = dict[str, tuple[int, int]]  # by name: the size, and the time in microseconds


def stamps(root: Path, names: Iterable[str], follows_links: bool = False) -> Stamps:
    """The size and time of each plain file at or below `names`."""
    found = {}
    for path in (path for name in names for path in _files(root / name, follows_links)):
        if path.is_file() and (follows_links or not path.is_symlink()):
            seen = path.stat()
            found[str(path.relative_to(root))] = seen.st_size, seen.st_mtime_ns // 1000
    return found


def pack(archive_path: Path, sources: Mapping[str, Path]) -> None:
    with tarfile.open(archive_path, "w") as archive:
        for name, source in sources.items():
            with open(source, "rb") as file:
                seen, member = os.fstat(file.fileno()), tarfile.TarInfo(name)
                member.size, member.mode = seen.st_size, stat.S_IMODE(seen.st_mode)
                member.pax_headers = {"KANBAN.mtime": str(seen.st_mtime_ns // 1000)}
                archive.addfile(member, file)


def unpack(archive_path: Path, root: Path, within: Iterable[str] = ("",)) -> None:
    """Only plain files, and only below `within`, whatever the other side has put in it."""
    allowed = [root.resolve() / name for name in within]
    with tarfile.open(archive_path) as archive:
        for member in archive:
            target = Path(os.path.realpath((root / member.name).parent), Path(member.name).name)
            content = archive.extractfile(member) if member.isfile() else None
            if not content or target.name == ".." or not any(map(target.is_relative_to, allowed)):
                raise KanbanError("bad_archive", member=member.name)
            target.parent.mkdir(parents=True, exist_ok=True)
            partial = target.with_name(f".{os.urandom(8).hex()}")
            with open(partial, "wb") as file:
                shutil.copyfileobj(content, file)
            partial.chmod(member.mode & 0o777 | 0o600)
            os.utime(partial, ns=(int(member.pax_headers["KANBAN.mtime"]) * 1000,) * 2)
            partial.replace(target)
    archive_path.unlink()


def rewrite_paths(attempt_dir: Path, old: str, new: str) -> None:
    """Rewrite the run directory's path in an attempt's texts, as it differs on each side."""
    for name in (PROMPT, WHOLE_PROMPT, ANSWER, JUDGE_INPUT):
        if (path := attempt_dir / name).exists():
            path.write_bytes(path.read_bytes().replace(os.fsencode(old), os.fsencode(new)))


def chunk(path: Path, offset: int) -> bytes:
    try:
        with open(path, "rb") as file:
            file.seek(offset)
            return file.read(CHUNK)
    except FileNotFoundError:
        return b""


def append(path: Path, offset: int, data: bytes) -> None:
    """Safe to repeat."""
    with open(path, "ab") as file:
        file.truncate(offset)
        file.write(data)


def _files(path: Path, follows_link: bool) -> Iterator[Path]:
    if (path.is_symlink() and not follows_link) or not path.is_dir():
        yield path
        return
    for folder, _, names in os.walk(path):
        yield from (Path(folder, name) for name in names)
