"""Moving a run onto the user's branch as it is now, to be proved again there."""

from pathlib import Path
from typing import Annotated

from msgspec.structs import replace

from kanban.core import commands
from kanban.core.errors import Refused
from kanban.core.model.events import BaseMoved
from kanban.core.model.run import Run
from kanban.core.model.source import Source, Update
from kanban.core.workflow import pull_request
from kanban.engine import spawn
from kanban.engine.delivery import chaining
from kanban.engine.delivery.pushing import PullBranch
from kanban.engine.results import landing
from kanban.operations import changes
from kanban.operations.arguments import Arg, OfRun
from kanban.operations.caller import Caller
from kanban.store import journal, run_files
from kanban.store.layout import RunDir
from kanban.workspace import advancing, landed, rebasing, snapshot
from kanban.workspace.git import Git, own_git_dir


class Updating(OfRun):
    onto: Annotated[
        str | None, Arg("What to merge. Default: the branch that it started from.", "REF")
    ] = None


def update(caller: Caller, request: Updating) -> RunDir:
    """Merge your branch as it is now into a run, and prove the run again."""
    directory = caller.index.find(request.run)
    with caller.locked(directory):
        run = journal.load(directory)
        if not run.is_awaiting():
            commands.require_updatable(run)
        if not caller.may("gates"):
            commands.refuse_passing_gates(run, None)
        onto = _new_base(directory, run, request.onto)
        run = (_stop_waiting if run.is_awaiting() else move_base)(caller, directory, run, onto)
    spawn.ensure_driver(directory, run)
    return directory


def move_base(caller: Caller, directory: RunDir, run: Run, onto: Source) -> Run:
    """Call it under the run's lock, and then see that the run has a driver."""
    assert run.source and run.tip and run.branch
    repository, by = run_files.repository(directory, run), caller.name()
    git = repository.git
    source, tip = rebasing.as_the_user_left_it(
        git, run.source, run.branch, run.tip, onto.head or onto.base
    )
    moved, conflict = BaseMoved(source, run.branch, tip), None
    start = landed.work_start(git, replace(run, source=source), onto.base)
    if rebasing.have_same_files(git, source.base, onto.base):
        moved.source = replace(source, head=onto.head, branch=onto.branch)
    elif (carried := landed.carry_work(git, start, tip, onto.base, onto.base)).conflicts:
        repository.keep("update", carried.start)
        conflict = Update(onto, carried.start)
    else:
        git.sync_changes(tip, carried.tree)
        commit = landing.commit_merge(repository, replace(run, tip=tip), onto, carried.tree)
        repository.keep("merge", commit)
        moved = BaseMoved(onto, repository.free_branch(run.branch, tip)[0], commit)
    with changes.transaction(caller, directory) as draft:
        commands.update(draft, moved, conflict, by)
    # Only now, or a kill could leave a run that has passed with an unproved commit on its branch.
    repository.catch_up(moved.branch, moved.tip)
    return draft.run


def _stop_waiting(caller: Caller, directory: RunDir, run: Run, onto: Source) -> Run:
    """It begins there, and no longer comes after another run."""
    events = chaining.begin_at(directory, run, onto, after=None)
    with changes.transaction(caller, directory) as draft:
        for event in events:
            draft.emit(event)
    return draft.run


def _new_base(directory: RunDir, run: Run, ref: str | None) -> Source:
    """Uncommitted work is included only if the run began with it or changes the same files."""
    assert run.source and run.tip
    source, git = run.source, run_files.repository(directory, run).git
    if not (root := Path(source.root)).is_dir():
        raise Refused("folder_missing.workspace", root=root)
    if not source.git_dir:
        if ref:
            raise Refused("no_repository", root=root)
        base = snapshot.retake(root, directory.private_repository, directory.excludes, source.base)
        return replace(source, base=base)
    if not ref and run.pull_request and pull_request.is_followed(run):
        ref = PullBranch(directory, run, run.pull_request).fetch_base()
    if not (ref or run.awaits) and (earlier_result := chaining.base_for_update(directory, run)):
        return earlier_result
    usual = f"refs/heads/{source.branch}" if source.branch else "HEAD"
    own_dir = own_git_dir(root)
    with advancing.between_landings(root, own_dir, Path(source.git_dir)):
        if not (ref or source.branch or Git(root).commit_at("HEAD")):  # there is no commit yet
            base = snapshot.retake(root, own_dir, directory.excludes, source.head or "")
            return replace(source, base=base, was_dirty=True)
        commit, branch = rebasing.resolve(root, ref or usual)
        committed = rebasing.at_commit(source, git, commit, branch or source.branch)
        # Once it has been applied, the uncommitted work is the run's own.
        if ref or run.applied or rebasing.resolve(root, "HEAD") != (commit, branch):
            return committed
        base = snapshot.retake(root, own_dir, directory.excludes, commit)
    dirty = git.changed_paths(commit, base)
    relevant = git.changed_paths(source.base, run.tip)
    if dirty.isdisjoint(relevant.union(rebasing.uncommitted_files(git, source))):
        return committed
    return replace(committed, base=base, was_dirty=True)
