"""Runs of each format and of each release, which every later release must open."""

import shutil
import tarfile
from pathlib import Path

from tests.support.world import AGENT, KANBAN

FOLDER = Path(__file__).parent
ROOT = Path("/tmp/kanban-stored")  # where they were made


def use_own_agent(world):
    world.env |= {"KANBAN_CODEX_BIN": shutil.copy(AGENT, world.root), "USER": "user"}


def prepare(world):
    """A plain folder, so that each run holds its own repository."""
    shutil.rmtree(world.repo / ".git")
    use_own_agent(world)


def pack(target, top, folders):
    """Without the names of this machine's user and Python. It never replaces an archive."""

    def anonymous(member):
        member.uid = member.gid = 0
        member.uname = member.gname = ""
        return None if member.isfifo() else member

    replace_in(top, KANBAN[0], "python3")
    with tarfile.open(target, "x:gz") as archive:
        for folder in folders:
            archive.add(folder, folder.relative_to(top), filter=anonymous)


def unpack(name, top):
    with tarfile.open(FOLDER / name) as archive:
        archive.extraction_filter = getattr(tarfile, "data_filter", None)
        archive.extractall(top)


def replace_in(top, old, new):
    for path in filter(Path.is_file, top.rglob("*")):
        if str(old).encode() in (content := path.read_bytes()):
            path.write_bytes(content.replace(str(old).encode(), str(new).encode()))
