"""The programs that may decide a gate: only those named in `~/.kanban/adapters/`."""

import hashlib
import os
import stat
import sys
from pathlib import Path

from msgspec import Struct

from kanban.config import locations, tables
from kanban.core.errors import BadInput, Refused
from kanban.core.messages import say
from kanban.core.model.settings import Command, Seconds
from kanban.core.parsing import coerce
from kanban.core.text import suggestion
from kanban.system import files

SHIPPED = {"github": Path(__file__).parents[1] / "adapters" / "github.py"}
# The first GitHub adapter could pass a gate wrongly, and users have copies of it.
OUTDATED_SIZE = 5329
OUTDATED_SHA256 = "3465778678e33f4e887eebc2d0e840882d3ed39eb82065468031ab2ad2bad694"


class Manifest(Struct, rename="camel"):
    executable: Command
    args: tuple[str, ...] = ()
    timeout_seconds: Seconds = 60
    description: str = ""


def folder() -> Path:
    return locations.kanban_home() / "adapters"


def names() -> list[str]:
    return sorted(path.stem for path in folder().glob("*.json"))


def load(name: str) -> Manifest:
    """Checked anew each time, so that no one else can have changed what is about to run."""
    path = folder() / f"{tables.checked_name(name, 'adapter')}.json"
    if not path.exists():
        if name in SHIPPED:
            hint = say("hint.install_adapter", name=name)
        else:
            hint = suggestion(name, names()) if names() else say("hint.write_adapter")
        raise BadInput("adapter_not_found", name=name, folder=folder(), hint=hint)
    _check_private(path)
    document = files.read_user_json(path, say("subject.manifest"), 2**20, "bad_adapter")
    try:
        manifest = coerce.read(document, Manifest)
    except coerce.Misshapen as error:
        raise BadInput("bad_adapter", path=path, error=error) from None
    program = locations.resolved(folder() / os.path.expanduser(manifest.executable))
    if not (program.is_file() and os.access(program, os.X_OK)):
        raise BadInput("bad_adapter.not_executable", path=path, program=program)
    _check_private(program)
    manifest.executable = str(program)
    if _is_outdated_copy(program):
        manifest.executable, manifest.args = sys.executable, (str(SHIPPED["github"]),)
    return manifest


def shipped(name: str) -> Manifest:
    """To run one of ours without installing it."""
    return Manifest(sys.executable, (str(SHIPPED[name]),), timeout_seconds=180)


def install(name: str) -> Path:
    """Copy a shipped adapter, for the user to read and change."""
    if name not in SHIPPED:
        raise BadInput("adapter_not_found.not_shipped", name=name, hint=suggestion(name, SHIPPED))
    manifest, program = folder() / f"{name}.json", folder() / name
    if taken := [path for path in (manifest, program) if os.path.lexists(path)]:
        raise Refused("adapter_exists", path=taken[0])
    locations.make_private(folder())
    files.write(program, SHIPPED[name].read_bytes(), mode=0o700)
    files.write(manifest, files.to_json(Manifest(name)), mode=0o600)
    return manifest


def _is_outdated_copy(program: Path) -> bool:
    if program.stat().st_size != OUTDATED_SIZE:
        return False
    return hashlib.sha256(program.read_bytes()).hexdigest() == OUTDATED_SHA256


def _check_private(path: Path) -> None:
    """Refuse a file that another user could change, or could replace through a parent folder."""
    real = locations.resolved(path)
    near = {real, real.parent, locations.resolved(path.parent)}
    for each in dict.fromkeys([real, *real.parents, *near]):
        found = each.stat()
        if found.st_uid not in (os.getuid(), 0):
            raise BadInput("unsafe_adapter.owner", path=each, file=path.name)
        others = stat.S_IWOTH | (stat.S_IWGRP if each in near else 0)
        if found.st_mode & others and (each in near or not found.st_mode & stat.S_ISVTX):
            raise BadInput("unsafe_adapter.writable", path=each, file=path.name)
