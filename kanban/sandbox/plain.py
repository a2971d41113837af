"""No sandbox: processes run in the worktree's own path, with the user's rights."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from kanban.sandbox import environment
from kanban.sandbox.place import Kind, Launch, Place


class Plain:
    """The base of the other kinds, which override what they do better."""

    kind: Kind = "none"

    def __init__(self, place: Place, has_setup: bool) -> None:
        self.place, self._has_setup = place, has_setup

    def prepare(self) -> None:
        """Called when the worktree holds the attempt's code."""

    def seen_as(self, path: Path) -> Path:
        """Where processes find a path of the worktree."""
        return path

    def caches(self, env: Mapping[str, str], program: str) -> list[Path]:
        """The private caches that an agent's own sandbox should let its commands write to."""
        return []

    def agent(self, launch: Launch) -> Launch:
        """An agent keeps its home and its network. Its own sandbox confines its commands."""
        return self._pointed_at_worktree(launch)

    @contextmanager
    def command(self, launch: Launch, has_network: bool) -> Iterator[Launch]:
        """For code that agents may have written. The block runs it to its end."""
        yield self._pointed_at_worktree(launch)

    def exit_code(self, code: int) -> int:
        """That of the process itself, given that of the launch. It is negative for a signal."""
        return code

    def _pointed_at_worktree(self, launch: Launch) -> Launch:
        project, worktree = self.place.project, self.place.worktree
        if project == worktree:
            return launch
        workspace = project / launch.cwd.relative_to(worktree)
        changed = environment.overrides(launch.env, project, worktree, workspace, self._has_setup)
        return launch._replace(env={**launch.env, **changed})
