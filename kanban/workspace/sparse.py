"""Leaving out of a worktree what the user's sparse checkout leaves out.

A partial clone does not have those files at all. The user's patterns are not used, as they would
also hide what the run adds outside them.
"""

import os
from pathlib import Path

from kanban.workspace.git import Git


def is_used(git: Git) -> bool:
    return any(row.startswith("S") for row in git.paths("ls-files", "-t", "-z"))


def start_index(git: Git, original: Path) -> None:
    """Put those files in a new index. A checkout then skips each, unless the run has changed it."""
    if not (original / ".git").exists():  # as on a cluster's node
        return
    rows = Git(original).paths("ls-files", "-t", "--stage", "-z")
    skipped = {row.partition("\t")[2]: row[2:] for row in rows if row.startswith("S")}
    absent = {path: row for path, row in skipped.items() if not os.path.lexists(original / path)}
    git("update-index", "-z", "--index-info", data="\0".join(absent.values()))
    git("update-index", "--skip-worktree", "-z", "--stdin", data="\0".join(absent))


def reveal_present(git: Git) -> None:
    """Have git look again at each skipped file that has been written since."""
    skipped = (row[2:] for row in git.paths("ls-files", "-t", "-z") if row.startswith("S"))
    if present := "\0".join(path for path in skipped if os.path.lexists(git.cwd / path)):
        git("update-index", "--no-skip-worktree", "-z", "--stdin", data=present)
