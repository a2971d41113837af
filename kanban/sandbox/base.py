"""What every kind of sandbox does for a keeper."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import AbstractContextManager
from pathlib import Path

from kanban.sandbox import secrets
from kanban.sandbox.place import Kind, Launch, Place


class Sandbox(ABC):
    kind: Kind

    def __init__(self, place: Place) -> None:
        self.place = place

    @abstractmethod
    def prepare(self) -> None:
        """Make the dependencies available. Call it once the worktree holds the attempt's code."""

    @abstractmethod
    def command(self, launch: Launch, has_network: bool) -> AbstractContextManager[Launch]:
        """Confine code that agents may have written. Run it to its end inside the `with` block."""

    def agent(self, launch: Launch, program: str) -> Launch:
        """An agent keeps its home and its network. Its own sandbox confines its commands."""
        return launch

    def agent_environment(self, env: Mapping[str, str]) -> dict[str, str]:
        return dict(env)

    def seen_as(self, path: Path) -> Path:
        """The path at which processes in the sandbox find a file of the worktree."""
        return path

    def unaltered(self, program: str) -> str:
        """A path to the user's program at which an agent finds it without any worker's changes."""
        return program

    def secrets(self, env: Mapping[str, str], has_network: bool) -> list[Path]:
        """The files and folders that commands must not read, unless the user has exposed them."""
        place = self.place
        own = (path for path in place.secrets if path.exists())
        found = {path.resolve() for path in (*secrets.find(env, has_network), *own)}
        return sorted(
            path
            for path in found
            if found.isdisjoint(path.parents)
            and not any(path.is_relative_to(each) for each in place.writable)
            and not (place.hides_project and path.is_relative_to(place.project))
        )

    def writable_caches(self, env: Mapping[str, str], program: str) -> list[Path]:
        """The private caches that an agent's own sandbox should let its commands write to."""
        return []

    def added_to_caches(self, env: Mapping[str, str]) -> dict[str, Path]:
        """For each tool cache, the folder that holds what commands wrote to it."""
        return {}

    def offline_variables(self) -> dict[str, str]:
        """For commands that have no network, so that their tools do not try to use it."""
        return {}

    def exit_code(self, code: int) -> int:
        """The process's own exit code, given the sandbox's. It is negative for a signal."""
        return code
