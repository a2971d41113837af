"""`lanes`, `roles`, `queue` and `simulate`."""

from typing import Annotated

from typer import Argument, Option

from kanban.cli import options, render
from kanban.cli.derive import takes_request
from kanban.cli.output import session
from kanban.config import locations
from kanban.core.errors import BadInput
from kanban.core.text import count, duration, headline, parse_duration
from kanban.operations.lanes import OfLane, Park, park, unpark
from kanban.operations.simulate import Simulation, forecast
from kanban.store.index import short_id
from kanban.system import clock
from kanban.views import team_view

MOST_QUEUED = 100


def lanes(
    action: Annotated[
        str | None, Argument(metavar="[park|unpark]", help="A parked lane gets no new attempts.")
    ] = None,
    lane: Annotated[
        str | None, Argument(metavar="[LANE]", help="The lane to park or unpark.")
    ] = None,
    time: Annotated[
        str | None,
        Option("--for", metavar="TIME", help="How long to park it. Default: until unparked."),
    ] = None,
    reason: Annotated[str, Option(metavar="TEXT", help="Why you park it.")] = "",
) -> None:
    """Show each lane's health and load, or park or unpark one."""
    runs_dir = session.index().runs_dir
    if action == "park" and lane:
        park(session.caller(), Park(lane, time, reason))
    elif action == "unpark" and lane:
        unpark(session.caller(), OfLane(lane))
    elif action:
        raise BadInput("bad_usage.lanes")
    found = team_view.lanes(runs_dir)
    rows = [
        (
            each.name,
            each.agent or "(pull workers)",
            each.model or "",
            _load(each.running, each.concurrency),
            render.state(each.health),
            _why_parked(each),
        )
        for each in found
    ]
    columns = "LANE", "AGENT", "MODEL", "LOAD>", "HEALTH", "WHY"
    session.reply(lambda: render.table(columns, rows), lanes=found)


def _why_parked(lane: team_view.LaneView) -> str:
    if not (parking := lane.parking) or lane.health != "parked":
        return ""
    until = f"{parking.until.astimezone():%Y-%m-%d %H:%M}" if parking.until else "unparked"
    return f"{parking.fault}, until {until}. {headline(parking.reason, 200)}"


def roles(workspace: options.Workspace = None) -> None:
    """List the roles that a run in this project would have."""
    found = team_view.roles(session.index().runs_dir, locations.find_workspace(workspace))
    rows = [
        (r.name, _load(r.running, r.slots), r.sandbox, ", ".join(r.lanes), r.description)
        for r in found
    ]
    columns = "ROLE", "SLOTS IN USE>", "SANDBOX", "LANES", "WHAT FOR"
    session.reply(lambda: render.table(columns, rows), roles=found)


def queue() -> None:
    """Show the tasks that are ready, in their order, and what each waits for."""
    found = team_view.queue(session.index())

    def show() -> None:
        if found.paused:
            render.echo("Everything is paused. To go on: kanban resume --all", "yellow")
        render.echo(f"{count(found.running, 'attempt')} running, {len(found.queue):,} ready.")
        rows = []
        for each in found.queue[:MOST_QUEUED]:
            run = short_id(session.index().directory(each.run_id))
            waited = duration((clock.now() - each.ready_since).total_seconds())
            rows.append((run, each.task_id, str(each.priority), waited, each.waits_for))
        if rows:
            render.table(("RUN", "TASK", "PRIORITY>", "READY FOR>", "WAITS FOR"), rows)

    session.reply(
        show, paused=found.paused, running=found.running, count=len(found.queue), queue=found.queue
    )


@takes_request
def simulate(
    request: Simulation,
    plan: Annotated[str | None, Option(metavar="FILE", help="The plan to play.")] = None,
    params: options.Params = None,
    seconds: Annotated[
        list[str] | None,
        Option(
            "--duration",
            metavar="[NAME=]TIME",
            help="How long a task, stage or role takes.  [default: 10m]",
        ),
    ] = None,
    failure_rates: Annotated[
        list[str] | None,
        Option(
            "--failure-rate",
            metavar="[NAME=]SHARE",
            help="The share of attempts that fail, such as 0.1.",
        ),
    ] = None,
    runs: Annotated[
        int, Option(min=1, metavar="N", help="How many runs are submitted at once.")
    ] = 1,
) -> None:
    """Play a plan or a workflow on a virtual clock, with your limits. No agent is started."""
    try:
        request.failure_rates = {
            name: float(value) for name, value in _named(failure_rates).items()
        }
    except ValueError:
        raise BadInput("bad_usage.rate_not_a_number") from None
    request.seconds = {name: parse_duration(value) for name, value in _named(seconds).items()}
    request.plan, request.params = options.read_plan(plan), options.named_params(params)
    request.runs = runs
    seen = forecast(request)
    text = (
        f"Simulated: it ends after {duration(seen.finish_seconds)}.\n"
        f"{seen.passed:,} of {count(seen.runs, 'run')} passed, in "
        f"{count(seen.attempts, 'attempt')}, at most {seen.most_at_once:,} at once.\n"
        f"One run with no limits would take {duration(seen.unlimited_seconds)}.\n"
        f"The bottleneck is {seen.bottleneck}."
    )
    session.reply(text, simulation=seen)


def _named(values: list[str] | None) -> dict[str, str]:
    return {name: value for name, _, value in (each.rpartition("=") for each in values or [])}


def _load(running: int, size: int | None) -> str:
    return f"{running}/{size}" if size else str(running)
