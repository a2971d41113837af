"""`runs` and `status`: the commands that agents poll."""

from typing import Annotated

from typer import Option

from kanban.cli.options import LatestRun, Watch
from kanban.cli.output import session
from kanban.views import run_list, run_view

DEFAULT_LIMIT = 50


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
    if limit is None:
        limit = 0 if active else DEFAULT_LIMIT
    wanted = run_list.Selection(
        active or None, workspace or "", "", workflow, include_archived, limit=limit
    )
    found = run_list.listing(session.index(), wanted)

    def show() -> None:
        from kanban.cli import render

        render.runs(found.runs, found.has_more, active)

    session.reply(show, count=found.count, hasMore=found.has_more, runs=found.runs)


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
