"""The body of `runs`. It does not import typer, so that `main` can call it without."""

from kanban.cli.output import session
from kanban.views import run_list

DEFAULT_LIMIT = 50


def list_runs(
    active: bool,
    workspace: str = "",
    workflow: str = "",
    include_archived: bool = False,
    limit: int | None = None,
) -> None:
    if limit is None:
        limit = 0 if active else DEFAULT_LIMIT
    wanted = run_list.Selection(
        active=active or None,
        workspace=workspace,
        workflow=workflow,
        include_archived=include_archived,
        limit=limit,
    )
    found = run_list.listing(session.index(), wanted)

    def show() -> None:
        from kanban.cli import render

        render.runs(found.runs, found.has_more, active)

    session.reply(show, count=found.count, hasMore=found.has_more, runs=found.runs)
