"""Moving a branch of the user's forward, with its index and files if it is checked out.

Git holds the ref's lock throughout, and moves the ref last. So after a kill the branch is where it
was, and the next call begins by taking back what had been written.
"""

import os
import shlex
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from kanban.core.errors import Refused
from kanban.system import durable, files, locks
from kanban.workspace import git_locks
from kanban.workspace.checkout_update import CheckoutUpdate
from kanban.workspace.git import Git, GitError, common_dir, own_git_dir

_LANDING = "kanban-landing"  # in the worktree's git folder, while its files are being changed
_DURABLE = {"core.fsync": "objects,reference,index"}
# Files in a worktree's git folder that show an unfinished command there.
_UNDER_WAY = {
    "MERGE_HEAD": "merge",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "REVERT_HEAD": "revert",
    "rebase-apply": "am",
}
# The same, for commands that detach HEAD. The file names the branch that they will return to.
_RETURNS_TO = {
    "rebase-merge/head-name": "rebase",
    "rebase-apply/head-name": "rebase",
    "BISECT_START": "bisect",
}


class BranchHasMoved(Refused):
    def __init__(self, branch: str) -> None:
        super().__init__("branch_moved", branch=branch)


def advance_branch(root: Path, scratch: Path, branch: str, old: str | None, new: str) -> None:
    """Move it from `old` to `new`. With no `old`, create it."""
    git_dir = common_dir(root)
    ref, checkout = f"refs/heads/{branch}", _checkout_of(root, branch)
    own_dir = own_git_dir(checkout or root)
    git = Git(checkout or root, own_dir, config=_DURABLE)
    folder = own_dir / (_LANDING if checkout else "kanban-branching")
    update = CheckoutUpdate(git, own_dir, folder)
    ref_locks = [git_dir / f"{ref}.lock", *([own_dir / "HEAD.lock"] if checkout else [])]

    def move() -> None:
        _refuse_unfinished(git_dir, own_dir if checkout else None, branch)
        folder.mkdir()
        with git_locks.noted(folder, ref_locks), _moving(git, branch, old, new):
            if _checkout_of(root, branch) != checkout:
                raise BranchHasMoved(branch)
            if checkout:
                update.apply(Git(scratch, git_dir), old or git.empty_tree(), new)

    scratch.mkdir(parents=True, exist_ok=True)
    with locks.locked(git_dir / "refs"):
        _recover(update, folder, ref_locks)
        try:
            if git.commit_at(ref) != new:
                move()
        except BaseException:
            _recover(update, folder, ref_locks)
            raise
        logs = [git_dir / "logs" / ref, own_dir / "logs/HEAD", git_dir / "reftable"]
        durable.sync([*logs, *durable.folders_between(git_dir / "refs", git_dir / ref)])
        files.remove_tree(folder)


@contextmanager
def between_landings(checkout: Path, own_dir: Path, git_dir: Path) -> Iterator[None]:
    """In the block, no file in the checkout is from a landing that is under way or was killed."""
    git, folder = Git(checkout, own_dir, config=_DURABLE), own_dir / _LANDING
    with locks.locked(git_dir / "refs"):
        if folder.exists():
            ref = git("symbolic-ref", "--quiet", "HEAD", ok=(0, 1)) or "HEAD"
            ref_locks = [git_dir / f"{ref}.lock", own_dir / "HEAD.lock"]
            _recover(CheckoutUpdate(git, own_dir, folder), folder, ref_locks)
        yield


def _recover(update: CheckoutUpdate, folder: Path, ref_locks: list[Path]) -> None:
    git_locks.clear(folder, [*ref_locks, update.index_lock])
    update.take_back()
    files.remove_tree(folder)


def obstacles(root: Path, scratch: Path, branch: str, old: str | None, new: str) -> list[str]:
    """The paths whose uncommitted edits are in the way of `advance_branch`. `new` may be a tree.

    It reports none if the branch has moved, or a landing or a merge is unfinished.
    """
    if not (old and (checkout := _checkout_of(root, branch))):
        return []
    git_dir = common_dir(root)
    own_dir = own_git_dir(checkout)
    git, folder = Git(checkout, own_dir), own_dir / _LANDING
    scratch.mkdir(parents=True, exist_ok=True)
    with locks.locked(git_dir / "refs"):
        if git.commit_at(f"refs/heads/{branch}") != old or folder.exists() or git.unmerged():
            return []
        folder.mkdir()
        try:
            return CheckoutUpdate(git, own_dir, folder).obstacles(Git(scratch, git_dir), old, new)
        finally:
            files.remove_tree(folder)


def undo_command(root: Path, branch: str, old: str | None, new: str) -> str:
    """What takes back `advance_branch`, and keeps the user's uncommitted work."""
    checkout = _checkout_of(root, branch)
    if old is None and checkout:
        words = ["update-ref", "-d", f"refs/heads/{branch}", new[:12]]
    elif old is None:
        words = ["branch", "-D", branch]
    elif checkout:  # `reset --keep` would unstage what the user has staged
        words = ["switch", "-C", branch, old[:12]]
    else:
        words = ["branch", "-f", branch, old[:12]]
    place = checkout or root
    elsewhere = [] if Path.cwd() == place else ["-C", str(place)]
    return shlex.join(["git", *elsewhere, *words])


def _checkout_of(root: Path, branch: str) -> Path | None:
    """The worktree that has the branch, unless its folder is gone."""
    if Git(root).current_branch() == branch:
        return root  # for a submodule, the list below gives its git folder instead
    entries = Git(root)("worktree", "list", "--porcelain", "-z").split("\0\0")
    for place, *facts in (entry.split("\0") for entry in entries):
        path = Path(place.removeprefix("worktree "))
        if f"branch refs/heads/{branch}" in facts and (path / ".git").exists():
            return path
    return None


def _refuse_unfinished(git_dir: Path, own_dir: Path | None, branch: str) -> None:
    found = [
        command
        for folder in (git_dir, *git_dir.glob("worktrees/*"))
        for name, command in _RETURNS_TO.items()
        if files.head(folder / name, 4096).strip().removeprefix("refs/heads/") == branch
    ]
    found += [
        command for name, command in _UNDER_WAY.items() if own_dir and (own_dir / name).exists()
    ]
    if found:
        way_out = "git bisect reset" if found[0] == "bisect" else f"git {found[0]} --abort"
        raise Refused("land_blocked.unfinished", name=found[0], branch=branch, command=way_out)


@contextmanager
def _moving(git: Git, branch: str, old: str | None, new: str) -> Iterator[None]:
    """Lock the ref, and move it if the block ends well. Git lets go when its input closes."""
    command = ("update-ref", "--create-reflog", "-m", "kanban land", "--stdin")
    request = f"start\nupdate refs/heads/{branch} {new} {old or '0' * len(new)}\nprepare\n"
    with git.start(*command, stdin=subprocess.PIPE) as process:
        assert process.stdin and process.stdout and process.stderr
        with suppress(BrokenPipeError):
            os.write(process.stdin.fileno(), os.fsencode(request))
        if b"prepare: ok\n" not in iter(process.stdout.readline, b""):
            if git.commit_at(f"refs/heads/{branch}") != old:
                raise BranchHasMoved(branch)
            raise GitError("update-ref", process.stderr.read())
        yield
        stderr = process.communicate(b"commit\n")[1]
    if process.returncode:
        raise GitError("update-ref", stderr or b"it was killed")
