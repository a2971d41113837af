"""The files that a task has to produce."""

import os
import shutil
from collections.abc import Sequence
from pathlib import Path

from kanban.core.errors import KanbanError
from kanban.system import files


def relative(top: Path, cwd: Path, paths: Sequence[str]) -> list[str]:
    return [os.path.relpath(cwd / path, top) for path in paths]


def find(cwd: Path, path: str) -> Path | None:
    """A link that leads out of `cwd` does not count."""
    source = Path(os.path.realpath(cwd / path))
    return source if source.is_relative_to(cwd) and (source.is_file() or source.is_dir()) else None


def keep(cwd: Path, paths: Sequence[str], folder: Path) -> list[str]:
    """Copy them into `folder`. Returns those that are missing."""
    found = {path: find(cwd, path) for path in paths}
    for path, source in found.items():
        try:
            if source:
                _copy(source, folder / path)
        except OSError as error:
            raise KanbanError("not_kept", path=path, error=error) from None
    return [path for path, source in found.items() if not source]


def _copy(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    if source.is_dir():
        files.remove_tree(target)
        shutil.copytree(source, target, symlinks=True)
    else:
        shutil.copy2(source, target)
