"""Whether this process is inside an attempt, and how deep."""

import getpass
import os
from contextlib import suppress
from pathlib import Path

from kanban.core.errors import KanbanError, Refused
from kanban.store import journal
from kanban.store.layout import RunDir

MAX_DEPTH = 2  # of runs that agents submit, below the one that a person did
DEPTH = "KANBAN_DEPTH"


def depth() -> int:
    """0 for a person. Pull workers and MCP servers have no variable, so their folder is used."""
    told = os.environ.get(DEPTH, "")
    found = [int(told) if told.isdecimal() else 0, bool(os.environ.get("KANBAN_RUN_ID"))]
    with suppress(FileNotFoundError):
        for top in (each.parent for each in Path.cwd().parents if each.name == "worktrees"):
            with suppress(KanbanError):
                found.append(journal.load(RunDir(top)).depth + 1)
    return max(found)


def require_person(via: str = "") -> str:
    """The name of the person who is deciding. Refuses when called from inside an attempt."""
    if depth():
        raise Refused("needs_person")
    name = f"uid {os.getuid()}"
    with suppress(KeyError, OSError):
        name = getpass.getuser()
    return f"{name} via {via}" if via else name
