"""Making commits as the user would: with their identity, signing and hooks.

They are made in a throwaway repository that reads the user's settings and objects. So neither a
kill nor a hook that stashes leaves anything behind in theirs.
"""

import os
import re
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from subprocess import CompletedProcess
from typing import NamedTuple

from kanban.core.errors import Refused
from kanban.core.messages import first_few
from kanban.core.text import storable
from kanban.system import files
from kanban.workspace import hooks, sparse
from kanban.workspace.git import Git, GitError, as_user, common_dir
from kanban.workspace.git_folder import LIST_REFS, GitFolder

MOST_SAID = 4000  # characters, from the end of a hook's output
_ABOUT_THE_CHECKOUT = re.compile(r"core\.(worktree|bare|sparse.*|fsmonitor)|(index|include.*)\..*")
_NO_HOOKS = (
    *("-c", f"core.hooksPath={os.devnull}"),
    *(word for event in hooks.OF_COMMIT for word in ("-c", f"hook.{event}.enabled=false")),
)

Call = Callable[..., CompletedProcess[bytes]]  # takes a command's words, and its input as `data`


class Piece(NamedTuple):
    """What one commit is made from."""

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
    has_hooks: bool = True,
) -> list[str]:
    """One commit for each piece, in a row on `parent`.

    Hooks see `branch` as the current one. `merged` is a second parent for the first commit.
    """
    _identity(root, "AUTHOR")
    with checkout(root, scratch, parent, branch) as place:
        if has_hooks:
            place.install_hooks(hooks.OF_COMMIT, pieces[-1].tree, links_ignored=True)
        commits, parents = [], [each for each in (parent, merged) if each]
        for piece in pieces:
            commits.append(place.commit(finished(root, piece, signoff), parents))
            parents = commits[-1:]
        return commits


def finished(root: Path, piece: Piece, signoff: bool) -> Piece:
    """Add the sign-off here, as git would put it above a last line that starts with `#`."""
    trailer = f"\nSigned-off-by: {_identity(root, 'COMMITTER')}\n" if signoff else ""
    return Piece(piece.tree, f"{piece.message.rstrip()}\n{trailer}")


@contextmanager
def checkout(
    root: Path, scratch: Path, parent: str | None, branch: str | None
) -> Iterator["TemporaryCheckout"]:
    for left in scratch.glob("committing-*"):
        files.remove_tree(left)
    scratch.mkdir(parents=True, exist_ok=True)
    folder = Path(tempfile.mkdtemp(prefix="committing-", dir=scratch)).resolve()
    try:
        yield TemporaryCheckout(root.resolve(), folder / root.name, parent, branch)
    finally:
        files.remove_tree(folder)


def said_by(ended: "CompletedProcess[bytes]") -> str:
    return storable((ended.stdout + ended.stderr).decode(errors="replace").strip()[-MOST_SAID:])


class TemporaryCheckout:
    """The throwaway repository. Files are checked out only if there are hooks to read them."""

    def __init__(self, root: Path, path: Path, parent: str | None, branch: str | None) -> None:
        git_dir = common_dir(root)
        self.path, self.git = path, Git(path, path / ".git")
        self._root, self._git_dir, self._users = root, git_dir, Git(root, git_dir)
        self._empty = self._users.empty_tree()
        self._before = parent or self._empty
        self._create(git_dir, parent, branch)
        self._settings = dict(_settings(root))
        self._add_missing(self._settings)
        self._hooks: hooks.Hooks | None = None
        self._replaced: set[str] = set()  # files that hooks see in the user's version

    def install_hooks(self, events: Sequence[str], final: str, links_ignored: bool = False) -> bool:
        """False if the user has none for these events. `final` holds the run's work."""
        if not (folder := hooks.find(self._root, self._settings, events)):
            return False
        sparse.start_index(self.git, self._root)
        self._hooks = hooks.Hooks(
            self.git, self._root, self._git_dir, folder, self._before, final, links_ignored
        )
        path = self._hooks.path
        # Some tools refuse to run if it is set at all.
        if path != ".git/hooks" or "core.hookspath" in self._settings:
            self.git("config", "--replace-all", "core.hooksPath", path)
        return True

    def stage(self, tree: str, parents: list[str]) -> None:
        if self._hooks:
            self._replaced = self._hooks.check_out(tree)
        else:
            self.git("read-tree", tree)
        if parents[1:]:
            (self.path / ".git/MERGE_HEAD").write_text(f"{parents[1]}\n")
            (self.path / ".git/MERGE_MODE").write_text("no-ff")

    def run_commit(self, git: Call, piece: Piece, *more: str) -> str:
        """Commit what is staged, running git only through `git`. Returns what was printed."""
        options = ("--quiet", "--allow-empty", "--cleanup=whitespace", "--file=-", *more)
        ended = git(*(() if self._hooks else _NO_HOOKS), "commit", *options, data=piece.message)
        said = said_by(ended)
        # A formatter often refuses as well, and its changes are the more useful thing to report.
        if self._hooks and (changed := self._changed_since(git, piece.tree)):
            raise Refused("hook_rewrote", names=first_few(changed, 20), said=said)
        if self._hooks and ended.returncode == 1:  # git itself fails with 128
            raise Refused("hook_refused", said=said)
        if ended.returncode:
            raise Refused("commit_failed", said=said)
        return said

    def commit(self, piece: Piece, parents: list[str]) -> str:
        self.stage(piece.tree, parents)
        said = self.run_commit(partial(as_user, self.path), piece)
        made = self.git("rev-parse", "HEAD^{tree}", "HEAD^@")
        if made != self.git("rev-parse", piece.tree, *parents):
            raise Refused("hook_rewrote.history", said=said)
        text = self.git("cat-file", "commit", "HEAD")
        commit = self._users("hash-object", "-t", "commit", "-w", "--stdin", data=f"{text}\n")
        self._users.sync_changes(parents[0] if parents else self._empty, made.split()[0])
        self._users.sync([commit])
        return commit

    def _create(self, git_dir: Path, parent: str | None, branch: str | None) -> None:
        self.path.mkdir()
        index, refs = self.path.with_name(f"{self.path.name}.index"), self._users(*LIST_REFS)
        self._users.with_index(index)("read-tree", "--empty")
        folder = GitFolder(self.path, parent or self._empty)
        folder.create(git_dir, index, git_dir / "info/exclude", refs, has_hooks_path=False)
        if branch or not parent:
            ref = f"refs/heads/{branch or 'main'}"
            (folder.path / "HEAD").write_bytes(os.fsencode(f"ref: {ref}\n"))
            self.git("update-ref", *([ref, parent] if parent else ["-d", ref]))

    def _add_missing(self, settings: Mapping[str, str]) -> None:
        """Copy the settings that apply only in the user's own folder, as by `includeIf`."""
        here = _settings(self.path)
        for key, value in settings.items():
            if (key, value) not in here and not _ABOUT_THE_CHECKOUT.fullmatch(key):
                self.git("config", "--add", key, value)

    def _changed_since(self, git: Call, tree: str) -> list[str]:
        listing = ("diff", "--name-only", "-z", "--no-renames", "--ignore-submodules")
        listed = git(*listing).stdout + git(*listing, "--cached", tree).stdout
        changed = set(os.fsdecode(listed).split("\0")[:-1])
        return sorted(map(storable, changed - self._replaced))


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
