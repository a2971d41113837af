"""Making commits as the user would: with their identity, signing and hooks.

They are made in a throwaway repository that reads the user's settings and objects. So neither a
kill nor a hook that stashes leaves anything behind in theirs.
"""

import os
import re
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from kanban.core.errors import Refused
from kanban.core.messages import first_few
from kanban.core.text import storable
from kanban.system import files
from kanban.workspace import hooks, sparse
from kanban.workspace.git import Git, GitError, as_user
from kanban.workspace.git_folder import LIST_REFS, GitFolder

MOST_SAID = 4000  # characters, from the end of a hook's output
_ABOUT_THE_CHECKOUT = re.compile(r"core\.(worktree|bare|sparse.*|fsmonitor)|(index|include.*)\..*")


class Piece(NamedTuple):
    tree: str
    message: str


def commit_as_user(
    root: Path,
    scratch: Path,
    parent: str | None,
    pieces: Sequence[Piece],
    signoff: bool,
    branch: str | None = None,
    merged: str | None = None,
) -> list[str]:
    """One commit for each piece, in a row on `parent`.

    Hooks see `branch` as the current one. `merged` is a second parent for the first commit.
    """
    _identity(root, "AUTHOR")
    # Git's own sign-off would go above a last line that starts with `#`.
    trailer = f"\nSigned-off-by: {_identity(root, 'COMMITTER')}\n" if signoff else ""
    for left in scratch.glob("committing-*"):
        files.remove_tree(left)
    scratch.mkdir(parents=True, exist_ok=True)
    folder = Path(tempfile.mkdtemp(prefix="committing-", dir=scratch)).resolve()
    try:
        checkout = _Checkout(root.resolve(), folder / root.name, parent, pieces[-1].tree, branch)
        commits, parents = [], [each for each in (parent, merged) if each]
        for tree, message in pieces:
            commits.append(checkout.commit(tree, f"{message.rstrip()}\n{trailer}", parents))
            parents = commits[-1:]
        return commits
    finally:
        files.remove_tree(folder)


class _Checkout:
    """It has files only if there are hooks to read them."""

    def __init__(
        self, root: Path, path: Path, parent: str | None, final: str, branch: str | None
    ) -> None:
        git_dir = Path(Git(root)("rev-parse", "--path-format=absolute", "--git-common-dir"))
        self._users, self._git, self._path = Git(root, git_dir), Git(path, path / ".git"), path
        self._empty = self._users.empty_tree()
        self._create(git_dir, parent, branch)
        settings = dict(_settings(root))
        self._add_missing(settings)
        self._hooks, hooks_path = None, os.devnull
        if folder := hooks.find(root, settings):
            sparse.start_index(self._git, root)
            self._hooks = hooks.Hooks(
                self._git, root, git_dir, folder, parent or self._empty, final
            )
            hooks_path = self._hooks.path
        if hooks_path != ".git/hooks" or "core.hookspath" in settings:  # some tools object to any
            self._git("config", "--replace-all", "core.hooksPath", hooks_path)

    def commit(self, tree: str, message: str, parents: list[str]) -> str:
        replaced: set[str] = set()
        if self._hooks:
            replaced = self._hooks.check_out(tree)
        else:
            self._git("read-tree", tree)
        if parents[1:]:
            (self._path / ".git/MERGE_HEAD").write_text(f"{parents[1]}\n")
            (self._path / ".git/MERGE_MODE").write_text("no-ff")
        options = ("--quiet", "--allow-empty", "--cleanup=whitespace", "--file=-")
        ended = as_user(self._path, "commit", *options, data=message)
        said = storable((ended.stdout + ended.stderr).decode(errors="replace").strip()[-MOST_SAID:])
        # A formatter often refuses as well, and its changes are the more useful thing to report.
        if self._hooks and (changed := self._changed_since(tree, replaced)):
            raise Refused("hook_rewrote", names=first_few(changed, 20), said=said)
        if self._hooks and ended.returncode == 1:  # git itself fails with 128
            raise Refused("hook_refused", said=said)
        if ended.returncode:
            raise Refused("commit_failed", said=said)
        made = self._git("rev-parse", "HEAD^{tree}", "HEAD^@")
        if made != self._git("rev-parse", tree, *parents):
            raise Refused("hook_rewrote.history", said=said)
        text = self._git("cat-file", "commit", "HEAD")
        commit = self._users("hash-object", "-t", "commit", "-w", "--stdin", data=f"{text}\n")
        self._users.sync_changes(parents[0] if parents else self._empty, made.split()[0])
        self._users.sync([commit])
        return commit

    def _create(self, git_dir: Path, parent: str | None, branch: str | None) -> None:
        self._path.mkdir()
        index, refs = self._path.with_name(f"{self._path.name}.index"), self._users(*LIST_REFS)
        self._users.configured({}, index=index)("read-tree", "--empty")
        folder = GitFolder(self._path, parent or self._empty)
        folder.create(git_dir, index, git_dir / "info/exclude", refs, has_hooks_path=False)
        if branch or not parent:
            ref = f"refs/heads/{branch or 'main'}"
            (folder.path / "HEAD").write_bytes(os.fsencode(f"ref: {ref}\n"))
            self._git("update-ref", *([ref, parent] if parent else ["-d", ref]))

    def _add_missing(self, settings: Mapping[str, str]) -> None:
        """Some apply only in the user's own folder, as by `includeIf`."""
        here = _settings(self._path)
        for key, value in settings.items():
            if (key, value) not in here and not _ABOUT_THE_CHECKOUT.fullmatch(key):
                self._git("config", "--add", key, value)

    def _changed_since(self, tree: str, replaced: set[str]) -> list[str]:
        listing = ("diff", "--name-only", "-z", "--no-renames", "--ignore-submodules")
        changed = {*self._git.paths(*listing), *self._git.paths(*listing, "--cached", tree)}
        return sorted(map(storable, changed - replaced))


def _identity(root: Path, who: str) -> str:
    """As `Name <address>`."""
    answer = as_user(root, "var", f"GIT_{who}_IDENT")
    if answer.returncode:
        raise Refused("no_identity", root=root)
    return answer.stdout.decode(errors="replace").rsplit(" ", 2)[0]


def _settings(folder: Path) -> list[tuple[str, str]]:
    listed = as_user(folder, "config", "--list", "-z")
    if listed.returncode:
        raise GitError("config", listed.stderr)
    entries = (entry.partition("\n") for entry in os.fsdecode(listed.stdout).split("\0")[:-1])
    return [(key, value if has_value else "true") for key, has_value, value in entries]
