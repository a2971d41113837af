"""The texts and commits of a run, which its state only points to."""

from functools import lru_cache
from pathlib import Path

import msgspec

from kanban.core import replies
from kanban.core.errors import KanbanError, Refused
from kanban.core.model import Run, Task
from kanban.core.plan import Plan
from kanban.runners import job
from kanban.store.layout import RunDir
from kanban.system import files
from kanban.workspace.repository import Repository

MANUAL_RESULT = "manual_result.md"
VERDICT = "verdict.json"


def task_text(directory: RunDir) -> str:
    return directory.task_text.read_text(encoding="utf-8").strip()


def current_plan(directory: RunDir, run: Run) -> Plan:
    if not directory.plan.exists() or run.stage == "plan":
        raise Refused("no_plan", f"There is no plan yet: the run is {run.status}.")
    return plan(directory)


def plan(directory: RunDir) -> Plan:
    try:
        return _plan(directory.plan, directory.plan.stat().st_ctime_ns)
    except (OSError, msgspec.DecodeError) as error:
        raise KanbanError("plan_unreadable", f"{directory.plan} cannot be read: {error}") from None


@lru_cache(maxsize=4)
def _plan(path: Path, version: int) -> Plan:
    return msgspec.json.decode(path.read_bytes(), type=Plan)


def answer(directory: RunDir, task: Task) -> str:
    return files.head(directory.attempt(task) / job.ANSWER, replies.MAX_REPLY)


def summary(directory: RunDir, task: Task) -> str:
    """A completed worker's whole account of its task."""
    if task.original_status:
        return files.head(directory.attempt(task) / MANUAL_RESULT, replies.MAX_REPLY).strip()
    return replies.read_report(answer(directory, task)).summary


def verdict(directory: RunDir, judge: Task) -> replies.Verdict | None:
    return files.read_json(directory.attempt(judge) / VERDICT, replies.Verdict)


def repository(directory: RunDir, run: Run) -> Repository:
    if not run.source:
        raise Refused(
            "in_place", "This run edited the workspace directly (--in-place), so it has no commits."
        )
    git_dir = Path(run.source.git_dir or directory.private_repository)
    if not git_dir.is_dir():
        message = (
            f"The run's commits were in {git_dir}, which has been moved or removed: put it back."
        )
        raise Refused("repository_missing", message)
    return Repository(git_dir, run.run_id, directory.merging)
