"""The `[lanes.NAME]` and `[roles.NAME]` tables of a config file."""

import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

from msgspec.structs import asdict

from kanban.config import locations
from kanban.core.errors import BadInput, KanbanError
from kanban.core.messages import Message, say
from kanban.core.model.team import Lane, Role
from kanban.core.parsing import coerce
from kanban.core.text import fold_key

NAME = re.compile(r"\w[\w.-]{0,63}")
_DERIVED = ("has_env", "patience")  # fields of a lane that its table cannot set


class LaneTable(Lane):
    args: Annotated[tuple[str, ...], coerce.VERBATIM] = ()
    env: Annotated[dict[str, str | int], coerce.VERBATIM] = {}
    """More variables for the agent. `~` and `${NAME}` are expanded, and no run stores them."""


def lanes(tables: Any, origin: str) -> dict[str, LaneTable]:
    found = {}
    for name, table in _named(tables, origin).items():
        lane = found[name] = _convert(table, LaneTable, f"{origin}.{name}")
        lane.agent = lane.agent.lower()
    return found


def roles(tables: Any, origin: str) -> dict[str, dict[str, Any]]:
    """Only the keys that are given, so that one file's table can be laid over another's."""
    found = {}
    for name, table in _named(tables, origin).items():
        role = _convert(table, Role, f"{origin}.{name}")
        role.lanes = tuple(lane.lower() for lane in role.lanes)
        role.decider = role.decider and role.decider.lower()
        given = set(map(fold_key, table))
        found[name] = {key: each for key, each in asdict(role).items() if fold_key(key) in given}
    return found


def lane_environment(name: str) -> dict[str, str]:
    """Read for each attempt, so that it is in no run's files."""
    path = locations.user_config()
    if not (lane := lanes(locations.user_value("lanes", {}), f"{path}: lanes").get(name)):
        raise KanbanError("lane_removed", name=name, path=path)
    whose = say("subject.lane", name=name)
    return {key: expand(str(value), whose) for key, value in lane.env.items()}


def lane_environments() -> list[dict[str, str]]:
    """Of all of the user's lanes. Here a variable that is not set is no error."""
    with suppress(KanbanError):  # a run that is under way outlives a mistake in the config
        return [
            {key: os.path.expandvars(os.path.expanduser(str(v))) for key, v in lane.env.items()}
            for lane in lanes(locations.user_value("lanes", {}), "lanes").values()
        ]
    return []


def expand(value: str, whose: Message | str) -> str:
    def variable(found: re.Match[str]) -> str:
        if found[1] not in os.environ:
            raise BadInput("bad_config.variable", whose=whose, variable=found[0])
        return os.environ[found[1]]

    return re.sub(r"\$\{(\w+)\}", variable, os.path.expanduser(value))


def checked_name(name: str, origin: str | Path) -> str:
    if not NAME.fullmatch(name):
        raise BadInput("bad_config.name", origin=origin, name=name)
    return name.lower()


def _named(tables: Any, origin: str) -> dict[str, dict[str, Any]]:
    if not isinstance(tables, dict) or not all(isinstance(t, dict) for t in tables.values()):
        kind = origin.rpartition(" ")[2]
        raise BadInput("bad_config.not_tables", origin=origin, kind=kind)
    named = {checked_name(name, origin): table for name, table in tables.items()}
    if len(named) < len(tables):
        raise BadInput("bad_config.case", origin=origin)
    return named


def _convert(table: dict[str, Any], shape: Any, origin: str) -> Any:
    keys = [name for name in shape.__struct_fields__ if name not in _DERIVED]
    try:
        return coerce.read(coerce.respelt(table, keys, origin), shape, origin)
    except coerce.Misshapen as error:
        raise BadInput("bad_config", error.wording) from None
