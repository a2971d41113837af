"""What all runs share: lanes, roles and the queue."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from kanban.agents import AGENTS
from kanban.config import loader, locations, teams
from kanban.core import status
from kanban.core.errors import KanbanError
from kanban.core.messages import Message, say
from kanban.core.model.record import Record
from kanban.core.model.run import Blockage, Run
from kanban.core.model.settings import Settings
from kanban.core.model.team import Team
from kanban.core.scheduling import readiness
from kanban.core.scheduling.admission import Parking
from kanban.locales import english
from kanban.store import admission_file, journal
from kanban.store.index import Index
from kanban.system import clock
from kanban.views import waits


class LaneView(Record):
    name: str
    agent: str
    model: str | None
    concurrency: int | None
    running: int
    health: str  # healthy, parked, or probing: one attempt may try it again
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
    wording: Message  # of `waits_for`


class AtWork(Record):
    """An attempt that is running on a lane."""

    run_id: str
    label: str
    task_id: str
    role: str | None
    lane: str
    member: str | None  # a pull worker
    started_at: datetime


class Queue(Record):
    paused: bool
    running: int
    queue: list[Queued]
    at_work: list[AtWork]


def lanes(runs_dir: Path) -> list[LaneView]:
    """Those that are configured, and agents' own lanes while they are in use."""
    admission, known = admission_file.read(runs_dir), teams.configured_lanes()
    load, now = admission.load(), clock.now()
    admission.end_timed_parks(now)
    in_use = [pool.removeprefix("lane ") for pool in load if pool.startswith("lane ")]
    requests = (each for entry in admission.entries.values() for each in entry.requests)
    in_use += [name for request in requests for name in request.pull_lanes]
    views = []
    for name in dict.fromkeys([*(known or [teams.DEFAULT_AGENT]), *in_use, *admission.parked]):
        lane, parking = known.get(name), admission.parked.get(name)
        is_due = parking and parking.until and parking.until <= now
        health = "probing" if is_due else "parked" if parking else "healthy"
        if lane:
            agent, model, limit = lane.agent, lane.model, lane.concurrency
        else:
            agent, model, limit = name if name in AGENTS else "", None, None
        views.append(LaneView(name, agent, model, limit, load[f"lane {name}"], health, parking))
    return views


def roles(runs_dir: Path, workspace: Path, use_workspace: bool = True) -> list[RoleView]:
    """Those that a new run would have."""
    settings = loader.settings_for(workspace, {}, use_workspace)
    team, folders, _ = teams.assemble(workspace, settings, use_workspace)
    load = admission_file.read(runs_dir).load()
    return [_role(name, team, settings, load, folders.get(name)) for name in team.roles]


def all_roles(index: Index) -> list[RoleView]:
    """Those that a new run would have here, and those of every active run."""
    try:
        usual = roles(index.runs_dir, locations.find_workspace(None))
    except KanbanError:  # this is no project, or its config cannot be used
        usual = roles(index.runs_dir, Path.home(), use_workspace=False)
    found, load = {each.name: each for each in usual}, admission_file.read(index.runs_dir).load()
    for run in filter(status.is_active, _maybe_active(index)):
        for name, role in run.team.roles.items():
            view = found.setdefault(name, _role(name, run.team, run.settings, load))
            view.lanes = tuple(dict.fromkeys(view.lanes + role.lanes))
    return list(found.values())


def _role(
    name: str, team: Team, settings: Settings, load: Counter[str], folder: Path | None = None
) -> RoleView:
    role = team.roles[name]
    return RoleView(
        name=name,
        description=role.description,
        sandbox=team.sandbox_of(name, settings),
        lanes=role.lanes,
        slots=role.slots,
        running=load[f"role {name}"],
        folder=str(folder) if folder else None,
    )


def queue(index: Index) -> Queue:
    """Every ready task, in the order in which they will be served."""
    admission, now = admission_file.read(index.runs_dir), clock.now()
    answers = {(run, request.task_id): answer for run, request, answer in admission.allocate(now)}
    found, runs = [], _maybe_active(index)
    for run in runs:
        tasks = readiness.in_order(run)
        since = readiness.ready_since(run, tasks[: run.settings.max_parallel])
        entry = admission.entries.get(run.run_id)  # it adds a stage's priority
        priority = entry.priority if entry else run.settings.priority
        for task in tasks:
            answer = answers.get((run.run_id, task.id))
            blockage = answer if isinstance(answer, Blockage) else run.blockage
            blockage = None if blockage and blockage.name.startswith(run.run_id) else blockage
            is_pulled = not run.blockage and readiness.is_for_pulling(run, task)
            awaited = say("awaited.pull_worker") if is_pulled else waits.awaited(blockage)
            found.append(
                Queued(
                    run_id=run.run_id,
                    label=run.label,
                    task_id=task.id,
                    role=task.role,
                    priority=priority,
                    ready_since=since,
                    waits_for=english(awaited),
                    blockage=blockage,
                    is_pulled=is_pulled,
                    wording=awaited,
                )
            )
    found.sort(key=lambda each: (-each.priority, each.ready_since))
    reservations = (each for entry in admission.entries.values() for each in entry.reservations)
    running = sum(bool(each.pools) and not each.child for each in reservations)  # a trial has none
    return Queue(admission.paused, running, found, [each for run in runs for each in _at_work(run)])


def _at_work(run: Run) -> Iterator[AtWork]:
    for task in run.running():
        attempt = task.attempts[-1]
        if attempt.lane:
            yield AtWork(
                run_id=run.run_id,
                label=run.label,
                task_id=task.id,
                role=task.role,
                lane=attempt.lane,
                member=attempt.lease.member if attempt.lease else None,
                started_at=attempt.started_at,
            )


def _maybe_active(index: Index) -> list[Run]:
    runs = []
    for row in index.maybe_active():
        with suppress(journal.LoadFailed):  # the list of runs shows it as damaged
            runs.append(journal.load(index.directory(row.id)))
    return runs
