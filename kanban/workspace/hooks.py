"""The user's commit hooks, and a checkout of the run's work in which they can run."""

import os
from collections.abc import Sequence
from pathlib import Path

from kanban.workspace.git import Git, as_user

_EVENTS = ("pre-commit", "prepare-commit-msg", "commit-msg", "post-commit")


def find(root: Path, settings: Sequence[tuple[str, str]]) -> Path | None:
    """The folder that git takes the user's hooks from, or None if a commit would run none."""
    folder = root / os.fsdecode(as_user(root, "rev-parse", "--git-path", "hooks").stdout[:-1])
    is_configured = any(key.startswith("hook.") and value in _EVENTS for key, value in settings)
    is_installed = any(os.access(folder / event, os.X_OK) for event in _EVENTS)
    return folder if is_configured or is_installed else None


def check_out(git: Git, root: Path, folder: Path, parent: str | None, tree: str) -> None:
    git("read-tree", "--reset", "-u", tree)
