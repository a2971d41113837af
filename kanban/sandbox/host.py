"""What a Linux sandbox has to know about this machine."""

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from pathlib import Path


def can_overlay(folder: Path) -> bool:
    """The kernel refuses to overlay a folder if anything is mounted below it."""
    inside = os.path.join(folder, "")
    below = (point for point in _mounts() if str(point).startswith(inside) and point != folder)
    return folder.is_dir() and not any(below)


def file_system(path: Path) -> str:
    real, mounts = path.resolve(), _mounts()
    return next((mounts[each] for each in (real, *real.parents) if each in mounts), "")


def sockets() -> set[Path]:
    """The Unix sockets that have a name in the file system."""
    found = set()
    for row in os.fsdecode(Path("/proc/net/unix").read_bytes()).splitlines():
        path = Path(row.split(None, 7)[-1])
        with suppress(PermissionError):
            if path.is_absolute() and path.is_socket():
                found.add(path.resolve())
    return found


def needed_paths(env: Mapping[str, str]) -> list[Path]:
    """DNS settings and programs, which must stay visible even if they are in /run or /tmp."""
    folders = [Path(each) for each in env.get("PATH", "").split(os.pathsep) if each.startswith("/")]
    return [Path("/etc/resolv.conf").resolve(), Path("/run/current-system"), *folders]


def _mounts() -> dict[Path, str]:
    """Each mount point, with the type of its file system. They can change while a run goes on."""
    return _parsed(Path("/proc/self/mounts").read_bytes())


@lru_cache(maxsize=1)
def _parsed(table: bytes) -> dict[Path, str]:
    mounts = {}
    for row in table.splitlines():
        _, escaped, kind, *_ = row.split(b" ")
        point = re.sub(rb"\\(\d{3})", lambda code: bytes([int(code[1], 8)]), escaped)
        mounts[Path(os.fsdecode(point))] = kind.decode()
    return mounts
