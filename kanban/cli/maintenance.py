"""Looking after stored runs."""

from typing import Annotated

import msgspec
import typer
from typer import Option

from kanban.cli.acknowledge import acknowledge
from kanban.cli.derive import takes_request
from kanban.cli.output import session
from kanban.core.errors import Refused
from kanban.core.text import count
from kanban.operations import control
from kanban.operations.arguments import OfRun
from kanban.operations.prune import Pruning, carry_out, survey
from kanban.store import journal


@takes_request
def rebuild(request: OfRun) -> None:
    """Write run_state.json anew from the journal."""
    directory = control.rebuild(session.caller(), request)
    acknowledge(directory, f"Rebuilt from {count(journal.load(directory).seq, 'transaction')}.")


@takes_request
def prune(
    request: Pruning,
    yes: Annotated[bool, Option("--yes", "-y", help="Remove without asking.")] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Only show what would go.")] = False,
) -> None:
    """Remove old runs, with their refs, and the caches. Shows them first."""
    caller = session.caller()
    found = survey(caller.index, request)
    for each in found.spared:
        session.echo(f"keep    {each.run_id}: {each.spared}")
    for each in found.would_remove:
        session.echo(f"remove  {each.run_id} ({each.status}, {count(len(each.refs), 'ref')})")
    if found.installs:
        session.echo(f"remove  {count(found.installs, 'cached install')}")
    if found.baselines:
        session.echo(f"remove  {count(found.baselines, 'cached baseline')}")
    is_pending = bool(found.would_remove or found.installs or found.baselines)
    if not dry_run and (yes or (is_pending and session.can_ask and typer.confirm("Remove them?"))):
        found = carry_out(caller, found, request.force)
        is_pending = False

    text = f"Removed {count(len(found.removed), 'run')}."
    if is_pending and not session.can_ask:
        text += " To go ahead, add --yes."
    spared = found.spared[0] if request.runs and found.spared else None
    refused = Refused("spared", run=spared.run_id, spared=spared.spared) if spared else None
    session.reply(text, refused, **msgspec.to_builtins(found))
