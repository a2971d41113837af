"""For `kanban` when an agent runs it: there, a worktree may cover the user's checkout."""

import os
from pathlib import Path

COVERED, COVER = "KANBAN_CHECKOUT", "KANBAN_WORKTREE"


def is_checkout_covered() -> bool:
    return COVERED in os.environ


def real(path: Path) -> Path:
    """The name by which every process, also outside the sandbox, finds the same file."""
    if is_checkout_covered() and path.is_relative_to(os.environ[COVERED]):
        return os.environ[COVER] / path.relative_to(os.environ[COVERED])
    return path
