"""`${name}` in a workflow's texts. A command gets parameters as variables, never as its text."""

import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import msgspec

from kanban.core.errors import BadInput
from kanban.core.messages import first_few, say
from kanban.core.model.settings import MAX_NOTE
from kanban.core.model.workflow import Workflow
from kanban.core.text import checked_text, suggestion

_MENTION = re.compile(r"\$(\$?)\{([A-Za-z_]\w*)\}")
_FILLED = {
    "stages": ("name", "prompt", "key", "units", "params"),
    "gates": ("name", "prompt", "adapter", "input"),
    "roles": ("prompt",),
}


def variable(name: str) -> str:
    return f"KANBAN_PARAM_{name.upper()}"


def mentioned(flow: Workflow) -> Iterator[tuple[str, str]]:
    """Each parameter that a text uses, with the text's place."""
    found: dict[tuple[str, str], None] = {}

    def note(place: str, text: str) -> str:
        used = (name for is_escaped, name in _MENTION.findall(text) if not is_escaped)
        found.update(dict.fromkeys((place, name.lower()) for name in used))
        return text

    _rewrite(flow, note)
    return iter(found)


def bind(flow: Workflow, given: Mapping[str, str]) -> Workflow:
    """A copy with the values filled in."""
    values = dict(flow.params)
    for name, value in given.items():
        if (key := name.strip().lower()) not in values:
            hint = suggestion(key, values) if values else say("hint.no_parameters")
            raise BadInput("bad_param.unknown", workflow=flow.name, name=name, hint=hint)
        values[key] = checked_text(value, say("subject.parameter", key=key), MAX_NOTE)
    required = (name for name, default in flow.params.items() if default is None)
    if missing := [f"--param {name}=..." for name in required if not values[name]]:
        raise BadInput("bad_param.missing", workflow=flow.name, names=first_few(missing))

    def value_of(found: re.Match[str]) -> str:
        return found[0][1:] if found[1] else values[found[2].lower()] or ""

    document = _rewrite(flow, lambda place, text: _MENTION.sub(value_of, text))
    try:
        return msgspec.convert(document | {"params": values}, Workflow)
    except msgspec.ValidationError as error:
        raise BadInput("bad_param.invalid", workflow=flow.name, error=error) from None


def _rewrite(flow: Workflow, change: Callable[[str, str], str]) -> dict[str, Any]:
    def inside(place: str, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: inside(place, each) for key, each in value.items()}
        if isinstance(value, list | tuple):
            return [inside(place, each) for each in value]
        return change(place, value) if isinstance(value, str) else value

    document: dict[str, Any] = msgspec.to_builtins(flow)
    document["key"] = change("key", flow.key)
    for section, keys in _FILLED.items():
        for number, part in enumerate(document.get(section, ())):
            for key in filter(part.__contains__, keys):
                part[key] = inside(f"{section}[{number}] ({part['id']}).{key}", part[key])
    return document
