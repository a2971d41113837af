"""`submit` and `auto`: the commands that drive a run."""

from typing import Annotated, Any

from msgspec.structs import replace
from typer import Option

from kanban.cli import follow, follow_several, options
from kanban.cli.derive import takes_request
from kanban.cli.output import session
from kanban.config import locations
from kanban.core.errors import BadInput
from kanban.core.messages import say
from kanban.core.model.settings import MAX_TASK_TEXT
from kanban.core.text import count
from kanban.engine import transactions
from kanban.operations import control
from kanban.operations.arguments import OfRun
from kanban.operations.submit import NewRun, create
from kanban.store.layout import RunDir
from kanban.views import overview, run_list, run_view

Detach = Annotated[bool, Option("--detach", "-d", help="Return at once; the run goes on.")]


@takes_request
def submit(
    request: NewRun,
    task_file: Annotated[
        str | None, Option(metavar="FILE", help="Read the job from a file; - for standard input.")
    ] = None,
    each: Annotated[
        str | None, Option(metavar="FILE", help="Start one run for each item of a Markdown list.")
    ] = None,
    detach: Detach = False,
    plan: Annotated[
        str | None, Option(metavar="FILE", help="Use this plan, and no planner.")
    ] = None,
    params: options.Params = None,
    poll_ms: options.PollMs = None,
) -> None:
    """Start a job: plan it, work it, check it and judge it, or take it through a --workflow.

    Exits with 0 if the run passed, 1 if it did not, and 3 if it waits for you.
    Ctrl-C stops the agents and keeps their work. Closing the terminal leaves the run going.
    """
    request = replace(request, plan=options.read_plan(plan), params=options.named_params(params))
    if task_file is not None:
        if request.task is not None:
            raise BadInput("bad_usage.two_tasks")
        what = say("subject.task") if task_file == "-" else say("subject.task_file")
        request.task = options.read_text(task_file, what, 4 * MAX_TASK_TEXT)
    if each is not None:
        if each == task_file == "-":
            raise BadInput("bad_usage.two_shapes", first="--each -", second="--task-file -")
        request.each = options.read_text(each, say("subject.list"), 4 * MAX_TASK_TEXT)
    directories, warnings, lanes = create(session.caller(), request)
    for warning in warnings:
        session.note(warning)
    if not request.is_backlog:
        _start(directories[0], detach, warnings=warnings, lanes=lanes)
    elif detach:
        _start_all(directories, warnings=warnings, lanes=lanes)
    else:
        follow_several.follow(directories, warnings=warnings, lanes=lanes)


def auto(run: options.RunId, detach: Detach = False, poll_ms: options.PollMs = None) -> None:
    """Drive a run to its end, starting it if it was held by --no-auto."""
    _start(control.auto(session.caller(), OfRun(run)), detach)


def _start(directory: RunDir, detach: bool, **fields: Any) -> None:
    if not detach:
        follow.drive(directory)
        follow.conclude(directory, may_hold=True, **fields)
        return
    pid = transactions.start_run(directory)
    view = run_view.view(directory)

    def show() -> None:
        from kanban.cli import render_runs

        print(f"Started {directory.id}" if view.busy else f"{directory.id} is {view.status}.")
        render_runs.advice(view)

    session.reply(show, run=view, supervisorPid=pid, **fields)


def _start_all(directories: list[RunDir], **fields: Any) -> None:
    for directory in directories:
        transactions.start_run(directory)
    runs, here = run_list.of(directories), locations.find_workspace(None)
    command = overview.command("overview", runs[0].workspace_path, here, session.index().runs_dir)
    lines = [
        f"Started {count(len(runs), 'run')}:",
        *(f"  {run.short_id}  {run.label}" for run in runs),
        f"To see how they are doing: {command}",
    ]
    session.reply("\n".join(lines), runs=runs, **fields)
