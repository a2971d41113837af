"""`demo`."""

import os
from typing import Annotated

from typer import Option

from kanban.cli import follow
from kanban.cli import serve as dashboard
from kanban.cli.output import session
from kanban.demo.sample import STORIES, Sample
from kanban.engine import transactions
from kanban.operations import submit


def demo(
    serve: Annotated[
        bool, Option("--serve", help="Several runs at once, on the dashboard.")
    ] = False,
    port: dashboard.Port = 0,
    open: Annotated[bool, Option("--open/--no-open", help="With --serve, open a browser.")] = True,
) -> None:
    """Run the real pipeline on a sample project, with a scripted agent and no model."""
    sample = Sample()
    session.note(
        f"This is a demo: the agent is a script, not a model. It is all in {sample.folder}"
    )
    if not serve:
        directory = submit.submit(session.index().runs_dir, sample.request(STORIES[0])).directory
        follow.drive(directory)
        follow.conclude(directory)
        return

    def start_runs() -> None:
        for story in STORIES:
            transactions.start_run(
                submit.submit(session.index().runs_dir, sample.request(story)).directory
            )

    session.runs_dir = session.runs_dir or str(sample.folder / "runs")
    # A job that is typed into the page gets the scripted agent too, and none of the user's lanes.
    os.environ["KANBAN_HOME"] = str(sample.folder)
    os.environ["KANBAN_CODEX_BIN"] = str(sample.agent(STORIES[0]))
    os.environ["KANBAN_DEFAULT_WORKSPACE"] = str(sample.project)
    dashboard.run_server(None, port, open, start_runs)
