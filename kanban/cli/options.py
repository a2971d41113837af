"""Arguments and options that several commands share."""

import os
from typing import Annotated

from typer import Argument, Option

from kanban.cli.output import session
from kanban.core.errors import BadInput


def _run_ids(incomplete: str) -> list[str]:
    return [row.id for row in session.index().all() if row.id.startswith(incomplete)][:50]


_RUN = "A run's id, or any unique part of it."
RunId = Annotated[str, Argument(metavar="RUN", help=_RUN, autocompletion=_run_ids)]
LatestRun = Annotated[
    str | None,
    Argument(metavar="[RUN]", help=f"{_RUN} Default: the latest.", autocompletion=_run_ids),
]
AnyTask = Annotated[str | None, Argument(metavar="[TASK]", help="A task's id. Default: all.")]
Watch = Annotated[bool, Option("--watch", "-w", help="Follow the run until it is at rest.")]
Workspace = Annotated[
    str | None, Option("--workspace", "--repo", metavar="DIR", help="The project. Default: here.")
]
Model = Annotated[str | None, Option(metavar="NAME", help="Default: the lane's own.")]
Runner = Annotated[
    str | None, Option(metavar="NAME", help="headless (default), tmux to watch, or ray.")
]
CodexBin = Annotated[str | None, Option(metavar="PATH", help="The Codex program.")]
Timeout = Annotated[
    str | None, Option(metavar="TIME", help="Limit for one attempt.  [default: 2h]")
]
IdleTimeout = Annotated[
    str | None, Option(metavar="TIME", help="Limit with no output and no CPU use.  [default: 20m]")
]
MaxParallel = Annotated[int | None, Option(metavar="N", help="Agents at once.  [default: 3]")]
MaxTokens = Annotated[
    str | None, Option(metavar="N", help="Wait for you after this many, such as 2m.")
]
MaxCost = Annotated[str | None, Option(metavar="DOLLARS", help="Wait for you after this much.")]
Deadline = Annotated[str | None, Option(metavar="TIME", help="Wait for you after 8h, or at 07:30.")]
Priority = Annotated[int | None, Option(metavar="N", help="Higher goes first.  [default: 0]")]
MaxRetries = Annotated[
    int | None, Option(metavar="N", help="Automatic retries of a task.  [default: 1]")
]
Setup = Annotated[
    str | None, Option(metavar="CMD", help="Installs dependencies, once in each worktree.")
]
Verify = Annotated[
    list[str] | None, Option(metavar="CMD", help="Must pass on the final commit. Repeatable.")
]
Copy = Annotated[
    list[str] | None,
    Option(metavar="PATH", help="An ignored file, such as .env, for each worktree. Repeatable."),
]
InPlace = Annotated[
    bool | None, Option("--in-place/--isolated", help="Let agents edit the workspace directly.")
]
WorkflowName = Annotated[
    str | None, Option("--workflow", metavar="NAME|FILE", help="See: kanban workflow list")
]
Params = Annotated[
    list[str] | None, Option("--param", metavar="NAME=VALUE", help="For the workflow. Repeatable.")
]


def named_params(given: list[str] | None) -> dict[str, str]:
    named: dict[str, str] = {}
    for name, equals, value in (each.partition("=") for each in given or []):
        if not equals or named.setdefault(name.strip().lower(), value) != value:
            raise BadInput("bad_param", f"Give each parameter once, as --param {name}=VALUE.")
    return named


def _set_poll(value: str | None) -> None:
    if value:
        os.environ["KANBAN_AUTO_POLL_MS"] = value


# Accepted for those who come from input-kanban. It sets only a safety net.
PollMs = Annotated[str | None, Option(hidden=True, callback=_set_poll)]
