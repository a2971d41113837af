"""What a project's own files may not do until the user has seen and trusted it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec

from kanban.config import locations
from kanban.system import files, locks


def sensitive(values: Mapping[str, Any]) -> dict[str, Any]:
    harmless = (None, False, (), "read-only", "headless", "tmux")
    # One of the user's lanes may be allowed more than the others.
    lanes = {
        f"roles.{name}.{key}": role[key]
        for name, role in values.get("roles", {}).items()
        for key in ("lanes", "permissions", "decider")
        if role.get(key, "deny") != "deny"
    }
    return {name: values[name] for name in NEEDS_TRUST if values.get(name) not in harmless} | lanes


def untrusted(path: Path, values: Mapping[str, Any]) -> dict[str, Any]:
    seen = _trusted().get(str(path), {})
    now = msgspec.json.decode(msgspec.json.encode(values))
    return {name: value for name, value in now.items() if seen.get(name) != value}


def trust(path: Path, values: Mapping[str, Any]) -> None:
    """`values` are the sensitive ones that the user saw, whatever the file holds by now."""
    locations.make_private(locations.kanban_home())
    with locks.locked(locations.kanban_home()):
        files.write_json(locations.kanban_home() / "trusted.json", _trusted() | {str(path): values})


def _trusted() -> dict[str, dict[str, Any]]:
    try:
        return (
            files.read_json(locations.kanban_home() / "trusted.json", dict[str, dict[str, Any]])
            or {}
        )
    except msgspec.DecodeError:
        return {}


# These run a command, hand over files or widen what agents can reach.
NEEDS_TRUST: tuple[str, ...] = (
    "setup",
    "verify",
    "copy",
    "worker_sandbox",
    "network",
    "in_place",
    "apply",
)
NEEDS_TRUST += ("agent", "lane", "judge_lane", "runner", "ship_copies")
