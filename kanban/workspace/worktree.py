"""One of a run's worktrees: made once, and reset for each attempt.

It is not a linked worktree, so the user's repository has no record of it. Kanban runs git there
with the user's repository and an index of its own. Agents and commands use a `GitFolder`.
"""

import os
import shutil
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from kanban.core.errors import KanbanError
from kanban.core.model.record import Record
from kanban.core.text import storable
from kanban.system import durable, files, log
from kanban.workspace import dependencies, excludes, local_files, sparse, untouched, users_settings
from kanban.workspace.git import GITLINK, UNTRACKED, Git, Merge, literal
from kanban.workspace.git_folder import LIST_REFS, GitFolder
from kanban.workspace.installs import Installed
from kanban.workspace.manifests import Manifests
from kanban.workspace.submodules import Submodules, in_checkout

MANY_FILES = 500  # more than this are excluded by directory, as matching each would be slow


class Checkout(Record):
    """What an attempt needs its worktree to hold."""

    path: str
    repository: str
    original: str  # the top of the user's own working tree
    excludes: str
    commit: str
    carried: str | None = None  # a commit of an earlier attempt's edits, to be merged in
    left: str | None = None  # a tree that its files and index are known to match
    has_submodules: bool = False
    copied: tuple[str, ...] = ()  # the user's untracked files that it gets
    is_sparse: bool = False
    fresh: bool = False  # made anew, with nothing that an earlier attempt left


class Slot(Record):
    """What is known about a worktree. It is stored beside it, out of an agent's reach."""

    path: str
    has_hooks_path: bool = False  # whether the user has set `core.hooksPath`
    epoch: str = ""  # when it was made. Its files are not synced, so it is not used after a reboot
    installed: tuple[str, ...] = ()  # the user's dependency folders
    made_ns: int = 0
    filters: dict[str, str] = {}  # the user's, as git settings
    setup_for: str | None = None  # the lock files that `setup` last ran for
    products: dict[str, int] = {}  # what `setup` made that git would commit, with its time
    checked: tuple[str, ...] = ()  # the checks that have run in it
    is_retired: bool = False


class Worktree:
    def __init__(self, checkout: Checkout) -> None:
        self.checkout = checkout
        self.path = Path(checkout.path)
        self._record = self.path.with_suffix(".json")
        self._excludes = self.path.with_suffix(".exclude")
        self._slot = files.read_json(self._record, Slot) or Slot("")
        self.index = self.path.with_suffix(".index")
        self.scratch = self.path.with_suffix(".scratch")
        self.git_folder = GitFolder(self.path, checkout.commit)
        self.installed: Installed | None = None  # the result of `install`, if it uses one

    @property
    def dependencies(self) -> dict[str, Path]:
        """For each of the project's dependency folders, the folder that provides it."""
        folders = {name: Path(self.checkout.original, name) for name in self._slot.installed}
        folders = {
            name: folder
            for name, folder in folders.items()
            if not dependencies.was_built_since(folder, self._slot.made_ns)
        }
        if installed := self.installed:
            folders |= {name: Path(installed.top, name) for name in installed.folders}
        return folders

    @property
    def ignores_case(self) -> bool:
        """Whether this disk does."""
        return self._record.with_suffix(".JSON").exists()

    def has_restarted(self) -> bool:
        """Whether it was made before a reboot, which may have emptied any of its files."""
        return durable.has_restarted(self.path.parent, self._slot.epoch)

    @cached_property
    def git(self) -> Git:
        """File modes and case are tested on this disk, which may not be the repository's."""
        config = {
            **self._slot.filters,
            "core.excludesFile": self._excludes,
            "core.fileMode": not os.access(self._record, os.X_OK),
            "core.ignoreCase": self.ignores_case,
        }
        return Git(self.path, Path(self.checkout.repository), index=self.index, config=config)

    @property
    def submodules(self) -> Submodules:
        return Submodules(self.git, Path(self.checkout.original))

    def reset(self, stale: Sequence[str] = ()) -> list[str]:
        """Hold exactly the commit, with the carried edits merged in; returns what conflicts.

        Ignored files stay, except the `stale` ones.
        """
        checkout, repository = self.checkout, Path(self.checkout.repository)
        with Git(self.path.parent, repository).meanwhile(*LIST_REFS) as listing_refs:
            # A merge would open the git folders that an earlier attempt left in submodules.
            if (
                checkout.fresh
                or self._slot.is_retired
                or (checkout.carried and checkout.has_submodules)
                or not self._reuse()
            ):
                self._create()  # an earlier attempt's edits have been saved by now
            refs = listing_refs()[1]
        git = self.git
        if stale:
            git("clean", "-ffdxq", "--", *map(literal, stale))
        merge = self._merge(checkout.carried) if checkout.carried else None
        if merge:
            self._check_out(merge.tree)
        if checkout.is_sparse:
            sparse.reveal_present(git)
        has_hooks_path = self._slot.has_hooks_path
        self.git_folder.create(repository, self.index, self._excludes, refs, has_hooks_path)
        if checkout.has_submodules:
            self.submodules.check_out(self.git_folder)
        if not (merge and checkout.carried):
            return []
        self.git_folder.show_merge(git, checkout.carried, merge.stages)
        return list(map(storable, merge.conflicts))

    def copy_in(self) -> None:
        """Bring over the user's untracked files that the code needs. Folders come only once."""
        # The sandbox provides those that are installed.
        names = [name for name in self.checkout.copied if name not in self._slot.installed]
        local_files.copy(Path(self.checkout.original), self.path, names)

    def is_copied(self, path: str) -> bool:
        """Whether it is one of those files, or is in one of those folders."""
        return any(f"{path}/".startswith(f"{name}/") for name in self.checkout.copied)

    @cached_property
    def manifests(self) -> Manifests:
        return Manifests(self.git)

    def setup_stamp(self, command: str) -> str | None:
        """A digest of the command and what it builds on, or None if it has already run for them."""
        stamp = self.manifests.digest(command, self.installed and self.installed.top)
        return None if stamp == self._slot.setup_for else stamp

    def after_setup(self, stamp: str | None) -> None:
        """Keep what `setup` made out of the task's edits. `stamp` is None if it failed."""
        git, slot = self.git, self._slot
        made = git.paths(*UNTRACKED)
        if len(made) > MANY_FILES:
            made = git.paths(*UNTRACKED, "--directory")
        slot.setup_for = stamp
        slot.products = {
            name: self._time_of(name) for name in [*slot.products, *map(storable, made)]
        }
        self._write_slot()
        if changed := git.paths("ls-files", "--modified", "-z"):
            git("checkout-index", "--force", "-u", "-z", "--stdin", data="\0".join(changed))
        if self.checkout.has_submodules:
            self.submodules.restore_files()

    def edited_products_of_setup(self) -> list[str]:
        """A lock file that `setup` made and an agent then changed is the agent's work."""
        products = self._slot.products.items()
        edited = [name for name, time in products if self._time_of(name) not in (0, time)]
        if edited:
            self._slot.setup_for = None
            self._write_slot()
        return edited

    def changed_files(self) -> list[str]:
        """The tracked files that differ from what was last checked out or saved."""
        changed = untouched.really_modified(self.git)
        if self.checkout.has_submodules:
            changed += self.submodules.edited()
        return [storable(name) for name in changed if name not in self.checkout.copied]

    def has_run(self, command: str) -> bool:
        return command in self._slot.checked

    def after_running(self, commands: Sequence[str]) -> None:
        self._slot.checked += tuple(commands)
        files.write_json(self._record, self._slot)

    def start_index(self) -> None:
        if self.checkout.is_sparse:
            sparse.start_index(self.git, Path(self.checkout.original))

    def clear_lock(self) -> None:
        """Safe, as no process of an earlier attempt is alive by now."""
        Path(f"{self.index}.lock").unlink(missing_ok=True)

    def set_aside(self, target: Path) -> None:
        """For edits that git could not store: the next attempt gets a new worktree."""
        self._record.unlink(missing_ok=True)
        self.path.rename(target)

    def retire(self) -> None:
        """The next attempt gets a new worktree, as files in this one must stay as they are."""
        self._slot.is_retired = True
        files.write_json(self._record, self._slot)

    def _create(self) -> None:
        for path in (self._record, self.index):
            path.unlink(missing_ok=True)
        self.clear_lock()
        files.discard(self.path)
        files.discard(self.scratch)
        self.path.mkdir()
        original, plain = (
            Path(self.checkout.original),
            Git(self.path, Path(self.checkout.repository)),
        )
        has_hooks_path, filters = users_settings.read(plain, original)
        self._slot = Slot(str(self.path), has_hooks_path, made_ns=time.time_ns(), filters=filters)
        vars(self).pop("git", None)  # it was cached with the old filters
        self._write_slot()
        self.start_index()
        self._check_out(self.checkout.commit)
        if original.is_dir():
            self._slot.installed = dependencies.installed(self.git.at(original))
            for folder in in_checkout(original) if self.checkout.has_submodules else ():
                found = dependencies.installed(
                    Git(folder, config={"core.excludesFile": self._excludes})
                )
                self._slot.installed += tuple(f"{folder.relative_to(original)}/{n}" for n in found)
        self._slot.epoch = durable.epoch(self.path.parent)  # last: without it, it is not reused
        files.write_json(self._record, self._slot)

    def _reuse(self) -> bool:
        """Reset it in place. Returns False if it is new, or if that fails."""
        is_whole = self.index.exists() and self.path.is_dir() and not self.path.is_symlink()
        if self._slot.path != str(self.path) or not is_whole or self.has_restarted():
            return False
        with log.logged(f"Resetting {self.path}", KanbanError, OSError):
            self.clear_lock()
            if not (self.checkout.left and self._step_from(self.checkout.left)):
                self._check_out(self.checkout.commit)
                self.git("clean", "-ffdq")
            return True
        return False

    def _merge(self, theirs: str) -> Merge:
        """Merge in an empty folder. In the worktree, a merge driver could be an agent's script."""
        files.discard(folder := self.scratch / "merging")
        folder.mkdir(parents=True)
        with suppress(FileNotFoundError):
            shutil.copy(self.path / ".gitattributes", folder, follow_symlinks=False)
        return self.git.at(folder).merge(self.checkout.commit, theirs)

    def _check_out(self, tree: str) -> None:
        self.git("read-tree", "--reset", "-u", tree)

    def _step_from(self, tree: str) -> bool:
        """Touch only the files that differ. A full reset would look at every file, twice."""
        git, commit = self.git, self.checkout.commit
        changes = git.changes(tree, commit)
        if any(change.path.endswith((".gitignore", ".gitattributes")) for change in changes):
            return False
        if any(GITLINK in change.modes for change in changes):
            return False
        return not (changes and git.result("read-tree", "-m", "-u", tree, commit, ok=(0, 128))[0])

    def _time_of(self, name: str) -> int:
        path = self.path / name
        return path.stat().st_mtime_ns if path.is_file() else 0

    def _write_slot(self) -> None:
        ours = "\n".join(excludes.exactly(self._slot.products))
        files.write(self._excludes, Path(self.checkout.excludes).read_bytes() + ours.encode())
        files.write_json(self._record, self._slot)
