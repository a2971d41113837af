"""Settings from flags, then the environment, then the workspace's config, then the user's."""

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime, time, timedelta
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

import msgspec

from kanban.config import locations, notifications, tables, trusted
from kanban.core.errors import BadInput
from kanban.core.messages import say
from kanban.core.model.settings import ABOUT, HINTS, VARIABLE, Settings
from kanban.core.parsing import coerce
from kanban.core.text import checked_text, parse_duration, suggestion

# Besides the settings, a config file has `roles` and these, which only the user's own may have.
_USERS_KEYS = ("runs_dir", "lanes", "notify")
_USER_ONLY = (*_USERS_KEYS, *(name for name, about in ABOUT.items() if about.user_only))
_KEYS = (*ABOUT, *_USERS_KEYS, "roles")
_EXPOSABLE = ("/", "~", "$", VARIABLE)
_TABLES = {"lanes": tables.lanes, "roles": tables.roles, "notify": notifications.parse}


def settings_for(workspace: Path, flags: Mapping[str, Any], use_workspace: bool = True) -> Settings:
    """`flags` holds only what was given."""
    chosen = {
        name: parse(name, os.environ[about.variable], about.variable)
        for name, about in ABOUT.items()
        if about.variable and os.environ.get(about.variable) and name not in flags
    }
    chosen |= parse_flags(flags)
    path = workspace_config(workspace) if use_workspace else None
    local = read_workspace(path) if path else {}
    pending = trusted.untrusted(path, trusted.sensitive(local)) if path else {}
    if names := pending.keys() - chosen.keys():
        raise BadInput("untrusted_config", path=path, names=sorted(names))
    values = read(locations.user_config()) | local
    if "agent" in chosen:
        values.pop("lane", None)
    values |= chosen
    return Settings(**{name: value for name, value in values.items() if name in ABOUT})


def parse_flags(flags: Mapping[str, Any]) -> dict[str, Any]:
    return {name: parse(name, flags[name], "--" + name.replace("_", "-")) for name in flags}


def parse(name: str, value: Any, origin: str) -> Any:
    """One setting as people type it, checked against its type and bounds."""
    if name in _TABLES:
        return _TABLES[name](value, origin)
    if name not in ABOUT:
        return value
    is_list = get_origin(get_args(HINTS[name])[0]) is tuple
    try:
        if isinstance(value, str):
            value = [value] if is_list else _from_text(name, _checked(value))
        if is_list and isinstance(value, list | tuple):
            value = [_checked(each) if isinstance(each, str) else each for each in value]
            if "" in value:  # as from a shell variable that is not set
                raise BadInput("bad_setting.empty_value")
        parsed = msgspec.convert(value, HINTS[name], strict=False)
        if name == "expose" and not all(each.startswith(_EXPOSABLE) for each in parsed):
            raise BadInput("bad_setting.relative_path")
        return parsed
    except msgspec.ValidationError as error:
        cause = str(error).replace("`", "").lower()
        problem = say("problem.not_allowed", value=repr(value), error=cause)
    except BadInput as error:
        problem = error.wording
    raise BadInput("bad_setting", origin=origin, problem=problem)


def _checked(text: str) -> str:
    return checked_text(text, say("subject.it"), 100_000)


def _from_text(name: str, text: str) -> Any:
    form, kind = ABOUT[name].form, get_args(HINTS[name])[0]
    if form:
        return {"duration": parse_duration, "moment": _moment, "amount": _amount}[form](text)
    if get_origin(kind) is Literal:
        word = text.lower().replace("_", "-")
        if word not in get_args(kind):
            hint = suggestion(word, get_args(kind))
            raise BadInput("bad_setting.unknown_word", word=word, hint=hint)
        return word
    if not text and getattr(Settings(), name) is None:
        return None
    return text


def _moment(text: str) -> datetime:
    """`8h` from now, the next `07:30`, or a date and time. Without a zone, it is local."""
    now = datetime.now(UTC).astimezone()
    with suppress(ValueError, OverflowError):
        if clock := re.fullmatch(r"(\d\d?):(\d\d)", text):
            naive = datetime.combine(now, time(int(clock[1]), int(clock[2])))
            return (naive + timedelta(days=naive.astimezone() <= now)).astimezone()
        if re.match(r"\d{4}-", text):
            return datetime.fromisoformat(text).astimezone()
        return now + timedelta(seconds=parse_duration(text))
    raise BadInput("bad_setting.time", text=text)


def _amount(text: str) -> float:
    if not (found := re.fullmatch(r"\$?(\d+(?:\.\d+)?) ?([km]?)", text.lower().replace("_", ""))):
        raise BadInput("bad_setting.amount", text=text)
    return round(float(found[1]) * {"": 1, "k": 10**3, "m": 10**6}[found[2]], 6)


def read(path: Path) -> dict[str, Any]:
    try:
        given = coerce.respelt(locations.read_toml(path), _KEYS, str(path))
    except coerce.Misshapen as error:
        raise BadInput("bad_config", error.wording) from None
    return {name: parse(name, value, f"{path}: {name}") for name, value in given.items()}


def workspace_folder(workspace: Path) -> Path | None:
    """The workspace's own `.kanban`, or the nearest above it in the same repository."""
    folders = [workspace, *workspace.parents]
    top = next((n for n, folder in enumerate(folders) if (folder / ".git").exists()), 0)
    home = locations.resolved(locations.kanban_home())
    found = (folder / ".kanban" for folder in folders[: top + 1] if (folder / ".kanban").is_dir())
    return next((path for path in found if locations.resolved(path) != home), None)


def workspace_config(workspace: Path) -> Path | None:
    folder = workspace_folder(workspace)
    return folder / "config.toml" if folder and (folder / "config.toml").exists() else None


def read_workspace(path: Path) -> dict[str, Any]:
    values = read(path)
    if name := next((name for name in _USER_ONLY if name in values), None):
        raise BadInput("bad_config.user_only", path=path, name=name, config=locations.user_config())
    return values
