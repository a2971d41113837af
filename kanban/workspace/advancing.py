"""Moving a branch of the user's forward, with its index and files if it is checked out."""

import shlex
from pathlib import Path

from kanban.core.errors import Refused
from kanban.workspace.git import Git


class BranchHasMoved(Refused):
    def __init__(self, branch: str) -> None:
        super().__init__("branch_moved", branch=branch)


def advance_branch(root: Path, scratch: Path, branch: str, old: str | None, new: str) -> None:
    """Move it from `old` to `new`. With no `old`, create it."""
    git = Git(root)
    if (head := _head(git, branch)) == new:
        return
    if head != old:
        raise BranchHasMoved(branch)
    if checkout := _checkout(git, branch):
        Git(checkout)("update-index", "-q", "--refresh", ok=(0, 1))
        Git(checkout)("read-tree", "-m", "-u", *filter(None, [old]), new)
    git("update-ref", "-m", "kanban land", f"refs/heads/{branch}", new, old or "")


def undo_command(root: Path, branch: str, old: str | None, new: str) -> str:
    """What takes back `advance_branch`, and keeps the user's uncommitted work."""
    checkout = _checkout(Git(root), branch)
    if old is None:
        words = (
            ["update-ref", "-d", f"refs/heads/{branch}", new]
            if checkout
            else ["branch", "-D", branch]
        )
    elif checkout:  # `reset --keep` would unstage what the user has staged
        words = ["switch", "-C", branch, old[:12]]
    else:
        words = ["branch", "-f", branch, old[:12]]
    place = checkout or root
    elsewhere = [] if Path.cwd() == place else ["-C", str(place)]
    return shlex.join(["git", *elsewhere, *words])


def _head(git: Git, branch: str) -> str | None:
    return git("rev-parse", "--verify", "--quiet", f"refs/heads/{branch}", ok=(0, 1)) or None


def _checkout(git: Git, branch: str) -> Path | None:
    for entry in git("worktree", "list", "--porcelain", "-z").split("\0\0"):
        place, *facts = entry.split("\0")
        if f"branch refs/heads/{branch}" in facts:
            return Path(place.removeprefix("worktree "))
    return None
