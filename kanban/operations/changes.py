"""What the operations that change a run have in common."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from kanban.core.model.events import BaseMoved, BranchMoved, Draft
from kanban.core.model.run import Run
from kanban.engine import spawn, transactions
from kanban.operations.caller import Caller, Restart
from kanban.store import environments, journal, run_files
from kanban.store.layout import RunDir
from kanban.workspace import rebasing


@contextmanager
def changing(caller: Caller, directory: RunDir, restart: Restart | None = None) -> Iterator[Draft]:
    """A transaction under the run's lock, after which the run goes on."""
    with caller.locked(directory), transaction(caller, directory, restart) as draft:
        yield draft
    spawn.ensure_driver(directory, draft.run)


@contextmanager
def transaction(
    caller: Caller, directory: RunDir, restart: Restart | None = None
) -> Iterator[Draft]:
    """If the run is to get the caller's environment, it does so only if nothing was refused."""
    gives_environment = caller.gives_environment(directory, restart)
    with transactions.transaction(directory) as draft:
        yield draft
        if gives_environment:  # before the commit, which lets others start the run
            is_publishing = draft.run.pull_request or draft.run.is_landing
            _record_environment(directory, draft.run, directory if is_publishing else None)


def _record_environment(directory: RunDir, run: Run, tokens_as: RunDir | None) -> None:
    environments.record(directory, tokens_as)
    for child in running_children(directory, run):
        with suppress(journal.LoadFailed):
            _record_environment(child, journal.load(child), directory)


def users_commits(directory: RunDir, run: Run) -> BranchMoved | None:
    """The event to record if the user has committed on top of the run's work."""
    if not (run.branch and run.tip):
        return None
    repository = run_files.repository(directory, run)
    head = repository.commits_added_to(run.branch, run.tip)
    if not head:
        return None
    repository.git.sync_commits(run.tip, head)
    return BranchMoved(run.branch, head)


def users_version(directory: RunDir, run: Run) -> BaseMoved | BranchMoved | None:
    """As `users_commits`, but also after their amend, merge or rebase of the branch."""
    if not (run.source and run.branch and run.tip):
        return None
    git, own = run_files.repository(directory, run).git, run.source.branch
    onto = git.commit_at(f"refs/heads/{own}" if own else "HEAD") or run.source.base
    source, tip = rebasing.as_the_user_left_it(git, run.source, run.branch, run.tip, onto)
    if source != run.source:
        return BaseMoved(source, run.branch, tip, by_agent=True)
    return BranchMoved(run.branch, tip) if tip != run.tip else None


def running_children(directory: RunDir, run: Run) -> list[RunDir]:
    found = [directory.child(task) for task in run.running() if task.kind == "child"]
    return [child for child in found if child.path.is_dir()]
