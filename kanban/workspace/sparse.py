"""Leaving out of a worktree what the user's sparse checkout leaves out.

A partial clone does not have those files at all. The user's patterns are not used, as they would
also hide what the run adds outside them.
"""

import os
from pathlib import Path

from kanban.workspace.git import Git


def skipped(git: Git) -> list[str]:
    """The paths that the index tells git not to look at."""
    return [row[2:] for row in git.paths("ls-files", "-t", "-z") if row.startswith("S")]


def start_index(git: Git, original: Path) -> None:
    """Put those files in a new index. A checkout then skips each, unless the run has changed it."""
    if not (original / ".git").exists():  # as on a cluster's node
        return
    rows = Git(original).paths("ls-files", "-t", "--stage", "-z")
    entries = {row.partition("\t")[2]: row[2:] for row in rows if row.startswith("S")}
    absent = {path: row for path, row in entries.items() if not os.path.lexists(original / path)}
    git.set_index_entries(absent.values())
    git.update_index(absent, "--skip-worktree")


def reveal_present(git: Git) -> None:
    """Have git look again at each skipped file that has been written since."""
    present = (path for path in skipped(git) if os.path.lexists(git.cwd / path))
    git.update_index(present, "--no-skip-worktree")
