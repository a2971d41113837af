"""What a sandbox is asked to provide."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

Kind = Literal["namespaces", "rules", "none"]  # best first
TERMINALS = Path("/dev/pts")  # rules cannot tell a command's own from the user's


class Place(NamedTuple):
    """Where one attempt's processes work."""

    worktree: Path
    project: Path  # the user's checkout. It is `worktree` for a run in place, or on a cluster
    repository: Path | None = None  # the git folder that the worktree borrows from
    submodules: Mapping[str, Path] = {}  # the same for each submodule, by its path in the project
    scratch: Path | None = None  # for the sandbox's own files. It lasts as long as the worktree
    dependencies: Mapping[str, Path] = {}  # installed folders, by their path in the project
    cached: Mapping[str, str] = {}  # what `install` added to tool caches: see `added_to_caches`
    is_installing: bool = False
    is_users_code: bool = False  # no agent has shaped it, so it keeps what a private registry needs
    readable: Sequence[Path] = ()  # these stay readable even if they are inside the project
    writable: Sequence[Path] = ()  # folders, files and sockets, besides the worktree
    secrets: Sequence[Path] = ()  # to hide, besides those that `secrets.find` knows
    passed: Sequence[str] = ()  # patterns for the names of variables that are not to be withheld
    attempt_dir: Path | None = None  # for the sandbox's own files, where there is no `scratch`

    @property
    def hides_project(self) -> bool:
        """False if the project holds the user's home, as a repository of dotfiles may."""
        holds_home = Path.home().resolve().is_relative_to(self.project)
        return self.project != self.worktree and not holds_home

    def borrowed(self) -> dict[str, Path]:
        """The user's git folders that the worktree uses, each by the path of its working tree."""
        return {
            name: folder
            for name, folder in {".": self.repository, **self.submodules}.items()
            if folder and (own := self.worktree / name / ".git/borrowed").is_dir()
            if own.resolve() == own
        }

    def git_configs(self) -> list[Path]:
        folders = [self.repository or self.project / ".git", *self.submodules.values()]
        return [folder / "config" for folder in folders]

    def can_hold(self, dependency: str) -> bool:
        """False if the run has removed the folder's parent, or put a link in the folder's path."""
        target = self.worktree / dependency
        return target.parent.is_dir() and target.resolve() == target


class Launch(NamedTuple):
    """A process to start. Paths are those outside any sandbox, until a sandbox rewrites them."""

    argv: Sequence[str]
    cwd: Path
    env: Mapping[str, str]
    # A workflow's `run` stage may publish something. A write to the home must fail, not vanish.
    has_effects: bool = False
    own_code: Sequence[Path] = ()  # an agent sees these as they are, without what commands wrote
    writable: Sequence[Path] = ()  # folders for this command alone, besides those of the place
