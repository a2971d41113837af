"""`runs` and `status`: the commands that agents poll."""

from typing import Annotated

from typer import Option

from kanban.cli.listing import DEFAULT_LIMIT, list_runs
from kanban.cli.options import LatestRun, Watch
from kanban.cli.output import session
from kanban.views import run_view


def runs(
    active: Annotated[
        bool, Option("--active", help="Only those under way or waiting for you.")
    ] = False,
    workspace: Annotated[
        str | None,
        Option("--workspace", "--repo", metavar="DIR", help="Only those in this folder."),
    ] = None,
    workflow: Annotated[str, Option(metavar="NAME", help="Only those of this workflow.")] = "",
    include_archived: Annotated[
        bool, Option("--include-archived", help="Archived ones too.")
    ] = False,
    limit: Annotated[
        int | None,
        Option(
            min=0,
            max=10**9,
            metavar="N",
            help=f"At most N; 0 for all.  [default: {DEFAULT_LIMIT}, or all active]",
        ),
    ] = None,
) -> None:
    """List runs, newest first."""
    list_runs(active, workspace or "", workflow, include_archived, limit)


def status(run: LatestRun = None, watch: Watch = False) -> None:
    """Show a run and its tasks."""
    directory = session.find(run)
    if watch:
        from kanban.cli import follow

        follow.watch(directory)
        follow.conclude(directory, judge_exit=False)
        return
    view = run_view.view(directory)

    def show() -> None:
        from kanban.cli import render

        render.status(directory, view)

    session.reply(show, run=view)
