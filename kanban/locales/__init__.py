"""The words of every message: one catalogue for each language, which the page reads too.

An entry is a Python format string, with these formats. `web/js/i18n.js` renders the same ones.

    {name}            text, a number or a message; a list is joined with commas
    {name!r}          quoted
    {n:,}             a number with separators
    {n:file|files}    a number with the singular or the plural
    {items:sentences} a list of whole sentences; with `lines`, each on an indented line
    {at:%H:%M}        a time; the page shows it in the reader's own format
    {took:duration}   a number of seconds
    {status:state}    a status or an outcome, by its entry under `state.`; not used in English
    {status:word}     a run's status as it is, unless `word.` has a plainer word for it
"""

from datetime import datetime
from functools import cache
from pathlib import Path
from typing import Any

import msgspec

from kanban.core.errors import KanbanError
from kanban.core.messages import Message
from kanban.core.text import duration

FOLDER = Path(__file__).parent


def english(message: Message | None) -> str:
    if message is None:
        return ""
    params = {name: _Parameter(value) for name, value in message.params.items()}
    return _catalogue()[message.code].format_map(params)


def explain(error: BaseException) -> str:
    """Use this instead of `str(error)` wherever the error may be one of ours."""
    return english(error.wording) if isinstance(error, KanbanError) else str(error)


def status_word(status: str) -> str:
    """`batches_completed` must keep its name in JSON, but a person is told what is happening."""
    return _catalogue().get(f"word.{status}", status)


def in_every_language(code: str) -> list[str]:
    """For a code with no parameters."""
    return [_catalogue(language).get(code, "") for language in ("en", "zh")]


@cache
def _catalogue(language: str = "en") -> dict[str, str]:
    return msgspec.json.decode((FOLDER / f"{language}.json").read_bytes(), type=dict[str, str])


class _Parameter:
    def __init__(self, value: Any) -> None:
        self._value = value

    def __repr__(self) -> str:
        return repr(self._value)

    def __format__(self, spec: str) -> str:
        value = self._value
        if isinstance(value, Message):
            return english(value)
        if isinstance(value, list):
            separator = {"sentences": " ", "lines": "\n  "}.get(spec, ", ")
            return separator.join(format(_Parameter(item)) for item in value)
        if "|" in spec:
            singular, plural = spec.split("|")
            return f"{value:,} {singular if value == 1 else plural}"
        if spec.startswith("%"):
            return datetime.fromisoformat(value).astimezone().strftime(spec)
        if spec == "word":
            return status_word(value)
        return duration(value) if spec == "duration" else format(value, spec)
