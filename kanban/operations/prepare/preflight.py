"""Refusing a team that cannot do what a run asks of it, before any model is called."""

import os

from kanban.agents import AGENTS
from kanban.agents.programs import locate
from kanban.config import locations, tables
from kanban.config.teams import Staff
from kanban.core.errors import BadInput
from kanban.core.messages import say
from kanban.core.model.settings import Settings
from kanban.core.model.team import Lane, Team
from kanban.core.text import listing, suggestion
from kanban.runners.protocol import runner_named
from kanban.sandbox import choice
from kanban.system import extras

WITHOUT_SANDBOX = "--dangerously-bypass-approvals-and-sandbox"  # a flag of Codex's


def make_ready(team: Team, settings: Settings) -> None:
    """Find each lane's program, and refuse what these lanes cannot honour."""
    for name, lane in team.lanes.items():
        if not (agent := AGENTS.get(lane.agent)):
            continue
        lane.bin, lane.patience = lane.program(settings), agent.patience
        if runner_named(settings.runner).is_local:  # each node has its own programs and logins
            lane.bin = locate(agent, lane.bin)
            check_own_sandbox(name, lane, lane.bin)
            if lane.has_env:
                tables.lane_environment(name)  # refuses a variable that is not set
    check_honoured(team, settings)
    for name in team.roles:
        _check_policy(team, name, settings)


def check_own_sandbox(name: str, lane: Lane, program: str) -> None:
    is_needed = lane.agent == "codex" and WITHOUT_SANDBOX not in lane.args
    if is_needed and (problem := choice.problem_with_codex(program)):
        raise BadInput("no_sandbox.codex", name=name, problem=problem, flag=WITHOUT_SANDBOX)


def _check_policy(team: Team, name: str, settings: Settings) -> None:
    role = team.roles[name]
    if role.policy == "deny":
        return
    if role.decider and role.permissions not in ("deny", "ask"):
        raise BadInput("bad_policy.decider_and_policy", name=name, permissions=role.permissions)
    if role.decider and role.decider not in team.roles:
        hint = suggestion(role.decider, team.roles)
        raise BadInput("bad_policy.unknown_decider", name=name, decider=role.decider, hint=hint)
    if role.decider and not all(team.lanes[n].agent for n in team.roles[role.decider].lanes):
        raise BadInput("bad_policy.decider_lanes", decider=role.decider)
    if role.policy != "ask" and team.sandbox_of(name, settings) == "read-only":
        raise BadInput("bad_policy.read_only", name=name, policy=role.policy)
    for lane in role.lanes:
        check_policy_on(team, name, lane)
    if role.policy == "ask":
        extras.require("mcp", say("subject.asking"))


def check_policy_on(team: Team, name: str, lane: str) -> None:
    role, agent = team.roles[name], AGENTS.get(team.lanes[lane].agent)
    if role.policy not in (policies := agent.policies if agent else ("deny", "allow")):
        policy = say("noun.decider") if role.decider else f"`{role.policy}`"
        worker = agent.title if agent else say("noun.pull_worker")
        raise BadInput(
            "bad_policy.unsupported",
            name=name,
            policy=policy,
            worker=worker,
            lane=lane,
            names=policies,
        )


def check_honoured(team: Team, settings: Settings) -> None:
    for name, lane in team.lanes.items():
        agent = AGENTS.get(lane.agent)
        if (settings.max_cost or settings.max_tokens) and not (agent and agent.reports_tokens):
            raise BadInput("no_usage", name=name)
        if agent and settings.max_cost and not (lane.prices or agent.reports_cost):
            raise BadInput("no_prices", name=name, agent=agent.title)
    if settings.model and len({lane.agent for lane in team.lanes.values() if lane.agent}) > 1:
        raise BadInput("bad_setting.model")


def warnings(staff: Staff, settings: Settings) -> list[str]:
    team = staff.team
    moved = [
        f"In this run the role {name} uses {', '.join(team.roles[name].lanes)}, not its own lanes."
        for name in staff.moved
    ]
    if settings.worker_sandbox != "workspace-write":
        return moved
    denied = (role for role in team.worker_roles() if team.roles[role].policy == "deny")
    working = {name for role in denied for name in team.roles[role].lanes}
    bwrap = choice.find_bubblewrap().bwrap
    return moved + [
        f"{AGENTS[lane.agent].title} cannot confine commands, so workers on the lane {name} can "
        "edit but not run tests: to allow that, set allow_shell = true on the lane."
        + (" Or install bubblewrap and socat, for its sandbox." if lane.agent == "claude" else "")
        for name, lane in team.lanes.items()
        if name in working and lane.agent not in ("command", "")
        if not (lane.allow_shell or AGENTS[lane.agent].can_confine(bwrap, os.environ))
    ]


def who_serves(lanes: dict[str, str]) -> list[str]:
    launched = [
        name if name == agent else f"{name} ({agent})"
        for name, agent in lanes.items()
        if agent != "pull"
    ]
    pulled = [name for name, agent in lanes.items() if agent == "pull"]
    said = []
    if launched:
        said.append(f"Lanes that kanban launches: {listing(launched, 20)}.")
    if pulled:
        how = f"To launch one, give it an agent in {locations.user_config()}."
        said.append(f"Lanes that pull workers serve: {listing(pulled, 20)}. {how}")
    return said
