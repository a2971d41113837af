"""The sandbox that an attempt gets."""

import os
from collections.abc import Sequence
from pathlib import Path

from kanban.config import locations, tables
from kanban.core.model.settings import VARIABLE
from kanban.runners.attempt_spec import AttemptSpec
from kanban.sandbox import choice, secrets
from kanban.sandbox.base import Sandbox
from kanban.sandbox.place import Place
from kanban.sandbox.plain import Plain
from kanban.store import server_address
from kanban.workspace.worktree import Worktree


def for_attempt(spec: AttemptSpec, tree: Worktree | None, directory: Path) -> Sandbox:
    """Call it once the worktree exists, and has the result of `install`."""
    return _sandbox(spec, _place(spec, tree), directory)


def for_install(spec: AttemptSpec, tree: Worktree, directory: Path) -> Sandbox:
    """Call it once the worktree has the attempt's manifests."""
    assert spec.install
    submitted = spec.install.submitted
    is_unchanged = not tree.git("diff-index", "--cached", "--name-only", submitted)
    place = _place(spec, tree)._replace(
        dependencies={}, is_installing=True, is_users_code=is_unchanged
    )
    return _sandbox(spec, place, directory)


def project_of(spec: AttemptSpec, tree: Worktree) -> Path:
    """The checkout. A cluster's node has none, so `install` gets a fixed empty folder there."""
    if not spec.remote:
        return Path(tree.checkout.original)
    if not spec.install:
        return tree.path
    stand_in = Path(tree.checkout.repository).with_suffix(".project")
    stand_in.mkdir(exist_ok=True)
    return stand_in


def exposed(setting: Sequence[str]) -> list[Path]:
    paths = (Path(os.path.expandvars(path)).expanduser() for path in setting)
    return [path.resolve() for path in paths if path.is_absolute()]


def passed(setting: Sequence[str]) -> list[str]:
    return [each.removeprefix(VARIABLE) for each in setting if each.startswith(VARIABLE)]


def own_secrets(runs_dir: Path) -> list[Path]:
    """The server's token, every lane's login, and the config, which may hold an API key."""
    logins = [path for env in tables.lane_environments() for path in secrets.named_by(env)]
    logins += secrets.find(os.environ, keeps_registries=True)  # a lane may move the user's own
    return [server_address.folder(runs_dir), locations.user_config(), *logins]


def _place(spec: AttemptSpec, tree: Worktree | None) -> Place:
    writable = [*filter(None, [spec.outputs]), *exposed(spec.expose)]
    place = Place(Path(spec.cwd), Path(spec.cwd), writable=writable, passed=passed(spec.expose))
    if spec.run_dir:
        place = place._replace(readable=[spec.run_dir], secrets=own_secrets(spec.run_dir.parent))
    if tree:
        place = place._replace(
            worktree=tree.path,
            project=project_of(spec, tree),
            repository=Path(tree.checkout.repository),
            submodules=tree.submodules.repositories() if tree.checkout.has_submodules else {},
            scratch=tree.scratch,
            cached=tree.installed.caches if tree.installed else {},
            dependencies=_without_artifacts(spec, tree),
        )
    return place


def _sandbox(spec: AttemptSpec, place: Place, directory: Path) -> Sandbox:
    place = place._replace(attempt_dir=directory)
    if not spec.is_sandboxed:
        return Plain(place)
    return choice.sandbox_for(place, directory)


def _without_artifacts(spec: AttemptSpec, tree: Worktree) -> dict[str, Path]:
    """Leave out dependency folders in which an artifact is expected, or an old one would count."""
    expected = [Path(spec.cwd, path) for path in spec.artifacts]
    return {
        name: source
        for name, source in tree.dependencies.items()
        if not any(path.is_relative_to(tree.path / name) for path in expected)
    }
