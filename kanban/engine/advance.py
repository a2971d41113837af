"""The one routine that moves a run forward, whoever calls it."""

from pathlib import Path

from kanban.core import status
from kanban.core.errors import KanbanError
from kanban.core.model.events import ApplyFailed, WorktreesRemoved
from kanban.core.model.run import Run, Task
from kanban.core.scheduling.admission import Admission
from kanban.core.text import storable
from kanban.engine import transactions
from kanban.engine.executors import child_run, external_gate, pull
from kanban.engine.executors.local import ensure_keeper
from kanban.engine.results import applying
from kanban.engine.results.contracts import Settlement, settle
from kanban.runners import attempt_spec
from kanban.runners.forkserver import Launcher
from kanban.store import journal
from kanban.store.layout import RunDir
from kanban.system import locks
from kanban.workspace import worktree


def advance(directory: RunDir, launcher: Launcher | None, run: Run | None = None) -> Run:
    """Decide and commit, then act, then observe; again while attempts have ended.

    Callers take turns by a lock on the run's directory, which also puts merges in single file.
    The run lock is held only to commit. Every act can be repeated, so a kill may land anywhere.
    With no `launcher` no program is started, which is left to the run's supervisor.
    `run` is what the last call returned, which spares reading it again.
    """
    while True:
        with locks.locked(directory.path):
            run = _decide(directory, run)
            while over := [t for t in run.running() if _see_to(directory, run, t, launcher)]:
                task = min(over, key=lambda task: task.attempts[-1].started_at)
                settlement = settle(
                    directory, run, task, attempt_spec.observation(directory.latest_attempt(task))
                )
                run = _decide(directory, run, settlement)
            if not status.is_busy(run):
                return _finish(directory, run)
        if not (launcher and external_gate.ask_if_due(directory, run)):
            return run


def _see_to(directory: RunDir, run: Run, task: Task, launcher: Launcher | None) -> bool:
    """Do what a running attempt needs. Returns whether it is over, with its outcome on disk."""
    attempt = task.attempts[-1]
    if attempt.lease:
        return pull.is_over(directory, run, task)
    if not launcher:
        return False
    if attempt.child:
        return child_run.ensure_child(directory, run, task)
    return ensure_keeper(directory, run, task, launcher)


def _decide(
    directory: RunDir, known: Run | None = None, settlement: Settlement | None = None
) -> Run:
    with (
        transactions.admission_lock(directory.path.parent, directory.id) as shared,
        transactions.under_admission_lock(shared, directory, known) as draft,
    ):
        if settlement:
            settlement.record(draft, shared.admission)
        if shared.admission.parked:
            _unpark_probed(directory, draft.run, shared.admission)
    return draft.run


def _unpark_probed(directory: RunDir, run: Run, admission: Admission) -> None:
    """An agent that has run for longer than a refusal takes was not refused."""
    from kanban.runners import keeper  # slow to import

    for task in run.running():
        attempt = task.attempts[-1]
        if attempt.lane and attempt.has_keeper and admission.is_probe(attempt):
            patience = run.team.lanes[attempt.lane].patience
            if keeper.agent_seconds(directory.latest_attempt(task)) > patience:
                del admission.parked[attempt.lane]


def _finish(directory: RunDir, run: Run) -> Run:
    if status.should_apply(run):
        try:
            run = applying.write_into_workspace(directory, run)[0]
        except (KanbanError, OSError) as error:
            run = journal.record(directory, ApplyFailed(storable(str(error))))
    if status.should_remove_worktrees(run):
        assert run.source
        for task in run.tasks.values():
            for attempt in (each for each in task.attempts if each.lease):
                pull.keep_late_edits(directory, run, task, attempt)
        git_dir = Path(run.source.git_dir or directory.private_repository)
        worktree.remove_all(git_dir, directory.worktrees)
        run = journal.record(directory, WorktreesRemoved())
    journal.refresh_snapshot(directory, run)
    return run
