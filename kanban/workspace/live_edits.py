"""Reading a worktree's edits while its agent works, without changing it or the repository."""

import os
import shutil
import stat
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from kanban.core.text import storable
from kanban.workspace import link_stand_ins
from kanban.workspace.git import UNTRACKED
from kanban.workspace.worktree import Worktree

MAX_FILE_BYTES = 20 * 2**20
SECONDS = 30  # git waits for ever if, say, a `.gitignore` is a named pipe


class LiveEdits(NamedTuple):
    tree: str
    left_out: list[str]  # very large files, submodules and repositories inside


def read(worktree: Worktree, objects: Path) -> LiveEdits:
    """New objects go to `objects`, and the other temporary files beside it.

    It does without `git add`, which would run git in each submodule with the agent's settings.
    """
    index = objects.with_name("index")
    config = {"lfs.storage": objects.with_name("lfs"), "core.fsync": "none"}
    git = replace(worktree.git, index=index, timeout=SECONDS).configured(config).writing_to(objects)
    if worktree.index.exists():
        shutil.copy2(worktree.index, index)  # with its time, which git compares files to
    else:  # version 0.1.0 made the worktree
        git("read-tree", worktree.checkout.commit)
    with git.meanwhile("ls-files", "-z", "--modified") as listing_modified:
        new = git.paths(*UNTRACKED)
        modified = listing_modified()[1].split("\0")[:-1]
    # An agent can override the rule that ignores the user's own files.
    new = [path for path in new if not worktree.is_copied(path)]
    modified = sorted(set(modified) - set(link_stand_ins.replaced(worktree)))
    gone, present, left_out = [], [], []
    for path in [*modified, *new]:
        found = _status(worktree.path, path)
        if path.endswith("/") or (found and _cannot_be_shown(worktree.path / path, found)):
            left_out.append(storable(path))
        elif found and (stat.S_ISREG(found.st_mode) or stat.S_ISLNK(found.st_mode)):
            present.append(path)
        else:
            gone.append(path)
    git.update_index(gone, "--force-remove")
    git.update_index(present, "--add", "--remove", "--replace")
    return LiveEdits(git("write-tree"), left_out)


def _status(top: Path, path: str) -> os.stat_result | None:
    """None if it is missing, or can be reached only through a link."""
    folder = (top.parent.resolve() / top.name / path).parent
    try:
        return os.lstat(top / path) if os.path.realpath(folder) == str(folder) else None
    except OSError:
        return None


def _cannot_be_shown(path: Path, found: os.stat_result) -> bool:
    if stat.S_ISDIR(found.st_mode):
        return os.path.lexists(path / ".git")
    return found.st_size > MAX_FILE_BYTES
