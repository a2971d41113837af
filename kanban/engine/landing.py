"""Getting a task's edits onto the run's branch, or keeping them where they can be found."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from kanban.core.errors import Refused
from kanban.core.events import BranchMoved
from kanban.core.model import Result, Run, Task
from kanban.core.text import clip, listing, storable
from kanban.engine import records
from kanban.store.layout import RunDir
from kanban.workspace.git import Change

PATCH = "edits.patch"
SUMMARY_IN_STATE = 300
TEST_FILE = re.compile(
    r"(^|/)(tests?|specs?|__tests__)/|(^|/)(test_[^/]*|tests?\.\w+)$|[._-](test|spec)s?\.\w+$|Tests?\.\w+$"
)


class Landed(NamedTuple):
    result: Result
    moved: BranchMoved | None = None


class Conflicted(NamedTuple):
    reason: str
    paths: Sequence[str]
    has_markers: bool = False


def land(directory: RunDir, run: Run, task: Task, tree: str, summary: str) -> Landed | Conflicted:
    """Land the last attempt's edits. The branch moves before that is recorded."""
    repository, attempt = records.repository(directory, run), task.attempts[-1]
    assert attempt.start and run.tip and run.branch
    if attempt.carried and (
        marked := repository.leftover_markers(tree, attempt.start, attempt.carried)
    ):
        return Conflicted(
            f"Conflict markers are left in {listing(marked, 20)}", marked, has_markers=True
        )
    changes = repository.git.changes(attempt.start, tree)
    if not changes:
        return Landed(result_of(summary, changes))
    message = _message(run, task, task.name, summary)
    commit, conflicts = repository.land(tree, attempt.start, run.tip, message)
    if conflicts:
        reason = f"Its edits conflict with work that has landed, in {listing(conflicts, 20)}"
        return Conflicted(reason, conflicts)
    branch = repository.move_branch(run.branch, run.tip, commit)
    return Landed(result_of(summary, changes, commit), BranchMoved(branch, commit))


def land_last_attempt(directory: RunDir, run: Run, task: Task, summary: str) -> Landed:
    """For a task that a person accepts as it is."""
    if not (edits := task.endings[-1].edits):
        return Landed(result_of(summary, [] if run.source else None))
    landed = land(directory, run, task, f"{edits}^{{tree}}", summary)
    if isinstance(landed, Conflicted):
        way_out = f"Have an agent try again: kanban retry {run.run_id} {task.id}"
        raise Refused("conflict", f"Nothing was landed. {landed.reason}. {way_out}")
    return landed


def result_of(summary: str, changes: list[Change] | None, commit: str | None = None) -> Result:
    deleted = [
        storable(c.path) for c in changes or [] if c.status == "D" and TEST_FILE.search(c.path)
    ]
    changed = None if changes is None else len(changes)
    return Result("done", clip(summary, SUMMARY_IN_STATE), commit, changed, tuple(deleted[:50]))


def set_aside(directory: RunDir, run: Run, task: Task, tree: str) -> str | None:
    """Keep edits that did not land under a ref, and as a patch beside the logs."""
    repository, attempt = records.repository(directory, run), task.attempts[-1]
    assert attempt.start
    if not repository.git.changes(attempt.start, tree):
        return None
    subject = f"{task.name} (attempt {attempt.number}, not landed)"
    commit = repository.git.commit(tree, attempt.start, _message(run, task, subject, ""))
    repository.keep(ref_name(task), commit)
    repository.write_diff(attempt.start, commit, directory.attempt(task) / PATCH, binary=True)
    return commit


def ref_name(task: Task) -> str:
    return f"attempts/{task.id}/{task.attempts[-1].number:02}"


def _message(run: Run, task: Task, subject: str, summary: str) -> str:
    trailers = f"Kanban-Run: {run.run_id}\nKanban-Task: {task.id}\n"
    return "\n\n".join(filter(None, [subject, clip(summary, 4000), trailers]))
