"""Getting a run's changes out: as a diff, or into the working tree."""

from kanban.core import status
from kanban.core.errors import Refused
from kanban.engine.results.applying import write_into_workspace
from kanban.store import journal, run_files
from kanban.store.layout import RunDir
from kanban.system import locks


def apply(directory: RunDir, force: bool = False, commit: str | None = None) -> list[str]:
    """Returns the paths that changed. `commit` is the tip that the user has looked at."""
    with locks.locked(directory.path):
        run = journal.load(directory)
        run_files.repository(directory, run)
        if run.parent:
            way_out = f"kanban apply {run.parent.run_id}"
            raise Refused("child", f"A child's work lands on its parent's branch: {way_out}")
        if commit and commit != run.tip:
            raise Refused("changed", "The run has changed since you looked: read it again first.")
        if not (force or status.succeeded(run)):
            raise Refused(
                "not_passed",
                f"The run has not passed: it is {run.status}. To take its changes all the same: "
                f"kanban apply {run.run_id} --force",
            )
        unlanded = [
            t.id for t in run.tasks.values() if not t.result and any(e.edits for e in t.endings)
        ]
        if unlanded and run.source and run.tip == run.source.base:
            raise Refused(
                "nothing_landed",
                f"No task has landed its work. For the edits that were saved: "
                f"kanban diff {run.run_id} {unlanded[0]}",
            )
        return write_into_workspace(directory, run)[1]
