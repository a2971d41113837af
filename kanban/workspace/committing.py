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
Sandbox = Callable[[Path], Call]  # given a checkout, it returns what runs a program there


class Piece(NamedTuple):
    """What one commit is made from."""

    tree: str
    message: str


class Committer(NamedTuple):
    root: Path  # the user's checkout
    scratch: Path
    branch: str  # hooks see it as the current one
    signoff: bool = False
    sandbox: Sandbox | None = None  # for the hooks, which may build or test the run's code

    def commit(
        self, parent: str | None, pieces: Sequence[Piece], merged: str | None = None
    ) -> list[str]:
        """One commit for each piece, in a row on `parent`. The first one also merges `merged`."""
        _identity(self.root, "AUTHOR")
        with self.checkout(parent) as checkout:
            if not self.sandbox:
                checkout.install_hooks(hooks.OF_COMMIT, parent, pieces[-1].tree, links_ignored=True)
            commits, parents = [], [each for each in (parent, merged) if each]
            for piece in map(self._signed_off, pieces):
                if self.sandbox:
                    piece = self._after_hooks(self.sandbox, piece, parent, parents)
                commits.append(checkout.commit(piece, parents))
                parents = commits[-1:]
            return commits

    @contextmanager
    def checkout(self, parent: str | None) -> Iterator["TemporaryCheckout"]:
        for left in self.scratch.glob("committing-*"):
            files.remove_tree(left)
        self.scratch.mkdir(parents=True, exist_ok=True)
        folder = Path(tempfile.mkdtemp(prefix="committing-", dir=self.scratch)).resolve()
        try:
            path = folder / self.root.name
            yield TemporaryCheckout(self.root.resolve(), path, parent, self.branch)
        finally:
            files.remove_tree(folder)

    def _signed_off(self, piece: Piece) -> Piece:
        """Git would put the sign-off above a last line that starts with `#`."""
        trailer = f"\nSigned-off-by: {_identity(self.root, 'COMMITTER')}\n" if self.signoff else ""
        return Piece(piece.tree, f"{piece.message.rstrip()}\n{trailer}")

    def _after_hooks(
        self, sandbox: Sandbox, piece: Piece, users: str | None, parents: list[str]
    ) -> Piece:
        """Try the commit in a checkout of its own, and take only the message from there.

        Once a hook has run, that `.git` is not trusted, so git is run there only in the sandbox.
        """
        apart = self._replace(scratch=self.scratch / "hooks")
        with apart.checkout(parents[0] if parents else None) as checkout:
            if not checkout.install_hooks(hooks.OF_COMMIT, users, piece.tree):
                return piece
            checkout.stage(piece.tree, parents)
            git = partial(sandbox(checkout.path), "git")
            checkout.run_commit(git, piece, "--no-gpg-sign")
            text = git("cat-file", "commit", "HEAD").stdout.decode(errors="replace")
            return Piece(piece.tree, text.partition("\n\n")[2] or piece.message)


def said_by(ended: "CompletedProcess[bytes]") -> str:
    return storable((ended.stdout + ended.stderr).decode(errors="replace").strip()[-MOST_SAID:])


class TemporaryCheckout:
    """The throwaway repository. Files are checked out only if there are hooks to read them."""

    def __init__(self, root: Path, path: Path, parent: str | None, branch: str) -> None:
        git_dir = common_dir(root)
        self.path, self.git = path, Git(path, path / ".git")
        self._root, self._git_dir, self._users = root, git_dir, Git(root, git_dir)
        self._empty = self._users.empty_tree()
        self._create(git_dir, parent, branch)
        self._settings = dict(_settings(root))
        self._add_missing(self._settings)
        self._hooks: hooks.Hooks | None = None
        self._replaced: set[str] = set()  # files that hooks see in the user's version

    def install_hooks(
        self, events: Sequence[str], users: str | None, final: str, links_ignored: bool = False
    ) -> bool:
        """False if there are none for these events. The run's work is from `users` to `final`."""
        if not (folder := hooks.find(self._root, self._settings, events)):
            return False
        sparse.start_index(self.git, self._root)
        self._hooks = hooks.Hooks(
            self.git, self._root, self._git_dir, folder, users or self._empty, final, links_ignored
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

    def _create(self, git_dir: Path, parent: str | None, branch: str) -> None:
        self.path.mkdir()
        index, refs = self.path.with_name(f"{self.path.name}.index"), self._users(*LIST_REFS)
        self._users.with_index(index)("read-tree", "--empty")
        folder = GitFolder(self.path, parent or self._empty)
        folder.create(git_dir, index, git_dir / "info/exclude", refs, has_hooks_path=False)
        ref = f"refs/heads/{branch}"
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
