"""Getting a run's changes out: as a diff, or into the working tree."""

from pathlib import Path

from kanban.core import commands, status
from kanban.core.errors import Refused
from kanban.core.model.events import RunApplied
from kanban.core.model.run import Run
from kanban.store import journal, run_files
from kanban.store.layout import RunDir
from kanban.system import locks
from kanban.workspace import apply as applying
from kanban.workspace import snapshot


def span(directory: RunDir, run: Run, task_id: str | None = None) -> tuple[str, str]:
    """The commits before and after the run, or a task; for a failed one, its last attempt."""
    run_files.repository(directory, run)
    assert run.source and run.tip
    if task_id is None:
        return run.source.base, run.tip
    task = commands.find_task(run, task_id)
    if not task.is_work:
        return run.tip, run.tip
    saved = [ending.edits for ending in task.endings if ending.edits]
    commit = task.result.commit if task.result else saved[-1] if saved else None
    return (f"{commit}^", commit) if commit else (run.tip, run.tip)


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


def write_into_workspace(directory: RunDir, run: Run) -> tuple[Run, list[str]]:
    assert run.source and run.tip
    root, repository = Path(run.source.root), run_files.repository(directory, run)
    if not root.is_dir():
        raise Refused("folder_missing", f"{root} no longer exists.")
    git_dir = snapshot.own_git_dir(root) if run.source.git_dir else repository.git_dir
    commits = run.source.base, run.applied, run.tip
    try:
        with locks.locked(root):  # two runs may pass at the same moment
            paths = applying.apply(repository, root, git_dir, directory.excludes, commits)
    except Refused as error:
        way_out = f"Settle that and apply again, or see: kanban diff {run.run_id}"
        raise Refused(error.code, f"{error.message} {way_out}") from None
    return journal.record(directory, RunApplied(run.tip)), paths
