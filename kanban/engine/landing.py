"""Getting a task's edits onto the run's branch, or keeping them where they can be found."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from kanban.core.errors import Refused
from kanban.core.events import BranchMoved
from kanban.core.model import Result, Run, Task
from kanban.core.text import clip, listing
from kanban.engine import records
from kanban.store.layout import RunDir
from kanban.workspace.git import Edits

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


def land(
    directory: RunDir, run: Run, task: Task, edits: Edits, summary: str
) -> Landed | Conflicted:
    """Land the last attempt's edits. The branch moves before that is recorded."""
    repository, attempt = records.repository(directory, run), task.attempts[-1]
    assert attempt.start and run.tip and run.branch
    if attempt.carried and (
        marked := repository.leftover_markers(edits.tree, attempt.start, attempt.carried)
    ):
        return Conflicted(
            f"Conflict markers are left in {listing(marked, 20)}", marked, has_markers=True
        )
    if not edits.changed:
        return Landed(result_of(summary, edits))
    message = _message(run, task, task.name, summary)
    commit, conflicts = repository.land(edits.tree, attempt.start, run.tip, message)
    if conflicts:
        reason = f"Its edits conflict with work that has landed, in {listing(conflicts, 20)}"
        return Conflicted(reason, conflicts)
    branch = repository.move_branch(run.branch, run.tip, commit)
    return Landed(result_of(summary, edits, commit), BranchMoved(branch, commit))


def land_last_attempt(directory: RunDir, run: Run, task: Task, summary: str) -> Landed:
    """For a task that a person accepts as it is."""
    if not (start := task.attempts[-1].start):
        return Landed(result_of(summary, None))
    tree = f"{task.endings[-1].edits or start}^{{tree}}"
    edits = Edits.of(tree, records.repository(directory, run).git.changes(start, tree))
    landed = land(directory, run, task, edits, summary)
    if isinstance(landed, Conflicted):
        way_out = f"Have an agent try again: kanban retry {run.run_id} {task.id}"
        raise Refused("conflict", f"Nothing was landed. {landed.reason}. {way_out}")
    return landed


def result_of(summary: str, edits: Edits | None, commit: str | None = None) -> Result:
    result = Result("done", clip(summary, SUMMARY_IN_STATE), commit)
    if edits:
        result.changed_files = edits.changed
        result.deleted_tests = tuple(filter(TEST_FILE.search, edits.deleted))[:50]
    return result


def set_aside(directory: RunDir, run: Run, task: Task, edits: Edits) -> str | None:
    """Keep edits that did not land under a ref, and as a patch beside the logs."""
    repository, attempt = records.repository(directory, run), task.attempts[-1]
    assert attempt.start
    if not edits.changed:
        return None
    subject = f"{task.name} (attempt {attempt.number}, not landed)"
    commit = repository.git.commit(edits.tree, attempt.start, _message(run, task, subject, ""))
    repository.keep(ref_name(task), commit)
    repository.write_diff(attempt.start, commit, directory.attempt(task) / PATCH, binary=True)
    return commit


def ref_name(task: Task) -> str:
    return f"attempts/{task.id}/{task.attempts[-1].number:02}"


def _message(run: Run, task: Task, subject: str, summary: str) -> str:
    trailers = f"Kanban-Run: {run.run_id}\nKanban-Task: {task.id}\n"
    return "\n\n".join(filter(None, [subject, clip(summary, 4000), trailers]))
