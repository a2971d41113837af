"""What is never committed, besides what the project itself ignores."""

import re
from collections.abc import Iterable
from pathlib import Path

from kanban.system import files
from kanban.workspace.git import Git

# Two workers that run the tests would otherwise conflict over their caches.
ALWAYS = ("__pycache__/", "node_modules/", ".venv/", ".DS_Store")


def for_run(git: Git, git_dir: Path, copied: Iterable[str]) -> str:
    """It repeats the user's, as git reads only one, and the repository's, which a node lacks."""
    paths = git.users_file("core.excludesFile", "ignore"), git_dir / "info/exclude"
    repeated = (files.head(path, 2**20) for path in paths)
    return "\n".join([*repeated, *ALWAYS, *exactly(copied), ""])


def exactly(paths: Iterable[str]) -> list[str]:
    return [f"/{_escape(path)}" for path in paths]


def _escape(path: str) -> str:
    return re.sub(r"([\\*?\[ ])", r"\\\1", path).replace("\n", "?")
