"""The settings of the user's repository that a worktree has to allow for."""

import shlex
from pathlib import Path
from typing import NamedTuple

from kanban.workspace.git import Git

_KEYS = r"^(core\.hookspath|filter\..*\.(clean|smudge|process))$"


class UsersSettings(NamedTuple):
    has_hooks_path: bool
    filters: dict[str, str]  # to use in place of theirs


def read(git: Git, checkout: Path) -> UsersSettings:
    """Filters have no sandbox. They run in `checkout`, so a script that one names is the user's."""
    fields = git("config", "-z", "--show-scope", "--get-regexp", _KEYS, ok=(0, 1)).split("\0")
    enter, has_hooks_path, filters = f"cd {shlex.quote(str(checkout))} || exit; ", False, {}
    for scope, entry in zip(fields[::2], fields[1::2], strict=False):
        key, _, value = entry.partition("\n")
        if scope == "command":  # one of kanban's own
            continue
        if key == "core.hookspath":
            has_hooks_path = True
        else:  # git expands % in all but a process
            prefix = enter if key.endswith(".process") else enter.replace("%", "%%")
            filters[key] = value and prefix + value
    return UsersSettings(has_hooks_path, filters)
