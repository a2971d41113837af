"""Removing old runs with their refs. The only thing in kanban that destroys work."""

from datetime import timedelta

from kanban.core import status
from kanban.core.errors import KanbanError
from kanban.core.model import Record, Run
from kanban.engine import records
from kanban.store import journal
from kanban.store.index import Index
from kanban.store.layout import RunDir
from kanban.system import files, posix
from kanban.workspace import worktree


class Candidate(Record):
    run_id: str
    label: str
    status: str
    refs: list[str]
    spared: str | None  # why it stays


def survey(index: Index, run_ids: list[str], older_than: float, force: bool) -> list[Candidate]:
    """The runs named or, with none, those that have not changed for `older_than` seconds."""
    if run_ids:
        directories = {found.id: found for found in map(index.find, run_ids)}
        return [_consider(directory, force) for directory in directories.values()]
    limit = journal.now() - timedelta(seconds=older_than)
    old = (index.directory(row.id) for row in index.all() if row.created < limit.timestamp())
    return [_consider(each, force) for each in old if _last_change(each) < limit.timestamp()]


def remove(directory: RunDir, force: bool) -> Candidate:
    """Looks again under the lock: the run may have moved on since the survey."""
    with posix.locked(directory.path):
        candidate = _consider(directory, force)
        if candidate.spared:
            return candidate
        if candidate.refs:
            repository = records.repository(directory, journal.load(directory))
            worktree.remove_all(repository.git_dir, directory.worktrees)
            repository.delete_refs(candidate.refs)
        files.remove_tree(directory.path.rename(directory.path.with_name(f".old-{directory.id}")))
    return candidate


def _last_change(directory: RunDir) -> float:
    try:
        return journal.load(directory).updated_at.timestamp()
    except journal.LoadFailed:
        return directory.path.stat().st_mtime


def _consider(directory: RunDir, force: bool) -> Candidate:
    try:
        run = journal.load(directory)
    except journal.LoadFailed:
        spared = None if force else "it cannot be loaded, so its work is unknown (--force)"
        return Candidate(directory.id, "", "load_failed", [], spared)
    candidate = Candidate(run.run_id, run.label, run.status, [], None)
    if run.status in status.BUSY:
        candidate.spared = "it has not ended: stop it first"
    elif status.is_active(run) and not force:
        candidate.spared = "it waits for you (--force)"
    elif run.source:
        try:
            refs = records.repository(directory, run).refs()
            candidate.refs = [name for name, is_users in refs.items() if not is_users]
            unapplied = _has_unapplied_work(directory, run)
        except KanbanError:
            unapplied = run.applied != run.tip  # its repository is gone, or has moved
        if unapplied and not force:
            candidate.spared = "it holds work that was never applied or merged (--force)"
    return candidate


def _has_unapplied_work(directory: RunDir, run: Run) -> bool:
    assert run.source and run.tip
    unfinished = (task for task in run.tasks.values() if not task.result)
    if any(ending.edits for task in unfinished for ending in task.endings):
        return True
    if any(directory.path.glob("worker*/*/**/worktree")):
        return True
    taken = run.tip in (run.source.base, run.applied)
    return not (taken or records.repository(directory, run).is_merged(run.tip))
