"""`runs` and `status`: the commands that agents poll."""

from typing import Annotated

from typer import Option

from kanban.cli.options import LatestRun, Watch
from kanban.cli.output import session
from kanban.views import run_list, run_view


def runs(
    active: Annotated[
        bool, Option("--active", help="Only those under way or waiting for you.")
    ] = False,
    workspace: Annotated[
        str, Option("--workspace", "--repo", metavar="DIR", help="Only those in this folder.")
    ] = "",
    workflow: Annotated[str, Option(metavar="NAME", help="Only those of this workflow.")] = "",
    include_archived: Annotated[
        bool, Option("--include-archived", help="Also list archived runs.")
    ] = False,
    include_candidates: Annotated[
        bool, Option("--include-candidates", help="Also list the candidates of --best-of.")
    ] = False,
    limit: Annotated[
        int | None,
        Option(
            min=0,
            max=10**9,
            metavar="N",
            help="At most N; 0 for all.  [default: 50, or all active]",
        ),
    ] = None,
) -> None:
    """List runs, newest first."""
    wanted = run_list.Selection(
        active=active or None,
        workspace=workspace,
        workflow=workflow,
        include_archived=include_archived,
        include_candidates=include_candidates,
    )
    if active or limit is not None:
        wanted.limit = limit or 0
    found = run_list.listing(session.index(), wanted)

    def show() -> None:
        from kanban.cli import render_runs

        render_runs.runs(found.runs, found.has_more, active)

    session.reply(show, count=found.count, hasMore=found.has_more, runs=found.runs)


def status(run: LatestRun = None, watch: Watch = False) -> None:
    """Show a run and its tasks."""
    directory = session.find(run)
    if watch:
        from kanban.cli import follow

        follow.watch(directory)
        follow.conclude(directory, with_exit_code=False)
        return
    view = run_view.view(directory)

    def show() -> None:
        from kanban.cli import render_runs

        render_runs.status(directory, view)

    session.reply(show, run=view)
