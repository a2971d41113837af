"""`claim`, `heartbeat`, `complete` and `fail`: the commands of a pull worker."""

import math
import sys
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from kanban.cli.output import printable, session
from kanban.core.errors import BadInput
from kanban.core.text import parse_duration
from kanban.operations import pull_workers
from kanban.system import files

Attempt = Annotated[str, Option("--attempt", metavar="VALUE", help="As `claim` gave it.")]


def claim(
    role: Annotated[str, Option("--role", metavar="ROLE", help="Whose work to take.")],
    member: Annotated[str, Option(metavar="NAME", help="Who you are. Each has a limit.")],
    lane: Annotated[
        str | None, Option("--lane", "--provider", metavar="NAME", help="Default: the least busy.")
    ] = None,
    wait: Annotated[bool, Option("--wait", help="Block until there is work.")] = False,
    timeout: Annotated[
        str | None, Option(metavar="TIME", help="Wait for at most this long.")
    ] = None,
    lease: Annotated[
        str | None, Option(metavar="TIME", help="Default: the workflow's, or 15m.")
    ] = None,
) -> None:
    """Take the next task of a role, to do it yourself. With nothing to take, `claim` is null."""
    index, who = session.index(), pull_workers.worker(role, member, lane)
    patience = parse_duration(timeout) if timeout else math.inf if wait else 0
    offer = pull_workers.claim_within(
        index, who, patience, parse_duration(lease) if lease else None
    )

    def show() -> None:
        if not (given := offer.claim):
            return print(printable(f"Nothing to claim. {offer.reason}"))
        facts = {
            "Task": f"{given.task_id} of {given.run_id}, on the lane {given.lane}",
            "Workdir": given.workdir,
            "Outcomes": ", ".join(given.outcomes),
            "Yours until": f"{given.lease_until.astimezone():%Y-%m-%d %H:%M:%S}",
            "Attempt": given.attempt,
        }
        lines = "\n".join(f"{name:<12} {value}" for name, value in facts.items())
        return print(printable(f"{given.prompt}\n{lines}"))

    session.reply(show, claim=offer.claim, reason=offer.reason)


def heartbeat(attempt: Attempt) -> None:
    """Renew the lease of a claimed task."""
    _acknowledge(pull_workers.heartbeat(session.index(), attempt))


def complete(
    attempt: Attempt,
    outcome: Annotated[
        str | None, Option(metavar="WORD", help="One of the claim's `outcomes`.")
    ] = None,
    result: Annotated[
        str, Option(metavar="JSON", help="With `summary` and `findings`; or a summary in words.")
    ] = "",
    result_file: Annotated[
        str | None, Option(metavar="FILE", help="The same, from a file; - for standard input.")
    ] = None,
) -> None:
    """Report a claimed task as done. The workdir's edits land on the run's branch."""
    limit = 4 * pull_workers.MAX_RESULT
    if result and result_file:
        raise BadInput("bad_usage", "Give --result or --result-file, not both.")
    if result_file == "-":
        result = files.read_user_stream(sys.stdin.buffer, "The result", limit)
    elif result_file:
        result = files.read_user_file(Path(result_file).expanduser(), "The result", limit)
    is_json = result.lstrip().startswith("{")
    given: Any = files.parse_user_json(result, "The result", "bad_result") if is_json else result
    _acknowledge(pull_workers.complete(session.index(), attempt, outcome, given))


def fail(
    attempt: Attempt,
    error: Annotated[str, Option(metavar="TEXT", help="Goes into the next attempt's prompt.")],
    provider_error: Annotated[
        bool,
        Option(
            "--provider-error", help="For a rate limit or an outage: park the lane, spend no retry."
        ),
    ] = False,
) -> None:
    """Give a claimed task back. Its edits are kept, and do not land."""
    _acknowledge(pull_workers.fail(session.index(), attempt, error, provider_error))


def _acknowledge(receipt: pull_workers.Receipt) -> None:
    said = f"{receipt.task_id} is yours until {receipt.lease_until.astimezone():%Y-%m-%d %H:%M:%S}."
    if receipt.ending:
        why = f" ({receipt.ending}: {receipt.reason})" if receipt.ending != "ok" else ""
        said = f"{receipt.task_id} is {receipt.task_status}{why}. The run is {receipt.run_status}."
    again = "This was reported before. " * receipt.repeated
    session.reply(lambda: print(printable(again + said)), receipt=receipt)
