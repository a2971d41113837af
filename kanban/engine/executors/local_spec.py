"""Working out all that a keeper is told: the worktree, the variables and the agent's call."""

import os
from hashlib import sha256
from itertools import takewhile
from pathlib import Path
from typing import get_args

from kanban.agents import AGENTS
from kanban.agents.programs import locate
from kanban.agents.protocol import Call, Reach
from kanban.config import loader, teams
from kanban.core.model.run import Run
from kanban.core.model.task import Task
from kanban.core.model.team import Lane
from kanban.core.parsing import parameters
from kanban.core.scheduling import threads, trials
from kanban.core.workflow import candidates
from kanban.engine import caller
from kanban.engine.evidence import judge_input
from kanban.engine.executors import places, preparations
from kanban.engine.prompts import comparing, given, prompting, resuming, schemas, templates
from kanban.engine.spawn import supervisor_argv
from kanban.runners import attempt_spec
from kanban.runners.attempt_spec import AttemptSpec, Install
from kanban.runners.protocol import runner_named
from kanban.store import attempt_files, environments, inputs, journal
from kanban.store.layout import RunDir
from kanban.system import files, posix
from kanban.workspace.worktree import Checkout

TOPICS = ("conflicts", "setup", "sandbox", *get_args(Reach))  # that a keeper may add to a prompt


def build(directory: RunDir, run: Run, task: Task) -> AttemptSpec:
    settings, attempt = run.settings, task.attempts[-1]
    if task.kind == "permit":  # a decider reads the files of the agent that asks
        checkout = None
        cwd = places.workspace_in(_checkout(directory, run, run.tasks[task.depends_on[0]]), run)
    else:
        checkout = _checkout(directory, run, task)
        cwd = places.workspace_in(checkout, run)
    directory.outputs(task).mkdir(parents=True, exist_ok=True)
    env = _variables(directory, run, task, checkout)
    call = _call(directory, run, task, cwd, env) if attempt.lane else None
    has_env = attempt.lane and run.team.lanes[attempt.lane].has_env
    # If the run's own work has broken the set-up, an agent has to be let in to fix it.
    is_users_code = bool(run.source and attempt.start == run.source.base and not attempt.carried)
    has_full_access = not call and task.sandbox == "danger-full-access"
    return AttemptSpec(
        agent=attempt.agent,
        call=call,
        all_images=inputs.images(given.files(directory, run, task)) if call else (),
        knows_sandbox=resuming.knows_sandbox(run, task),
        instead_of_agent=task.instead_of_agent,
        lane_with_env=attempt.lane if has_env else None,
        cwd=str(cwd),
        run_dir=directory.path,
        outputs=directory.outputs(task),
        env=env,
        withheld=environments.withheld(directory),
        timeout=settings.timeout,
        idle_timeout=settings.idle_timeout,
        checkout=checkout,
        saves_edits=task.kind == "work" and task.sandbox != "read-only",
        is_sandboxed=settings.sandbox and not has_full_access,
        network=settings.network,
        expose=settings.expose,
        install=install_for(directory, run, may_run=task.kind != "plan"),
        setup=None if task.kind == "plan" else settings.setup,  # the planner does not wait for it
        setup_must_pass=is_users_code or not call,
        artifacts=task.expected_artifacts,
        checks=task.commands,
        builds_on=_earlier_checks(run, task),
        reports_tests=bool(task.trial) or run.is_own_check(task),
        is_baseline=task.is_baseline,
        may_change_files=task.kind == "check" and not run.is_own_check(task),
        check_timeout=_check_timeout(run, task),
        additions={topic: templates.template(topic) for topic in TOPICS},
        supervisor_pipe=str(directory.wake_pipe),
        supervisor_argv=supervisor_argv(directory),
        remote=runner_named(settings.runner).describe_remote(directory, run, task),
    )


def _earlier_checks(run: Run, task: Task) -> tuple[str, ...]:
    """The commands that run before this one, as it may need what they build."""
    if task.trial:
        return tuple(takewhile(task.commands[0].__ne__, run.settings.verify))
    others = run.current_tasks() if task.kind == "check" else []
    passed = (each for each in others if each.stage == task.stage and each.outcome == "passed")
    return tuple(command for check in passed for command in check.commands)


def _check_timeout(run: Run, task: Task) -> float:
    """A new test may well hang on other code, so it gets a few times the check's time."""
    if task.is_cross_test:
        took = candidates.work(run.tasks[task.depends_on[0]]).check_seconds
    elif task.trial and task.trial.code == "shown":
        check = run.tasks[task.depends_on[0]]
        took = (task.added_at - check.attempts[0].started_at).total_seconds()
        took = max(took, 2 * (trials.baseline_seconds(run, check) or 0))  # if it runs beside it
    else:
        return run.settings.verify_timeout
    return min(run.settings.verify_timeout, 120 + 3 * took)


def install_for(directory: RunDir, run: Run, may_run: bool) -> Install | None:
    first = run
    while run.settings.install and first.parent:  # a child starts from code that agents wrote
        first = journal.load(directory.beside(first.parent.run_id))
    if not (run.settings.install and first.source):
        return None
    return Install(run.settings.install, first.source.base, may_run)


def _checkout(directory: RunDir, run: Run, task: Task) -> Checkout | None:
    attempt, is_local = task.attempts[-1], runner_named(run.settings.runner).is_local
    if task.kind == "plan" and preparations.are_wanted(run):  # the slots are being prepared
        return places.checkout(directory, run, attempt, directory.worktrees / f"plan-{task.id}")
    if task.trial:
        path = directory.worktrees / f"trial-{task.trial.code}"
        return places.checkout(directory, run, attempt, path, fresh=not _follows_on(run, task))
    if task.kind != "check":
        left = _left_in_slot(run, attempt.slot) if is_local else None
        return places.checkout(directory, run, attempt, directory.slot(attempt.slot), left=left)
    # Checks get a worktree that no agent has written to, so that they see only the commit.
    first = next(each for each in run.current_tasks() if each.stage == task.stage)
    # The next check may be on another node, which must not have an earlier round's files.
    path = directory.worktrees / f"checks-{task.stage if is_local else first.id}"
    return places.checkout(directory, run, attempt, path, fresh=task is first)


def _follows_on(run: Run, trial: Task) -> bool:
    """Whether its worktree was last used on the same code, by a check that comes before it."""
    assert trial.trial
    sharing = (t for t in run.of_kind("trial") if t.trial and t.trial.code == trial.trial.code)
    before = (task for task in sharing if task.attempts and task is not trial)
    last = max(before, key=lambda task: task.attempts[-1].serial, default=None)
    is_same_code = last and last.trial == trial.trial and len(trial.attempts) == 1
    is_local = runner_named(run.settings.runner).is_local  # a node may have older files
    return bool(
        last and is_same_code and is_local and last.commands[0] in _earlier_checks(run, trial)
    )


def _left_in_slot(run: Run, slot: int) -> str | None:
    """The tree that the last agent in this slot left there."""
    # While a planner thinks, any slot may be made anew.
    planners = [each for task in run.of_kind("plan") for each in task.attempts if each.ending]
    ended = filter(None, [run.index.last_in_slot.get(slot), *planners])
    last = max(ended, key=lambda each: each.serial, default=None)
    return last.ending.left if last and last.ending else None


def _variables(
    directory: RunDir, run: Run, task: Task, checkout: Checkout | None
) -> dict[str, str]:
    run_digest = sha256(os.fsencode(directory.path)).hexdigest()[:10]
    env = {
        # With the user's own, `docker compose down -v` would delete their containers and volumes.
        "COMPOSE_PROJECT_NAME": f"kanban-{run_digest}-{task.attempts[-1].serial}",
        "KANBAN_RUN_ID": run.run_id,
        "KANBAN_TASK_ID": task.id,
        "KANBAN_ROLE": task.role or ("check" if task.trial else task.kind),
        "KANBAN_STAGE": task.stage,
        "KANBAN_ATTEMPT": str(task.attempts[-1].number),
        "KANBAN_OUTPUT_DIR": str(directory.outputs(task)),
        caller.DEPTH: str(run.depth + 1),
    }
    env |= {parameters.variable(name): value or "" for name, value in run.params.items()}
    if checkout:
        env["KANBAN_COMMIT"] = checkout.commit
        env["KANBAN_BRANCH"] = run.branch or ""
        env["KANBAN_PUSH_BRANCH"] = run.pushable_branch() or ""
    return env


def _call(directory: RunDir, run: Run, task: Task, cwd: Path, env: dict[str, str]) -> Call:
    attempt, attempt_dir = task.attempts[-1], directory.latest_attempt(task)
    assert attempt.lane and task.role
    lane = run.team.lanes[attempt.lane]
    if not attempt_spec.agent_has_started(attempt_dir):
        _write_inputs(directory, run, task)

    is_throwaway = task.sandbox == "read-only" and task.kind != "permit" and bool(run.source)
    readable = [directory.path]
    writable = [] if task.sandbox == "read-only" else [directory.outputs(task)]
    shares_tmp = _may_share_tmp(directory, run)
    if task.sandbox == "workspace-write" and not AGENTS[lane.agent].guards_readable:
        readable = [directory.inputs.parent, directory.role(task.role)]
    if not shares_tmp and (is_throwaway or task.sandbox == "workspace-write"):
        own_tmp = directory.slot(attempt.slot).with_suffix(".tmp")
        own_tmp.mkdir(parents=True, exist_ok=True)
        writable.append(own_tmp)
        env["TMPDIR"] = str(own_tmp)

    policy = "deny" if task.kind == "permit" else run.team.roles[task.role].policy
    has_full_access = policy == "allow" and task.sandbox != "read-only"
    broker = posix.python_module("kanban.mcp.permission_server", str(directory.path), task.id)
    broker.insert(1, "-E")  # it runs unconfined, and the agent's PYTHONPATH may name the worktree
    return Call(
        program=_program(attempt.lane, lane, run),
        cwd=cwd,
        on_disk=cwd,
        attempt_dir=attempt_dir,
        schema=attempt_dir / attempt_files.SCHEMA,
        answer=attempt_dir / attempt_files.ANSWER,
        sandbox="danger-full-access" if has_full_access else task.sandbox,
        allow_shell=lane.allow_shell,
        network=run.settings.network,
        model=attempt.model,
        effort=lane.effort,
        needs_thought=task.kind in ("plan", "judge", "compare"),
        thread=attempt.resumes,
        images=inputs.images(given.files(directory, run, task, threads.known(run, task))),
        arguments=lane.args,
        readable=tuple(readable),
        writable=tuple(writable),
        shared_tmp=shares_tmp,
        is_throwaway=is_throwaway,
        policy=policy,
        broker=tuple(broker),
    )


def _write_inputs(directory: RunDir, run: Run, task: Task) -> None:
    attempt_dir = directory.latest_attempt(task)
    if task.kind == "judge":
        judge_input.write(directory, run, attempt_dir / attempt_files.JUDGE_INPUT)
    if task.kind == "compare":
        comparing.write_patches(directory, run, task)
    prompt, schema = prompting.prompt(directory, run, task), schemas.for_task(run, task)
    if task.attempts[-1].resumes:
        (attempt_dir / attempt_files.WHOLE_PROMPT).write_text(prompt, "utf-8", "replace")
        prompt = resuming.prompt(directory, run, task) or prompt
    (attempt_dir / attempt_files.PROMPT).write_text(prompt, "utf-8", "replace")
    (attempt_dir / attempt_files.SCHEMA).write_bytes(files.to_json(schema))


def _may_share_tmp(directory: RunDir, run: Run) -> bool:
    """False if the run or the project is in a temporary folder, as agents could then change it."""
    if not runner_named(run.settings.runner).is_local:
        return False  # a node's paths are not known here
    temporary = map(os.path.realpath, ("/tmp", os.environ.get("TMPDIR") or "/tmp"))
    guarded = (directory.path, Path(run.source.root if run.source else run.workspace_path))
    return not any(path.is_relative_to(folder) for folder in temporary for path in guarded)


def _program(name: str, lane: Lane, run: Run) -> str:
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
