"""What is never committed, besides what the project itself ignores."""

import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from kanban.system import files
from kanban.workspace.git import Git

# Two workers that run the tests would otherwise conflict over their caches.
ALWAYS = ("__pycache__/", "node_modules/", ".venv/", ".DS_Store")
_ANY_NAME = "any-file"


def for_run(git: Git, git_dir: Path, copied: Iterable[str]) -> str:
    """The run's exclude file. It repeats the user's and the repository's rules."""
    paths = git.users_file("core.excludesFile", "ignore"), git_dir / "info/exclude"
    repeated = (files.head(path, 2**20) for path in paths)
    return "\n".join([*repeated, *ALWAYS, *exactly(copied), ""])


def links_for_folders(git: Git, links: Sequence[str]) -> list[str]:
    """Those that would be ignored if they were folders.

    A rule such as `node_modules/` misses a link of that name. If the link were committed, an
    install in any checkout would empty the folder that it leads to.
    """
    if not links:
        return []
    # Git refuses to check a path that leads through a link, but it will check an index entry.
    with git.temporary_index() as scratch:
        blob = git("hash-object", "-t", "blob", os.devnull)
        scratch.set_index_entries(f"100644 {blob}\t{link}/{_ANY_NAME}" for link in links)
        found = scratch.paths("ls-files", "-z", "--cached", "--ignored", "--exclude-standard")
    return [os.path.dirname(path) for path in found]


def exactly(paths: Iterable[str]) -> list[str]:
    return [f"/{_escape(path)}" for path in paths]


def _escape(path: str) -> str:
    return re.sub(r"([\\*?\[ ])", r"\\\1", path).replace("\n", "?")
