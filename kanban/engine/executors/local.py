"""Turning an attempt that the core has started into a job for a keeper."""

import errno
import os
from pathlib import Path

from kanban.agents import AGENTS
from kanban.agents.programs import locate
from kanban.agents.protocol import Call
from kanban.config import loader, teams
from kanban.core import permissions
from kanban.core.errors import KanbanError
from kanban.core.model.run import Run, Task
from kanban.core.model.team import Lane
from kanban.core.parsing import parameters
from kanban.core.text import storable
from kanban.engine import caller, evidence
from kanban.engine.executors.places import checkout, make_directory, place_in
from kanban.engine.prompts import prompting, schemas
from kanban.engine.spawn import supervisor_argv
from kanban.runners import attempt_spec
from kanban.runners.attempt_spec import AttemptSpec, Observation
from kanban.runners.forkserver import Launcher
from kanban.runners.protocol import runner_named
from kanban.store import attempt_files
from kanban.store.layout import RunDir
from kanban.system import files, locks, posix
from kanban.workspace import environment


def launcher_for(directory: RunDir, env: dict[str, str] | None = None) -> Launcher:
    """`env` is for a process whose own environment is not the run's."""
    return Launcher(directory.supervisor_log, directory.wake_pipe, supervisor_argv(directory), env)


def ensure_keeper(directory: RunDir, run: Run, task: Task, launcher: Launcher) -> bool:
    """Give the attempt a keeper unless it has one or is over. Returns whether it is over."""
    attempt_dir = make_directory(directory, task)
    if run.stopped or (task.kind == "permit" and permissions.is_void(run, task)):
        attempt_spec.request_stop(attempt_dir)
    if (lock := locks.try_lock(attempt_dir)) is not None:
        try:
            if not (attempt_dir / attempt_files.OBSERVATION).exists():
                _launch(directory, run, task, launcher, lock)
        finally:
            os.close(lock)
    return (attempt_dir / attempt_files.OBSERVATION).exists()


def _launch(directory: RunDir, run: Run, task: Task, launcher: Launcher, lock: int) -> None:
    attempt_dir = directory.latest_attempt(task)
    try:
        # What a keeper is given is written anew for each, so a crash cannot leave it half there.
        (attempt_dir / attempt_files.SPEC).write_bytes(
            attempt_spec.encode(_spec(directory, run, task))
        )
    except (KanbanError, OSError) as error:
        if getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT):
            raise  # it passes, and is not the task's fault
        if not attempt_spec.agent_has_started(attempt_dir):
            files.write_json(
                attempt_dir / attempt_files.OBSERVATION, Observation(error=storable(str(error)))
            )
            return
    # If only to end an agent that an earlier keeper started.
    runner = runner_named(run.settings.runner)
    launcher.launch(attempt_dir, lock, runner.server)
    runner.after_launch(directory, run, task)


def _spec(directory: RunDir, run: Run, task: Task) -> AttemptSpec:
    settings, attempt = run.settings, task.attempts[-1]
    # A decider reads the files where the one who asks is working, and prepares nothing.
    asker = run.tasks[task.depends_on[0]] if task.kind == "permit" else None
    used = checkout(directory, run, asker or task)
    cwd, copy = place_in(used, run), None if asker else used
    base, runner = run.source and run.source.base, runner_named(settings.runner)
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
        if runner.is_local:  # nothing of this machine's environment goes to a node
            env |= environment.overrides(*places, Path(run.workspace_path), bool(settings.setup))
    call = _call(directory, run, task, cwd, env) if attempt.lane else None
    has_env = attempt.lane and run.team.lanes[attempt.lane].has_env
    passed = (t for t in run.current_tasks() if task.kind == "check" and t.outcome == "passed")
    return AttemptSpec(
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
        supervisor_pipe=str(directory.wake_pipe),
        supervisor_argv=supervisor_argv(directory),
        remote=runner.describe_remote(directory, run, task),
    )


def _call(directory: RunDir, run: Run, task: Task, cwd: Path, env: dict[str, str]) -> Call:
    settings, attempt_dir = run.settings, directory.latest_attempt(task)
    if not attempt_spec.agent_has_started(attempt_dir):
        if task.kind == "judge":
            evidence.write_judge_input(directory, run, attempt_dir / attempt_files.JUDGE_INPUT)
        (attempt_dir / attempt_files.PROMPT).write_text(
            prompting.prompt(directory, run, task), "utf-8", "replace"
        )
        (attempt_dir / "schema.json").write_bytes(files.to_json(schemas.for_task(run, task)))

    writable = [directory.outputs(task)]
    # The sandbox leaves the temporary directories open, which must not expose what is in them.
    temporary = [
        Path(os.path.realpath(path)) for path in ("/tmp", os.environ.get("TMPDIR") or "/tmp")
    ]
    guarded = [directory.path, Path(run.source.root if run.source else run.workspace_path)]
    shared_tmp = not any(path.is_relative_to(tmp) for path in guarded for tmp in temporary)
    shared_tmp &= runner_named(settings.runner).is_local  # a node's paths are not known here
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
        current_program(attempt.lane or "", lane, run),
        cwd,
        attempt_dir,
        attempt_dir / "schema.json",
        attempt_dir / attempt_files.ANSWER,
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


def current_program(name: str, lane: Lane, run: Run) -> str:
    """The program that was found at submit or, if that is gone, the one that is found now.

    An upgrade of Node.js, for one, moves every agent that npm installed.
    """
    frozen = lane.bin or ""
    if not runner_named(run.settings.runner).is_local or os.access(frozen, os.X_OK):
        return frozen
    settings = loader.settings_for(Path(run.workspace_path), {}, use_workspace=False)
    configured = teams.configured_lanes().get(name)
    same_agent = configured if configured and configured.agent == lane.agent else Lane(lane.agent)
    agent, wanted = AGENTS[lane.agent], same_agent.program(settings)
    is_default = wanted in ("", agent.program)
    # A program of another name, such as a wrapper, is not silently replaced by the agent itself.
    return locate(agent, frozen if is_default and Path(frozen).name != agent.program else wanted)
