"""What every kind of sandbox does for a keeper."""

import os
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple
from zlib import crc32

from kanban.sandbox import caches, redaction, secrets, variables
from kanban.sandbox.place import Kind, Launch, Place
from kanban.sandbox.variables import Changes
from kanban.system import files


class Hidden(NamedTuple):
    """How the user's secrets are kept from a command."""

    variables: Changes = {}
    paths: Sequence[Path] = ()  # the files and folders that it must not read
    copies: Mapping[Path, Path] = {}  # for each of these files, the copy to mount in its place
    read_only: Sequence[Path] = ()  # folders that it must not change, but for `Place.writable`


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

    def agent(self, launch: Launch, program: str, hidden: Hidden) -> Launch:
        """An agent keeps its network, and its home but for `hidden`. It confines its commands."""
        return launch

    def agent_environment(self, env: Mapping[str, str]) -> dict[str, str]:
        return dict(env)

    def seen_as(self, path: Path) -> Path:
        """The path at which processes in the sandbox find a file of the worktree."""
        return path

    def unaltered(self, program: str) -> str:
        """A path to the user's program at which an agent finds it without any worker's changes."""
        return program

    def hidden(self, env: Mapping[str, str], has_network: bool) -> Hidden:
        """All of the user's secrets that they have not exposed."""
        place = self.place
        keeps_logins = place.is_users_code or self.kind == "none"
        own = filter(os.path.exists, place.secrets)
        found = {path.resolve() for path in (*secrets.find(env, keeps_logins), *own)}
        paths = sorted(
            path
            for path in found
            if found.isdisjoint(path.parents)
            and not self._is_exposed(path)
            and not (place.hides_project and path.is_relative_to(place.project))
        )
        if keeps_logins:
            return Hidden(paths=paths)
        for_npm = variables.named_for_npm([caches.home_of(env), place.worktree])
        changes = {
            name: "" if value is None and name in for_npm else value
            for name, value in variables.withheld(env, has_network).items()
            if not any(fnmatchcase(name, pattern) for pattern in place.passed)
        }
        values = [env[name] for name in changes]
        mixed = redaction.find(env, values, has_network, place.git_configs())
        redacted = [each for each in mixed if not self._is_exposed(each.path)]
        return self._with_copies(Hidden(changes, paths), redacted)

    def writable_caches(self, env: Mapping[str, str], program: str) -> list[Path]:
        """The private caches that an agent's own sandbox should let its commands write to."""
        return []

    def create_missing_caches(self, env: Mapping[str, str], has_network: bool) -> dict[str, Path]:
        """For an agent's commands, which cannot make one in the home. The keys are variables."""
        return {}

    def added_to_caches(self, env: Mapping[str, str]) -> dict[str, Path]:
        """For each tool cache, the folder that holds what commands wrote to it."""
        return {}

    def offline_variables(self) -> dict[str, str]:
        """For commands that have no network, so that their tools do not try to use it."""
        return {}

    def exit_code(self, code: int) -> int:
        """The process's own exit code, given the sandbox's. It is negative for a signal."""
        return code

    def _is_exposed(self, path: Path) -> bool:
        return any(path.is_relative_to(each) for each in self.place.writable)

    def _with_copies(self, hidden: Hidden, redacted: Sequence[redaction.Redacted]) -> Hidden:
        return hidden._replace(copies={each.path: self._write(each) for each in redacted})

    def _write(self, redacted: redaction.Redacted) -> Path:
        folder = self.place.scratch or self.place.attempt_dir
        assert folder
        copy = folder / ".redacted" / f"{crc32(os.fsencode(redacted.path)):x}"
        copy.parent.mkdir(parents=True, exist_ok=True)
        files.write(copy, redacted.text, mode=0o600)
        return copy
