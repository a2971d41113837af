"""A worktree's `.git`: a throwaway repository for the agent and the project's tools.

It borrows the user's objects, reads their configuration and has a copy of their refs. Hooks,
settings, commits and stashes that are made in it stay in it. It is made anew for each attempt, and
kanban's own git never relies on it.

It reaches the user's repository only through `borrowed`. A sandbox that covers the user's checkout
mounts their git folder there.
"""

import os
import shutil
from collections.abc import Sequence
from pathlib import Path

from kanban.system import files
from kanban.workspace import packs
from kanban.workspace.git import Git, quote

LIST_REFS = (
    *("for-each-ref", "--format=%(objectname) %(refname)"),
    *("refs/heads", "refs/remotes", "refs/tags"),
)
_OVERRIDES = """\
[core]
bare = false
sparseCheckout = false
splitIndex = false
fsmonitor = false
[index]
sparse = false
[gc]
auto = 0
[maintenance]
auto = false
"""


class GitFolder:
    def __init__(self, worktree: Path, commit: str) -> None:
        self.path = worktree / ".git"
        self.index = self.path / "index"
        self._worktree, self._commit = worktree, commit

    def create(
        self, repository: Path, index: Path, excludes: Path, refs: str, has_hooks_path: bool
    ) -> None:
        """`refs` is the output of `LIST_REFS`."""
        self._empty()
        for folder in ("objects/info", "refs/heads", "refs/tags", "info", "hooks"):
            (self.path / folder).mkdir(parents=True)
        copies = {name: repository / name for name in ("shallow", "info/attributes")}
        for name, source in (copies | {"info/exclude": excludes}).items():
            if source.exists():
                shutil.copy(source, self.path / name)
        self._borrow(repository)

        # It is included and not copied, because it may hold a token.
        self._write("borrowed/config", f"[include]\npath = {quote(repository / 'config')}\n")
        config = f"{self._format()}[include]\npath = borrowed/config\n{_OVERRIDES}"
        # Otherwise tools would install hooks in the user's folder for them. It is set only where
        # needed, because pre-commit refuses to install if it has any value.
        if has_hooks_path:
            config += "[core]\nhooksPath = .git/hooks\n"
        self._write("config", config)
        self._write("packed-refs", refs and f"{refs}\n")
        self._write("HEAD", f"{self._commit}\n")
        shutil.copy2(index, self.index)  # with its time, which git compares files to

    def show_merge(self, git: Git, theirs: str, stages: Sequence[str]) -> None:
        """Have git there see a merge in progress. `stages` are the conflicts' index entries."""
        self._write("MERGE_HEAD", f"{theirs}\n")
        paths = dict.fromkeys(entry.partition("\t")[2] for entry in stages)
        removals = [f"0 {'0' * len(theirs)}\t{path}" for path in paths]
        git.with_index(self.index).set_index_entries([*removals, *stages])

    def objects(self) -> list[str]:
        """The files that hold what was staged or committed here, by their paths in the worktree."""
        found = () if self.path.is_symlink() else self.path.glob("objects/[0-9a-fp]*/*")
        return [str(path.relative_to(self._worktree)) for path in found]

    def fetch_commits(self, git: Git) -> str | None:
        """Copy what was committed or stashed here to `git`. Returns a commit that has it all."""
        if not self.objects():
            return None
        # The agent's settings could make git run a program, or use another repository.
        (self.path / "commondir").unlink(missing_ok=True)
        files.write(self.path / "config", self._format())
        own = Git(self._worktree, self.path)
        tips = own("rev-parse", "--revs-only", "HEAD", "--branches", "--glob=refs/stas[h]").split()
        borrowed = packs.known(git, tips)
        if not (new := [tip for tip in dict.fromkeys(tips) if tip not in borrowed]):
            return None
        pack = self._worktree.with_suffix(".pack")
        packs.write(own, new, [self._commit, *borrowed], pack)
        packs.read(git, pack)
        for tip in new:
            git.sync_commits(self._commit, tip)
        return git.commit(f"{new[0]}^{{tree}}", new, "An agent's commits") if new[1:] else new[0]

    def _empty(self) -> None:
        if self.path.is_symlink() or not self.path.is_dir():
            self.path.unlink(missing_ok=True)
            return
        for path in self.path.iterdir():
            if path.is_symlink() or not path.is_dir():
                path.unlink()
            elif path.name != "modules":  # what `setup` cloned stays, and refers to it
                files.discard(path)

    def _borrow(self, repository: Path) -> None:
        (self.path / "borrowed/objects/info").mkdir(parents=True)
        self._write("borrowed/objects/info/alternates", f"{quote(repository / 'objects')}\n")
        found = [name for name in ("lfs", "git-crypt") if (repository / name).exists()]
        for name in found:
            (self.path / "borrowed" / name).symlink_to(repository / name)
        if "git-crypt" in found:
            (self.path / "git-crypt").symlink_to("borrowed/git-crypt")
        alternates = "../borrowed/objects\n"
        if "lfs" in found:
            # Git LFS reads these paths from the top of the worktree. Git reads them from `objects`,
            # and complains unless it finds a folder.
            alternates += ".git/borrowed/objects\n"
            (self.path / "objects/.git/borrowed/objects").mkdir(parents=True)
        self._write("objects/info/alternates", alternates)

    def _format(self) -> str:
        if len(self._commit) == 40:
            return "[core]\nrepositoryFormatVersion = 0\n"
        return "[core]\nrepositoryFormatVersion = 1\n[extensions]\nobjectFormat = sha256\n"

    def _write(self, name: str, text: str) -> None:
        (self.path / name).write_bytes(os.fsencode(text))
