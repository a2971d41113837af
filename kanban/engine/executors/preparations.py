"""Preparing the first workers' worktrees while the planner thinks.

Each is left to a keeper that has no agent and no checks. The run's state has no record of it, and
nothing depends on how it ends: the attempt that gets the worktree does whatever is still to do.
"""

from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from kanban.core.model.run import Run
from kanban.core.model.task import Task
from kanban.engine.executors import places
from kanban.runners import attempt_spec
from kanban.runners.attempt_spec import AttemptSpec
from kanban.runners.forkserver import Launcher
from kanban.runners.protocol import runner_named
from kanban.store.attempt_files import OBSERVATION, SETUP_LOG, SPEC
from kanban.store.layout import RunDir
from kanban.system import files, locks

_NO_SLOT = ("plan", "check", "permit", "trial")  # they have worktrees of their own, or none
MOST = 3  # the plan may well need no more


def are_wanted(run: Run) -> bool:
    """Only if there is an `install` or a `setup` to run, and attempts run on this machine."""
    has_commands = run.settings.install or run.settings.setup
    return bool(has_commands and run.source) and runner_named(run.settings.runner).is_local


def start(directory: RunDir, run: Run, planners: AttemptSpec, launcher: Launcher) -> None:
    assert planners.checkout
    taken = {task.attempts[-1].slot for task in run.running() if task.kind not in _NO_SLOT}
    for slot in range(min(run.settings.max_parallel, MOST)):
        folder = directory.preparation(slot)
        if slot in taken or directory.slot(slot).exists() or (folder / SPEC).exists():
            continue
        checkout = replace(planners.checkout, path=str(directory.slot(slot)), left=None)
        spec = replace(
            planners,
            agent=None,
            call=None,
            checkout=checkout,
            cwd=str(places.workspace_in(checkout, run)),
            outputs=None,
            install=planners.install and replace(planners.install, may_run=True),
            setup=run.settings.setup,
            artifacts=(),
            checks=(),
        )
        folder.mkdir(exist_ok=True)
        files.write(folder / SPEC, attempt_spec.encode(spec))
        _drive(folder, run, launcher)


def hand_over(directory: RunDir, run: Run, task: Task, launcher: Launcher) -> bool:
    """False while the worktree of the task's attempt is still being prepared."""
    folder = directory.preparation(task.attempts[-1].slot)
    if task.kind in _NO_SLOT or not (folder / SPEC).exists():
        return True
    if run.is_ending(task):
        attempt_spec.request_stop(folder)
    if not _drive(folder, run, launcher):
        return False
    if attempt_spec.observation(folder).failed is None:  # or else the attempt tries for itself
        with suppress(FileNotFoundError):
            (folder / SETUP_LOG).rename(directory.latest_attempt(task) / SETUP_LOG)
    (folder / SPEC).unlink()
    return True


def end(directory: RunDir) -> None:
    """Returns when none of their processes is left."""
    folders = [directory.preparation(slot) for slot in range(MOST)]
    unfinished = [f for f in folders if f.exists() and not (f / OBSERVATION).exists()]
    for folder in unfinished:
        attempt_spec.request_stop(folder)
    for folder in unfinished:
        with locks.locked(folder):
            if not (folder / OBSERVATION).exists():  # its keeper was killed
                from kanban.runners import process_tree  # slow to import

                process_tree.kill_marked(str(folder))


def _drive(folder: Path, run: Run, launcher: Launcher) -> bool:
    """Give it a keeper if it needs one. Returns whether it is over."""
    with locks.if_free(folder) as lock:
        if lock is not None and not (folder / OBSERVATION).exists():
            launcher.launch(folder, lock, runner_named(run.settings.runner).server)
    return (folder / OBSERVATION).exists()
