"""Writing a run's changes into the user's working tree: three-way, and all or nothing."""

import os
from pathlib import Path

from kanban.core.errors import Refused
from kanban.core.text import listing, storable
from kanban.workspace import snapshot
from kanban.workspace.git import Git, GitError


def apply(
    root: Path, git_dir: Path, exclude_file: Path, base: str, applied: str | None, tip: str
) -> list[str]:
    """Returns the paths that changed. The user's index and HEAD stay as they are."""
    with snapshot.scratch_index(root, git_dir, exclude_file) as git:
        snapshot.stage(git)
        wanted = [change.path for change in git.changes(base, tip)]
        _stage_hidden(git, wanted)
        mine = git("write-tree")
        if applied and not _is_undone(git, base, applied, mine):
            base = applied  # so that edits made since then are not merged against the run again
        merged, conflicts = git.merge(git.commit(mine, base, "The working tree\n"), tip)
        if conflicts:
            raise Refused(
                "apply_conflict",
                f"Nothing was changed: your edits conflict with the run's in "
                f"{storable(listing(conflicts, 20))}.",
            )
        paths = [change.path for change in git.changes(mine, merged)]
        _refuse_obstacles(git, paths, mine)
        try:
            git("read-tree", "-m", "-u", mine, merged)
        except GitError as error:
            # It checks every path before it writes any, so this is a failure to write.
            if "would be overwritten" not in error.message and "not uptodate" not in error.message:
                git("read-tree", "-m", "-i", merged)
                git("read-tree", "--reset", "-u", mine)
            raise
    return [storable(path) for path in paths]


def _stage_hidden(git: Git, paths: list[str]) -> None:
    """Git would overwrite an ignored file, or one that it was told to assume unchanged."""
    present = [path for path in paths if _is_file(git.cwd, path)]
    if names := "\0".join(present):
        for options in (["--force-remove"], ["--add", "--replace"]):
            git("update-index", *options, "-z", "--stdin", data=names)


def _is_file(root: Path, path: str) -> bool:
    target = root / path
    return (target.is_symlink() or target.is_file()) and target.parent.resolve() == target.parent


def _is_undone(git: Git, base: str, applied: str, mine: str) -> bool:
    written = {change.path for change in git.changes(base, applied)}
    return written.isdisjoint(change.path for change in git.changes(base, mine))


def _refuse_obstacles(git: Git, paths: list[str], mine: str) -> None:
    known = set(git.paths("ls-tree", "-r", "-z", "--name-only", mine))
    for path in paths:
        target = git.cwd / path
        nearest = next(each for each in target.parents if os.path.lexists(each))
        in_the_way = [] if nearest.is_dir() and not nearest.is_symlink() else [nearest]
        if target.is_dir() and not target.is_symlink() and path not in known:
            in_the_way += [each for each in target.rglob("*") if not each.is_dir()]
        if unknown := [each for each in in_the_way if str(each.relative_to(git.cwd)) not in known]:
            raise Refused("apply_conflict", f"Nothing was changed: {unknown[0]} is in the way.")
        if nearest.is_dir() and not os.access(nearest, os.W_OK):
            raise Refused("apply_failed", f"Nothing was changed: {nearest} is not writable.")
