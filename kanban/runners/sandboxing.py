"""The sandbox that an attempt gets."""

import os
from pathlib import Path

from kanban.runners.attempt_spec import AttemptSpec
from kanban.sandbox import choice
from kanban.sandbox.place import Place
from kanban.sandbox.plain import Plain
from kanban.workspace.worktree import Worktree


def for_attempt(spec: AttemptSpec, tree: Worktree | None, directory: Path) -> Plain:
    """Call it once the worktree exists."""
    exposed = (Path(os.path.expandvars(path)).expanduser() for path in spec.expose)
    writable = [*filter(None, [spec.outputs]), *(p.resolve() for p in exposed if p.is_absolute())]
    readable = [spec.run_dir] if spec.run_dir else []
    place = Place(Path(spec.cwd), Path(spec.cwd), readable=readable, writable=writable)
    if tree:
        place = place._replace(
            worktree=tree.path,
            # A cluster's node has no checkout of the user's.
            project=tree.path if spec.remote else Path(tree.checkout.original),
            repository=Path(tree.checkout.repository),
            submodules=tree.submodules.repositories() if tree.checkout.has_submodules else {},
            scratch=tree.scratch,
            dependencies=tree.dependencies,
        )
    if not spec.is_sandboxed:
        return Plain(place)
    return choice.sandbox_for(place, directory)
