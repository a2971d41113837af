"""Putting new files in place of the user's: all or nothing, and never over a newer save."""

import errno
import hashlib
import os
import shutil
import stat
import time
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from kanban.system import durable, posix
from kanban.workspace import letter_case
from kanban.workspace.git import Change

Fingerprints = Mapping[str, str | None]  # by path; None where there is no file


class EditedMeanwhile(Exception):
    def __init__(self, path: str) -> None:
        self.path = path


def fingerprints(root: Path, paths: Collection[str]) -> Fingerprints:
    aliases = letter_case.aliases(root, paths)
    return {path: None if path in aliases else _fingerprint(root / path) for path in paths}


def replace(root: Path, changes: Sequence[Change], new: Path, expected: Fingerprints) -> None:
    """Move the files of the folder `new` into `root`, which must still hold what is `expected`.

    Each file is taken out of its place first and examined then, so that no save can slip between
    the two. Whatever raises, every file is put back.
    """
    written = fingerprints(new, [change.path for change in changes])
    deleted = {change.path.casefold() for change in changes if change.status == "D"}
    durable.sync_tree(new)
    moved: list[tuple[str, Path]] = []  # each path, and where its old file is now
    try:
        for number, change in enumerate(sorted(changes, key=lambda each: each.status != "D")):
            path, target, old = change.path, root / change.path, new.with_name(str(number))
            if change.status == "D":
                target.rename(old)
            else:
                if path.casefold() in deleted:
                    _wait_until_gone(target)
                (new / path).rename(old)
                _put(old, target)
            moved.append((path, old))
            if _fingerprint(old) != expected[path]:
                raise EditedMeanwhile(path)
            _remove_empty_parents(root, target)
    except BaseException as error:
        for each, old in reversed(moved):
            if _fingerprint(root / each) == written[each]:  # or the user has saved it since
                _put_back(root, root / each, old)
        if isinstance(error, OSError):
            if fingerprints(root, expected) != expected:
                raise EditedMeanwhile(path) from None
            error.filename = path
        raise
    finally:
        touched = (root / path for path, _ in moved)
        durable.sync(folder for each in touched for folder in durable.folders_between(root, each))


def _wait_until_gone(path: Path) -> None:
    """A FUSE disk that ignores case shows a deleted file under other spellings for a second."""
    deadline = time.monotonic() + 2
    while os.path.lexists(path) and time.monotonic() < deadline:
        time.sleep(0.05)


def _put(source: Path, target: Path) -> None:
    """Afterwards `source` is the file that was at `target`, if there was one."""
    if target.is_dir() and not target.is_symlink():
        for folder, _, _ in os.walk(target, topdown=False):
            os.rmdir(folder)  # only empty folders are left in it
    target.parent.mkdir(parents=True, exist_ok=True)
    is_taken = os.path.lexists(target)
    try:
        posix.rename_atomically(source, target, exchange=is_taken)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOSYS, errno.ENOTSUP):
            raise
        # This file system cannot, which leaves an instant in which a save could be missed.
        copy = source.with_suffix(".old")
        if is_taken:
            shutil.copy2(target, copy, follow_symlinks=False)
            durable.sync([copy])
        source.replace(target)
        if is_taken:
            copy.rename(source)


def _put_back(root: Path, target: Path, old: Path) -> None:
    if os.path.lexists(old):
        target.parent.mkdir(parents=True, exist_ok=True)
        old.replace(target)
    else:
        target.unlink(missing_ok=True)
        _remove_empty_parents(root, target)


def _fingerprint(path: Path) -> str | None:
    with suppress(FileNotFoundError, NotADirectoryError):
        mode = path.lstat().st_mode
        if stat.S_ISLNK(mode):
            return os.readlink(path)
        if stat.S_ISREG(mode):
            with open(path, "rb") as file:
                return f"{mode:o} {hashlib.file_digest(file, 'sha256').hexdigest()}"
    return None


def _remove_empty_parents(root: Path, path: Path) -> None:
    with suppress(OSError):
        for parent in path.parents:
            if parent in (root, Path.cwd()):
                return
            parent.rmdir()
