"""`submit` and `auto`: the commands that drive a run."""

import sys
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from kanban.cli import follow, options
from kanban.cli.output import printable, session
from kanban.core.errors import BadInput
from kanban.core.model.settings import MAX_TASK_TEXT
from kanban.engine import transactions
from kanban.operations import control
from kanban.operations import submit as submitting
from kanban.store.layout import RunDir
from kanban.system import files
from kanban.views import run_view

Detach = Annotated[bool, Option("--detach", "-d", help="Return at once; the run goes on.")]


def submit(
    task: Annotated[str | None, Option(metavar="TEXT", help="The job.")] = None,
    task_file: Annotated[
        str | None, Option(metavar="FILE", help="The job, from a file; - for standard input.")
    ] = None,
    issue: Annotated[
        str | None, Option(metavar="URL|NUMBER", help="The job, from a GitHub issue, through gh.")
    ] = None,
    detach: Detach = False,
    workspace: options.Workspace = None,
    label: Annotated[str | None, Option(metavar="TEXT", help="Default: the first line.")] = None,
    verify: options.Verify = None,
    setup: options.Setup = None,
    copy: options.Copy = None,
    apply: Annotated[
        bool | None, Option("--apply/--no-apply", help="Apply the changes if the run passes.")
    ] = None,
    plan: Annotated[
        str | None, Option(metavar="FILE", help="Use this plan, and no planner.")
    ] = None,
    workflow: options.WorkflowName = None,
    params: options.Params = None,
    plan_approval: Annotated[
        bool | None, Option("--plan-approval/--no-plan-approval", help="Ask before work starts.")
    ] = None,
    auto: Annotated[bool, Option("--auto/--no-auto", help="--no-auto plans, then holds.")] = True,
    inputs: Annotated[
        list[str] | None,
        Option("--input", metavar="FILE", help="A file for all tasks to read. Repeatable."),
    ] = None,
    agent: Annotated[
        str | None, Option(metavar="NAME", help="codex (default), claude, opencode or gemini.")
    ] = None,
    lane: Annotated[
        list[str] | None, Option(metavar="NAME", help="Use only this lane. Repeatable.")
    ] = None,
    judge_lane: Annotated[
        str | None, Option(metavar="NAME", help="A lane or agent for the judge.")
    ] = None,
    max_tokens: options.MaxTokens = None,
    max_cost: options.MaxCost = None,
    deadline: options.Deadline = None,
    priority: options.Priority = None,
    key: Annotated[str | None, Option(metavar="NAME", help="Runs with one key take turns.")] = None,
    max_parallel: options.MaxParallel = None,
    max_rounds: Annotated[
        int | None, Option(metavar="N", help="Rounds of fixes; 0 for none.  [default: 3]")
    ] = None,
    max_retries: options.MaxRetries = None,
    timeout: options.Timeout = None,
    idle_timeout: options.IdleTimeout = None,
    verify_timeout: Annotated[
        str | None, Option(metavar="TIME", help="Limit for a check or the set-up.  [default: 30m]")
    ] = None,
    worker_sandbox: Annotated[
        str | None,
        Option(metavar="MODE", help="read-only, workspace-write (default) or danger-full-access."),
    ] = None,
    network: Annotated[
        bool | None, Option("--network/--no-network", help="Let sandboxed workers use the network.")
    ] = None,
    in_place: options.InPlace = None,
    model: options.Model = None,
    codex_bin: options.CodexBin = None,
    runner: options.Runner = None,
    ship_copies: Annotated[
        bool | None,
        Option("--ship-copies/--no-ship-copies", help="Send --copy files to Ray nodes."),
    ] = None,
    no_workspace_config: Annotated[
        bool, Option("--no-workspace-config", help="Ignore the project's .kanban/config.toml.")
    ] = False,
    poll_ms: options.PollMs = None,
) -> None:
    """Start a job: plan it, work it, check it and judge it, or take it through a --workflow.

    Exits with 0 if the run passed, 1 if it did not, and 3 if it waits for you.
    Ctrl-C stops the agents and keeps their work. Closing the terminal leaves the run going.
    """
    flags = submitting.settings_among(locals())
    own_plan = submitting.read_plan(Path(plan).expanduser()) if plan else None
    text = _task_text(task, task_file, own_plan.summary if own_plan and not issue else None)
    request = submitting.Request(
        text,
        workspace,
        label,
        own_plan,
        None if auto else "work",
        flags,
        not no_workspace_config,
        inputs or (),
        workflow=workflow,
        issue=issue,
        params=options.named_params(params),
    )
    directory, warnings, lanes = submitting.submit(session.index().runs_dir, request)
    for warning in warnings:
        session.note(warning)
    _go(directory, detach, warnings=warnings, lanes=lanes)


def auto(run: options.RunId, detach: Detach = False, poll_ms: options.PollMs = None) -> None:
    """Drive a run to its end, starting it if it was held by --no-auto."""
    directory = session.find(run)
    control.give_environment(directory)
    control.release(directory)
    _go(directory, detach)


def _go(directory: RunDir, detach: bool, **fields: Any) -> None:
    if not detach:
        follow.drive(directory)
        follow.conclude(directory, may_hold=True, **fields)
        return
    pid = transactions.start_run(directory)
    view = run_view.view(directory)

    def show() -> None:
        print(f"Started {directory.id}" if view.busy else f"{directory.id} is {view.status}.")
        if view.reason:
            print(printable(view.reason))
        for step in view.next:
            print(f"  {step.command}  # {step.purpose}")

    session.reply(show, run=view, supervisorPid=pid, **fields)


def _task_text(task: str | None, task_file: str | None, plan_summary: str | None) -> str:
    limit = 4 * MAX_TASK_TEXT
    if task is not None and task_file is not None:
        raise BadInput("bad_usage", "Give --task or --task-file, not both.")
    if task_file == "-":
        return files.read_user_stream(sys.stdin.buffer, "The task", limit)
    if task_file is not None:
        return files.read_user_file(Path(task_file).expanduser(), "The task file", limit)
    if task is None and plan_summary is not None:
        return plan_summary or "Carry out the plan."
    return task or ""
