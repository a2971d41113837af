"""The commands that act on a run and have options or output of their own."""

from pathlib import Path
from typing import Annotated

from typer import Option

from kanban.cli.acknowledge import acknowledge
from kanban.cli.derive import takes_request
from kanban.cli.options import Watch
from kanban.cli.output import session
from kanban.core.errors import BadInput
from kanban.core.messages import Message, say
from kanban.core.model.source import Source
from kanban.core.text import count, listing
from kanban.locales import english
from kanban.operations import control, delivery, lanes, steering, updating
from kanban.store import journal
from kanban.system import files
from kanban.views import messages, run_view

MOST_LISTED = 30

All = Annotated[bool, Option("--all", help="All runs, instead of one.")]


@takes_request
def tell(request: steering.Telling, watch: Watch = False) -> None:
    """Get your words to whoever should act on them, whatever state the run is in.

    A working agent is interrupted, and goes on with its edits and your message. It also answers a
    question, restarts a stopped run and revises a finished one. It never approves anything.
    """
    directory = steering.tell(session.caller(), request)
    progress = messages.of(journal.load(directory))[-1].progress
    if watch:
        session.note(progress)
    acknowledge(directory, progress, watch)


@takes_request
def skip(request: steering.Skipping, watch: Watch = False) -> None:
    """Drop a task and those that need it. The rest is checked and judged."""
    directory = steering.skip(session.caller(), request)
    skipped = [task.id for task in journal.load(directory).tasks.values() if task.skipped_by]
    acknowledge(directory, f"Skipped: {listing(skipped)}.", watch)


@takes_request
def update(request: updating.Updating, watch: Watch = False) -> None:
    """Merge your branch as it is now into a run, and prove the run again."""
    before = journal.load(session.find(request.run))
    directory = updating.update(session.caller(), request)
    run = journal.load(directory)
    added = (task for task in run.tasks.values() if task.id not in before.tasks)
    if conflict := next((task.update for task in added if task.update), None):
        message = say("update.conflicts", base=_name_of(conflict.source, request.onto))
    elif run.tip == before.tip:
        message = say("update.nothing_new", base=_name_of(run.source, request.onto))
    else:
        message = say("update.merged", base=_name_of(run.source, request.onto))
    acknowledge(directory, english(message), watch)


def _name_of(source: Source | None, ref: str | None) -> Message | str:
    if source and source.base == source.head:
        return f"{ref or source.branch or 'HEAD'} ({source.base[:10]})"
    return say("update.your_project")  # it has uncommitted work, or is no repository


@takes_request
def apply(request: delivery.Applying) -> None:
    """Write a run's changes into your working tree, keeping your own edits. All or nothing."""
    directory, paths, conflicts = delivery.apply(session.caller(), request)
    view = run_view.view(directory)
    warnings = run_view.warnings_after_apply(view)
    text = "Nothing to do: your working tree already has the run's changes."
    if paths or conflicts:
        lines = [f"Changed {count(len(paths), 'file')} in {view.repository_path}:"]
        lines += [f"  {path}" for path in paths[:MOST_LISTED]]
        if len(paths) > MOST_LISTED:
            lines.append("  ...")
        lines += ["Nothing was staged or committed.", *warnings]
        if conflicts:
            lines.append("\nResolve the conflicts in these files:")
            lines += [f"  {path}" for path in conflicts]
            lines.append("One that is binary, or that one side deleted, has no markers.")
        text = "\n".join(lines)
    session.reply(text, run=view, files=paths, warnings=warnings, conflicts=conflicts)


@takes_request
def mark_completed(
    request: control.Completion,
    result_file: Annotated[
        Path | None, Option(metavar="FILE", help="Read your report from a file.")
    ] = None,
    watch: Watch = False,
) -> None:
    """Accept a failed task as it is: merge its last attempt's edits, and tell the judge."""
    if request.result and result_file:
        raise BadInput("bad_usage.two_results")
    if result_file:
        request.result = files.read_user_file(result_file, say("subject.result"), 2**21)
    directory = control.mark_completed(session.caller(), request)
    acknowledge(directory, f"{request.task} is marked completed.", watch)


@takes_request
def pause(request: control.OfRunOrAll, everything: All = False) -> None:
    """Start no more attempts, in one run or, with no RUN, in all. Those that are running go on."""
    if request.run and not everything:
        acknowledge(control.pause(session.caller(), request), "No more attempts will start.")
    elif request.run:
        raise BadInput("bad_usage.run_or_all")
    else:
        _set_paused(True, "Everything is paused. To go on: kanban resume --all")


@takes_request
def resume(request: control.Resumption, everything: All = False, watch: Watch = False) -> None:
    """Carry on with a run that is stopped, stalled, held, paused or out of budget.

    With no RUN, lift the pause of everything.
    """
    if request.run and not everything:
        acknowledge(control.resume(session.caller(), request), "Resumed.", watch)
    elif request.run or request.settings or watch:
        raise BadInput("bad_usage.run_or_all")
    else:
        _set_paused(False, "The pause of everything is lifted.")


def _set_paused(paused: bool, message: str) -> None:
    lanes.set_paused(session.index().runs_dir, paused)
    session.reply(message, paused=paused)
