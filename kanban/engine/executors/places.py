"""Where an attempt works: its directory and its worktree."""

from pathlib import Path

from msgspec.structs import replace

from kanban.core.model.attempt import Attempt
from kanban.core.model.run import Run
from kanban.core.model.task import Task
from kanban.store import run_files
from kanban.store.layout import RunDir
from kanban.system import durable
from kanban.workspace.worktree import Checkout


def make_directory(directory: RunDir, task: Task) -> Path:
    """The directory of the running attempt, with the previous one's moved out of the way."""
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


def workspace_in(checkout: Checkout | None, run: Run) -> Path:
    """The workspace, which may be a folder of its repository, as an attempt sees it."""
    workspace = Path(run.workspace_path)
    return checkout.path / workspace.relative_to(checkout.original) if checkout else workspace


def checkout(
    directory: RunDir,
    run: Run,
    attempt: Attempt,
    path: Path,
    left: str | None = None,
    fresh: bool = False,
) -> Checkout | None:
    """What the worktree at `path` is to hold. None for a run in place."""
    if not (run.source and attempt.start):
        return None
    directory.worktrees.mkdir(exist_ok=True)
    plain = holding(directory, run, attempt.start, path)
    return replace(plain, carried=attempt.carried, left=left, fresh=fresh)


def holding(directory: RunDir, run: Run, commit: str, path: Path) -> Checkout:
    assert run.source
    return Checkout(
        path=str(path),
        repository=str(run_files.repository(directory, run).git_dir),
        original=run.source.root,
        excludes=str(directory.excludes),
        commit=commit,
        copied=run.source.copied,
        has_submodules=run.source.has_submodules,
        is_sparse=run.source.is_sparse,
    )
