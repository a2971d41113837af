"""The commands with which a person decides, or steps in."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from kanban.cli import follow, options
from kanban.cli.options import RunId, Watch
from kanban.cli.output import session
from kanban.core.errors import BadInput
from kanban.operations import control, lanes, submit
from kanban.store.layout import RunDir
from kanban.system import files
from kanban.views import run_view

Gate = Annotated[str | None, Argument(metavar="[GATE]", help="Default: the one that is open.")]
RunOrAll = Annotated[str | None, Argument(metavar="[RUN]", help="Default: everything.")]
All = Annotated[bool, Option("--all", help="Everything, not one run.")]
Commit = Annotated[str | None, Option(metavar="SHA", help="Refuse if the run is at another.")]
Note = Annotated[str, Option("--note", "--reason", metavar="TEXT", help="Recorded, and passed on.")]


def approve(
    run: RunId, gate: Gate = None, note: Note = "", commit: Commit = None, watch: Watch = False
) -> None:
    """Say yes to what a run is waiting for."""
    control.decide(directory := find_to_go_on(run), gate, True, note, commit)
    acknowledge(directory, "Approved.", watch)


def reject(run: RunId, gate: Gate = None, note: Note = "", watch: Watch = False) -> None:
    """Say no to what a run is waiting for."""
    control.decide(directory := find_to_go_on(run), gate, False, note)
    acknowledge(directory, "Rejected.", watch)


def revise(
    run: RunId,
    feedback: Annotated[str, Argument(metavar="FEEDBACK", help="What should be different.")],
    stage: Annotated[
        str | None, Option(metavar="NAME", help="Of a workflow. Default: the last to change files.")
    ] = None,
    watch: Watch = False,
) -> None:
    """Add a round in your own words to a finished or waiting run."""
    control.revise(directory := find_to_go_on(run), feedback, stage)
    acknowledge(directory, "A new round has started.", watch)


def retry(
    run: RunId,
    task: options.AnyTask = None,
    reason: Annotated[str, Option(metavar="TEXT", help="Goes into the new prompt.")] = "",
    timeout: options.Timeout = None,
    idle_timeout: options.IdleTimeout = None,
    max_retries: options.MaxRetries = None,
    setup: options.Setup = None,
    model: options.Model = None,
    watch: Watch = False,
) -> None:
    """Try failed tasks again. Settings given here hold for the rest of the run."""
    flags = submit.settings_among(locals())
    control.retry(directory := find_to_resume(run), task, reason, flags)
    acknowledge(directory, "Trying again.", watch)


def mark_completed(
    run: RunId,
    task: Annotated[str, Argument(metavar="TASK", help="A failed task's id.")],
    result: Annotated[
        str, Option("--result", "--note", metavar="TEXT", help="Your account, for the judge.")
    ] = "",
    result_file: Annotated[
        Path | None, Option(metavar="FILE", help="The same, from a file.")
    ] = None,
    outcome: Annotated[
        str | None, Option(metavar="WORD", help="For a stage that has several.")
    ] = None,
    watch: Watch = False,
) -> None:
    """Accept a failed task as it is: its last attempt's edits land, and the judge is told."""
    if result and result_file:
        raise BadInput("bad_usage", "Give --result or --result-file, not both.")
    account = files.read_user_file(result_file, "The result", 2**21) if result_file else result
    control.mark_completed(directory := find_to_go_on(run), task, account, outcome)
    acknowledge(directory, f"{task} is marked completed.", watch)


def stop(run: RunId, reason: Annotated[str, Option(metavar="TEXT", help="Recorded.")] = "") -> None:
    """End a run's agents, and keep their work."""
    control.stop(directory := session.find(run), reason)
    acknowledge(directory, "")


def pause(run: RunOrAll = None, everything: All = False) -> None:
    """Start no more attempts, in one run or in all. Those that are running go on."""
    if run and not everything:
        control.pause(directory := session.find(run))
        acknowledge(directory, "No more attempts will start.")
    else:
        _set_paused(run, True, "Everything is paused. To go on: kanban resume --all")


def resume(
    run: RunOrAll = None,
    everything: All = False,
    max_tokens: options.MaxTokens = None,
    max_cost: options.MaxCost = None,
    deadline: options.Deadline = None,
    priority: options.Priority = None,
    watch: Watch = False,
) -> None:
    """Carry on with a run that is stopped, stalled, held, paused or out of budget."""
    flags = submit.settings_among(locals())
    if run and not everything:
        control.resume(directory := find_to_resume(run), flags)
        acknowledge(directory, "Resumed.", watch)
    else:
        _set_paused(run or bool(flags or watch), False, "The pause of everything is lifted.")


def _set_paused(is_about_a_run: object, paused: bool, said: str) -> None:
    if is_about_a_run:
        raise BadInput("bad_usage", "Name a run, or give --all with nothing else.")
    lanes.set_paused(session.index().runs_dir, paused)
    session.reply(lambda: print(said), paused=paused)


def find_to_resume(run: str) -> RunDir:
    control.give_environment(directory := session.find(run))
    return directory


def find_to_go_on(run: str | None) -> RunDir:
    control.give_environment_if_lost(directory := session.find(run))
    return directory


def acknowledge(directory: RunDir, message: str, watch: bool = False) -> None:
    if watch:
        follow.watch(directory)
        follow.conclude(directory)
        return
    view = run_view.view(directory)

    def show() -> None:
        from kanban.cli import render

        render.say(f"{message} {directory.id} is {view.status}.".strip())
        render.advice(view)

    session.reply(show, run=view)
