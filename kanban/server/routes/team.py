"""The routes for what all runs share: lanes, roles, workflows and the queue."""

from typing import Any

from msgspec.structs import asdict

from kanban.agents import AGENTS
from kanban.core.parsing import plans
from kanban.core.text import parse_duration
from kanban.operations import lanes as operating
from kanban.operations import simulate as forecast
from kanban.operations import submit
from kanban.operations import workflows as catalog
from kanban.server.routes.runs import WorkspaceQuery
from kanban.server.routing import Body, Reply
from kanban.store.index import Index
from kanban.views import team_view


class Lanes(Reply):
    lanes: list[team_view.LaneView]
    agents: list[str]  # each is also a lane, with no table of its own


class Roles(Reply):
    roles: list[team_view.RoleView]


class Workflows(Reply):
    workflows: list[catalog.Entry]


class Queue(team_view.Queue):
    ok: bool = True


class Park(Body):
    duration: str | None = None  # null: until it is unparked
    reason: str = ""


class Simulation(Body):
    plan: dict[str, Any] | None = None
    workflow: str | None = None
    params: dict[str, str] = {}
    workspace: str | None = None
    seconds: dict[str, float] = {}  # by task or role; "" for all other workers
    failure_rates: dict[str, float] = {}
    runs: int = 1
    seed: int = 0
    max_parallel: int | None = None
    max_retries: int | None = None


class Simulated(Reply):
    simulation: forecast.Outlook


def lanes(index: Index) -> Lanes:
    """Each lane's health and load."""
    return Lanes(team_view.lanes(index.runs_dir), [n for n in AGENTS if AGENTS[n].program])


def park(index: Index, lane: str, body: Park) -> Lanes:
    """Start no more attempts on a lane."""
    seconds = parse_duration(body.duration) if body.duration else None
    operating.park(index.runs_dir, lane, seconds, body.reason)
    return lanes(index)


def unpark(index: Index, lane: str) -> Lanes:
    """Use a parked lane again."""
    operating.unpark(index.runs_dir, lane)
    return lanes(index)


def roles(index: Index, query: WorkspaceQuery) -> Roles:
    """The roles that a run in this workspace would have."""
    return Roles(team_view.roles(index.runs_dir, submit.find_workspace(query.path)))


def workflows(query: WorkspaceQuery) -> Workflows:
    """The workflows that a run in this workspace can name, each with its definition."""
    return Workflows(catalog.entries(submit.find_workspace(query.path)))


def workflow_schema() -> dict[str, Any]:
    """The JSON Schema of a workflow file."""
    return catalog.schema()


def queue(index: Index) -> Queue:
    """The tasks that are ready, in their order, and what each waits for."""
    return Queue(**asdict(team_view.queue(index)))


def pause_all(index: Index) -> Queue:
    """Start no more attempts in any run."""
    operating.set_paused(index.runs_dir, True)
    return queue(index)


def resume_all(index: Index) -> Queue:
    """Lift the pause of everything."""
    operating.set_paused(index.runs_dir, False)
    return queue(index)


def simulate(body: Simulation) -> Simulated:
    """Play a plan or a workflow on a virtual clock."""
    plan = None if body.plan is None else plans.from_user(body.plan)
    subject = forecast.Subject(plan, body.workflow, body.params)
    workspace = submit.find_workspace(body.workspace)
    chances = body.seconds, body.failure_rates, body.runs, body.seed
    return Simulated(
        forecast.forecast(subject, workspace, submit.settings_among(asdict(body)), *chances)
    )
