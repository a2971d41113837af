"""No sandbox: processes run in the worktree's own path, with the user's rights."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from kanban.sandbox import copies, environment
from kanban.sandbox.base import Sandbox
from kanban.sandbox.place import Kind, Launch
from kanban.system import files


class Plain(Sandbox):
    """With no mounts, dependencies are copied and variables are pointed at the worktree."""

    kind: Kind = "none"

    def prepare(self) -> None:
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
            can_hold = place.can_hold(name)
            is_current = target.exists() and copied.get(name, str(source)) == str(source)
            # Cargo's `target` is large, and Cargo would rebuild it anyway at a new path.
            if source.is_dir() and can_hold and not is_current and target.name != "target":
                self._copy(source, name, place.scratch / "partial")
                copied[name] = str(source)
                files.write_json(record, copied)

    def agent_environment(self, env: Mapping[str, str]) -> dict[str, str]:
        return self._pointed_at_worktree(env)

    @contextmanager
    def command(self, launch: Launch, has_network: bool) -> Iterator[Launch]:
        yield launch._replace(env=self._pointed_at_worktree(launch.env))

    def _pointed_at_worktree(self, env: Mapping[str, str]) -> dict[str, str]:
        return environment.for_worktree(env, self.place) if self.place.hides_project else dict(env)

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
        files.write(partial / ".gitignore", "*\n")  # the run may edit the project's .gitignore
        files.discard(worktree / name)
        partial.rename(worktree / name)
