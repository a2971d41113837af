"""Making commits as the user would: with their identity, signing and hooks.

They are made in a throwaway repository that reads the user's settings and objects. So neither a
kill nor a hook that stashes leaves anything behind in theirs.
"""

import os
import re
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from kanban.core.errors import Refused
from kanban.core.messages import first_few
from kanban.core.text import storable
from kanban.system import files
from kanban.workspace import hooks, sparse
from kanban.workspace.git import Git, GitError, as_user
from kanban.workspace.git_folder import LIST_REFS, GitFolder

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
    """One commit for each piece, in a row on `parent`. Hooks see `branch` as the current one.

    With `merged`, the first is a merge of that commit.
    """
    for who in ("AUTHOR", "COMMITTER"):
        if as_user(root, "var", f"GIT_{who}_IDENT").returncode:
            raise Refused("no_identity", root=root)
    for left in scratch.glob("committing-*"):
        files.remove_tree(left)
    scratch.mkdir(parents=True, exist_ok=True)
    folder = Path(tempfile.mkdtemp(prefix="committing-", dir=scratch))
    try:
        checkout = _Checkout(root, folder / root.name, parent, pieces[0].tree, branch)
        commits: list[str] = []
        for piece in pieces:
            parents = commits[-1:] or [each for each in (parent, merged) if each]
            commits.append(checkout.commit(piece, parents, signoff))
        return commits
    finally:
        files.remove_tree(folder)


class _Checkout:
    """It has files only if there are hooks to read them."""

    def __init__(
        self, root: Path, path: Path, parent: str | None, tree: str, branch: str | None
    ) -> None:
        asked = ("--path-format=absolute", "--git-common-dir")
        git_dir = Path(Git(root)("rev-parse", *asked))
        self._root, self._path, self._parent = root, path, parent
        self._users, self._git = Git(root, git_dir), Git(path, path / ".git")
        path.mkdir()
        index = path.with_name(f"{path.name}.index")
        self._users.configured({}, index=index)("read-tree", "--empty")
        refs = self._users(*LIST_REFS)
        GitFolder(path, tree).create(git_dir, index, git_dir / "info/exclude", refs, False)
        self._start_at(parent, branch)
        settings = _settings(root)
        self._copy(settings)
        self._hooks = hooks.find(root, settings)
        if self._hooks:
            self._git("config", "core.hooksPath", str(self._hooks))
            sparse.start_index(self._git, root)

    def commit(self, piece: Piece, parents: list[str], signoff: bool) -> str:
        if self._hooks:
            hooks.check_out(self._git, self._root, self._hooks, self._parent, piece.tree)
        else:
            self._git("read-tree", piece.tree)
        if parents[1:]:
            (self._path / ".git/MERGE_HEAD").write_text(f"{parents[1]}\n")
        options = ("--quiet", "--allow-empty", "--cleanup=whitespace", "--file=-")
        signing_off = ["--signoff"] if signoff else []
        ended = as_user(self._path, "commit", *options, *signing_off, data=piece.message)
        said = (ended.stdout + ended.stderr).decode(errors="replace").strip()[-4000:]
        # A formatter often does both, and its changes are the more useful thing to report.
        if self._hooks and (changed := self._changed_since(piece.tree)):
            raise Refused("hook_rewrote", names=first_few(changed, 20), said=said)
        if ended.returncode:  # git itself fails with 128
            raise Refused("hook_refused" if ended.returncode == 1 else "commit_failed", said=said)
        tree, *made_on = self._git("rev-parse", "HEAD^{tree}", "HEAD^@").split()
        if tree != self._git("rev-parse", piece.tree) or made_on != parents:
            raise Refused("hook_rewrote.history", said=said)
        text = self._git("cat-file", "commit", "HEAD")
        commit = self._users("hash-object", "-t", "commit", "-w", "--stdin", data=f"{text}\n")
        self._users.sync([commit])
        return commit

    def _start_at(self, parent: str | None, branch: str | None) -> None:
        if parent and not branch:
            (self._path / ".git/HEAD").write_text(f"{parent}\n")
            return
        ref = f"refs/heads/{branch or 'main'}"
        (self._path / ".git/HEAD").write_bytes(os.fsencode(f"ref: {ref}\n"))
        self._git("update-ref", *([ref, parent] if parent else ["-d", ref]))

    def _copy(self, settings: Sequence[tuple[str, str]]) -> None:
        """Add those that apply only in the user's own folder, as by `includeIf`."""
        here = _settings(self._path)
        for key, value in dict(settings).items():
            if (key, value) not in here and not _ABOUT_THE_CHECKOUT.fullmatch(key):
                self._git("config", "--add", key, value)

    def _changed_since(self, tree: str) -> list[str]:
        listing = ("diff", "--name-only", "-z", "--no-renames", "--ignore-submodules")
        changed = {*self._git.paths(*listing, tree), *self._git.paths(*listing, "--cached", tree)}
        return sorted(map(storable, changed))


def _settings(folder: Path) -> list[tuple[str, str]]:
    listed = as_user(folder, "config", "--list", "-z")
    if listed.returncode:
        raise GitError("config", listed.stderr)
    entries = (entry.partition("\n") for entry in os.fsdecode(listed.stdout).split("\0")[:-1])
    return [(key, value if has_value else "true") for key, has_value, value in entries]
