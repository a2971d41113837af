"""`claim`, `heartbeat`, `complete` and `fail`: the commands of a pull worker."""

import math
from typing import Annotated

from typer import Option

from kanban.cli.derive import takes_request
from kanban.cli.options import read_text
from kanban.cli.output import printable, session
from kanban.core.errors import BadInput
from kanban.core.messages import say
from kanban.core.text import parse_duration
from kanban.locales import status_word
from kanban.operations import pull_workers
from kanban.system import files


@takes_request
def claim(
    request: pull_workers.Claiming,
    wait: Annotated[bool, Option("--wait", help="Block until there is work.")] = False,
    timeout: Annotated[
        str | None, Option(metavar="TIME", help="Wait for at most this long.")
    ] = None,
    lease_seconds: Annotated[
        str | None,
        Option(
            "--lease",
            metavar="TIME",
            help="How long the claim lasts. Default: the workflow's, or 15m.",
        ),
    ] = None,
) -> None:
    """Take the next task of a role, to do it yourself. With nothing to take, `claim` is null."""
    if timeout:
        request.wait = parse_duration(timeout)
    elif wait:
        request.wait = math.inf
    if lease_seconds:
        request.lease_seconds = parse_duration(lease_seconds)
    offer = pull_workers.claim(session.caller(), request)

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


@takes_request
def heartbeat(request: pull_workers.OfClaim) -> None:
    """Renew the lease of a claimed task."""
    _acknowledge(pull_workers.heartbeat(session.caller(), request))


@takes_request
def complete(
    request: pull_workers.Completing,
    result: Annotated[
        str, Option(metavar="JSON", help="With `summary` and `findings`; or a summary in words.")
    ] = "",
    result_file: Annotated[
        str | None, Option(metavar="FILE", help="The same, from a file; - for standard input.")
    ] = None,
) -> None:
    """Report a claimed task as done. The workdir's edits are merged into the run's branch."""
    if result and result_file:
        raise BadInput("bad_usage.two_results")
    if result_file:
        result = read_text(result_file, say("subject.result"), 4 * pull_workers.MAX_RESULT)
    is_json = result.lstrip().startswith("{")
    request.result = (
        files.parse_user_json(result, say("subject.result"), "bad_result") if is_json else result
    )
    _acknowledge(pull_workers.complete(session.caller(), request))


@takes_request
def fail(request: pull_workers.Failing) -> None:
    """Give a claimed task back. Its edits are kept, but not merged."""
    _acknowledge(pull_workers.fail(session.caller(), request))


def _acknowledge(receipt: pull_workers.Receipt) -> None:
    said = f"{receipt.task_id} is yours until {receipt.lease_until.astimezone():%Y-%m-%d %H:%M:%S}."
    if receipt.ending:
        why = f" ({receipt.ending}: {receipt.reason})" if receipt.ending != "ok" else ""
        said = f"{receipt.task_id} is {receipt.task_status}{why}."
        said += f" The run is {status_word(receipt.run_status)}."
    if receipt.repeated:
        said = f"This was reported before. {said}"
    for message in receipt.earlier_messages:
        said += "\n".join(["\n\nThe user said earlier:", message.text, *message.files])
    for message in receipt.messages:
        said += "\n".join(["\n\nThe user says:", message.text, *message.files])
    session.reply(lambda: print(printable(said)), receipt=receipt)
