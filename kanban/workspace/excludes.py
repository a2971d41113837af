"""What is never committed, besides what the project itself ignores."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from kanban.system import files
from kanban.workspace.git import Git

# Two workers that run the tests would otherwise conflict over their caches.
ALWAYS = ("__pycache__/", "node_modules/", ".venv/", ".DS_Store")


def for_run(git: Git, copied: Iterable[str]) -> str:
    """Git reads one excludes file, so ours has to repeat the user's."""
    default = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config") / "git" / "ignore"
    theirs = git("config", "--path", "core.excludesFile", ok=(0, 1)) or default
    return "\n".join([files.head(git.cwd / theirs, 2**20), *ALWAYS, *exactly(copied), ""])


def exactly(paths: Iterable[str]) -> list[str]:
    return [f"/{_escape(path)}" for path in paths]


def _escape(path: str) -> str:
    return re.sub(r"([\\*?\[ ])", r"\\\1", path).replace("\n", "?")
