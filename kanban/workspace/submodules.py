"""Submodules in a worktree: there to build against, taken from the user's own checkouts.

As in the worktree itself, kanban uses the user's repository and an index of its own. It never uses
a submodule's `GitFolder`, where an agent could have set git to run a program.
Untracked files in a submodule are treated as ignored ones: they stay, and never land.
"""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from kanban.core.errors import KanbanError
from kanban.workspace import untouched, users_settings
from kanban.workspace.git import GITLINK, Git, common_dir, literal
from kanban.workspace.git_folder import LIST_REFS, GitFolder


class Submodule(NamedTuple):
    path: str  # from the top of the worktree
    commit: str
    repository: Path
    index_file: Path
    git: Git
    has_hooks_path: bool


def pinned(git: Git) -> dict[str, str]:
    """The commit that the index holds for each submodule's path."""
    rows = (row.split("\t", 1) for row in git.paths("ls-files", "--stage", "-z"))
    return {path: meta.split()[1] for meta, path in rows if meta.startswith(GITLINK)}


def dirty(git: Git, paths: Iterable[str]) -> list[str]:
    """Those whose files or commit are not what the index holds. Only for the user's checkout."""
    options = ("--name-only", "-z", "--ignore-submodules=none")
    return git.paths("diff-files", *options, "--", *map(literal, paths))


def in_checkout(top: Path) -> Iterator[Path]:
    """The folders of those that the user has checked out, at any depth."""
    for folder in (top / name for name in pinned(Git(top))):
        if (folder / ".git").exists():
            yield folder
            yield from in_checkout(folder)


class Submodules:
    """Those of one worktree, at any depth."""

    def __init__(self, git: Git, original: Path) -> None:
        self._git, self._original = git, original
        self._indexes = git.cwd.with_suffix(".submodules")

    def check_out(self, outer: GitFolder) -> None:
        """Needs no network, so a commit that was never pushed is found too."""
        agents_gits = [self._git.with_index(outer.index)]
        for _, commit, repository, index, git, has_hooks_path in self._walk(self._git):
            git("read-tree", "--reset", "-u", commit)
            folder = GitFolder(git.cwd, commit)
            excludes = repository / "info/exclude"
            folder.create(repository, index, excludes, git(*LIST_REFS), has_hooks_path)
            agents_gits.append(git.with_index(folder.index))
        for git in agents_gits:  # their indexes are copies of ours
            _mark(git, "--no-assume-unchanged")

    def restore_files(self) -> None:
        for each in self._walk(self._git):
            each.git("read-tree", "--reset", "-u", each.commit)

    def repositories(self) -> dict[str, Path]:
        """The user's git folder for each path."""
        return {each.path: each.repository for each in self._walk(self._git)}

    def edited(self) -> list[str]:
        """Those whose tracked files are not as in a commit that the user has."""
        found = []
        for each in self._walk(self._git):
            is_unknown = each.git.result("read-tree", "--reset", each.commit, ok=(0, 128))[0]
            if is_unknown or set(untouched.really_modified(each.git)) - set(pinned(each.git)):
                found.append(each.path)
        return found

    def untracked(self) -> list[str]:
        """A submodule that the user has not checked out is untracked as a whole."""
        entries, tracked = list(pinned(self._git)), set()
        for each in self._walk(self._git):
            tracked.add(each.path)
            others = each.git.paths("ls-files", "-z", "--others", "--directory")
            entries += [f"{each.path}/{name}" for name in [*others, *pinned(each.git)]]
        return [entry for entry in entries if entry not in tracked]

    def _walk(self, parent: Git) -> Iterator[Submodule]:
        """Each that the user has checked out, before those inside it."""
        # Without the mark, `git add` in the parent runs git in each, with the agent's settings.
        for name, commit in _mark(parent, "--assume-unchanged").items():
            folder = parent.cwd / name
            path = str(folder.relative_to(self._git.cwd))
            if not (self._original / path / ".git").exists():
                continue
            if folder.is_symlink() or not folder.is_dir():
                raise KanbanError("submodule_edited", names=path)
            repository = common_dir(self._original / path)
            index = self._indexes / quote(path, safe="", errors="surrogateescape")
            self._indexes.mkdir(exist_ok=True)
            Path(f"{index}.lock").unlink(missing_ok=True)
            git = Git(folder, repository, index=index)
            has_hooks_path, filters = users_settings.read(git, self._original / path)
            git = git.configured(filters)
            yield Submodule(path, commit, repository, index, git, has_hooks_path)
            yield from self._walk(git)


def _mark(git: Git, option: str) -> dict[str, str]:
    """Set a flag on each submodule in the index. Returns what `pinned` does."""
    commits = pinned(git)
    git.update_index(commits, option)
    return commits
