"""Finding the folders that hold a project's installed dependencies."""

from collections.abc import Mapping
from pathlib import Path

from kanban.workspace.git import IGNORED, Git

NAMES = ("node_modules", "vendor", "bundle", "Pods", "deps", "bower_components", ".tox", ".nox")


def installed(git: Git) -> tuple[str, ...]:
    """The ignored folders that hold them. Other build output could stand in for the code."""
    paths = (path.rstrip("/") for path in git.paths(*IGNORED))
    return tuple(path for path in paths if _holds_dependencies(git.cwd / path))


def made_by_install(git: Git) -> tuple[tuple[str, ...], list[str]]:
    """The dependency folders in a new worktree, and its other untracked paths.

    Cargo's `target` is not one here: it would be newer than code that it was not built from.
    """
    paths = [path.rstrip("/") for path in git.paths("ls-files", "-z", "--others", "--directory")]
    kept = tuple(
        path
        for path in paths
        if _holds_packages(git.cwd / path) and not (git.cwd / path).is_symlink()
    )
    return kept, [path for path in paths if path not in kept]


def are_complete(folders: Mapping[str, Path], workspace: Path) -> bool:
    """Whether there are any, and some for both Node.js and Python if the workspace uses both."""
    present = [folder for folder in folders.values() if folder.is_dir()]
    if (workspace / "package.json").exists() and all(f.name != "node_modules" for f in present):
        return False
    uses_python = any((workspace / n).exists() for n in ("pyproject.toml", "requirements.txt"))
    return any(map(_is_environment, present)) if uses_python else bool(present)


def was_built_since(folder: Path, moment_ns: int) -> bool:
    """Whether Cargo has built there since. It would then not rebuild a worktree's older files."""
    if folder.name != "target":
        return False
    outputs = (*folder.glob("*/deps"), *folder.glob("*/*/deps"))  # the second has a platform
    return any(each.stat().st_mtime_ns >= moment_ns for each in outputs)


def _holds_dependencies(folder: Path) -> bool:
    # Cargo's `target` is mostly built dependencies, and Cargo rebuilds what is newer than it.
    is_cargos = folder.name == "target" and (folder.parent / "Cargo.toml").exists()
    return _holds_packages(folder) or (is_cargos and folder.is_dir())


def _holds_packages(folder: Path) -> bool:
    return folder.is_dir() and (folder.name in NAMES or _is_environment(folder))


def _is_environment(folder: Path) -> bool:
    return (folder / "pyvenv.cfg").exists() or (folder / "conda-meta").is_dir()
