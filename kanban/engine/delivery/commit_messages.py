"""The commits that `land` makes of a run: their trees and their messages."""

from contextlib import suppress

from kanban.core.errors import KanbanError, Refused
from kanban.core.messages import first_few
from kanban.core.model.run import Run
from kanban.core.model.task import Task
from kanban.core.parsing.commit_text import cleaned
from kanban.core.workflow import candidates
from kanban.store import journal, run_files
from kanban.store.layout import RunDir
from kanban.workspace import task_commits
from kanban.workspace.committing import Piece


def pieces(
    directory: RunDir, run: Run, parent: str | None, tree: str, per_task: bool
) -> list[Piece]:
    """The commits to make on top of `parent`. The last one has the tree `tree`."""
    closing = f"\nCloses {run.issue}\n" if run.issue else ""
    parts = _by_task(directory, run, parent, tree) if per_task else []
    if len(parts) < 2:
        return [Piece(tree, f"{for_run(directory, run)}\n{closing}")]
    return [*parts[:-1], Piece(tree, parts[-1].message + closing)]


def for_run(directory: RunDir, run: Run) -> str:
    """The last judge's message, or else the only planned task's, or else the label."""
    verdicts = (run_files.verdict(directory, t) for t in run.of_kind("judge") if t.result)
    offered = [verdict.commit_message for verdict in verdicts if verdict][-1:]
    pick = candidates.chosen(run)
    tasks = [run.tasks[pick.picks]] if pick and pick.picks else list(_planned(run).values())
    if len(tasks) == 1:
        offered.append(_offered_by(directory, run, tasks[0]))
    return _first_usable(*offered, run.label)


def for_latest_work(directory: RunDir, run: Run) -> str:
    """For a further commit to a pull request."""
    writers = [t for t in run.tasks.values() if t.is_work and t.result and t.result.commit]
    offered = [_offered_by(directory, run, task) for task in writers if not task.update][-1:]
    return _first_usable(*offered, for_run(directory, run))


def _by_task(directory: RunDir, run: Run, parent: str | None, tree: str) -> list[Piece]:
    if len(planned := _planned(run)) < 2:
        return []
    assert run.source and run.tip
    git = run_files.repository(directory, run).git
    history = git(
        "rev-list", "--topo-order", "--reverse", "--no-merges", run.tip, f"^{run.source.base}"
    ).split()
    if not planned.keys() <= set(history):
        raise Refused("tasks_inseparable.rewritten", run=run.run_id)
    commits = [each for each in history if each in planned]
    fixes = [each for each in history if each not in planned]
    try:
        trees = task_commits.split(git, parent, tree, commits, fixes)
    except task_commits.Inseparable as error:
        raise Refused("tasks_inseparable", names=first_few(error.paths), run=run.run_id) from None
    tasks = ((planned[commit], each) for commit, each in trees.items())
    return [
        Piece(each, _first_usable(_offered_by(directory, run, task), task.name) + "\n")
        for task, each in tasks
    ]


def _planned(run: Run) -> dict[str, Task]:
    """By their commits. In a workflow, what a stage does on a later visit counts as a fix."""
    found: dict[str, Task] = {}
    for task in run.tasks.values():
        if not (task.is_work and task.result and task.result.commit) or task.update:
            continue
        if run.workflow:
            is_again = any(t.stage == task.stage and t.round != task.round for t in found.values())
            is_planned = not (is_again or task.is_follow_up)
        else:
            is_planned = task.stage == "work"
        if is_planned:
            found[task.result.commit] = task
    return found


def _offered_by(directory: RunDir, run: Run, task: Task) -> str:
    if task.kind == "child" and (child := task.attempts[-1].child):
        with suppress(KanbanError):  # it may have been pruned
            return for_run(directory.beside(child), journal.load(directory.beside(child)))
    return run_files.report(directory, run, task).commit_message


def _first_usable(*texts: str) -> str:
    return next(filter(None, map(cleaned, texts)), "Change the project")
