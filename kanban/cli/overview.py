"""`overview`."""

from typing import Annotated

from msgspec.structs import asdict
from typer import Option

from kanban.cli import options
from kanban.cli.output import session
from kanban.config import locations
from kanban.views import overview as overviews


def overview(
    workspace: options.Workspace = None,
    since: Annotated[
        str, Option(metavar="TIME", help="Leave out runs that ended before this.")
    ] = overviews.USUAL_PERIOD,
) -> None:
    """See what is ready to land, what waits for you, what failed, and what it all cost."""
    wanted = overviews.Period(str(locations.find_workspace(workspace)), since)
    found = overviews.recent(session.index(), wanted, locations.find_workspace(None))
    session.reply(lambda: show(found), **asdict(found))


def show(found: overviews.Overview) -> None:
    from kanban.cli import render_runs

    render_runs.overview(found)
