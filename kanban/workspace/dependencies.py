"""The dependencies that the user has installed in their checkout."""

from pathlib import Path

from kanban.workspace.git import Git

NAMES = ("node_modules", "vendor", "bundle", "Pods", "deps", "bower_components", ".tox", ".nox")


def installed(git: Git) -> tuple[str, ...]:
    """The ignored folders that hold them. Other build output could stand in for the code."""
    ignored = git.paths(
        "ls-files", "-z", "--others", "--ignored", "--directory", "--exclude-standard"
    )
    paths = (path.rstrip("/") for path in ignored)
    return tuple(path for path in paths if _holds_dependencies(git.cwd / path))


def _holds_dependencies(folder: Path) -> bool:
    if not folder.is_dir():
        return False
    # Cargo's `target` is mostly built dependencies, and Cargo rebuilds what is newer than it.
    is_cargos = folder.name == "target" and (folder.parent / "Cargo.toml").exists()
    is_environment = (folder / "pyvenv.cfg").exists() or (folder / "conda-meta").is_dir()
    return folder.name in NAMES or is_cargos or is_environment
