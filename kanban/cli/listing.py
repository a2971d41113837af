"""The body of `runs`, in its own module so that `main` can call it without importing typer."""

from kanban.cli.output import session
from kanban.views import run_list


def list_runs(wanted: run_list.Selection) -> None:
    found = run_list.listing(session.index(), wanted)

    def show() -> None:
        from kanban.cli import render_runs

        render_runs.runs(found.runs, found.has_more, bool(wanted.active))

    session.reply(show, count=found.count, hasMore=found.has_more, runs=found.runs)
