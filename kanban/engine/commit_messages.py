"""The commits that `land` makes of a run: their trees and their messages."""

from kanban.core.model.run import Run
from kanban.store.layout import RunDir
from kanban.workspace.committing import Piece


def pieces(
    directory: RunDir, run: Run, parent: str | None, tree: str, per_task: bool
) -> list[Piece]:
    """They go on `parent`, and the last one's tree is `tree`."""
    return [Piece(tree, f"{run.label}\n")]
