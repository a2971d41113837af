"""Looking after stored runs."""

import sys
from typing import Annotated

import typer
from typer import Argument, Option

from kanban.cli.options import RunId
from kanban.cli.output import printable, session
from kanban.cli.steer import acknowledge
from kanban.core.errors import Refused
from kanban.core.text import count, parse_duration
from kanban.engine import actions
from kanban.engine import prune as pruning
from kanban.store import journal


def rename(run: RunId, label: Annotated[str, Argument(metavar="LABEL")]) -> None:
    """Give a run another label. Its id stays."""
    actions.rename(directory := session.find(run), label)
    acknowledge(directory, "Renamed.")


def archive(
    run: RunId, undo: Annotated[bool, Option("--undo", help="Bring it back.")] = False
) -> None:
    """Hide a run from the lists. Its logs and commits are kept."""
    actions.archive(directory := session.find(run), not undo)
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
    doomed = [each for each in found if not each.spared]
    spared = [each for each in found if each.spared]
    if not session.json:
        for each in spared:
            print(printable(f"keep    {each.run_id}: {each.spared}"))
        for each in doomed:
            print(
                printable(f"remove  {each.run_id} ({each.status}, {count(len(each.refs), 'ref')})")
            )
    can_ask = sys.stdin.isatty() and not session.json
    agreed = yes or (
        can_ask and not dry_run and bool(doomed) and typer.confirm("Remove them for good?")
    )
    if agreed := agreed and not dry_run:
        actions.person()
        results = [pruning.remove(index.directory(each.run_id), force) for each in doomed]
        doomed = [each for each in results if not each.spared]
        spared += [each for each in results if each.spared]

    said = f"Removed {count(len(doomed), 'run')}."
    if not agreed:
        said = "Nothing was removed." + (
            " To go ahead, add --yes." if doomed and not can_ask else ""
        )
    refused = (
        Refused("spared", f"{spared[0].run_id}: {spared[0].spared}") if runs and spared else None
    )
    removed, planned = (doomed, []) if agreed else ([], doomed)
    session.reply(lambda: print(said), refused, removed=removed, wouldRemove=planned, spared=spared)
