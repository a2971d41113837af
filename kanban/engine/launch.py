"""Turning an attempt that the core has started into a job for a keeper."""

import errno
import os
from pathlib import Path

from kanban.agents import AGENTS
from kanban.agents.protocol import Call, Start
from kanban.core.errors import KanbanError
from kanban.core.model import Run, Task
from kanban.core.text import storable
from kanban.engine import evidence, prompting, records, schemas
from kanban.runners import job, tmux
from kanban.runners.job import Job, Outcome
from kanban.runners.launcher import Launcher
from kanban.store.layout import RunDir
from kanban.system import files, posix
from kanban.workspace import environment
from kanban.workspace.worktree import Checkout


def supervisor_argv(directory: RunDir) -> list[str]:
    return posix.python_module("kanban.engine.supervisor", str(directory.path))


def launcher_for(directory: RunDir, log: Path | None = None) -> Launcher:
    return Launcher(log or directory.supervisor_log, directory.doorbell, supervisor_argv(directory))


def ensure_keeper(directory: RunDir, run: Run, task: Task, launcher: Launcher) -> bool:
    """Give the attempt a keeper unless it has one or is over. Returns whether it is over."""
    home, number = directory.home(task), task.attempts[-1].number
    if not directory.has_directory(task, number):
        _make_home(directory, task, number)
    if run.stopped:
        job.request_stop(home)
    if (lock := posix.try_lock(home)) is not None:
        try:
            if not (home / job.OUTCOME).exists():
                _launch(directory, run, task, launcher, lock)
        finally:
            os.close(lock)
    return (home / job.OUTCOME).exists()


def _make_home(directory: RunDir, task: Task, number: int) -> None:
    home, shelf = directory.home(task), directory.shelf(task, number - 1)
    if number > 1 and not shelf.exists():
        shelf.parent.mkdir(parents=True, exist_ok=True)
        home.mkdir(parents=True, exist_ok=True)  # someone may have removed it
        home.rename(shelf)
    (home / "artifacts").mkdir(parents=True, exist_ok=True)


def _launch(directory: RunDir, run: Run, task: Task, launcher: Launcher, lock: int) -> None:
    home = directory.home(task)
    try:
        # What a keeper is given is written anew for each, so a crash cannot leave it half there.
        (home / job.JOB).write_bytes(files.to_json(_job(directory, run, task)))
    except (KanbanError, OSError) as error:
        if getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT):
            raise  # it passes, and is not the task's fault
        if not job.agent_has_started(home):
            files.write_json(home / job.OUTCOME, Outcome(error=storable(str(error))))
            return
    launcher.launch(home, lock)  # if only to end an agent that an earlier keeper started
    if run.settings.runner == "tmux" and not run.stopped:
        tmux.show(directory, run, task)


def _job(directory: RunDir, run: Run, task: Task) -> Job:
    settings, attempt = run.settings, task.attempts[-1]
    checkout, cwd = _checkout(directory, run, task), Path(run.workspace_path)
    if checkout:
        cwd = checkout.path / cwd.relative_to(checkout.original)
    base = run.source and run.source.base
    directory.outputs(task).mkdir(parents=True, exist_ok=True)
    env = {
        "KANBAN_RUN_ID": run.run_id,
        "KANBAN_TASK_ID": task.id,
        "KANBAN_ROLE": task.role or task.kind,
        "KANBAN_ATTEMPT": str(attempt.number),
        "KANBAN_OUTPUT_DIR": str(directory.outputs(task)),
    }
    if checkout:
        places = Path(checkout.original), Path(checkout.path)
        env |= environment.overrides(*places, Path(run.workspace_path), bool(settings.setup))
    start = _call_agent(directory, run, task, cwd, env) if attempt.lane else Start([])
    has_env = attempt.lane and run.team.lanes[attempt.lane].has_env
    return Job(
        agent=attempt.agent,
        argv=start.argv,
        agent_env=start.env,
        lane_with_env=attempt.lane if has_env else None,
        cwd=str(cwd),
        env=env,
        timeout=settings.timeout,
        idle_timeout=settings.idle_timeout,
        checkout=checkout,
        saves_edits=task.kind == "work",
        setup=settings.setup,
        # If the run's own work has broken the set-up, an agent has to be let in to mend it.
        setup_must_pass=not attempt.lane or (attempt.start == base and not attempt.carried),
        artifacts=task.expected_artifacts,
        checks=task.commands,
        check_timeout=settings.verify_timeout,
        notices={topic: prompting.template(topic) for topic in ("conflicts", "setup")},
        supervisor_doorbell=str(directory.doorbell),
        supervisor_argv=supervisor_argv(directory),
    )


def _checkout(directory: RunDir, run: Run, task: Task) -> Checkout | None:
    attempt = task.attempts[-1]
    if not (run.source and attempt.start):
        return None
    directory.worktrees.mkdir(exist_ok=True)
    is_check = task.kind == "check"
    return Checkout(
        # The checks have a worktree that no agent has written to, so they see only the commit.
        path=str(directory.worktrees / "checks" if is_check else directory.worktree(attempt.slot)),
        repository=str(records.repository(directory, run).git_dir),
        original=run.source.root,
        excludes=str(directory.excludes),
        commit=attempt.start,
        carried=attempt.carried,
        holds=None if is_check else _left_in_slot(run, attempt.slot),
        copied=run.source.copied,
        has_submodules=run.source.has_submodules,
        fresh=is_check and task.id == run.current[0],
    )


def _left_in_slot(run: Run, slot: int) -> str | None:
    attempts = (each for task in run.tasks.values() for each in task.attempts if each.slot == slot)
    last = max((each for each in attempts if each.ending), key=lambda a: a.serial, default=None)
    return last.ending.left if last and last.ending else None


def _call_agent(directory: RunDir, run: Run, task: Task, cwd: Path, env: dict[str, str]) -> Start:
    settings, home = run.settings, directory.home(task)
    if not job.agent_has_started(home):
        if task.kind == "judge":
            evidence.write_judge_input(directory, run, home / prompting.JUDGE_INPUT)
        (home / job.PROMPT).write_text(prompting.prompt(directory, run, task), "utf-8", "replace")
        (home / "schema.json").write_bytes(
            files.to_json(schemas.for_task(task.kind, run.team.worker_roles()))
        )

    writable = [directory.outputs(task)]
    # The sandbox leaves the temporary directories open, which must not expose what is in them.
    temporary = [
        Path(os.path.realpath(path)) for path in ("/tmp", os.environ.get("TMPDIR") or "/tmp")
    ]
    guarded = [directory.path, Path(run.source.root if run.source else run.workspace_path)]
    shared_tmp = not any(path.is_relative_to(tmp) for path in guarded for tmp in temporary)
    if task.sandbox == "workspace-write" and not shared_tmp:
        writable.append(directory.worktree(task.attempts[-1].slot).with_suffix(".tmp"))
        writable[-1].mkdir(parents=True, exist_ok=True)
        env["TMPDIR"] = str(writable[-1])
    attempt = task.attempts[-1]
    lane = run.team.lanes[attempt.lane or ""]
    readable = [directory.path]
    if task.sandbox == "workspace-write" and not AGENTS[lane.agent].guards_readable:
        readable = [directory.inputs.parent, directory.role(task.role or "")]
    call = Call(
        lane.bin or "",
        cwd,
        home,
        home / "schema.json",
        home / job.ANSWER,
        task.sandbox,
        lane.allow_shell,
        settings.network,
        attempt.model,
        lane.effort,
        attempt.resumes,
        lane.args,
        tuple(readable),
        tuple(writable),
        shared_tmp,
    )
    return AGENTS[lane.agent].start(call)
