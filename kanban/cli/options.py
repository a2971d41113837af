"""Arguments and options that several commands share."""

import os
import sys
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from kanban.cli.output import session
from kanban.config import locations
from kanban.core.errors import BadInput
from kanban.core.messages import Message, say
from kanban.system import files

MAX_PLAN_BYTES = 32 * 2**20


def run_ids(incomplete: str) -> list[str]:
    return [row.id for row in session.index().all() if row.id.startswith(incomplete)][:50]


_RUN = "A run's id, or any unique part of it."
RunId = Annotated[str, Argument(metavar="RUN", help=_RUN, autocompletion=run_ids)]
LatestRun = Annotated[
    str | None,
    Argument(
        metavar="[RUN]", help=f"{_RUN} Default: this project's latest.", autocompletion=run_ids
    ),
]
AnyTask = Annotated[str | None, Argument(metavar="[TASK]", help="A task's id. Default: all.")]
Attempt = Annotated[int | None, Option(metavar="N", help="Only this attempt of the task.")]
Watch = Annotated[bool, Option("--watch", "-w", help="Follow the run until it ends or needs you.")]
Workspace = Annotated[
    str | None,
    Option("--workspace", "--repo", metavar="DIR", help="The project. Default: the current one."),
]
Params = Annotated[
    list[str] | None,
    Option("--param", metavar="NAME=VALUE", help="A workflow's parameter. Repeatable."),
]


def read_plan(path: str | None) -> dict[str, Any] | None:
    if not path:
        return None
    document = files.read_user_json(
        Path(path).expanduser(), say("subject.plan"), MAX_PLAN_BYTES, "invalid_plan"
    )
    if not isinstance(document, dict):
        raise BadInput("invalid_plan", problem=say("problem.plan.not_an_object"))
    return document


def read_text(path: str, what: Message | str, limit: int) -> str:
    """`-` is standard input."""
    if path == "-":
        return files.read_user_stream(sys.stdin.buffer, what, limit)
    return files.read_user_file(Path(path).expanduser(), what, limit)


def named_params(given: list[str] | None) -> dict[str, str]:
    named: dict[str, str] = {}
    for name, equals, value in (each.partition("=") for each in given or []):
        if not equals or named.setdefault(name.strip().lower(), value) != value:
            raise BadInput("bad_param.repeated", name=name)
    return named


def set_default_workspace(workspace: str | None) -> None:
    """For a server, whose requests need not name one."""
    if workspace:
        os.environ["KANBAN_DEFAULT_WORKSPACE"] = str(locations.find_workspace(workspace))


def _set_poll(value: str | None) -> None:
    if value:
        os.environ["KANBAN_AUTO_POLL_MS"] = value


# Accepted for those who come from input-kanban. It is only the fallback for a missed wake-up.
PollMs = Annotated[str | None, Option(hidden=True, callback=_set_poll)]
