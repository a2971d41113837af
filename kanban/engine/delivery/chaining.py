"""A run that starts from another's result: watching that run, and moving onto its work."""

from pathlib import Path

from msgspec.structs import replace

from kanban.core import status
from kanban.core.errors import Refused
from kanban.core.model.events import AfterChanged, BaseMoved, Event
from kanban.core.model.run import AfterState, Run
from kanban.core.model.source import Source
from kanban.core.status import Standing
from kanban.engine.delivery import standings
from kanban.store import journal, run_files
from kanban.store.layout import RunDir
from kanban.workspace import rebasing
from kanban.workspace.git import Git


def look(directory: RunDir, run: Run) -> AfterState:
    """How the run that this one comes after is doing."""
    earlier = _earlier(directory, run)
    return status.as_awaited(earlier) if earlier else "gone"


def begin(directory: RunDir, run: Run) -> list[Event]:
    """Move the run's branch onto the earlier run's result, unless that is no longer a pass."""
    earlier = _earlier(directory, run)
    if not (run.source and earlier and status.succeeded(earlier)):
        return []
    standing = standings.of([earlier]).get(earlier.run_id)
    source = _on_result(directory, run, earlier)
    if _is_on_its_branch(earlier, standing):
        root, branch = Path(source.root), source.branch
        head, _ = rebasing.resolve(root, f"refs/heads/{branch}" if branch else "HEAD")
        source = rebasing.at_commit(run.source, Git(root), head, branch)
    return begin_at(directory, run, source, run.after)


def begin_at(directory: RunDir, run: Run, source: Source, after: str | None) -> list[Event]:
    """The branch moves before the events are recorded."""
    assert run.branch and run.tip
    repository = run_files.repository(directory, run)
    repository.keep("base", source.base)
    branch = repository.move_branch(run.branch, run.tip, source.base)
    return [BaseMoved(source, branch, source.base), AfterChanged(after, None)]


def require_earlier_work(directory: RunDir, run: Run) -> None:
    """Refuse to apply a run's changes before those of the run that it builds on."""
    if earlier := _needed_first(directory, run):
        raise Refused("builds_on", run=earlier.run_id)


def base_for_update(directory: RunDir, run: Run) -> Source | None:
    """The earlier run's result, as long as the user's branch does not have that work."""
    if not (earlier := _needed_first(directory, run)):
        return None
    if not status.succeeded(earlier):
        raise Refused("cannot_update.after_unfinished", run=earlier.run_id)
    standing = standings.of([earlier]).get(earlier.run_id)
    if standing and standing.has_moved:
        raise Refused("cannot_update.after_outdated", run=earlier.run_id)
    return _on_result(directory, run, earlier)


def _needed_first(directory: RunDir, run: Run) -> Run | None:
    """The run that this one builds on, unless the user has its work or has removed it."""
    earlier = _earlier(directory, run)
    if not (earlier and earlier.source) or earlier.tip in (earlier.source.base, earlier.applied):
        return None
    standing = standings.of([earlier]).get(earlier.run_id)
    return None if _is_on_its_branch(earlier, standing) else earlier


def _earlier(directory: RunDir, run: Run) -> Run | None:
    try:
        return journal.load(directory.beside(run.after)) if run.after else None
    except journal.LoadFailed:
        return None


def _is_on_its_branch(run: Run, standing: Standing | None) -> bool:
    return bool(run.source and standing == Standing("landed", run.source.branch))


def _on_result(directory: RunDir, run: Run, earlier: Run) -> Source:
    assert run.source and earlier.source and earlier.tip
    git, theirs = run_files.repository(directory, run).git, earlier.source
    source = rebasing.at_commit(run.source, git, earlier.tip, theirs.branch)
    was_dirty = source.was_dirty or theirs.was_dirty
    return replace(source, head=rebasing.head_of(git, theirs), was_dirty=was_dirty)
