"""One of a run's worktrees: made once, reset for each attempt, and read for its edits."""

import os
import shutil
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from kanban.core.errors import KanbanError
from kanban.core.model import Record
from kanban.core.text import listing, storable
from kanban.system import files, posix
from kanban.workspace import excludes, submodules
from kanban.workspace.git import Edits, Git, GitError, literal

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
    holds: str | None = None  # a tree that its files and index are known to match
    has_submodules: bool = False
    pristine: bool = False  # without the ignored files that earlier attempts left


class Slot(Record):
    """Kept beside the worktree, out of an agent's reach."""

    path: str
    git_dir: str
    link: bytes = b""  # its `.git` file
    setup_for: str | None = None  # the lock files that `setup` last ran for
    copied: list[str] = []
    installed: list[str] = []  # all that `setup` put there
    unignored: list[str] = []  # the part of that which git would commit


class Worktree:
    def __init__(self, checkout: Checkout) -> None:
        self.checkout = checkout
        self.path = Path(checkout.path)
        self._record = self.path.with_suffix(".json")
        self._excludes = self.path.with_suffix(".exclude")
        self._slot = files.read_json(self._record, Slot) or Slot("", "")

    @cached_property
    def git(self) -> Git:
        return Git(self.path, Path(self._slot.git_dir), excludes=self._excludes)

    def reset(self, stale: Sequence[str] = ()) -> list[str]:
        """Hold exactly the commit, with the carried edits merged in; returns what conflicts.

        Ignored files stay, except the `stale` ones.
        """
        try:
            self._reset(self.checkout.holds)
        except (KanbanError, OSError):
            self._create()  # it is new, or beyond repair; an attempt's edits were saved before
            self._reset(None)
        git, checkout = self.git, self.checkout
        if checkout.pristine:
            self._clean_ignored()
        if stale:
            git("clean", "-ffdxq", "--", *map(literal, stale))
        if checkout.has_submodules:
            submodules.populate(git, Path(checkout.original))
        if not checkout.carried:
            return []
        code, _ = git.result("merge", "--no-commit", "--no-ff", checkout.carried, ok=(0, 1))
        return [storable(path) for path in self._unmerged()] if code else []

    def copy_in(self, folder: str, patterns: Sequence[str]) -> None:
        """Bring over ignored files that the code needs, such as `.env`."""
        original = Path(self.checkout.original)
        for source in (path for each in patterns for path in (original / folder).glob(each)):
            name = str(source.relative_to(original))
            target = self.path / name
            if not target.parent.resolve().is_relative_to(self.path) or self._is_tracked(name):
                continue
            target.parent.mkdir(parents=True, exist_ok=True)
            if source.is_file():
                target.unlink(missing_ok=True)
                shutil.copy2(source, target)
            elif name not in self._slot.copied and not target.is_symlink():
                shutil.copytree(source, target, symlinks=True, dirs_exist_ok=True)
            if name not in self._slot.copied:
                self._slot.copied.append(name)
                self._write_slot()

    def setup_is_due(self) -> bool:
        return self._slot.setup_for != self._lock_files()

    def before_setup(self) -> str:
        """Leave only what was installed, so that all else found afterwards is `setup`'s doing."""
        self._clean_ignored()
        return self._lock_files()

    def after_setup(self, lock_files: str | None) -> None:
        """Keep what `setup` did out of the task's edits. None: it failed, and is still due."""
        git, slot = self.git, self._slot
        others = ("ls-files", "-z", "--others")
        unignored = git.paths(*others, "--exclude-standard")
        if len(unignored) > MANY_FILES:
            unignored = git.paths(*others, "--exclude-standard", "--directory")
        slot.setup_for = lock_files
        slot.installed = [storable(path) for path in git.paths(*others, "--directory")]
        slot.unignored += map(storable, unignored)
        self._write_slot()
        if changed := set(git.paths("ls-files", "--modified", "-z")) - set(self._unmerged()):
            git("checkout-index", "--force", "-u", "-z", "--stdin", data="\0".join(changed))

    def save(self, shelf: Path) -> Edits:
        """Store the files as they are. A repository made inside has its `.git` put on `shelf`."""
        git, start = self.git, self.checkout.commit
        self._clear_locks()
        if self.checkout.has_submodules and (dirty := submodules.dirty(git)):
            raise KanbanError(
                "submodule_edited", f"edits in the submodule {listing(dirty)} cannot land"
            )
        try:
            tree = self._stage()
        except GitError:  # as for a repository inside that has no commit yet
            self._flatten(git.paths("ls-files", "--others", "--exclude-standard", "-z"), shelf)
            tree = self._stage()
        changes = git.changes(start, tree)
        links = [c.path for c in changes if c.mode == submodules.GITLINK and c.status != "M"]
        if self._flatten([f"{path}/" for path in links], shelf):
            return self.save(shelf)
        edits = Edits.of(tree, changes)
        if self._head() != start and (head := git("rev-parse", "--revs-only", "HEAD")) != start:
            edits.own_commit = head or None
        return edits

    def set_aside(self, target: Path) -> None:
        """For edits that git could not store: the next attempt gets a new worktree."""
        self._record.unlink(missing_ok=True)
        self.path.rename(target)
        (target / ".git").unlink(missing_ok=True)
        shutil.rmtree(self._slot.git_dir, ignore_errors=True)

    def _create(self) -> None:
        repository = Path(self.checkout.repository)
        self._record.unlink(missing_ok=True)
        files.remove_tree(self.path)
        # Adding a worktree reads the half-written records of others that are being added.
        with posix.locked(repository):
            _forget(repository, self.path)
            adding = ("worktree", "add", "--quiet", "--detach", "--no-checkout")
            Git(repository, repository)(*adding, str(self.path), self.checkout.commit)
        link = (self.path / ".git").read_bytes()
        git_dir = self.path / os.fsdecode(link).removeprefix("gitdir:").strip()
        self._slot = Slot(str(self.path), str(git_dir.resolve()), link)
        vars(self).pop("git", None)
        self._write_slot()

    def _reset(self, holds: str | None) -> None:
        git_dir = Path(self._slot.git_dir)
        if self._slot.path != str(self.path):
            raise FileNotFoundError(self.path)
        marks = set(os.listdir(git_dir))
        if marks.intersection(_HALF_DONE) or (self.path / ".git").read_bytes() != self._slot.link:
            raise FileNotFoundError(self.path)
        self._clear_locks()
        if marks.intersection(_MERGING) or not (holds and self._step_from(holds)):
            self.git("checkout", "--quiet", "--force", "--detach", self.checkout.commit)
            self.git("clean", "-ffdq")

    def _step_from(self, tree: str) -> bool:
        """Touch only the files that differ. A full reset would look at every file, twice."""
        git, commit = self.git, self.checkout.commit
        changes = git.changes(tree, commit)
        if any(change.path.endswith((".gitignore", ".gitattributes")) for change in changes):
            return False
        if changes and git.result("read-tree", "-m", "-u", tree, commit, ok=(0, 128))[0]:
            return False
        git("update-ref", "--no-deref", "HEAD", commit)
        return True

    def _head(self) -> str:
        return files.head(Path(self._slot.git_dir, "HEAD"), 100).strip()

    def _stage(self) -> str:
        git = self.git
        git("add", "--all")
        if self._slot.copied:  # an agent can override an ignore rule, but not this
            names = "\0".join(map(literal, self._slot.copied))
            listed = ("--pathspec-from-file=-", "--pathspec-file-nul")
            git("reset", "--quiet", "--no-refresh", *listed, self.checkout.commit, data=names)
        return git("write-tree")

    def _flatten(self, paths: list[str], shelf: Path) -> bool:
        """Make plain files of repositories inside: git would store only a pointer to each."""
        nested = [p for p in paths if p.endswith("/") and os.path.lexists(self.path / p / ".git")]
        for path in nested:
            (shelf / path).mkdir(parents=True, exist_ok=True)
            (self.path / path / ".git").rename(shelf / path / "git")
            self.git("update-index", "--force-remove", "--", path.removesuffix("/"))
        return bool(nested)

    def _clear_locks(self) -> None:
        """Safe, as no process of an earlier attempt is alive by now."""
        for name in ("index.lock", "HEAD.lock"):
            Path(self._slot.git_dir, name).unlink(missing_ok=True)

    def _is_tracked(self, name: str) -> bool:
        return bool(self.git("ls-files", "--", literal(name)))

    def _lock_files(self) -> str:
        staged = self.git("ls-files", "--stage", "--", *(f":(glob)**/{n}" for n in LOCK_FILES))
        return self.git("hash-object", "--stdin", data=staged)

    def _unmerged(self) -> list[str]:
        paths = self.git.paths("diff-files", "--name-only", "-z", "--diff-filter=U")
        return list(dict.fromkeys(paths))

    def _clean_ignored(self) -> None:
        kept = excludes.exactly([*self._slot.copied, *self._slot.installed])
        self.git("clean", "-ffdxq", *(f"-e{pattern}" for pattern in kept))

    def _write_slot(self) -> None:
        ours = "\n".join(excludes.exactly([*self._slot.copied, *self._slot.unignored]))
        files.write(self._excludes, Path(self.checkout.excludes).read_bytes() + ours.encode())
        files.write_json(self._record, self._slot)


def remove_all(repository: Path, folder: Path) -> None:
    """Remove the worktrees in `folder`, and leave the user's own records alone."""
    files.remove_tree(folder)
    with suppress(FileNotFoundError), posix.locked(repository):
        _forget(repository, folder)


def _forget(repository: Path, folder: Path) -> None:
    # `git worktree prune` would also drop the user's worktrees on a disk that is not mounted.
    for record in repository.glob("worktrees/*/gitdir"):
        with suppress(OSError):
            if (record.parent / record.read_text().strip()).resolve().is_relative_to(folder):
                shutil.rmtree(record.parent)
