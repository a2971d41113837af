"""What a project's own files may not do until the user has seen and trusted it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec

from kanban.config import locations
from kanban.core.model.settings import ABOUT, Settings
from kanban.system import files, locks


def sensitive(values: Mapping[str, Any]) -> dict[str, Any]:
    """Those of a config's values that run a command, hand over files or widen an agent's reach."""
    settings = {
        name: values[name]
        for name, about in ABOUT.items()
        if about.risk and values.get(name) not in (None, (), _safe_value(name), *about.harmless)
    }
    # One of the user's lanes may be allowed more than the others.
    lanes = {
        f"roles.{name}.{key}": role[key]
        for name, role in values.get("roles", {}).items()
        for key in ("lanes", "permissions", "decider")
        if role.get(key, "deny") != "deny"
    }
    return settings | lanes


def _safe_value(name: str) -> bool:
    """The value at which a switch is harmless, which is its default."""
    return getattr(Settings(), name) is True


def untrusted(path: Path, values: Mapping[str, Any]) -> dict[str, Any]:
    import orjson  # slow to import, and few of those who import this module come here

    seen = _trusted().get(str(path), {})
    now = orjson.loads(files.to_json(values))  # as they would be stored
    return {name: value for name, value in now.items() if seen.get(name) != value}


def trust(path: Path, values: Mapping[str, Any]) -> None:
    """`values` are the sensitive ones that the user saw, whatever the file holds by now."""
    locations.make_private(locations.kanban_home())
    with locks.locked(locations.kanban_home()):
        files.write_json(locations.kanban_home() / "trusted.json", _trusted() | {str(path): values})


def _trusted() -> dict[str, dict[str, Any]]:
    path = locations.kanban_home() / "trusted.json"
    try:
        return files.read_json(path, dict[str, dict[str, Any]]) or {}
    except msgspec.DecodeError:
        return {}
