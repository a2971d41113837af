"""`try`: opening a run's code for a person."""

from typing import Annotated

from typer import Argument, Option

from kanban.cli.options import RunId
from kanban.cli.output import session
from kanban.core.errors import BadInput
from kanban.operations.trying import try_code


def try_(
    run: RunId,
    command: Annotated[
        list[str] | None,
        Argument(metavar="[-- COMMAND...]", help="What to run. Default: your shell."),
    ] = None,
    task: Annotated[
        str | None, Option(metavar="ID", help="Try this candidate, or this failed task's edits.")
    ] = None,
) -> None:
    """Open a shell, or run a command, in a throwaway copy of a run's code.

    It has the project's dependencies and the network, so your browser can reach a dev server.
    Your checkout and the run stay as they are. Exits with the command's code.
    """
    if session.json:
        raise BadInput("bad_usage.try_json")
    session.exit_code = try_code(session.find(run), task, command or [], session.note)
    if not command:
        session.note("You have left the copy, and it has been removed.")
