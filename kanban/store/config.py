"""Settings from flags, then the environment, then the workspace's config, then the user's."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, get_args

import msgspec

from kanban.core.errors import BadInput
from kanban.core.settings import SANDBOXES, Runner, Settings
from kanban.core.text import checked_text, fold_key, parse_duration, suggestion
from kanban.store import home
from kanban.system import files, posix

VARIABLES = {
    "KANBAN_CODEX_BIN": "codex_bin",
    "KANBAN_RUNNER": "runner",
    "KANBAN_AUTO_MAX_RETRIES": "max_retries",
}
USER_ONLY = ("codex_bin", "runs_dir")
# These run a command, hand over files or widen what agents can reach.
NEEDS_TRUST = ("setup", "verify", "copy", "worker_sandbox", "network", "in_place", "apply")

_FIELDS = {field.name: field for field in msgspec.structs.fields(Settings)}
_KEYS = {fold_key(name): name for name in (*_FIELDS, *USER_ONLY)}
_CHOICES = {"worker_sandbox": SANDBOXES, "runner": get_args(Runner)}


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
    if path and (pending := untrusted(path, local).keys() - chosen.keys()):
        raise BadInput(
            "untrusted_config",
            f"{path} sets {', '.join(sorted(pending))}, which you have not trusted as it now "
            f"stands: review it with `kanban trust`, or pass --no-workspace-config.",
        )
    values = read(home.user_config()) | local | chosen
    return Settings(**{name: value for name, value in values.items() if name in _FIELDS})


def parse_flags(flags: Mapping[str, Any]) -> dict[str, Any]:
    return {name: parse(name, flags[name], "--" + name.replace("_", "-")) for name in flags}


def parse(name: str, value: Any, origin: str) -> Any:
    """One setting as people type it, checked against its type and bounds."""
    if name not in _FIELDS:
        return value
    try:
        if isinstance(value, str):
            value = checked_text(value, "It", 100_000)
            if name.endswith("timeout"):
                value = parse_duration(value)
            elif name in ("copy", "verify"):
                value = [value]
            elif name in _CHOICES:
                value = value.lower().replace("_", "-")
                if value not in _CHOICES[name]:
                    raise BadInput("", f"{value!r} is unknown; {suggestion(value, _CHOICES[name])}")
            elif not value and _FIELDS[name].default is None:
                return None
        if name in ("copy", "verify") and isinstance(value, list | tuple):
            value = [checked_text(v, "It", 100_000) if isinstance(v, str) else v for v in value]
            if "" in value:  # as from a shell variable that is not set
                raise BadInput("", "one of its values is empty.")
        return msgspec.convert(value, _FIELDS[name].type, strict=False)
    except msgspec.ValidationError as error:
        problem = f"{value!r} is not allowed ({str(error).replace('`', '').lower()})."
    except BadInput as error:
        problem = error.message
    raise BadInput("bad_setting", f"{origin}: {problem}")


def read(path: Path) -> dict[str, Any]:
    values = {}
    for key, value in home.read_toml(path).items():
        if not (name := _KEYS.get(fold_key(key))):
            hint = suggestion(key.lower(), _KEYS.values())
            raise BadInput("bad_config", f"{path}: unknown key {key!r}; {hint}")
        if name in values:
            raise BadInput("bad_config", f"{path}: {name} is set twice.")
        values[name] = parse(name, value, f"{path}: {key}")
    return values


def workspace_config(workspace: Path) -> Path | None:
    """The workspace's own, or the nearest above it in the same repository."""
    folders = [workspace, *workspace.parents]
    top = next((n for n, folder in enumerate(folders) if (folder / ".git").exists()), 0)
    for folder in folders[: top + 1]:
        path = folder / ".kanban" / "config.toml"
        if path.exists() and home.resolved(path) != home.resolved(home.user_config()):
            return path
    return None


def read_workspace(path: Path) -> dict[str, Any]:
    values = read(path)
    for name in USER_ONLY:
        if name in values:
            raise BadInput("bad_config", f"{path}: {name} can be set only in {home.user_config()}.")
    return values


def sensitive(values: Mapping[str, Any]) -> dict[str, Any]:
    harmless = (None, False, (), "read-only")
    return {name: values[name] for name in NEEDS_TRUST if values.get(name) not in harmless}


def untrusted(path: Path, values: Mapping[str, Any]) -> dict[str, Any]:
    seen = _trusted().get(str(path), {})
    now = msgspec.json.decode(msgspec.json.encode(sensitive(values)))
    return {name: value for name, value in now.items() if seen.get(name) != value}


def trust(path: Path, values: Mapping[str, Any]) -> None:
    """`values` are those that the user saw, whatever the file holds by now."""
    home.make_private(home.home())
    with posix.locked(home.home()):
        files.write_json(home.home() / "trusted.json", _trusted() | {str(path): sensitive(values)})


def _trusted() -> dict[str, dict[str, Any]]:
    try:
        return files.read_json(home.home() / "trusted.json", dict[str, dict[str, Any]]) or {}
    except msgspec.DecodeError:
        return {}
