"""Writing a run's changes into the user's working tree, and recording that."""

from pathlib import Path

from kanban.core.errors import Refused
from kanban.core.messages import say
from kanban.core.model.events import RunApplied
from kanban.core.model.run import Run
from kanban.store import journal, run_files
from kanban.store.layout import RunDir
from kanban.system import locks
from kanban.workspace import apply, snapshot


def write_into_workspace(directory: RunDir, run: Run) -> tuple[Run, list[str]]:
    assert run.source and run.tip
    root, repository = Path(run.source.root), run_files.repository(directory, run)
    if not root.is_dir():
        raise Refused("folder_missing.workspace", root=root)
    git_dir = snapshot.own_git_dir(root) if run.source.git_dir else repository.git_dir
    commits = run.source.base, run.applied, run.tip
    try:
        with locks.locked(root):  # two runs may pass at the same moment
            paths = apply.apply(repository, root, git_dir, directory.excludes, commits)
    except Refused as error:
        raise Refused(error.code, say("problem.apply_again", error=error, run=run.run_id)) from None
    return journal.record(directory, RunApplied(run.tip)), paths
