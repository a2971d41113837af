"""Removing old runs with their refs. The only thing in kanban that destroys work."""

from contextlib import suppress
from typing import Annotated

from kanban.core import status
from kanban.core.errors import KanbanError
from kanban.core.model.record import Record
from kanban.core.model.run import Run
from kanban.core.text import parse_duration
from kanban.core.workflow import candidates
from kanban.engine import creation, transactions
from kanban.engine.delivery import standings
from kanban.engine.delivery.pushing import PullBranch
from kanban.operations.arguments import Arg, Request
from kanban.operations.caller import Caller
from kanban.runners import baselines, trying
from kanban.runners.protocol import RUNNERS, runner_named
from kanban.store import admission_file, journal, run_files
from kanban.store.index import Index
from kanban.store.layout import RunDir
from kanban.system import clock, files, locks, log
from kanban.workspace.installs import Installs


class Candidate(Record):
    run_id: str
    label: str
    status: str
    refs: list[str]
    spared: str | None  # why it stays


class Pruned(Record):
    removed: list[Candidate]
    would_remove: list[Candidate]
    spared: list[Candidate]
    installs: int = 0  # the cached results of `install` that went, or would go
    baselines: int = 0  # the same for cached baselines


class Pruning(Request):
    runs: Annotated[
        list[str],
        Arg("The runs to remove. Default: all that are old enough.", "RUN", positional=True),
    ] = []
    older_than: Annotated[str, Arg("Only runs that have not changed for this long.", "TIME")] = (
        "30d"
    )
    force: Annotated[bool, Arg("Also remove work that was never applied.")] = False
    confirm: Annotated[bool, Arg("Without it, nothing is removed.", only=("http",))] = False


def prune(caller: Caller, request: Pruning) -> Pruned:
    """Show which runs would be removed or, with `confirm`, remove them."""
    surveyed = survey(caller.index, request)
    return carry_out(caller, surveyed, request.force) if request.confirm else surveyed


def survey(index: Index, request: Pruning) -> Pruned:
    """The runs named or, with none, those that are old enough and the caches."""
    limit = clock.now().timestamp() - parse_duration(request.older_than)
    if request.runs:
        chosen = list({found.id: found for found in map(index.find, request.runs)}.values())
    else:
        old = (index.directory(row.id) for row in index.all() if row.created < limit)
        chosen = [directory for directory in old if _last_change(directory) < limit]
    found = [_consider(directory, request.force) for directory in chosen]
    theirs = (c for each in found if not each.spared for c in _candidates(index, each.run_id))
    named = {each.run_id for each in found}
    found += [_consider(each, request.force) for each in list(theirs) if each.id not in named]
    surveyed = Pruned([], [c for c in found if not c.spared], [c for c in found if c.spared])
    if not request.runs:
        surveyed.installs = len(Installs(index.runs_dir).entries())
        surveyed.baselines = len(baselines.entries(index.runs_dir))
    return surveyed


def carry_out(caller: Caller, surveyed: Pruned, force: bool) -> Pruned:
    caller.person()
    index = caller.index
    found = [remove(index.directory(each.run_id), force) for each in surveyed.would_remove]
    # Remove what a killed submit or prune left behind, once it is too old to be in use.
    for left in (*creation.stagings_in(index.runs_dir), *index.runs_dir.glob(".old-run_*")):
        with log.logged(f"Removing {left}", OSError):
            if left.stat().st_ctime < clock.now().timestamp() - 86400:
                files.remove_tree(left)
    trying.remove_abandoned(index.runs_dir)
    spared = [*surveyed.spared, *(each for each in found if each.spared)]
    installs = Installs(index.runs_dir).clear() if surveyed.installs else 0
    cleared = baselines.clear(index.runs_dir) if surveyed.baselines else 0
    return Pruned([each for each in found if not each.spared], [], spared, installs, cleared)


def remove(directory: RunDir, force: bool) -> Candidate:
    """Looks again under the lock: the run may have moved on since the survey."""
    with locks.locked(directory.path):
        candidate = _consider(directory, force)
        if candidate.spared:
            return candidate
        for name in RUNNERS:  # a damaged run cannot say which it used
            runner_named(name).close(directory)
        run = journal.load(directory) if candidate.refs else None
        # First, so that a run which cannot be removed keeps its branch.
        old = RunDir(directory.path.rename(directory.path.with_name(f".old-{directory.id}")))
        try:
            if run:
                repository = run_files.repository(old, run)
                repository.delete_refs(candidate.refs)
                repository.forget_worktrees(directory.worktrees)
        except KanbanError:
            old.path.rename(directory.path)
            raise
        files.remove_tree(old.path)
    if admission_file.entry(directory.path.parent, directory.id):
        with transactions.admission_lock(directory.path.parent) as shared:
            transactions.withdraw(shared, directory.id)
    return candidate


def _candidates(index: Index, run_id: str) -> list[RunDir]:
    """The runs of a `--best-of` run's candidates, which go with it."""
    with suppress(journal.LoadFailed):
        tasks = candidates.of(journal.load(index.directory(run_id)))
        run_ids = {attempt.child for task in tasks for attempt in task.attempts if attempt.child}
        return [each for each in map(index.directory, sorted(run_ids)) if each.path.is_dir()]
    return []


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
    if status.is_busy(run) or run.running():
        candidate.spared = "it has not ended: stop it first"
    elif _is_awaited(directory, run):
        candidate.spared = "its parent has not taken its result yet"
    elif status.is_active(run) and not force:
        candidate.spared = "it waits for you (--force)"
    elif run.source:
        try:
            refs = run_files.repository(directory, run).refs()
            candidate.refs = [name for name, is_users in refs.items() if not is_users]
            unapplied = _has_unapplied_work(directory, run)
        except KanbanError:
            unapplied = run.applied != run.tip  # its repository is gone, or has moved
        if unapplied and not force:
            candidate.spared = "it holds work that was never applied or merged (--force)"
    return candidate


def _is_awaited(directory: RunDir, run: Run) -> bool:
    with suppress(journal.LoadFailed):
        waiting = journal.load(directory.beside(run.parent.run_id)).running() if run.parent else []
        return any(task.attempts[-1].child == run.run_id for task in waiting)
    return False


def _has_unapplied_work(directory: RunDir, run: Run) -> bool:
    assert run.source and run.tip
    if run.is_candidate:
        return False  # its parent keeps what it made, unless the user skipped it
    if run.best_of and not candidates.chosen(run):
        return any(map(candidates.has_work, candidates.of(run)))
    unfinished = (task for task in run.tasks.values() if not task.result)
    if any(ending.edits for task in unfinished for ending in task.endings):
        return True
    if any(directory.path.glob("worker*/*/**/worktree")):
        return True
    taken = run.tip in (run.source.base, run.applied) or (run.parent and status.succeeded(run))
    if taken or run.stack:
        return False
    # Work that was reverted is still in the branch's history. Work that was reset is not.
    standing = standings.of([run]).get(run.run_id)
    if standing and (standing.state == "landed" or standing.was_reverted):
        return False
    pull = run.pull_request
    if pull and pull.url and PullBranch(directory, run, pull).has_tip(pull.head):
        return False
    return not run_files.repository(directory, run).is_merged(run.tip)
