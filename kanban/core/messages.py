"""A message is a code and its parameters. `kanban/locales` has its words in each language."""

import re
from collections.abc import Collection
from datetime import datetime

from msgspec import Struct


class Message(Struct, frozen=True, omit_defaults=True):
    code: str
    params: "dict[str, str | int | float | Message | list[str | Message]]" = {}


def say(code: str, /, **params: object) -> Message:
    """A parameter is a number, a time, a message, an error, a list, or text to show as it is."""
    return Message(code, {name: _parameter(value) for name, value in params.items()})


def _parameter(value: object) -> str | int | float | Message | list[str | Message]:
    """Convert it to a JSON value now, so that a message is equal to its stored copy."""
    value = getattr(value, "wording", value)  # an error stands for its message
    if isinstance(value, int | float | Message):
        return value
    if isinstance(value, list | tuple):
        return [item if isinstance(item, Message) else _text(item) for item in value]
    return value.isoformat() if isinstance(value, datetime) else _text(value)


def _text(value: object) -> str:
    """A file name can hold half a character, which JSON cannot."""
    text = str(value)
    return text if text.isascii() else re.sub("[\ud800-\udfff]", "\ufffd", text)


def quoted(text: str) -> Message:
    """Wrap text from a user or an agent, which is shown as it is in every language."""
    return say("text.quoted", text=text)


def first_few(names: Collection[str], most: int = 8) -> Message:
    """A list such as "a, b and 3 more"."""
    shown, more = list(names)[:most], len(names) - most
    return say("list.some", shown=shown, more=more) if more > 0 else say("list.all", shown=shown)
