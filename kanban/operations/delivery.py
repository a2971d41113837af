"""Getting a run's changes into the user's working tree."""

from typing import Annotated, NamedTuple

from kanban.core import status
from kanban.core.errors import Refused
from kanban.engine.delivery import chaining
from kanban.engine.results.applying import write_into_workspace
from kanban.operations.arguments import Arg, OfRun
from kanban.operations.caller import Caller
from kanban.operations.table import NOT_MCP
from kanban.store import journal, run_files
from kanban.store.layout import RunDir


class Applying(OfRun):
    force: Annotated[bool, Arg("Apply it even if the run has not passed.", only=NOT_MCP)] = False
    commit: Annotated[str | None, Arg("Refuse if the run is at another commit.", "SHA")] = None
    markers: Annotated[bool, Arg("Write conflict markers instead of refusing.", only=NOT_MCP)] = (
        False
    )


class Applied(NamedTuple):
    directory: RunDir
    paths: list[str]  # that changed
    conflicts: list[str]


def apply(caller: Caller, request: Applying) -> Applied:
    """Write a run's changes into your working tree, keeping your own edits. All or nothing."""
    directory, commit = caller.index.find(request.run), request.commit
    with caller.locked(directory):
        run = journal.load(directory)
        run_files.repository(directory, run)
        if run.parent:
            raise Refused("child.apply", parent=run.parent.run_id)
        if commit and not (len(commit) >= 4 and (run.tip or "").startswith(commit.lower())):
            raise Refused("changed.run")
        if not (request.force or status.succeeded(run)):
            raise Refused("not_passed", status=run.status, run=run.run_id)
        if not request.force:
            chaining.require_earlier_work(directory, run)
        unlanded = [
            t.id for t in run.tasks.values() if not t.result and any(e.edits for e in t.endings)
        ]
        if unlanded and run.source and run.tip == run.source.base:
            raise Refused("nothing_landed", run=run.run_id, task=unlanded[0])
        written = write_into_workspace(directory, run, request.markers)
        return Applied(directory, written.paths, written.conflicts)
