"""Turning an attempt that the core has started into a job for a keeper."""

import errno
import os
from pathlib import Path

from kanban.agents import AGENTS
from kanban.agents.protocol import Call
from kanban.core import permissions
from kanban.core.errors import KanbanError
from kanban.core.model.run import Attempt, Run, Task
from kanban.core.parsing import parameters
from kanban.core.text import storable
from kanban.engine import caller, evidence
from kanban.engine.prompts import prompting, schemas
from kanban.engine.spawn import supervisor_argv
from kanban.operations.prepare import preflight
from kanban.runners import attempt_spec, tmux
from kanban.runners.attempt_spec import Assignment, Observation
from kanban.runners.launcher import Launcher
from kanban.runners.ray import runner
from kanban.store import run_files
from kanban.store.layout import RunDir
from kanban.system import durable, files, locks, posix
from kanban.workspace import environment
from kanban.workspace.worktree import Checkout


def launcher_for(directory: RunDir, env: dict[str, str] | None = None) -> Launcher:
    """`env` is for a process whose own environment is not the run's."""
    return Launcher(directory.supervisor_log, directory.doorbell, supervisor_argv(directory), env)


def ensure_keeper(directory: RunDir, run: Run, task: Task, launcher: Launcher) -> bool:
    """Give the attempt a keeper unless it has one or is over. Returns whether it is over."""
    home = make_home(directory, task)
    if run.stopped or (task.kind == "permit" and permissions.is_void(run, task)):
        attempt_spec.request_stop(home)
    if (lock := locks.try_lock(home)) is not None:
        try:
            if not (home / attempt_spec.OBSERVATION).exists():
                _launch(directory, run, task, launcher, lock)
        finally:
            os.close(lock)
    return (home / attempt_spec.OBSERVATION).exists()


def make_home(directory: RunDir, task: Task) -> Path:
    """The directory of the running attempt, with its forerunner's moved out of the way."""
    home, number = directory.home(task), task.attempts[-1].number
    if directory.has_directory(task, number):
        return home
    shelf = directory.shelf(task, number - 1)
    if number > 1 and not shelf.exists():
        shelf.parent.mkdir(parents=True, exist_ok=True)
        home.mkdir(parents=True, exist_ok=True)  # someone may have removed it
        home.rename(shelf)
        durable.sync(durable.folders_between(directory.path, shelf))
    (home / "artifacts").mkdir(parents=True, exist_ok=True)
    durable.sync(durable.folders_between(directory.path, home))
    return home


def _launch(directory: RunDir, run: Run, task: Task, launcher: Launcher, lock: int) -> None:
    home = directory.home(task)
    try:
        # What a keeper is given is written anew for each, so a crash cannot leave it half there.
        (home / attempt_spec.JOB).write_bytes(attempt_spec.encode(_job(directory, run, task)))
    except (KanbanError, OSError) as error:
        if getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT):
            raise  # it passes, and is not the task's fault
        if not attempt_spec.agent_has_started(home):
            files.write_json(
                home / attempt_spec.OBSERVATION, Observation(error=storable(str(error)))
            )
            return
    # If only to end an agent that an earlier keeper started.
    launcher.launch(home, lock, run.settings.runner == "ray")
    if run.settings.runner == "tmux" and not run.stopped:
        tmux.show(directory, run, task)


def _job(directory: RunDir, run: Run, task: Task) -> Assignment:
    settings, attempt = run.settings, task.attempts[-1]
    # A decider reads the files where the one who asks is working, and prepares nothing.
    asker = run.tasks[task.depends_on[0]] if task.kind == "permit" else None
    used = checkout(directory, run, asker or task)
    cwd, copy = place_in(used, run), None if asker else used
    base, is_remote = run.source and run.source.base, settings.runner == "ray"
    directory.outputs(task).mkdir(parents=True, exist_ok=True)
    env = {
        "KANBAN_RUN_ID": run.run_id,
        "KANBAN_TASK_ID": task.id,
        "KANBAN_ROLE": task.role or task.kind,
        "KANBAN_ATTEMPT": str(attempt.number),
        "KANBAN_OUTPUT_DIR": str(directory.outputs(task)),
        caller.DEPTH: str(run.depth + 1),
    }
    if run.workflow:
        env |= {
            parameters.variable(name): value or "" for name, value in run.workflow.params.items()
        }
        env["KANBAN_STAGE"] = task.stage
    if copy:
        env |= {"KANBAN_COMMIT": copy.commit, "KANBAN_BRANCH": run.branch or ""}
        env["KANBAN_PUSH_BRANCH"] = run.pushable_branch() or ""
        places = Path(copy.original), Path(copy.path)
        if not is_remote:  # nothing of this machine's environment goes to a node
            env |= environment.overrides(*places, Path(run.workspace_path), bool(settings.setup))
    call = _call(directory, run, task, cwd, env) if attempt.lane else None
    has_env = attempt.lane and run.team.lanes[attempt.lane].has_env
    passed = (t for t in run.current_tasks() if task.kind == "check" and t.outcome == "passed")
    return Assignment(
        agent=attempt.agent,
        call=call,
        lane_with_env=attempt.lane if has_env else None,
        cwd=str(cwd),
        outputs=directory.outputs(task),
        env=env,
        timeout=settings.timeout,
        idle_timeout=settings.idle_timeout,
        checkout=copy,
        saves_edits=task.kind == "work",
        setup=settings.setup,
        # If the run's own work has broken the set-up, an agent has to be let in to mend it.
        setup_must_pass=not attempt.lane or (attempt.start == base and not attempt.carried),
        artifacts=task.expected_artifacts,
        checks=task.commands,
        builds_on=tuple(c for t in passed if t.stage == task.stage for c in t.commands),
        check_timeout=settings.verify_timeout,
        additions={topic: prompting.template(topic) for topic in ("conflicts", "setup")},
        supervisor_doorbell=str(directory.doorbell),
        supervisor_argv=supervisor_argv(directory),
        remote=runner.describe(directory, run, task) if is_remote else None,
    )


def place_in(copy: Checkout | None, run: Run) -> Path:
    """The workspace, which may be a folder of its repository, as an attempt sees it."""
    workspace = Path(run.workspace_path)
    return copy.path / workspace.relative_to(copy.original) if copy else workspace


def checkout(
    directory: RunDir, run: Run, task: Task, attempt: Attempt | None = None
) -> Checkout | None:
    attempt = attempt or task.attempts[-1]
    if not (run.source and attempt.start):
        return None
    directory.worktrees.mkdir(exist_ok=True)
    path, is_check = directory.worktree(attempt.slot), task.kind == "check"
    first, is_remote = None, run.settings.runner == "ray"
    if is_check:  # one that no agent has written to, so that they see only the commit
        first = next(each for each in run.current_tasks() if each.stage == task.stage)
        # The next check may be on another node, which must not have an earlier round's files.
        path = path.with_name(f"checks-{first.id if is_remote else task.stage}")
    elif attempt.lease:  # never used again, as its worker cannot be made to stop writing
        path = path.with_name(f"claim-{attempt.serial}")
    return Checkout(
        path=str(path),
        repository=str(run_files.repository(directory, run).git_dir),
        original=run.source.root,
        excludes=str(directory.excludes),
        commit=attempt.start,
        carried=attempt.carried,
        left=None if is_check or is_remote or attempt.lease else _left_in_slot(run, attempt.slot),
        copied=run.source.copied,
        has_submodules=run.source.has_submodules,
        fresh=task is first,
    )


def _left_in_slot(run: Run, slot: int) -> str | None:
    tasks = (task for task in run.tasks.values() if task.kind != "permit")
    attempts = (each for task in tasks for each in task.attempts if each.slot == slot)
    ended = (each for each in attempts if each.ending and each.lane and each.has_keeper)
    last = max(ended, key=lambda each: each.serial, default=None)
    return last.ending.left if last and last.ending else None


def _call(directory: RunDir, run: Run, task: Task, cwd: Path, env: dict[str, str]) -> Call:
    settings, home = run.settings, directory.home(task)
    if not attempt_spec.agent_has_started(home):
        if task.kind == "judge":
            evidence.write_judge_input(directory, run, home / attempt_spec.JUDGE_INPUT)
        (home / attempt_spec.PROMPT).write_text(
            prompting.prompt(directory, run, task), "utf-8", "replace"
        )
        (home / "schema.json").write_bytes(files.to_json(schemas.for_task(run, task)))

    writable = [directory.outputs(task)]
    # The sandbox leaves the temporary directories open, which must not expose what is in them.
    temporary = [
        Path(os.path.realpath(path)) for path in ("/tmp", os.environ.get("TMPDIR") or "/tmp")
    ]
    guarded = [directory.path, Path(run.source.root if run.source else run.workspace_path)]
    shared_tmp = not any(path.is_relative_to(tmp) for path in guarded for tmp in temporary)
    shared_tmp &= settings.runner != "ray"  # where a node keeps its files is not known here
    if task.sandbox == "workspace-write" and not shared_tmp:
        writable.append(directory.worktree(task.attempts[-1].slot).with_suffix(".tmp"))
        writable[-1].mkdir(parents=True, exist_ok=True)
        env["TMPDIR"] = str(writable[-1])
    attempt = task.attempts[-1]
    lane = run.team.lanes[attempt.lane or ""]
    readable = [directory.path]
    if task.sandbox == "workspace-write" and not AGENTS[lane.agent].guards_readable:
        readable = [directory.inputs.parent, directory.role(task.role or "")]
    policy = run.team.roles[task.role or ""].policy if task.kind != "permit" else "deny"
    is_free = policy == "allow" and task.sandbox != "read-only"
    return Call(
        preflight.current_program(attempt.lane or "", lane, run),
        cwd,
        home,
        home / "schema.json",
        home / attempt_spec.ANSWER,
        "danger-full-access" if is_free else task.sandbox,
        lane.allow_shell,
        settings.network,
        attempt.model,
        lane.effort,
        attempt.resumes,
        lane.args,
        tuple(readable),
        tuple(writable),
        shared_tmp,
        policy,
        tuple(posix.python_module("kanban.mcp.permission_server", str(directory.path), task.id)),
    )
