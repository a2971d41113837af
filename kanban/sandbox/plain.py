"""No sandbox: processes run in the worktree's own path, with the user's rights."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from kanban.sandbox import copies, environment
from kanban.sandbox.place import Kind, Launch, Place
from kanban.system import files


class Plain:
    """The base of the other kinds, which override what they do better."""

    kind: Kind = "none"

    def __init__(self, place: Place) -> None:
        self.place = place

    def prepare(self) -> None:
        """Called when the worktree holds the attempt's code. It gets copies of the dependencies."""
        place = self.place
        if not place.scratch:
            return
        record = place.scratch / "copies.json"
        copied = files.read_json(record, dict[str, str]) or {}
        folders = dict(place.dependencies)
        if not place.is_installing and (outside := copies.poetry_environment(place.project)):
            folders.setdefault(".venv", outside)
        for name, source in folders.items():
            target = place.worktree / name
            has_room = place.has_room_for(name)
            is_current = target.exists() and copied.get(name, str(source)) == str(source)
            # Cargo's is large, and Cargo builds it again at a new path.
            if source.is_dir() and has_room and not is_current and target.name != "target":
                self._copy(source, name, place.scratch / "partial")
                copied[name] = str(source)
                files.write_json(record, copied)

    def seen_as(self, path: Path) -> Path:
        """Where processes find a path of the worktree."""
        return path

    def caches(self, env: Mapping[str, str], program: str) -> list[Path]:
        """The private caches that an agent's own sandbox should let its commands write to."""
        return []

    def added_to_caches(self, env: Mapping[str, str]) -> dict[str, Path]:
        """The folders that hold what commands wrote to caches, each under a name for its cache."""
        return {}

    def offline(self) -> dict[str, str]:
        """Variables for commands that have no network, so that their tools do not try it."""
        return {}

    def agent(self, launch: Launch, program: str) -> Launch:
        """An agent keeps its home and its network. Its own sandbox confines its commands."""
        return self._pointed_at_worktree(launch)

    @contextmanager
    def command(self, launch: Launch, has_network: bool) -> Iterator[Launch]:
        """For code that agents may have written. The block runs it to its end."""
        yield self._pointed_at_worktree(launch)

    def exit_code(self, code: int) -> int:
        """That of the process itself, given that of the launch. It is negative for a signal."""
        return code

    @property
    def _stands_in_for_project(self) -> bool:
        """A worktree cannot replace the user's home, as it would for a repository of dotfiles."""
        project = self.place.project
        return project != self.place.worktree and not Path.home().resolve().is_relative_to(project)

    def _pointed_at_worktree(self, launch: Launch) -> Launch:
        if not self._stands_in_for_project:
            return launch
        return launch._replace(env=environment.for_worktree(launch.env, self.place))

    def _copy(self, source: Path, name: str, partial: Path) -> None:
        project, worktree = self.place.project, self.place.worktree
        origin = copies.made_at(source) or source
        moves = {project: worktree, origin: worktree / name}
        # It may have been installed in another worktree.
        if origin.match(name) and not (project / name).is_symlink():
            moves[origin.parents[name.count("/")]] = worktree
        partial.parent.mkdir(exist_ok=True)
        files.discard(partial)
        copies.clone(source.resolve(), partial)
        copies.repoint(partial, origin, moves)
        files.write(partial / ".gitignore", "*\n")  # whatever the run does to the project's own
        files.discard(worktree / name)
        partial.rename(worktree / name)
