"""What a run or a task has changed, with what its agents have written so far."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory

from kanban.core import commands
from kanban.core.errors import BadInput, KanbanError, Refused
from kanban.core.messages import Message, first_few, say
from kanban.core.model.run import Run
from kanban.core.model.task import Task
from kanban.core.text import storable
from kanban.engine.executors import places, pull
from kanban.locales import explain
from kanban.runners import attempt_spec
from kanban.runners.protocol import runner_named
from kanban.store import journal, run_files
from kanban.store.layout import RunDir
from kanban.workspace import live_edits, rebasing
from kanban.workspace.repository import Repository
from kanban.workspace.worktree import Worktree


@dataclass
class Diff:
    repository: Repository
    old: str
    new: str  # with unsaved edits, a tree that exists only while the diff is open
    working: list[str] = field(default_factory=list)  # the tasks whose unsaved edits it has
    notes: list[Message] = field(default_factory=list)

    @property
    def note(self) -> Message:
        first = [say("diff.working", tasks=first_few(self.working))] if self.working else []
        return say("list.sentences", items=[*first, *self.notes])


@contextmanager
def opened(
    directory: RunDir, run: Run, task_id: str | None, attempt: int | None, live: bool
) -> Iterator[Diff]:
    """Without `live`, only what has been saved. It takes no lock, and changes nothing."""
    task = commands.find_task(run, task_id) if task_id else None
    if attempt is not None and not task:
        raise BadInput("attempt_not_found.of_any_task", attempt=attempt)
    diff = Diff(run_files.repository(directory, run), *span(run, task, attempt))
    if not task:
        diff.notes += elsewhere(run)
    writing = [
        each
        for each in ([task] if task else run.running())
        if live and each.status == "running" and attempt in (None, each.attempts[-1].number)
    ]
    if task and writing and (child := _child(directory, task)):
        with opened(directory.beside(child.run_id), child, None, None, live) as theirs:
            theirs.working, theirs.notes = [task.id], []
            yield theirs
    elif writing := [t for t in writing if t.kind == "work" and t.sandbox != "read-only"]:
        with TemporaryDirectory(prefix="kanban-diff-") as folder:
            _add_live_edits(diff, directory, run, writing, Path(folder), is_of_task=bool(task))
            yield diff
    else:
        yield diff


@contextmanager
def since(directory: RunDir, diff: Diff, earlier: str | None) -> Iterator[Diff]:
    """What the run changed after an earlier tip, leaving out what an update merged in."""
    if not earlier:
        yield diff
    elif (base := base_of(directory, earlier)) == diff.old:
        yield replace(diff, old=earlier)
    else:
        with TemporaryDirectory(prefix="kanban-diff-") as folder:
            repository = diff.repository.writing_to(Path(folder))
            tree, conflicts, _ = rebasing.carry(repository.git, base, earlier, diff.old)
            names = first_few([storable(path) for path in conflicts])
            notes = [say("diff.since_conflicts", names=names)] if conflicts else []
            yield replace(diff, repository=repository, old=tree, notes=[*diff.notes, *notes])


def base_of(directory: RunDir, tip: str) -> str:
    """The base that the run had when that commit was its tip."""
    return _cached_base(directory.path, tip)


@lru_cache(maxsize=16)  # it is needed for each file of a diff
def _cached_base(path: Path, tip: str) -> str:
    for run in journal.history(RunDir(path)):
        if run.source and run.tip == tip:
            return run.source.base
    raise Refused("changed.diff")


def span(run: Run, task: Task | None, attempt: int | None = None) -> tuple[str, str]:
    """The commits before and after the run or the task, whether or not its edits have landed."""
    assert run.source and run.tip
    if not task:
        return run.source.base, run.tip
    commit = saved_commit(task, attempt)
    return (f"{commit}^", commit) if commit else (run.tip, run.tip)


def saved_commit(task: Task, attempt: int | None = None) -> str | None:
    chosen = task.attempts if attempt is None else [commands.find_attempt(task, attempt)]
    if not task.is_work:
        return None
    if task.result and not task.skipped_by and chosen[-1:] == task.attempts[-1:]:
        return task.result.candidate.commit if task.result.candidate else task.result.commit
    saved = (each.ending.edits for each in reversed(chosen) if each.ending)
    return next(filter(None, saved), None)


def elsewhere(run: Run) -> list[Message]:
    """A note that names the tasks whose edits the diff lacks: failed tasks and child runs."""
    tasks = [
        task.id
        for task in run.tasks.values()
        if task.is_work and not task.result
        if (task.kind == "child" if task.status == "running" else saved_commit(task))
    ]
    return [say("diff.elsewhere", tasks=first_few(tasks))] if tasks else []


def _child(directory: RunDir, task: Task) -> Run | None:
    with suppress(journal.LoadFailed):  # the child run does not exist yet
        if run_id := task.attempts[-1].child:
            return journal.load(directory.beside(run_id))
    return None


def _add_live_edits(
    diff: Diff, directory: RunDir, run: Run, tasks: list[Task], folder: Path, is_of_task: bool
) -> None:
    if not runner_named(run.settings.runner).is_local:
        if remote := [task.id for task in tasks if task.attempts[-1].has_keeper]:
            diff.notes.append(say("diff.remote", tasks=first_few(remote)))
        tasks = [task for task in tasks if not task.attempts[-1].has_keeper]
    objects = folder / "objects"
    diff.repository = diff.repository.writing_to(objects)
    git = diff.repository.git
    for task in tasks:
        try:
            edits = _edits_so_far(diff, directory, run, task, objects)
        except (KanbanError, OSError) as error:
            diff.notes.append(say("diff.unreadable", task=task.id, error=explain(error)))
            continue
        diff.working.append(task.id)
        if edits and is_of_task:
            diff.old, diff.new = f"{edits}^", edits
        elif edits and not task.update:  # an update works on another base
            merge = git.merge(diff.new, edits)
            diff.new = git("commit-tree", merge.tree, "-p", diff.new, "-p", edits, "-m", task.id)
            if merge.conflicts:
                diff.notes.append(say("diff.conflicts", task=task.id))
    diff.new = git("rev-parse", f"{diff.new}^{{tree}}")  # stable while the files are unchanged


def _edits_so_far(diff: Diff, directory: RunDir, run: Run, task: Task, objects: Path) -> str | None:
    """A commit of the running attempt's files, on the one that it started from."""
    attempt = task.attempts[-1]
    if not (attempt.start and _has_begun(directory, task)):
        return attempt.carried
    path = directory.slot(attempt.slot) if attempt.has_keeper else directory.claim(attempt.serial)
    try:
        found = live_edits.read(
            Worktree(places.holding(directory, run, attempt.start, path)), objects
        )
    except (KanbanError, OSError):
        if not (tree := _final_tree(directory, task)):
            raise
    else:
        tree = _final_tree(directory, task) or found.tree
        if found.left_out:
            diff.notes.append(say("diff.left_out", task=task.id, names=first_few(found.left_out)))
    return diff.repository.git("commit-tree", tree, "-p", attempt.start, "-m", task.id)


def _has_begun(directory: RunDir, task: Task) -> bool:
    """Until the attempt has begun, its worktree may hold another attempt's files."""
    number = task.attempts[-1].number
    folder = directory.attempt(task, number)
    return directory.has_directory(task, number) and (
        attempt_spec.agent_has_started(folder) or (folder / pull.BEGUN).exists()
    )


def _final_tree(directory: RunDir, task: Task) -> str | None:
    """The saved edits of an attempt that has just ended, as its worktree may have been reused."""
    with suppress(FileNotFoundError):
        edits = attempt_spec.observation(directory.attempt(task)).edits
        return edits.tree if edits else f"{task.attempts[-1].start}^{{tree}}"
    return None
