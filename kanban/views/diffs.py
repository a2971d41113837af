"""Which commits a run's or a task's changes lie between."""

from kanban.core import commands
from kanban.core.model.run import Run
from kanban.store import run_files
from kanban.store.layout import RunDir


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
    if task.result and task.result.candidate:
        commit = task.result.candidate.commit
    return (f"{commit}^", commit) if commit else (run.tip, run.tip)
