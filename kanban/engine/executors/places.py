"""Where an attempt works: its directory and its worktree."""

from pathlib import Path

from kanban.core.model.run import Attempt, Run, Task
from kanban.runners.protocol import runner_named
from kanban.store import run_files
from kanban.store.layout import RunDir
from kanban.system import durable
from kanban.workspace.worktree import Checkout


def make_directory(directory: RunDir, task: Task) -> Path:
    """The directory of the running attempt, with its forerunner's moved out of the way."""
    attempt_dir, number = directory.latest_attempt(task), task.attempts[-1].number
    if directory.has_directory(task, number):
        return attempt_dir
    earlier_attempt = directory.earlier_attempt(task, number - 1)
    if number > 1 and not earlier_attempt.exists():
        earlier_attempt.parent.mkdir(parents=True, exist_ok=True)
        attempt_dir.mkdir(parents=True, exist_ok=True)  # someone may have removed it
        attempt_dir.rename(earlier_attempt)
        durable.sync(durable.folders_between(directory.path, earlier_attempt))
    (attempt_dir / "artifacts").mkdir(parents=True, exist_ok=True)
    durable.sync(durable.folders_between(directory.path, attempt_dir))
    return attempt_dir


def place_in(copy: Checkout | None, run: Run) -> Path:
    """The workspace, which may be a folder of its repository, as an attempt sees it."""
    workspace = Path(run.workspace_path)
    return copy.path / workspace.relative_to(copy.original) if copy else workspace


def checkout(
    directory: RunDir, run: Run, task: Task, attempt: Attempt | None = None
) -> Checkout | None:
    attempt = attempt or task.attempts[-1]
    if not (run.source and attempt.start):
        return None
    directory.worktrees.mkdir(exist_ok=True)
    path, is_check = directory.worktree(attempt.slot), task.kind == "check"
    first, is_remote = None, not runner_named(run.settings.runner).is_local
    if is_check:  # one that no agent has written to, so that they see only the commit
        first = next(each for each in run.current_tasks() if each.stage == task.stage)
        # The next check may be on another node, which must not have an earlier round's files.
        path = path.with_name(f"checks-{first.id if is_remote else task.stage}")
    elif attempt.lease:  # never used again, as its worker cannot be made to stop writing
        path = path.with_name(f"claim-{attempt.serial}")
    return Checkout(
        path=str(path),
        repository=str(run_files.repository(directory, run).git_dir),
        original=run.source.root,
        excludes=str(directory.excludes),
        commit=attempt.start,
        carried=attempt.carried,
        left=None if is_check or is_remote or attempt.lease else _left_in_slot(run, attempt.slot),
        copied=run.source.copied,
        has_submodules=run.source.has_submodules,
        fresh=task is first,
    )


def _left_in_slot(run: Run, slot: int) -> str | None:
    tasks = (task for task in run.tasks.values() if task.kind != "permit")
    attempts = (each for task in tasks for each in task.attempts if each.slot == slot)
    ended = (each for each in attempts if each.ending and each.lane and each.has_keeper)
    last = max(ended, key=lambda each: each.serial, default=None)
    return last.ending.left if last and last.ending else None
