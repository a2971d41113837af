"""An attempt that a keeper carries out: giving it one, with a spec of what to do."""

import errno

from kanban.core import permissions
from kanban.core.errors import KanbanError
from kanban.core.model.run import Run
from kanban.core.model.task import Task
from kanban.core.scheduling import trials
from kanban.core.text import storable
from kanban.engine.executors import local_spec, places, preparations
from kanban.engine.executors.protocol import Executor
from kanban.engine.spawn import supervisor_argv
from kanban.locales import explain
from kanban.runners import attempt_spec
from kanban.runners.attempt_spec import Observation
from kanban.runners.forkserver import Launcher
from kanban.runners.protocol import runner_named
from kanban.store import attempt_files
from kanban.store.layout import RunDir
from kanban.system import files, locks, log


class Local(Executor):
    def drive(self, directory: RunDir, run: Run, task: Task, launcher: Launcher | None) -> bool:
        if not launcher:
            return False
        attempt_dir = places.make_directory(directory, task)
        observation = attempt_dir / attempt_files.OBSERVATION
        is_unwanted_trial = task.trial and not trials.is_wanted(run, task)
        if is_unwanted_trial or (task.kind == "permit" and permissions.is_void(run, task)):
            self.stop(directory, run, task)
        if trials.holds_back(run, task):
            return False
        if not preparations.hand_over(directory, run, task, launcher):
            return False
        _ensure_keeper(directory, run, task, launcher)
        while is_unwanted_trial and not observation.exists():  # the run is coming to rest
            with locks.locked(attempt_dir):
                pass
            _ensure_keeper(directory, run, task, launcher)
        return observation.exists()

    def stop(self, directory: RunDir, run: Run, task: Task) -> None:
        attempt_spec.request_stop(places.make_directory(directory, task))


def launcher_for(directory: RunDir, env: dict[str, str] | None = None) -> Launcher:
    """`env` is for a process whose own environment is not the run's."""
    return Launcher(directory.supervisor_log, directory.wake_pipe, supervisor_argv(directory), env)


def _ensure_keeper(directory: RunDir, run: Run, task: Task, launcher: Launcher) -> None:
    attempt_dir = directory.latest_attempt(task)
    with locks.if_free(attempt_dir) as lock:  # it is free if the attempt has no keeper
        if lock is not None and not (attempt_dir / attempt_files.OBSERVATION).exists():
            _launch(directory, run, task, launcher, lock)


def _launch(directory: RunDir, run: Run, task: Task, launcher: Launcher, lock: int) -> None:
    attempt_dir = directory.latest_attempt(task)
    try:
        # Written anew for each keeper, so it does not matter if a crash leaves half of it.
        spec = local_spec.build(directory, run, task)
        (attempt_dir / attempt_files.SPEC).write_bytes(attempt_spec.encode(spec))
    except (KanbanError, OSError) as error:
        spec = None
        if getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT):
            raise  # a full disk is not the task's fault, and the supervisor tries again
        log.error(f"Preparing {attempt_dir} failed")
        # If an earlier keeper has started the agent, another is still needed to end it.
        if not attempt_spec.agent_has_started(attempt_dir):
            failed = Observation(error=storable(explain(error)))
            files.write_json(attempt_dir / attempt_files.OBSERVATION, failed)
            return
    runner = runner_named(run.settings.runner)
    launcher.launch(attempt_dir, lock, runner.server)
    runner.after_launch(directory, run, task)
    if spec and task.kind == "plan" and preparations.are_wanted(run) and not run.stopped:
        preparations.start(directory, run, spec, launcher)


EXECUTOR = Local()
