"""`land`, which waits until each run has landed or cannot."""

from kanban.cli import follow, render
from kanban.cli.derive import takes_request
from kanban.cli.output import session
from kanban.core.errors import KanbanError, Waiting
from kanban.core.messages import say
from kanban.core.model.run import Run
from kanban.core.text import clip, count
from kanban.locales import english
from kanban.operations import landing, wait
from kanban.operations.train.request import Fate, Landed, LandRequest
from kanban.store import journal
from kanban.store.index import short_id
from kanban.store.layout import RunDir
from kanban.views import run_summary, titles

_HEADINGS = {
    "landed": ("Landed on {branch}", "green"),
    "already_landed": ("Already on {branch}", "green"),
    "pull_request": ("Following the pull request from {branch}", "green"),
    "no_changes": ("Nothing to land", "dim"),
    "waiting": ("Waits for you", "yellow"),
    "not_landed": ("Not landed", "red"),
}


@takes_request
def land(request: LandRequest) -> None:
    """Commit passed runs to your branch, proving them again if it has moved. Safe to repeat.

    Several runs are proved together. The exit code is 1 if one did not land, and 3 if one waits
    for you.
    """
    try:
        landed = landing.land_with(session.caller(), request, _follow)
    except KeyboardInterrupt:
        session.note(
            "Nothing is lost, and a proof goes on. To finish, give the same command again."
        )
        raise
    session.reply(
        lambda: _show(landed), _exit_error(landed.runs), runs=landed.runs, undo=landed.undo
    )


def _follow(directory: RunDir) -> Run:
    run = journal.load(directory)
    if run.stack:
        session.note(f"Checking {', '.join(map(_short_id, run.stack.runs))} on the branch.")
    else:
        session.note(f"Proving {_short_id(run.run_id)} again: {clip(run.label, 50)}")
    if session.is_terminal:
        follow.watch(directory)
        run = wait.wait_for(directory)
    else:
        run = _wait_naming_agents(directory, run)
    if run.stack and run.outcome == "failed":
        session.note(
            f"That failed. For the details: {run_summary.command(directory, 'result RUN')}"
        )
    return run


def _wait_naming_agents(directory: RunDir, before: Run) -> Run:
    """Agents spend tokens, which a user who only asked to land may not expect."""
    known = {task.id for task in before.tasks.values() if task.result}

    def name_new_agents(run: Run) -> bool:
        for task in run.tasks.values():
            if task.id not in known and task.attempts and task.attempts[-1].lane:
                known.add(task.id)
                title = titles.of(run, task)
                session.note(f"An agent is at work: {english(title) if title else task.name}")
        return wait.has_settled(run)

    return wait.wait_for(directory, is_over=name_new_agents)


def _short_id(run_id: str) -> str:
    return short_id(session.index().directory(run_id))


def _exit_error(fates: list[Fate]) -> KanbanError | None:
    """For one run, its own error. For several, an error that counts them."""
    if not (left := [fate for fate in fates if fate.code]):
        return None
    kind = Waiting if any(fate.fate == "waiting" for fate in left) else KanbanError
    if len(fates) == 1 and left[0].code:
        return kind(left[0].code, left[0].wording)
    return kind("not_landed", say("error.not_landed", n=len(left)))


def _show(landed: Landed) -> None:
    if not landed.runs:
        render.echo("No passed run is waiting to land here.")
    for fate in landed.runs:
        heading, style = _HEADINGS[fate.fate]
        name = f"{_short_id(fate.run_id)}  {fate.label}"
        render.paragraph(f"{heading.format(branch=fate.branch)}: {name}", style)
        for commit in fate.commits:
            render.paragraph(f"{commit.id[:10]} {commit.subject}", indent=2)
        if fate.url:
            render.echo(f"  {fate.url}")
        for line in fate.reason.splitlines():
            render.paragraph(line, indent=2)
        for line in fate.next:
            render.echo(f"  {line}")
    if landed.undo:
        made = sum(len(fate.commits) for fate in landed.runs if fate.fate == "landed")
        render.echo(f"\nTo take back {count(made, 'commit')}", "bold")
        render.echo("\n".join(f"  {command}" for command in landed.undo))
