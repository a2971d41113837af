"""Operations on all runs at once: parking a lane, and pausing everything."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path
from typing import Annotated

from kanban.agents import AGENTS
from kanban.core.errors import BadInput, KanbanError
from kanban.core.messages import say
from kanban.core.model.record import Record
from kanban.core.model.settings import MAX_NOTE
from kanban.core.scheduling.admission import Admission, Parking
from kanban.core.text import checked_text, parse_duration, suggestion
from kanban.engine import transactions
from kanban.operations.arguments import Arg, Request
from kanban.operations.caller import Caller
from kanban.store import admission_file
from kanban.store.layout import RunDir
from kanban.system import clock, log
from kanban.views import team_view

MOST_UPDATED_AT_ONCE = 20


class Lanes(Record):
    lanes: list[team_view.LaneView]
    agents: list[str]  # each is also a lane, with no table of its own
    paused: bool  # everything

    @classmethod
    def of(cls, runs_dir: Path) -> "Lanes":
        agents = [name for name in AGENTS if AGENTS[name].program]
        return cls(team_view.lanes(runs_dir), agents, admission_file.read(runs_dir).paused)


class OfLane(Request):
    lane: Annotated[str, Arg("A lane's name.")]


class Park(OfLane):
    duration: Annotated[str | None, Arg("Default: until it is unparked.")] = None
    reason: Annotated[str, Arg("Shown with the lane.")] = ""


def park(caller: Caller, request: Park) -> Lanes:
    """Start no more attempts on a lane. Those that are running go on."""
    runs_dir, now, until = caller.index.runs_dir, clock.now(), None
    if request.duration:
        until = now + timedelta(seconds=min(parse_duration(request.duration), 10**9))
    name = _known(runs_dir, request.lane)
    reason = checked_text(request.reason, say("subject.reason"), MAX_NOTE)
    with _changing(runs_dir) as admission:
        admission.parked[name] = Parking("manual", reason, now, until, strikes=0)
    return Lanes.of(runs_dir)


def unpark(caller: Caller, request: OfLane) -> Lanes:
    """Use a parked lane again."""
    runs_dir = caller.index.runs_dir
    name = _known(runs_dir, request.lane)
    with _changing(runs_dir) as admission:
        admission.parked.pop(name, None)
    return Lanes.of(runs_dir)


def pause_all(caller: Caller, request: Request) -> team_view.Queue:
    """Start no more attempts in any run."""
    set_paused(caller.index.runs_dir, True)
    return team_view.queue(caller.index)


def resume_all(caller: Caller, request: Request) -> team_view.Queue:
    """Lift the pause of everything."""
    set_paused(caller.index.runs_dir, False)
    return team_view.queue(caller.index)


def try_again(runs_dir: Path, names: Iterable[str], faults: tuple[str, ...] | None = None) -> None:
    """Have these lanes probed now, if a provider parked them."""
    parked = admission_file.read(runs_dir).parked
    chosen = [n for n in names if n in parked and parked[n].fault != "manual"]
    chosen = [name for name in chosen if not faults or parked[name].fault in faults]
    if chosen:
        with _changing(runs_dir) as admission:
            for parking in filter(None, map(admission.parked.get, chosen)):
                parking.until, parking.strikes = clock.now(), 0


def set_paused(runs_dir: Path, paused: bool) -> None:
    with _changing(runs_dir) as admission:
        admission.paused = paused


def _known(runs_dir: Path, name: str) -> str:
    names = {lane.name for lane in team_view.lanes(runs_dir)} | AGENTS.keys()
    if name.lower() not in names:
        raise BadInput("lane_not_found", name=name, hint=suggestion(name, sorted(names)))
    return name.lower()


@contextmanager
def _changing(runs_dir: Path) -> Iterator[Admission]:
    with transactions.admission_lock(runs_dir) as shared:
        yield shared.admission
        invited = shared.admission.invite(shared.admission.queued(), clock.now())
        shared.save()
        # Update some runs now, for the next command to read. The scheduler does the rest.
        for run_id in sorted(invited)[:MOST_UPDATED_AT_ONCE]:
            with log.logged(f"Updating {run_id}", KanbanError):
                transactions.decide(shared, RunDir(runs_dir / run_id))
        shared.admission.invite(invited, clock.now())
        shared.save()
