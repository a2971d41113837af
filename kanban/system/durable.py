"""Getting data onto the disk, and noticing that what was not on it may have been lost.

A new file is safe from a power cut only once both it and its folder have been synced.
"""

import errno
import fcntl
import os
import stat
import struct
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from itertools import islice
from pathlib import Path

from kanban.system import posix

MANY = 300  # beyond this many paths, syncing their whole file system is faster
_UNSUPPORTED = (errno.EINVAL, errno.ENOTSUP, errno.ENOTTY)


def fsync(descriptor: int) -> None:
    if full := getattr(fcntl, "F_FULLFSYNC", None):  # on macOS, fsync stops at the drive's cache
        try:
            fcntl.fcntl(descriptor, full)
            return
        except OSError as error:
            if error.errno not in _UNSUPPORTED:
                raise
    os.fsync(descriptor)


def sync(paths: Iterable[Path]) -> None:
    """Sync files and folders on one file system. Those that do not exist are skipped."""
    remaining = iter(paths)
    first = list(islice(remaining, MANY))
    if len(first) == MANY and sys.platform == "linux":
        sync_file_system(first[0])
        return
    for path in dict.fromkeys([*first, *remaining]):
        try:
            _sync_one(path)
        except PermissionError:
            sync_file_system(path)


def sync_tree(*folders: Path) -> None:
    """Sync all that is in these folders, and their entries in their parents."""
    sync(path for folder in folders for path in _walk(folder))


def sync_file_system(path: Path) -> None:
    if sys.platform != "linux":
        os.sync()
        return
    folder = next(each for each in (path, *path.parents) if _can_list(each))
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        posix.call("syncfs", descriptor)
    finally:
        os.close(descriptor)


def folders_between(top: Path, path: Path) -> list[Path]:
    """The parents of `path`, up to and including `top`."""
    return list(path.parents[: len(path.parts) - len(top.parts)])


def epoch(path: Path) -> str:
    """Names this boot of the machine and this mounting of the disk, for `has_restarted`."""
    namespace = ""
    with suppress(OSError):
        namespace = os.readlink("/proc/self/ns/mnt")
    return f"{_boot()}|{namespace}|{_mount(path)}"


def has_restarted(path: Path, since: str) -> bool:
    """Whether writes that were not synced in the epoch `since` may be gone."""
    if since.count("|") != 2:
        return True
    boot, namespace, mount = since.split("|")
    boot_now, namespace_now, mount_now = epoch(path).split("|")
    # Each mount namespace has its own ids for the same disk.
    return boot != boot_now or (namespace == namespace_now and mount != mount_now)


def _sync_one(path: Path) -> None:
    with suppress(FileNotFoundError, NotADirectoryError):
        mode = path.lstat().st_mode
        if not (stat.S_ISREG(mode) or stat.S_ISDIR(mode)):
            return  # a link or a pipe has no content to sync
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        try:
            fsync(descriptor)
        except OSError as error:
            if error.errno not in _UNSUPPORTED:  # some network file systems cannot sync a folder
                raise
        finally:
            os.close(descriptor)


def _walk(top: Path) -> Iterator[Path]:
    for folder, _, names in os.walk(top, topdown=False):
        yield from (Path(folder, name) for name in names)
        yield Path(folder)
    yield top.parent


def _can_list(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink() and os.access(path, os.R_OK)


@cache
def _boot() -> str:
    if sys.platform == "linux":
        return Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    import psutil

    return str(psutil.boot_time())


def _mount(path: Path) -> int:
    """From Linux 6.8 on, a mount's id is never used again. Before, a remount may go unnoticed."""
    import ctypes

    current_folder, mount_ids, offset_of_id = -100, 0x1000 | 0x4000, 144  # from statx(2)
    answer = ctypes.create_string_buffer(256)
    with suppress(OSError):
        posix.call("statx", current_folder, os.fsencode(path), 0, mount_ids, answer)
    return int(struct.unpack_from("Q", answer, offset_of_id)[0])
