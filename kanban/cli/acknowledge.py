"""The reply to a command that has changed a run."""

from kanban.cli.output import session
from kanban.locales import status_word
from kanban.store.layout import RunDir
from kanban.views import run_view


def acknowledge(directory: RunDir, message: str, watch: bool = False) -> None:
    if watch:
        from kanban.cli import follow

        follow.watch(directory)
        follow.conclude(directory)
        return
    view = run_view.view(directory)

    def show() -> None:
        from kanban.cli import render, render_runs

        render.echo(f"{message} The run {view.short_id} is {status_word(view.status)}.".strip())
        render_runs.advice(view)

    session.reply(show, run=view)
