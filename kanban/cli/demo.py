"""`demo`."""

import os
from typing import Annotated

from typer import Option

from kanban.cli import follow
from kanban.cli.output import session
from kanban.cli.serve import run_server
from kanban.demo.sample import SCENARIOS, Sample
from kanban.engine import transactions


def demo(
    serve: Annotated[
        bool, Option("--serve", help="Several runs at once, on the dashboard.")
    ] = False,
    port: Annotated[
        int, Option(metavar="N", min=0, max=65535, help="With --serve; 0 for any port.")
    ] = 0,
    open: Annotated[bool, Option("--open/--no-open", help="With --serve, open a browser.")] = True,
) -> None:
    """Run the real pipeline on a sample project, with a scripted agent and no model."""
    sample = Sample()
    session.note(
        f"This is a demo: the agent is a script, not a model. It is all in {sample.folder}"
    )
    if not serve:
        directory = sample.create_run(session.caller(), SCENARIOS[0])
        follow.drive(directory)
        follow.conclude(directory)
        return

    def start_runs() -> None:
        for scenario in SCENARIOS:
            transactions.start_run(sample.create_run(session.caller(), scenario))

    session.runs_dir = session.runs_dir or str(sample.folder / "runs")
    # A job that is typed into the page gets the scripted agent too, and none of the user's lanes.
    os.environ["KANBAN_HOME"] = str(sample.folder)
    os.environ["KANBAN_CODEX_BIN"] = str(sample.agent(SCENARIOS[0]))
    os.environ["KANBAN_DEFAULT_WORKSPACE"] = str(sample.project)
    run_server(None, port, open, start_runs)
