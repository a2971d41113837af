"""Moving a branch of the user's forward, with its index and files if it is checked out.

Git holds the ref's lock throughout, and moves the ref last. So after a kill the branch is where it
was, and what has been written looks like work that was applied, which the next call accepts.
"""

import os
import shlex
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from kanban.core.errors import Refused
from kanban.core.messages import first_few
from kanban.core.text import storable
from kanban.system import durable, files, locks
from kanban.workspace import apply, git_locks, replacing, snapshot
from kanban.workspace.git import Change, Git, GitError
from kanban.workspace.submodules import GITLINK

_WORK_FOLDER = "kanban-landing"  # in the repository, while a call is under way or was cut short
# What a file in a worktree's git folder means: if that worktree has the branch, or if it names it.
_UNDER_WAY = {
    "MERGE_HEAD": "merge",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "REVERT_HEAD": "revert",
    "rebase-apply": "am",
}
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
    git_dir = Path(Git(root)("rev-parse", "--path-format=absolute", "--git-common-dir"))
    ref, checkout = f"refs/heads/{branch}", _checkout(root, branch)
    own_dir = snapshot.own_git_dir(checkout or root)
    git = Git(checkout or root, own_dir, config={"core.fsync": "objects,reference,index"})
    ref_locks = [git_dir / f"{ref}.lock", own_dir / "HEAD.lock"]
    scratch.mkdir(parents=True, exist_ok=True)
    with (
        locks.locked(git_dir / "refs"),
        git_locks.work_folder(
            git_dir / _WORK_FOLDER, [*ref_locks, own_dir / "index.lock"]
        ) as folder,
    ):
        if _head(git, branch) != new:
            _refuse_unfinished(git_dir, own_dir if checkout else None, branch)
            git_locks.note(folder, *ref_locks)
            with _moving(git, branch, old, new):
                if _checkout(root, branch) != checkout:
                    raise BranchHasMoved(branch)
                if checkout:
                    _Checkout(git, own_dir, folder, old, new).follow(Git(scratch, git_dir))
        written = [git_dir / "logs" / ref, own_dir / "logs/HEAD", own_dir, git_dir / "reftable"]
        durable.sync([*written, *durable.folders_between(git_dir / "refs", git_dir / ref)])


def undo_command(root: Path, branch: str, old: str | None, new: str) -> str:
    """What takes back `advance_branch`, and keeps the user's uncommitted work."""
    checkout = _checkout(root, branch)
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


def _head(git: Git, branch: str) -> str | None:
    return git("rev-parse", "--verify", "--quiet", f"refs/heads/{branch}", ok=(0, 1)) or None


def _checkout(root: Path, branch: str) -> Path | None:
    """The worktree that has the branch, unless its folder is gone."""
    entries = Git(root)("worktree", "list", "--porcelain", "-z").split("\0\0")
    if Git(root)("symbolic-ref", "--quiet", "HEAD", ok=(0, 1)) == f"refs/heads/{branch}":
        return root  # the list gives a submodule's git folder in place of its files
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
        process.stdin.write(os.fsencode(request))
        process.stdin.flush()
        if b"prepare: ok\n" not in iter(process.stdout.readline, b""):
            if _head(git, branch) != old:
                raise BranchHasMoved(branch)
            raise GitError("update-ref", process.stderr.read())
        yield
        stderr = process.communicate(b"commit\n")[1]
    if process.returncode:
        raise GitError("update-ref", stderr)


class _Checkout:
    """The index and the files of the worktree that has the branch."""

    def __init__(self, git: Git, own_dir: Path, folder: Path, old: str | None, new: str) -> None:
        self._git, self._own_dir, self._folder = git, own_dir, folder
        self._old, self._new = old or git.empty_tree(), new
        self._changes = git.changes(self._old, new)
        paths = {change.path for change in self._changes}
        self._before = replacing.fingerprints(git.cwd, paths)
        self._skipped = {row[2:] for row in git.paths("ls-files", "-t", "-z") if row[0] == "S"}
        # These change only in the index: submodules, as with `git merge`, and what is sparse.
        self._left_out = {change.path for change in self._changes if GITLINK in change.modes}
        self._left_out |= {path for path in paths & self._skipped if not self._before[path]}

    def follow(self, merging: Git) -> None:
        git = self._git
        with snapshot.scratch_index(git.cwd, self._own_dir, self._folder / "exclude") as copy:
            staged, saved = self._as_trees(copy)
            to_stage, blocked = self._bring(merging, staged)
            to_save, also_blocked = self._bring(merging, saved)
            if blocked or also_blocked:
                raise _in_the_way([*blocked, *also_blocked])
            changes = [c for c in git.changes(saved, to_save) if c.path not in self._left_out]
            self._stage(git.changes(staged, to_stage))
            try:
                apply.write(copy, self._folder, (saved, to_save), changes, self._before)
            except BaseException as error:
                self._stage(git.changes(to_stage, staged))
                if isinstance(error, replacing.EditedMeanwhile):
                    raise _in_the_way([error.path]) from None
                raise
        git_locks.note(self._folder, self._own_dir / "index.lock")
        git("update-index", "-q", "--refresh", ok=(0, 1, 128))
        durable.sync([self._own_dir])

    def _as_trees(self, copy: Git) -> tuple[str, str]:
        """The index, and the files. Of those, only the ones that are to change are read."""
        if unmerged := copy.paths("ls-files", "--unmerged", "--format=%(path)", "-z"):
            raise _in_the_way(unmerged)
        staged = copy("write-tree")
        copy("read-tree", self._old)
        gone = {path for path, found in self._before.items() if not found} - self._left_out
        copy("update-index", "--force-remove", "-z", "--stdin", data="\0".join(gone))
        return staged, apply.stage_files(copy, self._before)

    def _bring(self, merging: Git, mine: str) -> tuple[str, list[str]]:
        """`mine` with the changes, and the paths where that would alter the user's own edits."""
        if not (edited := {change.path for change in merging.changes(self._old, mine)}):
            return self._new, []
        plain = merging.configured({"merge.directoryRenames": "false"})
        merged = plain.merge_trees(self._old, mine, self._new)
        altered = edited.intersection(each.path for each in merging.changes(mine, merged.tree))
        return merged.tree, [*merged.conflicts, *altered]

    def _stage(self, changes: list[Change]) -> None:
        if git_locks.stays(lock := self._own_dir / "index.lock"):
            raise Refused("land_blocked.locked", path=lock)
        git_locks.note(self._folder, lock)
        self._git.stage(changes)
        if names := self._skipped.intersection(c.path for c in changes if c.status != "D"):
            self._git("update-index", "--skip-worktree", "-z", "--stdin", data="\0".join(names))


def _in_the_way(paths: list[str]) -> Refused:
    return Refused("land_blocked", names=first_few(sorted(set(map(storable, paths))), 50))
