"""Writing a run's changes into the user's working tree, and recording that."""

from pathlib import Path
from typing import NamedTuple

from kanban.core import status
from kanban.core.errors import Refused
from kanban.core.messages import Message, say
from kanban.core.model.events import RunApplied
from kanban.core.model.run import Run
from kanban.store import journal, run_files
from kanban.store.layout import RunDir
from kanban.system import locks
from kanban.workspace import apply
from kanban.workspace.git import Git, own_git_dir


class Written(NamedTuple):
    run: Run
    paths: list[str]
    conflicts: list[str]


def write_into_workspace(directory: RunDir, run: Run, markers: bool = False) -> Written:
    assert run.source and run.tip
    root, repository = Path(run.source.root), run_files.repository(directory, run)
    if not root.is_dir():
        raise Refused("folder_missing.workspace", root=root)
    git_dir = own_git_dir(root) if run.source.git_dir else repository.git_dir
    commits = run.source.base, run.applied, run.tip
    try:
        with locks.locked(root):  # two runs may pass at the same moment
            found = apply.apply(repository, root, git_dir, directory.excludes, commits, markers)
    except apply.Conflict as error:
        raise Refused(error.code, _ways_out(run, root, error)) from None
    except Refused as error:
        raise Refused(error.code, say("problem.apply_again", error=error, run=run.run_id)) from None
    return Written(journal.record(directory, RunApplied(run.tip)), *found)


def _ways_out(run: Run, root: Path, error: Refused) -> Message:
    """`update` needs a run that has ended, and would take applied work for the user's own."""
    assert run.source
    if run.applied or not status.succeeded(run):
        flags = "--markers" if status.succeeded(run) else "--markers --force"
        return say("problem.apply_markers", error=error, run=run.run_id, flags=flags)
    branch = run.source.branch
    is_elsewhere = branch and Git(root)("branch", "--show-current") != branch
    flags = " --onto HEAD" if is_elsewhere else ""
    return say("problem.apply_update", error=error, run=run.run_id, flags=flags)
