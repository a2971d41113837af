"""`plan`: reading a run's plan, or asking for another."""

from typing import Annotated

from typer import Argument, Option

from kanban.cli.acknowledge import acknowledge
from kanban.cli.options import LatestRun, Watch, read_plan
from kanban.cli.output import session
from kanban.core.errors import BadInput
from kanban.core.parsing.plans import Plan
from kanban.operations import control
from kanban.store import journal, run_files
from kanban.views import run_view


def plan(
    run: LatestRun = None,
    words: Annotated[
        str, Argument(metavar="[FEEDBACK]", help="With --redo: what should be different.")
    ] = "",
    redo: Annotated[bool, Option("--redo", help="Plan again. Only until a worker starts.")] = False,
    feedback: Annotated[str, Option(metavar="TEXT", help="The same as FEEDBACK.")] = "",
    file: Annotated[
        str | None, Option("--file", metavar="FILE", help="Replace the plan with your own.")
    ] = None,
    watch: Watch = False,
) -> None:
    """Show a run's plan, or have it made again."""
    feedback = words or feedback
    if (redo or file) and not run:
        raise BadInput("bad_usage.redo_needs_run")
    if (feedback and not redo) or (redo and file):
        raise BadInput("bad_usage.redo_or_file")
    if run and (redo or file):
        request = control.Replan(run, feedback=feedback, plan=read_plan(file))
        directory = control.replan(session.caller(), request)
        acknowledge(directory, "The plan is replaced." if file else "Planning again.", watch)
        return
    directory = session.find(run)
    state = journal.load(directory)
    view = run_view.view(directory, state)
    made = run_files.current_plan(directory, state)
    session.reply(lambda: _show(made, view), run=view, plan=made)


def _show(made: Plan, view: run_view.RunView) -> None:
    from kanban.cli import render, render_runs

    render.echo(view.label, "bold")
    if made.summary:
        render.echo(made.summary)
    for batch, task in made.entries():
        render.echo(f"\n{task.id}  {task.name}", "bold cyan")
        facts: dict[str, list[str]] = {
            "batch": [batch] if batch else [],
            "role": [task.role] if task.role != "worker" else [],
            "lane": [task.lane] if task.lane else [],
            "after, if they finish": list(map(str, task.optional_depends_on)),
            "after": list(map(str, task.depends_on)),
            "sandbox": [task.sandbox] if task.sandbox == "read-only" else [],
            "must produce": task.expected_artifacts,
            "must pass": task.verify,
        }
        for title, values in facts.items():
            if values:
                render.echo(f"  {title}: {', '.join(values)}", "dim")
        render.echo("\n".join(f"  {line}" for line in task.prompt.split("\n")))
    render_runs.advice(view)
