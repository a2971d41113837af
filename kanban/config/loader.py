"""Settings from flags, then the environment, then the workspace's config, then the user's."""

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, get_args

import msgspec

from kanban.config import locations, notifications, tables
from kanban.config.trusted import sensitive, untrusted
from kanban.core.errors import BadInput
from kanban.core.model.settings import SANDBOXES, RunnerName, Settings
from kanban.core.parsing import coerce
from kanban.core.text import checked_text, parse_duration, suggestion

VARIABLES = {
    "KANBAN_CODEX_BIN": "codex_bin",
    "KANBAN_RUNNER": "runner",
    "KANBAN_AUTO_MAX_RETRIES": "max_retries",
    "RAY_ADDRESS": "ray_address",
}
USER_ONLY = ("codex_bin", "runs_dir", "lanes", "global_limit", "notify", "ray_address")
_LISTS = ("copy", "verify", "lane")

_FIELDS = {field.name: field for field in msgspec.structs.fields(Settings)}
_KEYS = dict.fromkeys((*_FIELDS, *USER_ONLY, "roles"))
_CHOICES = {"worker_sandbox": SANDBOXES, "runner": get_args(RunnerName)}


def settings_for(workspace: Path, flags: Mapping[str, Any], use_workspace: bool = True) -> Settings:
    """`flags` holds only what was given."""
    chosen = {
        name: parse(name, os.environ[variable], variable)
        for variable, name in VARIABLES.items()
        if os.environ.get(variable) and name not in flags
    }
    chosen |= parse_flags(flags)
    path = workspace_config(workspace) if use_workspace else None
    local = read_workspace(path) if path else {}
    if path and (pending := untrusted(path, sensitive(local)).keys() - chosen.keys()):
        raise BadInput(
            "untrusted_config",
            f"{path} sets {', '.join(sorted(pending))}, which you have not trusted as it now "
            f"stands: review it with `kanban trust`, or pass --no-workspace-config.",
        )
    values = read(locations.user_config()) | local
    if "agent" in chosen:
        values.pop("lane", None)
    values |= chosen
    return Settings(**{name: value for name, value in values.items() if name in _FIELDS})


def parse_flags(flags: Mapping[str, Any]) -> dict[str, Any]:
    return {name: parse(name, flags[name], "--" + name.replace("_", "-")) for name in flags}


def parse(name: str, value: Any, origin: str) -> Any:
    """One setting as people type it, checked against its type and bounds."""
    if name in ("lanes", "roles"):
        return tables.lanes(value, origin) if name == "lanes" else tables.roles(value, origin)
    if name == "notify":
        return notifications.parse(value, origin)
    if name not in _FIELDS:
        return value
    try:
        if isinstance(value, str):
            value = checked_text(value, "It", 100_000)
            if name.endswith(("timeout", "patience")):
                value = parse_duration(value)
            elif name == "deadline":
                value = _moment(value)
            elif name in ("max_tokens", "max_cost"):
                value = _amount(value)
            elif name in _LISTS:
                value = [value]
            elif name in _CHOICES:
                value = value.lower().replace("_", "-")
                if value not in _CHOICES[name]:
                    raise BadInput("", f"{value!r} is unknown; {suggestion(value, _CHOICES[name])}")
            elif not value and _FIELDS[name].default is None:
                return None
        if name in _LISTS and isinstance(value, list | tuple):
            value = [checked_text(v, "It", 100_000) if isinstance(v, str) else v for v in value]
            if "" in value:  # as from a shell variable that is not set
                raise BadInput("", "one of its values is empty.")
        return msgspec.convert(value, _FIELDS[name].type, strict=False)
    except msgspec.ValidationError as error:
        problem = f"{value!r} is not allowed ({str(error).replace('`', '').lower()})."
    except BadInput as error:
        problem = error.message
    raise BadInput("bad_setting", f"{origin}: {problem}")


def _moment(text: str) -> datetime:
    """`8h` from now, the next `07:30`, or a date and time. Without a zone, it is local."""
    now = datetime.now(UTC).astimezone()
    with suppress(ValueError, OverflowError):
        if clock := re.fullmatch(r"(\d\d?):(\d\d)", text):
            naive = now.replace(hour=int(clock[1]), minute=int(clock[2]), second=0, tzinfo=None)
            return (naive + timedelta(days=naive.astimezone() <= now)).astimezone()
        if re.match(r"\d{4}-", text):
            return datetime.fromisoformat(text).astimezone()
        return now + timedelta(seconds=parse_duration(text))
    raise BadInput("", f"{text!r} is not a time: write it as 8h, 07:30 or 2030-01-31T07:30.")


def _amount(text: str) -> float:
    if not (found := re.fullmatch(r"\$?(\d+(?:\.\d+)?) ?([km]?)", text.lower().replace("_", ""))):
        raise BadInput("", f"{text!r} is not an amount: write it as 500000, 500k or 2.5.")
    return round(float(found[1]) * {"": 1, "k": 10**3, "m": 10**6}[found[2]], 6)


def read(path: Path) -> dict[str, Any]:
    try:
        given = coerce.respelt(locations.read_toml(path), _KEYS, str(path))
    except coerce.Misshapen as error:
        raise BadInput("bad_config", error.sentence) from None
    return {name: parse(name, value, f"{path}: {name}") for name, value in given.items()}


def workspace_folder(workspace: Path) -> Path | None:
    """The workspace's own `.kanban`, or the nearest above it in the same repository."""
    folders = [workspace, *workspace.parents]
    top = next((n for n, folder in enumerate(folders) if (folder / ".git").exists()), 0)
    found = (folder / ".kanban" for folder in folders[: top + 1])
    return next(
        (
            p
            for p in found
            if p.is_dir() and locations.resolved(p) != locations.resolved(locations.kanban_home())
        ),
        None,
    )


def workspace_config(workspace: Path) -> Path | None:
    folder = workspace_folder(workspace)
    return folder / "config.toml" if folder and (folder / "config.toml").exists() else None


def read_workspace(path: Path) -> dict[str, Any]:
    values = read(path)
    for name in USER_ONLY:
        if name in values:
            raise BadInput(
                "bad_config", f"{path}: {name} can be set only in {locations.user_config()}."
            )
    return values
