"""The one routine that moves a run forward, whoever calls it."""

from collections.abc import Callable
from pathlib import Path

from kanban.core import status
from kanban.core.errors import KanbanError
from kanban.core.model.events import ApplyFailed, Draft, WorktreesRemoved
from kanban.core.model.run import Run
from kanban.core.scheduling import trials
from kanban.core.scheduling.admission import Admission
from kanban.core.text import storable
from kanban.core.workflow import inbox
from kanban.engine import transactions
from kanban.engine.delivery import chaining
from kanban.engine.executors import preparations
from kanban.engine.executors.table import executor_of
from kanban.engine.results import applying, proving
from kanban.engine.results.contracts import settle
from kanban.locales import explain
from kanban.runners import notes
from kanban.runners.forkserver import Launcher
from kanban.store import journal
from kanban.store.index import shorten_ids
from kanban.store.layout import RunDir
from kanban.system import durable, files, locks, log
from kanban.workspace.repository import Repository

Change = Callable[[Draft, Admission], None]


def advance(directory: RunDir, launcher: Launcher | None, run: Run | None = None) -> Run:
    """Decide and commit, then act, then look at what has ended, until nothing more has.

    Callers take turns by a lock on the run's directory, so merges happen one at a time. Every act
    can be repeated, so the process may be killed anywhere. With no `launcher`, starting programs is
    left to the run's supervisor. `run` is what the last call returned, to save reading it again.
    """
    while True:
        with locks.locked(directory.path):
            run = _decide(directory, run)
            if run.can_begin():
                run = _begin_after(directory, run)
            while change := _drive_tasks(directory, run, launcher):
                run = _decide(directory, run, change)
            if not status.is_busy(run):
                return _finish(directory, run)
            run = _remove_unneeded_worktrees(directory, run)
        polled = (executor_of(task).poll(directory, run, task) for task in run.under_way())
        if not (launcher and any(polled)):
            return run


def _begin_after(directory: RunDir, run: Run) -> Run:
    events = chaining.begin(directory, run)
    with transactions.transaction(directory, run) as draft:
        for event in events:
            draft.emit(event)
    return draft.run


def _drive_tasks(directory: RunDir, run: Run, launcher: Launcher | None) -> Change | None:
    """Returns what to record next: how the oldest finished attempt ended, or a check's trials."""
    over = []
    for task in run.under_way():
        executor = executor_of(task)
        if run.is_ending(task) or (task.attempts and inbox.has_news_for(run, task)):
            executor.stop(directory, run, task)
        if executor.drive(directory, run, task, launcher) and not trials.is_waiting(run, task):
            over.append(task)
    if over:
        oldest = min(over, key=lambda task: task.attempts[-1].started_at)
        return settle(directory, run, oldest).record
    for task in run.running():
        if specs := proving.early_trials(directory, run, task):
            return lambda draft, _: trials.add(draft, specs)
    return None


def _decide(directory: RunDir, known: Run | None = None, change: Change | None = None) -> Run:
    with (
        transactions.admission_lock(directory.path.parent, directory.id) as shared,
        transactions.under_admission_lock(shared, directory, known) as draft,
    ):
        if change:
            change(draft, shared.admission)
        if shared.admission.parked:
            _unpark_probed(directory, draft.run, shared.admission)
    return draft.run


def _unpark_probed(directory: RunDir, run: Run, admission: Admission) -> None:
    """Unpark a lane whose probe has run for longer than a refusal would take."""
    for task in run.running():
        attempt = task.attempts[-1]
        if attempt.lane and admission.is_probe(attempt):
            seconds = notes.agent_seconds(directory.latest_attempt(task))
            if seconds > run.team.lanes[attempt.lane].patience:
                del admission.parked[attempt.lane]


def _finish(directory: RunDir, run: Run) -> Run:
    if status.should_apply(run):
        try:
            chaining.require_earlier_work(directory, run)
            run = applying.write_into_workspace(directory, run)[0]
        except (KanbanError, OSError) as error:
            shorten_ids(error, directory.path.parent)
            run = journal.record(directory, ApplyFailed(storable(explain(error))))
    run = _remove_unneeded_worktrees(directory, run)
    journal.refresh_snapshot(directory, run)
    return run


def _remove_unneeded_worktrees(directory: RunDir, run: Run) -> Run:
    if status.should_remove_worktrees(run):
        assert run.source
        preparations.end(directory)
        for task in run.tasks.values():
            for attempt in task.attempts:
                executor_of(task, attempt).clean_up(directory, run, task, attempt)
        git_dir = Path(run.source.git_dir or directory.private_repository)
        repository = Repository(git_dir, run.run_id, directory.merging)
        repository.clear_locks()
        if run.branch and run.tip and git_dir.is_dir():  # in case `update` was killed
            with log.logged("Moving the run's branch", KanbanError):
                repository.catch_up(run.branch, run.tip)
        repository.forget_worktrees(directory.worktrees)
        files.discard(directory.worktrees)
        durable.sync([directory.path])
        run = journal.record(directory, WorktreesRemoved())
    return run
