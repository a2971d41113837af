"""One of a run's worktrees: made once, and reset for each attempt."""

import os
import shutil
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from kanban.core.errors import KanbanError
from kanban.core.model.run import Record
from kanban.core.text import storable
from kanban.system import durable, files, locks, log
from kanban.workspace import excludes, submodules
from kanban.workspace.git import Git, literal

# When one of these changes, what `setup` installed is out of date.
LOCK_FILES = (
    *("*.lock", "*.lockb", "*-lock.json", "*-lock.yaml", "*.lock.json", "*.lockfile", "go.sum"),
    *("pylock*.toml", "requirements*.txt", "npm-shrinkwrap.json", "Package.resolved"),
    *("package.json", "pyproject.toml", "setup.py", "setup.cfg", "pom.xml", "build.gradle*"),
)
MANY_FILES = 500  # more than this are excluded by directory, as matching each would be slow
_MERGING = ("MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD")
_HALF_DONE = ("rebase-merge", "rebase-apply", "sequencer")  # a checkout does not end these


class Checkout(Record):
    """What an attempt needs its worktree to hold."""

    path: str
    repository: str
    original: str  # the top of the user's own working tree
    excludes: str
    commit: str
    carried: str | None = None
    left: str | None = None  # a tree that its files and index are known to match
    has_submodules: bool = False
    copied: tuple[str, ...] = ()
    fresh: bool = False  # made anew, with nothing that an earlier attempt left


class Slot(Record):
    """Kept beside the worktree, out of an agent's reach."""

    path: str
    git_dir: str
    link: bytes = b""  # its `.git` file
    epoch: str = ""  # in which it was made. Its files are never synced, so it does not outlast that
    setup_for: str | None = None  # the lock files that `setup` last ran for
    products: dict[str, int] = {}  # what `setup` made that git would commit, with its time
    checked: tuple[str, ...] = ()  # the checks that have passed in it


class Worktree:
    def __init__(self, checkout: Checkout) -> None:
        self.checkout = checkout
        self.path = Path(checkout.path)
        self._record = self.path.with_suffix(".json")
        self._excludes = self.path.with_suffix(".exclude")
        self._slot = files.read_json(self._record, Slot) or Slot("", "")

    @property
    def git_dir(self) -> Path:
        return Path(self._slot.git_dir)

    @property
    def ignores_case(self) -> bool:
        return self._record.with_suffix(".JSON").exists()

    def has_restarted(self) -> bool:
        """Whether it was made before a reboot, which may have emptied any of its files."""
        return durable.has_restarted(self.path.parent, self._slot.epoch)

    @cached_property
    def git(self) -> Git:
        """File modes and case are tested on this disk, which may not be the repository's."""
        config = {
            "core.excludesFile": self._excludes,
            "core.fileMode": not os.access(self._record, os.X_OK),
            "core.ignoreCase": self.ignores_case,
        }
        return Git(self.path, self.git_dir, config=config)

    def reset(self, stale: Sequence[str] = ()) -> list[str]:
        """Hold exactly the commit, with the carried edits merged in; returns what conflicts.

        Ignored files stay, except the `stale` ones.
        """
        checkout = self.checkout
        if checkout.fresh or not self._reuse():
            self._create()  # an earlier attempt's edits have been saved by now
        durable.sync([self.git_dir])  # or a lock file could come back, and stop the user's git gc
        git = self.git
        if stale:
            git("clean", "-ffdxq", "--", *map(literal, stale))
        if checkout.has_submodules:
            submodules.populate(git, Path(checkout.original))
        if not checkout.carried:
            return []
        code, _ = git.result("merge", "--no-commit", "--no-ff", checkout.carried, ok=(0, 1))
        return [storable(path) for path in self._unmerged()] if code else []

    def copy_in(self) -> None:
        """Bring over the user's untracked files that the code needs. Folders come only once."""
        for name in self.checkout.copied:
            source, target = Path(self.checkout.original, name), self.path / name
            if not Path(os.path.realpath(target.parent)).is_relative_to(self.path):
                continue  # the run has made a link of its folder
            target.parent.mkdir(parents=True, exist_ok=True)
            if source.is_file():
                target.unlink(missing_ok=True)
                shutil.copy2(source, target)
            elif source.is_dir() and not os.path.lexists(target):
                shutil.copytree(source, target, symlinks=True)

    def setup_stamp(self, command: str) -> str | None:
        """A digest of the command and the lock files, or None if it has already run for them."""
        staged = self.git("ls-files", "--stage", "--", *(f":(glob)**/{n}" for n in LOCK_FILES))
        stamp = self.git("hash-object", "--stdin", data=f"{command}\n{staged}")
        return None if stamp == self._slot.setup_for else stamp

    def after_setup(self, stamp: str | None) -> None:
        """Keep what `setup` made out of the task's edits. `stamp` is None if it failed."""
        git, slot = self.git, self._slot
        others = ("ls-files", "-z", "--others", "--exclude-standard")
        made = git.paths(*others)
        if len(made) > MANY_FILES:
            made = git.paths(*others, "--directory")
        slot.setup_for = stamp
        slot.products = {
            name: self._time_of(name) for name in [*slot.products, *map(storable, made)]
        }
        self._write_slot()
        if changed := set(git.paths("ls-files", "--modified", "-z")) - set(self._unmerged()):
            git("checkout-index", "--force", "-u", "-z", "--stdin", data="\0".join(changed))

    def edited_products_of_setup(self) -> list[str]:
        """A lock file that `setup` made and an agent then changed is the agent's work."""
        products = self._slot.products.items()
        edited = [name for name, time in products if self._time_of(name) not in (0, time)]
        if edited:
            self._slot.setup_for = None
            self._write_slot()
        return edited

    def has_passed(self, command: str) -> bool:
        return command in self._slot.checked

    def after_passing(self, commands: Sequence[str]) -> None:
        self._slot.checked += tuple(commands)
        files.write_json(self._record, self._slot)

    def clear_locks(self) -> None:
        """Safe, as no process of an earlier attempt is alive by now."""
        for name in ("index.lock", "HEAD.lock"):
            (self.git_dir / name).unlink(missing_ok=True)

    def set_aside(self, target: Path) -> None:
        """For edits that git could not store: the next attempt gets a new worktree."""
        self._record.unlink(missing_ok=True)
        self.path.rename(target)
        (target / ".git").unlink(missing_ok=True)
        shutil.rmtree(self._slot.git_dir, ignore_errors=True)

    def _create(self) -> None:
        repository = Path(self.checkout.repository)
        self._record.unlink(missing_ok=True)
        files.discard(self.path)
        # Adding a worktree reads the half-written records of others that are being added.
        with locks.locked(repository):
            _forget(repository, self.path)
            adding = ("worktree", "add", "--quiet", "--detach", "--no-checkout")
            Git(repository, repository)(*adding, str(self.path), self.checkout.commit)
            link = (self.path / ".git").read_bytes()
            git_dir = (self.path / os.fsdecode(link).removeprefix("gitdir:").strip()).resolve()
            durable.sync_tree(git_dir)  # an empty file there would break the user's own git
        self._slot = Slot(str(self.path), str(git_dir), link, durable.epoch(self.path.parent))
        vars(self).pop("git", None)
        self._write_slot()
        self.git("read-tree", "--reset", "-u", "HEAD")

    def _reuse(self) -> bool:
        """False if it is new, or beyond repair."""
        with log.logged(f"Resetting {self.path}", KanbanError, OSError):
            if (
                self._slot.path != str(self.path)
                or self.has_restarted()
                or (self.path / ".git").read_bytes() != self._slot.link
            ):
                return False
            if (marks := set(os.listdir(self.git_dir))).intersection(_HALF_DONE):
                return False
            self.clear_locks()
            left = None if marks.intersection(_MERGING) else self.checkout.left
            if not (left and self._step_from(left)):
                self._check_out()
                self.git("clean", "-ffdq")
            return True
        return False

    def _check_out(self) -> None:
        self.git("checkout", "--quiet", "--force", "--detach", self.checkout.commit)

    def _step_from(self, tree: str) -> bool:
        """Touch only the files that differ. A full reset would look at every file, twice."""
        git, commit = self.git, self.checkout.commit
        changes = git.changes(tree, commit)
        if any(change.path.endswith((".gitignore", ".gitattributes")) for change in changes):
            return False
        if (self.git_dir / "reftable").exists():
            git("update-ref", "--no-deref", "HEAD", commit)
        else:  # git's lock file, if a crash left it, would stop the user's git gc
            files.write(self.git_dir / "HEAD", f"{commit}\n")
        return not (changes and git.result("read-tree", "-m", "-u", tree, commit, ok=(0, 128))[0])

    def _time_of(self, name: str) -> int:
        path = self.path / name
        return path.stat().st_mtime_ns if path.is_file() else 0

    def _unmerged(self) -> list[str]:
        paths = self.git.paths("diff-files", "--name-only", "-z", "--diff-filter=U")
        return list(dict.fromkeys(paths))

    def _write_slot(self) -> None:
        ours = "\n".join(excludes.exactly(self._slot.products))
        files.write(self._excludes, Path(self.checkout.excludes).read_bytes() + ours.encode())
        files.write_json(self._record, self._slot)


def remove_all(repository: Path, folder: Path) -> None:
    """Remove the worktrees in `folder`, and leave the user's own records alone."""
    files.discard(folder)
    with suppress(FileNotFoundError), locks.locked(repository):
        _forget(repository, folder)
    durable.sync([folder.parent])
    durable.sync([repository / "worktrees"])


def _forget(repository: Path, folder: Path) -> None:
    """Remove git's records of the worktrees in `folder`, and any of ours that a crash left empty.

    `git worktree prune` would also drop the user's worktrees on a disk that is not mounted.
    """
    for record in repository.glob("worktrees/*/"):
        with log.logged(f"Removing {record}", OSError):
            place = files.head(record / "gitdir", 8192).strip("\0\n")
            if place:
                is_ours = (record / place).resolve().is_relative_to(folder)
            else:
                is_ours = record.name.startswith(("slot-", "checks-", "claim-"))
            if is_ours:
                shutil.rmtree(record)
