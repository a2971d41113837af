"""Refusing a team that cannot do what a run asks of it, before any model is called."""

import os
from pathlib import Path

from kanban.agents import AGENTS
from kanban.agents.programs import locate
from kanban.config import loader, tables, teams
from kanban.core.errors import BadInput
from kanban.core.model.run import Run
from kanban.core.model.settings import Settings
from kanban.core.model.team import Lane, Team
from kanban.core.text import suggestion
from kanban.runners.ray import runner
from kanban.system import extras


def make_ready(team: Team, settings: Settings) -> None:
    """Find each lane's program, and refuse what these lanes cannot honour."""
    for name, lane in team.lanes.items():
        if not (agent := AGENTS.get(lane.agent)):
            continue
        lane.bin, lane.patience = lane.program(settings), agent.patience
        if settings.runner != "ray":  # where each node has its own programs and logins
            lane.bin = locate(agent, lane.bin)
            if lane.has_env:
                tables.lane_environment(name)  # refuses a variable that is not set
    check_honoured(team, settings)
    for name in team.roles:
        _check_policy(team, name, settings)
    if settings.runner == "ray":
        runner.check(team, settings)


def current_program(name: str, lane: Lane, run: Run) -> str:
    """The program that was found at submit or, if that is gone, the one that is found now.

    An upgrade of Node.js, for one, moves every agent that npm installed.
    """
    frozen = lane.bin or ""
    if run.settings.runner == "ray" or os.access(frozen, os.X_OK):
        return frozen
    settings = loader.settings_for(Path(run.workspace_path), {}, use_workspace=False)
    configured = teams.configured_lanes().get(name)
    same_agent = configured if configured and configured.agent == lane.agent else Lane(lane.agent)
    agent, wanted = AGENTS[lane.agent], same_agent.program(settings)
    is_default = wanted in ("", agent.program)
    # A program of another name, such as a wrapper, is not silently replaced by the agent itself.
    return locate(agent, frozen if is_default and Path(frozen).name != agent.program else wanted)


def _check_policy(team: Team, name: str, settings: Settings) -> None:
    role, about = team.roles[name], f"The role {name}"
    if role.policy == "deny":
        return
    if role.decider and role.permissions not in ("deny", "ask"):
        raise BadInput("bad_policy", f"{about} has a decider and `{role.permissions}`: choose one.")
    if role.decider and role.decider not in team.roles:
        hint = suggestion(role.decider, team.roles)
        raise BadInput("bad_policy", f"{about} has the unknown decider {role.decider!r}; {hint}")
    if role.decider and not all(team.lanes[n].agent for n in team.roles[role.decider].lanes):
        raise BadInput("bad_policy", f"The decider {role.decider} needs lanes that have an agent.")
    if role.policy != "ask" and team.sandbox_of(name, settings) == "read-only":
        raise BadInput("bad_policy", f"{about} is read-only, so it cannot have `{role.policy}`.")
    for lane in role.lanes:
        check_policy_on(team, name, lane)
    if role.policy == "ask":
        extras.require("mcp", "Asking for permissions")


def check_policy_on(team: Team, name: str, lane: str) -> None:
    role, agent = team.roles[name], AGENTS.get(team.lanes[lane].agent)
    if role.policy not in (policies := agent.policies if agent else ("deny", "allow")):
        raise BadInput(
            "bad_policy",
            f"The role {name} has {'a decider' if role.decider else f'`{role.policy}`'}, which "
            f"{agent.title if agent else 'a pull worker'} on the lane {lane} cannot honour. Use "
            f"another lane, or one of: {', '.join(policies)}.",
        )


def check_honoured(team: Team, settings: Settings) -> None:
    for name, lane in team.lanes.items():
        agent = AGENTS.get(lane.agent)
        if (settings.max_cost or settings.max_tokens) and not (agent and agent.reports_tokens):
            raise BadInput(
                "no_usage", f"The lane {name} reports no tokens, so only --deadline can be kept."
            )
        if agent and settings.max_cost and not (lane.prices or agent.reports_cost):
            raise BadInput(
                "no_prices",
                f"--max-cost cannot be kept on the lane {name}: {agent.title} reports no cost. "
                f"Give the lane `prices`, or use --max-tokens.",
            )
    if settings.model and len({lane.agent for lane in team.lanes.values() if lane.agent}) > 1:
        raise BadInput(
            "bad_setting", "One model will not suit several agents: set it on each lane."
        )
