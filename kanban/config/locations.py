"""The user's own `~/.kanban`, the runs directory and the workspace."""

import os
from pathlib import Path
from typing import Any

from kanban.core.errors import BadInput
from kanban.core.messages import say
from kanban.core.text import checked_text, fold_key
from kanban.system import files, mounts

MAX_CONFIG = 2**20


def kanban_home() -> Path:
    return Path(os.environ.get("KANBAN_HOME") or Path.home() / ".kanban").absolute()


def user_config() -> Path:
    return kanban_home() / "config.toml"


def read_toml(path: Path) -> dict[str, Any]:
    if not path.exists():
        return {}
    return files.read_user_toml(path, say("subject.config_file"), MAX_CONFIG, "bad_config")


def user_value(name: str, default: Any = None) -> Any:
    """One key of the user's config, unchecked. A mistake in another key does not matter to it."""
    config = read_toml(user_config())
    return next((config[key] for key in config if fold_key(key) == fold_key(name)), default)


def runs_dir(flag: str | Path | None = None) -> Path:
    if chosen := flag or os.environ.get("KANBAN_RUNS_DIR"):
        return resolved(chosen)
    return resolved(kanban_home() / os.path.expanduser(str(user_value("runs_dir", "runs"))))


def find_workspace(given: str | None) -> Path:
    named = given or os.environ.get("KANBAN_DEFAULT_WORKSPACE") or "."
    checked_text(named, say("subject.workspace_path"), 4096)
    workspace = mounts.real(resolved(named))
    if not workspace.is_dir():
        if workspace.exists():
            raise BadInput("bad_workspace.not_a_directory", workspace=workspace)
        raise BadInput("bad_workspace.missing", workspace=workspace)
    return workspace


def resolved(path: str | Path) -> Path:
    """The real, absolute path, with `~` expanded."""
    return Path(os.path.realpath(os.path.expanduser(path)))


def make_private(path: Path) -> None:
    if path.is_relative_to(resolved(kanban_home())):
        resolved(kanban_home()).mkdir(mode=0o700, parents=True, exist_ok=True)
    path.mkdir(mode=0o700, parents=True, exist_ok=True)
