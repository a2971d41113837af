"""Updating the user's index and files when their branch moves, around their uncommitted work.

What is about to be written is noted first, so that it can be taken back if the branch does not
move after all.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from kanban.core.errors import Refused
from kanban.core.messages import first_few
from kanban.core.model.record import Record
from kanban.core.text import storable
from kanban.system import files
from kanban.workspace import apply, git_locks, replacing, sparse, staging
from kanban.workspace.git import GITLINK, Change, Git


class _Intent(Record):
    old: str
    new: str
    staged: set[str]  # the paths that are to change in the index
    saved: set[str]  # and among the files


class _Found(NamedTuple):
    """The worktree as it is. Of its files, only those that two commits differ in are read."""

    scratch: Git
    staged: str  # the index, as a tree
    saved: str  # the files, as a tree
    fingerprints: replacing.Fingerprints
    skipped: set[str]  # the paths that the index tells git not to look at
    index_only: set[str]  # submodules, as with `git merge`, and what a sparse checkout leaves out


class CheckoutUpdate:
    def __init__(self, git: Git, own_dir: Path, folder: Path) -> None:
        """`folder` holds its notes, and stays until the branch has moved or `take_back` ends."""
        self._git, self._own_dir, self._folder = git, own_dir, folder
        self._intent, self.index_lock = folder / "intent.json", own_dir / "index.lock"

    def apply(self, merging: Git, old: str, new: str) -> None:
        """`merging` runs the merges, outside the user's checkout."""
        with self._reading(old, new) as found:
            to_stage, blocked = _changes_for(merging, old, new, found.staged)
            to_save, also_blocked = _changes_for(merging, old, new, found.saved)
            if blocked or also_blocked:
                raise in_the_way([*blocked, *also_blocked])
            names = ({storable(each.path) for each in part} for part in (to_stage, to_save))
            files.write_json(self._intent, _Intent(old, new, *names))
            self._write(found, new, to_stage, to_save)

    def obstacles(self, merging: Git, old: str, new: str) -> list[str]:
        """The paths whose uncommitted edits would make `apply` refuse."""
        with self._reading(old, new) as found:
            trees = (found.staged, found.saved)
            return [path for mine in trees for path in _changes_for(merging, old, new, mine)[1]]

    def take_back(self) -> None:
        """Undo an unfinished `apply`, except in files that were edited or committed since."""
        git, intent = self._git, files.read_json(self._intent, _Intent)
        if not intent or git.result("cat-file", "-e", intent.new, ok=(0, 1))[0]:
            return
        head = git.commit_at("HEAD") or git.empty_tree()
        committed = git.changed_paths(intent.old, head)

        def back(tree: str, written: set[str]) -> list[Change]:
            kept = committed | git.changed_paths(intent.new, tree)
            changes = git.changes(tree, intent.old)
            return [c for c in changes if storable(c.path) in written and c.path not in kept]

        with self._reading(intent.new, intent.old) as found:
            to_stage, to_save = back(found.staged, intent.staged), back(found.saved, intent.saved)
            self._write(found, intent.old, to_stage, to_save)

    @contextmanager
    def _reading(self, old: str, new: str) -> Iterator[_Found]:
        git, changes = self._git, self._git.changes(old, new)
        before = replacing.fingerprints(git.cwd, [change.path for change in changes])
        absent = {path for path, fingerprint in before.items() if not fingerprint}
        skipped = set(sparse.skipped(git))
        index_only = (absent & skipped) | {each.path for each in changes if GITLINK in each.modes}
        with staging.scratch_index(git.cwd, self._own_dir, self._folder / "exclude") as scratch:
            if unmerged := scratch.unmerged():
                raise in_the_way(unmerged)
            staged = scratch("write-tree")
            scratch("read-tree", old)
            scratch.update_index(absent - index_only, "--force-remove")
            saved = apply.stage_files(scratch, before)
            yield _Found(scratch, staged, saved, before, skipped, index_only)

    def _write(
        self, found: _Found, tree: str, to_stage: list[Change], to_save: list[Change]
    ) -> None:
        if not (to_stage or to_save):
            return
        if git_locks.is_held(self.index_lock):
            raise Refused("land_blocked.locked", path=self.index_lock)
        with git_locks.noted(self._folder, [self.index_lock]):
            self._git.stage(to_stage)
            written = (change.path for change in to_stage if change.status != "D")
            self._git.update_index(found.skipped.intersection(written), "--skip-worktree")
        changes = [each for each in to_save if each.path not in found.index_only]
        try:
            apply.write(
                found.scratch, self._folder, (found.saved, tree), changes, found.fingerprints
            )
        except replacing.EditedMeanwhile as edited:
            raise in_the_way([edited.path]) from None
        with git_locks.noted(self._folder, [self.index_lock]):
            self._git("update-index", "-q", "--refresh", ok=(0, 1, 128))


def _changes_for(git: Git, old: str, new: str, mine: str) -> tuple[list[Change], list[str]]:
    """The changes that take the tree `mine` from `old` to `new`, and the paths that prevent it."""
    if not (edited := git.changed_paths(old, mine)):
        return git.changes(old, new), []
    merged = git.configured({"merge.directoryRenames": "false"}).merge_trees(old, mine, new)
    changes = git.changes(mine, merged.tree)
    return changes, [*merged.conflicts, *(each.path for each in changes if each.path in edited)]


def in_the_way(paths: list[str]) -> Refused:
    return Refused("land_blocked", names=first_few(sorted(set(map(storable, paths))), 50))
