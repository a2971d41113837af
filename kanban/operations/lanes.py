"""What concerns all runs at once: lanes, roles, the queue, and pausing everything."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime, timedelta
from pathlib import Path

from kanban.agents import AGENTS
from kanban.config import loader, teams
from kanban.core.errors import BadInput, KanbanError
from kanban.core.model.run import Blockage, Parking, Record
from kanban.core.model.settings import MAX_NOTE
from kanban.core.scheduling import readiness
from kanban.core.scheduling.admission import NEEDS_PERSON, Admission
from kanban.core.text import checked_text, suggestion
from kanban.engine import transactions
from kanban.store import admission_file, journal
from kanban.store.index import Index
from kanban.store.layout import RunDir
from kanban.views import advice

MOST_TOLD_AT_ONCE = 20


class LaneView(Record):
    name: str
    agent: str
    model: str | None
    concurrency: int | None
    running: int
    health: str  # healthy, parked, or probing: its next attempt will tell
    parking: Parking | None


class RoleView(Record):
    name: str
    description: str
    sandbox: str
    lanes: tuple[str, ...]
    slots: int | None
    running: int
    folder: str | None


class Queued(Record):
    run_id: str
    label: str
    task_id: str
    role: str | None
    priority: int
    ready_since: datetime
    waits_for: str
    blockage: Blockage | None
    is_pulled: bool


class Queue(Record):
    paused: bool
    running: int
    queue: list[Queued]


def lanes(runs_dir: Path) -> list[LaneView]:
    """Those that are configured, and agents' own lanes while they are in use."""
    admission, known = admission_file.read(runs_dir), teams.configured_lanes()
    load, now = admission.load(), journal.now()
    in_use = [pool.removeprefix("lane ") for pool in load if pool.startswith("lane ")]
    in_use += [
        n for demand in admission.demands.values() for w in demand.wants for n in w.pull_lanes
    ]
    views = []
    for name in dict.fromkeys([*(known or [teams.DEFAULT_AGENT]), *in_use, *admission.parked]):
        lane, parking = known.get(name), admission.parked.get(name)
        is_due = parking and parking.until and parking.until <= now
        health = "probing" if is_due else "parked" if parking else "healthy"
        agent, model, limit = (
            (lane.agent, lane.model, lane.concurrency)
            if lane
            else (name if name in AGENTS else "", None, None)
        )
        views.append(LaneView(name, agent, model, limit, load[f"lane {name}"], health, parking))
    return views


def roles(runs_dir: Path, workspace: Path) -> list[RoleView]:
    settings = loader.settings_for(workspace, {})
    team, folders, _ = teams.assemble(workspace, settings)
    load = admission_file.read(runs_dir).load()
    return [
        RoleView(
            name,
            role.description,
            team.sandbox_of(name, settings),
            role.lanes,
            role.slots,
            load[f"role {name}"],
            str(folders[name]) if name in folders else None,
        )
        for name, role in team.roles.items()
    ]


def queue(index: Index) -> Queue:
    """Every ready task, in the order in which they will be served."""
    admission, now = admission_file.read(index.runs_dir), journal.now()
    answers = {(run, want.task_id): answer for run, want, answer in admission.allocate(now)}
    found = []
    for row in index.maybe_active():
        with suppress(journal.LoadFailed):
            run = journal.load(index.directory(row.id))
            tasks = readiness.in_order(run)
            since = readiness.ready_since(run, tasks[: run.settings.max_parallel])
            demand = admission.demands.get(run.run_id)  # it adds a stage's priority
            priority = demand.priority if demand else run.settings.priority
            for task in tasks:
                answer = answers.get((run.run_id, task.id))
                blockage = answer if isinstance(answer, Blockage) else run.blockage
                blockage = None if blockage and blockage.name.startswith(run.run_id) else blockage
                is_pulled = not run.blockage and readiness.is_for_pulling(run, task)
                waits_for = "a pull worker" if is_pulled else advice.waiting_for(blockage)
                known = run.run_id, run.label, task.id, task.role, priority, since
                found.append(Queued(*known, waits_for, blockage, is_pulled))
    found.sort(key=lambda each: (-each.priority, each.ready_since))
    holds = (hold for demand in admission.demands.values() for hold in demand.holds)
    return Queue(admission.paused, sum(not hold.child for hold in holds), found)


def park(runs_dir: Path, name: str, seconds: float | None, reason: str = "") -> None:
    """Running attempts are left alone."""
    name, reason, now = (
        _known(runs_dir, name),
        checked_text(reason, "The reason", MAX_NOTE),
        journal.now(),
    )
    until = now + timedelta(seconds=min(seconds, 10**9)) if seconds is not None else None
    with _changing(runs_dir) as admission:
        admission.parked[name] = Parking("manual", reason, now, until, strikes=0)


def unpark(runs_dir: Path, name: str) -> None:
    name = _known(runs_dir, name)
    with _changing(runs_dir) as admission:
        admission.parked.pop(name, None)


def try_again(runs_dir: Path, names: Iterable[str], faults: tuple[str, ...] | None = None) -> None:
    """Have these lanes probed now, if a provider parked them."""
    parked = admission_file.read(runs_dir).parked
    chosen = [n for n in names if n in parked and parked[n].fault != "manual"]
    if chosen := [name for name in chosen if not faults or parked[name].fault in faults]:
        with _changing(runs_dir) as admission:
            for parking in filter(None, map(admission.parked.get, chosen)):
                parking.until, parking.strikes = journal.now(), 0


def greet_new_run(runs_dir: Path, names: Iterable[str]) -> None:
    """Whoever submits may just have logged in."""
    try_again(runs_dir, names, NEEDS_PERSON)


def set_paused(runs_dir: Path, paused: bool) -> None:
    with _changing(runs_dir) as admission:
        admission.paused = paused


def _known(runs_dir: Path, name: str) -> str:
    names = {lane.name for lane in lanes(runs_dir)} | AGENTS.keys()
    if name.lower() not in names:
        raise BadInput(
            "lane_not_found", f"There is no lane {name!r}; {suggestion(name, sorted(names))}"
        )
    return name.lower()


@contextmanager
def _changing(runs_dir: Path) -> Iterator[Admission]:
    with transactions.sharing(runs_dir) as ledger:
        yield ledger.admission
        invited = ledger.admission.invite(ledger.admission.queued(), journal.now())
        ledger.save()
        # So that what the next command reads is true. The porter sees to any more than these.
        for run_id in sorted(invited)[:MOST_TOLD_AT_ONCE]:
            with suppress(KanbanError), transactions.deciding(ledger, RunDir(runs_dir / run_id)):
                pass
        ledger.admission.invite(invited, journal.now())
        ledger.save()
