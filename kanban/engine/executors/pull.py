"""A pull worker's attempt, which has no keeper: its workdir, and how it is closed."""

from pathlib import Path

from kanban.agents.protocol import Digest
from kanban.core.errors import KanbanError
from kanban.core.model.attempt import Attempt
from kanban.core.model.run import Run
from kanban.core.model.task import Task
from kanban.core.text import listing
from kanban.engine.executors import places
from kanban.engine.executors.protocol import Executor
from kanban.engine.prompts import prompting, templates
from kanban.runners import attempt_spec
from kanban.runners.attempt_spec import Exit, Observation
from kanban.runners.forkserver import Launcher
from kanban.store import attempt_files, run_files
from kanban.store.layout import RunDir
from kanban.system import clock, durable, files, log
from kanban.workspace import artifacts, saving
from kanban.workspace.worktree import Checkout, Worktree

BEGUN = "begun.json"  # there once the workdir is ready


class Pull(Executor):
    has_sandbox = False

    def drive(self, directory: RunDir, run: Run, task: Task, launcher: Launcher | None) -> bool:
        attempt = task.attempts[-1]
        report = directory.latest_attempt(task) / attempt_files.OBSERVATION
        if directory.has_directory(task, attempt.number) and report.exists():
            return True
        assert attempt.lease
        is_lost = clock.now() >= attempt.lease.until or has_restarted(directory, run, task)
        if is_over := is_lost or run.is_ending(task):
            close(directory, run, task, Exit(None, "lost" if is_lost else "stopped"), Digest())
        return is_over

    def clean_up(self, directory: RunDir, run: Run, task: Task, attempt: Attempt) -> None:
        keep_late_edits(directory, run, task, attempt)


def prepare(directory: RunDir, run: Run, task: Task) -> str:
    """Make the workdir, and return the prompt."""
    attempt_dir, conflicts = places.make_directory(directory, task), []
    if tree := _tree(directory, run, task):
        conflicts = tree.reset()
        tree.copy_in()
    (cwd := workdir(directory, run, task)).mkdir(parents=True, exist_ok=True)
    directory.outputs(task).mkdir(parents=True, exist_ok=True)
    text = f"{prompting.prompt(directory, run, task)}\n{prompting.for_pulling(run, task, cwd)}"
    if conflicts:
        text += "\n" + templates.fill("conflicts", files=listing(conflicts, 100))
    (attempt_dir / attempt_files.PROMPT).write_text(text, "utf-8", "replace")
    files.write_json(attempt_dir / BEGUN, Observation(True, was_resolving=bool(conflicts)))
    return text


def workdir(directory: RunDir, run: Run, task: Task) -> Path:
    return places.workspace_in(_checkout(directory, run, task.attempts[-1]), run)


def has_restarted(directory: RunDir, run: Run, task: Task) -> bool:
    """Whether the running attempt's workdir is from before a reboot."""
    is_ready = directory.has_directory(task, task.attempts[-1].number)
    if not (is_ready and (directory.latest_attempt(task) / BEGUN).exists()):
        return False
    tree = _tree(directory, run, task)
    return bool(tree and tree.has_restarted())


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
    if exit.cause == "lost" and (lease := task.attempts[-1].lease):
        seen.lost = seen.lost or f"{lease.member} let its lease run out"
    attempt_spec.write_exit_code(attempt_dir, exit)
    attempt_spec.write_observation(attempt_dir, seen, directory.outputs(task))
    # A worker that has not reported may still be writing, so its workdir stays until the run ends.
    if tree and exit.cause == "exited":
        with log.logged(f"Removing {tree.path}", OSError):
            files.discard(tree.path)


def keep_late_edits(directory: RunDir, run: Run, task: Task, attempt: Attempt) -> Path | None:
    """Save all that a void claim's workdir holds by now, under a ref and as a patch."""
    tree, patch = _tree(directory, run, task, attempt), directory.late_edits(task, attempt.number)
    if tree and attempt.start and task.kind == "work" and tree.path.exists():
        patch.parent.mkdir(exist_ok=True)
        durable.sync([directory.path])
        with log.logged(f"Saving the late edits in {tree.path}", KanbanError):
            edits = saving.save(tree, directory.attempt(task, attempt.number), 0, [])
            if edits.changed:
                repository = run_files.repository(directory, run)
                message = f"{task.name} (too late)"
                commit = repository.git.commit(edits.tree, [attempt.start], message)
                repository.write_diff(attempt.start, commit, patch, binary=True)
                repository.keep(f"attempts/{task.id}/{attempt.number:02}-late", commit)
    return patch if patch.exists() else None


def _tree(
    directory: RunDir, run: Run, task: Task, attempt: Attempt | None = None
) -> Worktree | None:
    checkout = _checkout(directory, run, attempt or task.attempts[-1])
    return Worktree(checkout) if checkout else None


def _checkout(directory: RunDir, run: Run, attempt: Attempt) -> Checkout | None:
    """A workdir is never used again, because its worker cannot be made to stop writing."""
    return places.checkout(directory, run, attempt, directory.claim(attempt.serial))


EXECUTOR = Pull()
