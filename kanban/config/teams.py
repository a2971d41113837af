"""Putting a run's team together from flags, config files and role folders."""

from collections.abc import Iterable
from difflib import get_close_matches
from pathlib import Path
from typing import Any, NamedTuple

from msgspec.structs import asdict, replace

from kanban.agents import AGENTS
from kanban.config import loader, locations, role_folders
from kanban.core.errors import BadInput
from kanban.core.model.settings import SANDBOXES, Settings, narrower
from kanban.core.model.team import BUILT_IN_ROLES, MAX_SIZE, Lane, Role, Team
from kanban.core.model.workflow import Workflow
from kanban.core.text import suggestion

DEFAULT_AGENT = "codex"


class Staff(NamedTuple):
    """A team, with what is needed only while its run is being created."""

    team: Team
    folders: dict[str, Path]  # of the roles that have one
    moved: tuple[str, ...] = ()  # the roles that the run's settings take off their own lanes


def configured_lanes() -> dict[str, Lane]:
    lanes = {}
    for name, table in loader.read(locations.user_config()).get("lanes", {}).items():
        if table.agent and table.agent not in AGENTS:
            hint = suggestion(table.agent, AGENTS)
            raise BadInput("bad_config.unknown_agent", name=name, agent=table.agent, hint=hint)
        if not table.agent and (table.bin or table.args or table.env):
            raise BadInput("bad_config.no_agent", name=name)
        fields = {key: value for key, value in asdict(table).items() if key != "env"}
        lanes[name] = replace(Lane(**fields), has_env=bool(table.env))
    return lanes


def assemble(
    workspace: Path,
    settings: Settings,
    use_workspace: bool = True,
    also: Iterable[str] = (),
    workflow: Workflow | None = None,
) -> Staff:
    """`also` names lanes that a plan asks for. No program is looked for yet."""
    lanes = configured_lanes()
    project = loader.workspace_folder(workspace) if use_workspace else None
    folders = role_folders.find([locations.kanban_home(), *filter(None, [project])])
    for folder in folders.values():
        inside = project.parent if project and folder.is_relative_to(project) else None
        role_folders.check(folder, inside)
    layers = [loader.read(locations.user_config()).get("roles", {})]
    if project:
        layers.append(loader.read_workspace(project / "config.toml").get("roles", {}))

    declared = [role.id for role in workflow.roles] if workflow else []
    roles = _configured_roles(folders, layers, declared)
    asked = tuple(name.lower() for name in settings.lane) or _lanes_of(settings.agent, lanes)
    usual = roles["worker"].lanes or tuple(n for n in lanes if lanes[n].agent) or (DEFAULT_AGENT,)
    if workflow:
        roles = _roles_of(workflow, roles)
        folders = {name: folder for name, folder in folders.items() if name in roles}
        _add_providers(workflow, lanes)
    moved = []
    for name, role in roles.items():
        own = (settings.judge_lane.lower(),) if name == "judge" and settings.judge_lane else ()
        narrowed = tuple(lane for lane in role.lanes if lane in asked)
        if role.lanes and asked and not (own or narrowed):
            moved.append(name)
        role.lanes = own or narrowed or asked or role.lanes or usual
    used = dict.fromkeys([*(name for role in roles.values() for name in role.lanes), *also])
    return Staff(Team({name: _lane(name, lanes) for name in used}, roles), folders, tuple(moved))


def _configured_roles(
    folders: dict[str, Path], layers: list[dict[str, Any]], declared: list[str]
) -> dict[str, Role]:
    """`layers` are the `[roles]` tables of each config file. A later one overrides an earlier."""
    roles, known = {}, [*BUILT_IN_ROLES, *folders]
    for name in dict.fromkeys([*known, *(name for layer in layers for name in layer)]):
        if name not in (*known, *declared) and (meant := get_close_matches(name, known, 1, 0.8)):
            raise BadInput("bad_config.no_role_folder", name=name, meant=meant[0])
        fields: dict[str, Any] = {}
        if name in folders:
            fields["description"] = role_folders.describe(folders[name])
        for layer in layers:
            fields |= layer.get(name, {})
        roles[name] = Role(**fields)
    return roles


def _roles_of(workflow: Workflow, configured: dict[str, Role]) -> dict[str, Role]:
    """Where the user's config and the workflow both set a limit, the tighter one holds."""
    named = [*(stage.role for stage in workflow.stages), *(role.decider for role in workflow.roles)]
    roles = {name: configured.get(name) or Role() for name in named if name}
    deciders = {role.decider for role in roles.values()}
    roles |= {name: role for name, role in configured.items() if name in deciders}
    for role in roles.values():
        role.lanes = tuple(each.id for each in workflow.providers) or role.lanes
        role.pin_retries |= not workflow.policies.fallback.same_role
    for given in (each for each in workflow.roles if each.id in roles):
        role = roles[given.id]
        role.lanes, role.capacity = given.providers or role.lanes, given.capacity
        if given.permissions or given.decider:
            role.permissions, role.decider = given.permissions or "ask", given.decider
        role.description = given.description or role.description
        slots = given.instances and min(given.instances * given.capacity, MAX_SIZE)
        role.slots = _tighter(role.slots, slots)
        role.sandbox = narrower(role.sandbox or SANDBOXES[-1], given.sandbox or SANDBOXES[-1])
    return roles


def _add_providers(workflow: Workflow, lanes: dict[str, Lane]) -> None:
    """A provider that is neither a configured lane nor an agent is a lane for pull workers."""
    for name in workflow.lane_names():
        lanes.setdefault(name, Lane(name if name in AGENTS else ""))
    for given in workflow.providers:
        lane = lanes[given.id]
        lane.model = lane.model or given.model
        lane.concurrency = _tighter(lane.concurrency, given.concurrency)
        lane.backoff_minutes = lane.backoff_minutes or given.backoff_minutes


def _tighter(*limits: int | None) -> int | None:
    return min(filter(None, limits), default=None)


def _lanes_of(agent: str | None, lanes: dict[str, Lane]) -> tuple[str, ...]:
    if not agent:
        return ()
    if (agent := agent.lower()) not in AGENTS:
        raise BadInput("bad_setting.unknown_agent", agent=agent, hint=suggestion(agent, AGENTS))
    if agent in lanes and lanes[agent].agent != agent:
        raise BadInput("bad_setting.other_agent", agent=agent)
    return tuple(name for name, lane in lanes.items() if lane.agent == agent) or (agent,)


def _lane(name: str, lanes: dict[str, Lane]) -> Lane:
    """An agent's name is also a lane, with that agent as the user has set it up."""
    if name not in lanes and name not in AGENTS:
        config, hint = locations.user_config(), suggestion(name, [*lanes, *AGENTS])
        raise BadInput("lane_not_found.in_config", name=name, config=config, hint=hint)
    return lanes.get(name) or Lane(name)
