"""Getting a task's edits onto the run's branch, or keeping them where they can be found."""

import os
from collections.abc import Sequence
from typing import NamedTuple

from kanban.core.errors import Refused
from kanban.core.model.events import BaseMoved, BranchMoved
from kanban.core.model.run import Run
from kanban.core.model.source import Source
from kanban.core.model.task import Result, Task
from kanban.core.text import clip, listing
from kanban.store import attempt_files, run_files
from kanban.store.layout import RunDir
from kanban.workspace import rebasing
from kanban.workspace.git import Edits
from kanban.workspace.repository import Repository
from kanban.workspace.testing.names import is_test

SUMMARY_IN_STATE = 300


class Landed(NamedTuple):
    result: Result
    moved: BranchMoved | BaseMoved | None = None


class Conflicted(NamedTuple):
    reason: str
    paths: Sequence[str]
    has_markers: bool = False


def land(
    directory: RunDir, run: Run, task: Task, edits: Edits, summary: str, start: str = ""
) -> Landed | Conflicted:
    """Land the last attempt's edits. The branch moves before that is recorded."""
    repository, attempt = run_files.repository(directory, run), task.attempts[-1]
    assert attempt.start and run.tip and run.branch
    start = start or attempt.start
    if (
        attempt.carried
        and start == attempt.start
        and (marked := repository.leftover_markers(edits.tree, attempt.start, attempt.carried))
    ):
        return Conflicted(
            f"Conflict markers are left in {listing(marked, 20)}", marked, has_markers=True
        )
    if task.update:
        commit = commit_merge(repository, run, task.update.source, edits.tree, task.update.start)
        branch = repository.move_branch(run.branch, run.tip, commit)
        moved = BaseMoved(task.update.source, branch, commit, by_agent=True)
        return Landed(result_of(run, summary, edits, moved.tip), moved)
    if not edits.changed:
        return Landed(result_of(run, summary, edits))
    message = _message(run, task, task.name, summary)
    commit, conflicts = repository.merge_edits(edits.tree, start, run.tip, message)
    if conflicts:
        reason = f"Its edits conflict with work that has landed, in {listing(conflicts, 20)}"
        return Conflicted(reason, conflicts)
    branch = repository.move_branch(run.branch, run.tip, commit)
    return Landed(result_of(run, summary, edits, commit), BranchMoved(branch, commit))


def commit_merge(
    repository: Repository, run: Run, source: Source, tree: str, merged: str | None = None
) -> str:
    """A commit of `tree`, which is the run's work on the base of `source`. No ref moves.

    `merged` is the second parent, if that is not the base itself but a commit of its files.
    """
    assert run.tip
    message = f"Merge {source.branch or 'the newer base'}\n\nKanban-Run: {run.run_id}\n"
    git, parents = repository.git, [run.tip, merged or source.base]
    if merged and not rebasing.contains(git, merged, source.base):
        parents.append(source.base)
    return git.commit(tree, parents, message)


def land_commit(
    directory: RunDir, run: Run, task: Task, base: str, commit: str, summary: str
) -> Landed | Conflicted:
    """Land all that lies between `base` and `commit`, as the task's one commit."""
    git = run_files.repository(directory, run).git
    start, tree = git("rev-parse", base, f"{commit}^{{tree}}").split()
    return land(directory, run, task, Edits.of(tree, git.changes(start, tree)), summary, start)


def land_last_attempt(directory: RunDir, run: Run, task: Task, summary: str) -> Landed:
    """For a task that a person accepts as it is."""
    if (folder := directory.attempt(task) / "worktree").exists():
        raise Refused("not_stored", folder=folder)
    last = task.endings[-1]
    if task.update and (last.may_be_damaged or not last.edits):
        raise Refused("cannot_update.unresolved", run=run.run_id)
    if not (commit := task.carry if last.may_be_damaged else last.edits or task.carry):
        return Landed(result_of(run, summary, Edits("", 0, []) if run.source else None))
    landed = land_commit(directory, run, task, f"{commit}^", commit, summary)
    if isinstance(landed, Conflicted):
        raise Refused("conflict", reason=landed.reason, run=run.run_id, task=task.id)
    return landed


def result_of(run: Run, summary: str, edits: Edits | None, commit: str | None = None) -> Result:
    result = Result("done", clip(summary, SUMMARY_IN_STATE), commit)
    if edits and run.source:
        result.changed_files, result.ignored = edits.changed, tuple(edits.ignored)
        result.deleted_tests = tuple(filter(is_test, edits.deleted))[:50]
        if deleted := set(edits.deleted):
            folder = run_files.workspace_folder(run)
            promised = (path for task in run.tasks.values() for path in task.expected_artifacts)
            gone = [path for path in promised if os.path.normpath(f"{folder}/{path}") in deleted]
            result.deleted_artifacts = tuple(gone[:50])
    return result


def set_aside(
    directory: RunDir, run: Run, task: Task, edits: Edits, has_landed: bool
) -> str | None:
    """Keep what is not on the branch under refs, and as a patch beside the logs."""
    repository, attempt = run_files.repository(directory, run), task.attempts[-1]
    assert attempt.start
    name = f"attempts/{task.id}/{attempt.number:02}"
    if edits.own_commit:
        repository.keep(f"{name}-own-commits", edits.own_commit)
    if has_landed or not edits.changed:
        return None
    subject = f"{task.name} (attempt {attempt.number}, not landed)"
    commit = repository.git.commit(edits.tree, [attempt.start], _message(run, task, subject, ""))
    repository.write_diff(
        attempt.start, commit, directory.attempt(task) / attempt_files.PATCH, binary=True
    )
    repository.keep(name, commit)
    return commit


def _message(run: Run, task: Task, subject: str, summary: str) -> str:
    trailers = f"Kanban-Run: {run.run_id}\nKanban-Task: {task.id}\n"
    return "\n\n".join(filter(None, [subject, clip(summary, 4000), trailers]))
