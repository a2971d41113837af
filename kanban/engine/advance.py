"""The one routine that moves a run forward, whoever calls it."""

from pathlib import Path

from kanban.core import schedule, status
from kanban.core.errors import KanbanError
from kanban.core.events import ApplyFailed, WorktreesRemoved
from kanban.core.model import Run
from kanban.core.text import storable
from kanban.engine import delivery, waking
from kanban.engine.launch import ensure_keeper
from kanban.engine.settle import Settlement, settle
from kanban.runners import job, keeper
from kanban.runners.launcher import Launcher
from kanban.store import admissions, journal
from kanban.store.layout import RunDir
from kanban.system import posix
from kanban.workspace import worktree


def advance(directory: RunDir, launcher: Launcher) -> Run:
    """Decide and commit, then act, then observe; again while attempts have ended.

    Callers take turns by a lock on the run's directory, which also puts merges in single file.
    The run lock is held only to commit. Every act can be repeated, so a kill may land anywhere.
    """
    with posix.locked(directory.path):
        run, invited = _decide(directory)
        while True:
            over = [task for task in run.running() if ensure_keeper(directory, run, task, launcher)]
            waking.invite(directory.path.parent, invited - {run.run_id})
            if not over:
                return run if status.is_busy(run) else _finish(directory, run)
            task = min(over, key=lambda task: task.attempts[-1].started_at)
            settlement = settle(directory, run, task, job.outcome(directory.home(task)))
            run, invited = _decide(directory, run, settlement)


def _decide(
    directory: RunDir, known: Run | None = None, settlement: Settlement | None = None
) -> tuple[Run, set[str]]:
    """Returns the run as committed, and the other runs that have reason to decide again."""
    runs_dir = directory.path.parent
    with admissions.locked(runs_dir) as ledger, journal.transaction(directory, known) as draft:
        admission = ledger.admission
        health = dict(admission.parked)
        if settlement:
            settlement.record(draft, admission)
        for task in draft.run.running() if admission.parked else ():
            attempt = task.attempts[-1]
            if attempt.lane and admission.is_probe(attempt):
                patience = draft.run.team.lanes[attempt.lane].patience
                if keeper.agent_seconds(directory.home(task)) > patience:  # it was not refused
                    del admission.parked[attempt.lane]
        invited = schedule.decide(draft, admission)
        ledger.save()  # first, so that a crash can only count an attempt too many
    if admission.parked != health:
        invited |= admission.claims.keys()
    elif (is_leaving := directory.id not in admission.claims) or draft.run.blockage:
        # Whatever it waits for, or leaves behind, may belong to a run that nothing drives.
        others = (n for n, c in admission.claims.items() if is_leaving or c.holds or c.has_keys)
        invited |= {name for name in others if waking.is_forsaken(RunDir(runs_dir / name))}
    return draft.run, invited


def _finish(directory: RunDir, run: Run) -> Run:
    if status.should_apply(run):
        try:
            run = delivery.write_into_workspace(directory, run)[0]
        except (KanbanError, OSError) as error:
            run = journal.record(directory, ApplyFailed(storable(str(error))))
    if status.should_remove_worktrees(run):
        assert run.source
        git_dir = Path(run.source.git_dir or directory.private_repository)
        worktree.remove_all(git_dir, directory.worktrees)
        run = journal.record(directory, WorktreesRemoved())
    journal.mend_snapshot(directory, run)
    return run
