"""`claim`, `heartbeat`, `complete` and `fail`: the commands of a pull worker."""

import math
from typing import Annotated

from typer import Option

from kanban.cli.derive import takes_request
from kanban.cli.options import read_text
from kanban.cli.output import session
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
    text = _describe(offer.claim) if offer.claim else f"Nothing to claim. {offer.reason}"
    session.reply(text, claim=offer.claim, reason=offer.reason)


def _describe(claimed: pull_workers.Claimed) -> str:
    return (
        f"{claimed.prompt}\n"
        f"Task         {claimed.task_id} of {claimed.run_id}, on the lane {claimed.lane}\n"
        f"Workdir      {claimed.workdir}\n"
        f"Outcomes     {', '.join(claimed.outcomes)}\n"
        f"Yours until  {claimed.lease_until.astimezone():%Y-%m-%d %H:%M:%S}\n"
        f"Attempt      {claimed.attempt}"
    )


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
    text = f"{receipt.task_id} is yours until {receipt.lease_until.astimezone():%Y-%m-%d %H:%M:%S}."
    if receipt.ending:
        why = f" ({receipt.ending}: {receipt.reason})" if receipt.ending != "ok" else ""
        text = f"{receipt.task_id} is {receipt.task_status}{why}."
        text += f" The run is {status_word(receipt.run_status)}."
    if receipt.repeated:
        text = f"This was reported before. {text}"
    for message in receipt.earlier_messages:
        text += "\n".join(["\n\nThe user said earlier:", message.text, *message.files])
    for message in receipt.messages:
        text += "\n".join(["\n\nThe user says:", message.text, *message.files])
    session.reply(text, receipt=receipt)
