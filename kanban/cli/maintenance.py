"""Looking after stored runs."""

import sys
from typing import Annotated

import msgspec
import typer
from typer import Argument, Option

from kanban.cli.control import acknowledge
from kanban.cli.options import RunId
from kanban.cli.output import printable, session
from kanban.core.errors import Refused
from kanban.core.text import count, parse_duration
from kanban.operations import control
from kanban.operations import prune as pruning
from kanban.store import journal


def rename(run: RunId, label: Annotated[str, Argument(metavar="LABEL")]) -> None:
    """Give a run another label. Its id stays."""
    control.rename(directory := session.find(run), label)
    acknowledge(directory, "Renamed.")


def archive(
    run: RunId, undo: Annotated[bool, Option("--undo", help="Bring it back.")] = False
) -> None:
    """Hide a run from the lists. Its logs and commits are kept."""
    control.archive(directory := session.find(run), not undo)
    acknowledge(directory, "")


def rebuild(run: RunId) -> None:
    """Write run_state.json anew from the journal."""
    state = journal.rebuild(directory := session.find(run))
    acknowledge(directory, f"Rebuilt from {count(state.seq, 'transaction')}.")


def prune(
    runs: Annotated[
        list[str] | None, Argument(metavar="[RUN]...", help="Default: all that are old enough.")
    ] = None,
    older_than: Annotated[str, Option(metavar="TIME", help="Since the last change.")] = "30d",
    yes: Annotated[bool, Option("--yes", "-y", help="Remove without asking.")] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Only show what would go.")] = False,
    force: Annotated[bool, Option("--force", help="Also work that was never applied.")] = False,
) -> None:
    """Remove old runs, with their branches and refs. Shows them first."""
    index = session.index()
    found = pruning.survey(index, runs or [], parse_duration(older_than), force)
    if not session.json:
        for each in found.spared:
            print(printable(f"keep    {each.run_id}: {each.spared}"))
        for each in found.would_remove:
            what = f"{each.status}, {count(len(each.refs), 'ref')}"
            print(printable(f"remove  {each.run_id} ({what})"))
    can_ask = sys.stdin.isatty() and not session.json
    if found.would_remove and not dry_run and (yes or (can_ask and typer.confirm("Remove them?"))):
        found = pruning.carry_out(index, found, force)

    said = f"Removed {count(len(found.removed), 'run')}."
    said += " To go ahead, add --yes." if found.would_remove and not can_ask else ""
    spared = found.spared[0] if runs and found.spared else None
    refused = Refused("spared", f"{spared.run_id}: {spared.spared}") if spared else None
    session.reply(lambda: print(said), refused, **msgspec.to_builtins(found))
