"""A pull worker's attempt, which has no keeper: its workdir, and how it is closed."""

from contextlib import suppress
from pathlib import Path

from kanban.agents.protocol import Digest
from kanban.core.errors import KanbanError
from kanban.core.model.run import Attempt, Run, Task
from kanban.core.text import listing
from kanban.engine.executors import places
from kanban.engine.prompts import prompting
from kanban.runners import attempt_spec
from kanban.runners.attempt_spec import Exit, Observation
from kanban.store import attempt_files, run_files
from kanban.store.layout import RunDir
from kanban.system import clock, durable, files
from kanban.workspace import artifacts, saving, worktree
from kanban.workspace.worktree import Worktree

BEGUN = "begun.json"  # there once the workdir is ready


def prepare(directory: RunDir, run: Run, task: Task) -> str:
    """Make the workdir, and return the prompt."""
    attempt_dir, conflicts = places.make_directory(directory, task), []
    if tree := _tree(directory, run, task):
        conflicts = tree.reset()
        tree.copy_in()
    (cwd := workdir(directory, run, task)).mkdir(parents=True, exist_ok=True)
    directory.outputs(task).mkdir(parents=True, exist_ok=True)
    text = f"{prompting.prompt(directory, run, task)}\n{prompting.for_pulling(run, task, cwd)}"
    text += "\n" + prompting.fill("conflicts", files=listing(conflicts, 100)) if conflicts else ""
    (attempt_dir / attempt_files.PROMPT).write_text(text, "utf-8", "replace")
    files.write_json(attempt_dir / BEGUN, Observation(True, was_resolving=bool(conflicts)))
    return text


def workdir(directory: RunDir, run: Run, task: Task) -> Path:
    return places.place_in(places.checkout(directory, run, task), run)


def is_over(directory: RunDir, run: Run, task: Task) -> bool:
    attempt = task.attempts[-1]
    if directory.has_directory(task, attempt.number) and has_report(directory, task):
        return True
    assert attempt.lease
    is_lost = clock.now() >= attempt.lease.until or has_restarted(directory, run, task)
    if is_lost or run.stopped:
        close(directory, run, task, Exit(None, "lost" if is_lost else "stopped"), Digest())
    return is_lost or run.stopped


def has_restarted(directory: RunDir, run: Run, task: Task) -> bool:
    """Whether the running attempt's workdir is from before a reboot."""
    is_ready = directory.has_directory(task, task.attempts[-1].number)
    if not (is_ready and (directory.latest_attempt(task) / BEGUN).exists()):
        return False
    tree = _tree(directory, run, task)
    return bool(tree and tree.has_restarted())


def has_report(directory: RunDir, task: Task) -> bool:
    return (directory.latest_attempt(task) / attempt_files.OBSERVATION).exists()


def close(directory: RunDir, run: Run, task: Task, exit: Exit, digest: Digest) -> None:
    """Save the edits as they are now. Nothing that is written later can land."""
    attempt_dir, cwd = places.make_directory(directory, task), workdir(directory, run, task)
    seen, tree = Observation(), _tree(directory, run, task)
    exit.seconds = round((clock.now() - task.attempts[-1].started_at).total_seconds(), 3)
    try:
        seen = files.read_json(attempt_dir / BEGUN, Observation) or seen
        if seen.agent_started and tree and task.kind == "work":
            since = (attempt_dir / BEGUN).stat().st_mtime_ns
            if tree.has_restarted():
                seen.lost, seen.may_be_damaged = "The machine restarted before it finished", True
                seen.edits = saving.save_after_restart(tree, attempt_dir, since)
            else:
                expected = artifacts.relative(tree.path, cwd, task.expected_artifacts)
                seen.edits = saving.save(tree, attempt_dir, since, expected)
        elif seen.agent_started and task.kind == "work":  # in the user's own folder
            durable.sync_file_system(cwd)
        if exit.ok:
            seen.missing = artifacts.keep(cwd, task.expected_artifacts, attempt_dir / "artifacts")
    except (KanbanError, OSError, ValueError) as error:
        seen.error = saving.rescue(tree, attempt_dir, error)
    seen.exit, seen.digest = exit, digest
    attempt_spec.write_exit_code(attempt_dir, exit)
    attempt_spec.write_observation(attempt_dir, seen, directory.outputs(task))
    # One who has not reported may still be at work, so that workdir stays until the run ends.
    if tree and exit.cause == "exited":
        with suppress(OSError):
            worktree.remove_all(Path(tree.checkout.repository), tree.path)


def keep_late_edits(directory: RunDir, run: Run, task: Task, attempt: Attempt) -> Path | None:
    """Save all that a void claim's workdir holds by now, under a ref and as a patch."""
    tree, patch = _tree(directory, run, task, attempt), directory.late_edits(task, attempt.number)
    if tree and attempt.start and task.kind == "work" and tree.path.exists():
        patch.parent.mkdir(exist_ok=True)
        durable.sync([directory.path])
        with suppress(KanbanError):
            edits = saving.save(tree, directory.attempt(task, attempt.number), 0, [])
            if edits.changed:
                repository = run_files.repository(directory, run)
                commit = repository.git.commit(edits.tree, attempt.start, f"{task.name} (too late)")
                repository.write_diff(attempt.start, commit, patch, binary=True)
                repository.keep(f"attempts/{task.id}/{attempt.number:02}-late", commit)
    return patch if patch.exists() else None


def _tree(
    directory: RunDir, run: Run, task: Task, attempt: Attempt | None = None
) -> Worktree | None:
    checkout = places.checkout(directory, run, task, attempt)
    return Worktree(checkout) if checkout else None
