"""`simulate`: how long a plan or a workflow would take, and what it would wait for."""

import random
from typing import Annotated, Any

from msgspec.structs import asdict, replace

from kanban.config import loader, locations, teams
from kanban.core import simulation
from kanban.core.errors import BadInput
from kanban.core.model.record import Record
from kanban.core.model.task import Task
from kanban.core.model.workflow import Policies, Workflow
from kanban.core.parsing import plans
from kanban.core.parsing.plans import Plan
from kanban.core.simulation import Forecast, Play
from kanban.core.text import listing, suggestion
from kanban.operations.arguments import (
    Arg,
    Params,
    PlanDocument,
    Request,
    SettingNames,
    WorkflowName,
    Workspace,
)
from kanban.operations.caller import Caller
from kanban.operations.prepare import freezing

DEFAULT_SECONDS = {"": 600.0, "check": 60.0, "judge": 180.0}
MAX_SIMULATED_RUNS = 250
MAX_SIMULATED_TASKS = 5_000
NEGLIGIBLE = 0.02

_BOTTLENECKS = {
    "max_parallel": "the run's own limit: raise --max-parallel",
    "batch": "a batch's maxParallel: raise it in the plan",
    "global": "the limit on all runs together: raise global_limit",
    "role": "the slots of the {}: raise them in its table",
    "lane": "the concurrency of the {}: raise it, or add a lane",
    "workflow": "the concurrency of the {}: raise it in its policies",
    "backoff": "the pauses between retries: shorten backoffSeconds",
    "key": "the {}, which one run holds at a time",
}


class Simulation(Request):
    plan: PlanDocument = None
    workflow: WorkflowName = None
    params: Params = {}
    seconds: Annotated[
        dict[str, float], Arg('By task, role or `check`; "" for other workers.')
    ] = {}
    failure_rates: Annotated[dict[str, float], Arg("By the same names as `seconds`.")] = {}
    runs: Annotated[int, Arg("How many runs are submitted at once.", "N")] = 1
    seed: Annotated[int, Arg("The random seed for the failures.", "N")] = 0
    workspace: Workspace = None
    settings: Annotated[dict[str, Any], SettingNames(("max_parallel", "max_retries"))] = {}


class Outlook(Forecast):
    unlimited_seconds: float  # with no limit on how much runs at once
    bottleneck: str


class Simulated(Record):
    simulation: Outlook


def simulate(caller: Caller, request: Simulation) -> Simulated:
    """Play a plan or a workflow on a virtual clock, with your limits. No agent is started."""
    return Simulated(forecast(request))


def forecast(request: Simulation) -> Outlook:
    workspace = locations.find_workspace(request.workspace)
    flags, copies = request.settings, request.runs
    seconds, failure_rates = request.seconds, request.failure_rates
    settings = loader.settings_for(workspace, flags)
    settings = replace(settings, plan_approval=False, max_tokens=None, max_cost=None, deadline=None)
    plan: Plan | Workflow
    if request.plan is not None and not request.workflow:
        plan = plans.from_user(request.plan)
        parts = list(plan.prompts)
        team = teams.assemble(workspace, settings, also=plan.lanes()).team
    elif request.workflow and request.plan is None:
        tree = freezing.load(request.workflow, workspace)
        frozen = freezing.freeze(tree, request.params, workspace, settings, True)[0]
        assert frozen.workflow
        plan, team = frozen.workflow, frozen.team
        parts = [stage.id for stage in plan.stages]
        own = {name: value for name, value in frozen.settings().items() if name not in flags}
        settings = replace(settings, **own)
    else:
        raise BadInput("bad_usage.plan_or_workflow")
    for lane in team.lanes.values():
        lane.agent = lane.agent or "command"  # a pull worker is assumed to be always available
    known = [*parts, *team.roles, "check"]
    for name in (*seconds, *failure_rates):
        if name and name not in known:
            hint = suggestion(name, known)
            raise BadInput("bad_usage.unknown_task_or_role", name=name, hint=hint)
    if not all(0 <= rate <= 1 for rate in failure_rates.values()):
        raise BadInput("bad_usage.rate_out_of_range")
    if not 1 <= copies <= MAX_SIMULATED_RUNS or copies * len(parts) > MAX_SIMULATED_TASKS:
        raise BadInput("too_long.simulation", runs=MAX_SIMULATED_RUNS, tasks=MAX_SIMULATED_TASKS)

    def run(chosen: Plan | Workflow, **lifted: Any) -> Forecast:
        dice = random.Random(request.seed)

        def play(task: Task) -> Play:
            names = [task.stage if request.workflow else task.id, task.role or task.kind]
            if task.is_work:
                names.append("")
            took = next(d[n] for d in (seconds, DEFAULT_SECONDS) for n in names if n in d)
            rate = next((failure_rates[name] for name in names if name in failure_rates), 0)
            return Play(min(took, 10**7), dice.random() < rate)

        return simulation.simulate(
            chosen, replace(settings, **lifted), team, 1 if lifted else copies, play
        )

    limited = run(plan)
    for role in team.roles.values():
        role.slots = None
    for lane in team.lanes.values():
        lane.concurrency = None
    free = run(_unlimited(plan), max_parallel=10**6, global_limit=10**6)
    bottleneck = f"the chain of dependencies {listing(limited.last_chain, 12).replace(', ', ' → ')}"
    if limited.waits and limited.finish_seconds > free.finish_seconds * (1 + NEGLIGIBLE):
        worst = next(iter(limited.waits))
        bottleneck = _BOTTLENECKS[worst.partition(" ")[0]].format(worst)
    return Outlook(**asdict(limited), unlimited_seconds=free.finish_seconds, bottleneck=bottleneck)


def _unlimited(plan: Plan | Workflow) -> Plan | Workflow:
    if isinstance(plan, Workflow):
        return replace(plan, policies=Policies(retry=plan.policies.retry))
    return replace(plan, plan_batches=[replace(b, max_parallel=None) for b in plan.plan_batches])
