"""Reading the user's settings for an agent, and adding ours to them."""

import re
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from kanban.core.errors import BadInput

Settings = dict[str, Any]
Shape = TypeVar("Shape")

_STRING = r'("(?:[^"\\]|\\.)*")'  # matched first, so that what is inside one is left alone


def read(path: Path, shape: type[Shape]) -> Shape:
    return parse(path.read_text("utf-8-sig", "replace") if path.is_file() else "", path, shape)


def parse(text: str, origin: Path | str, shape: type[Shape]) -> Shape:
    """JSON, which may have comments and trailing commas."""
    text = re.sub(rf"{_STRING}|//.*|/\*[\s\S]*?\*/", r"\1", text)
    text = re.sub(rf"{_STRING}|,(?=\s*[]}}])", r"\1", text)
    try:
        return msgspec.json.decode(text.strip() or "{}", type=shape)
    except msgspec.DecodeError as error:  # going on would drop the user's limits
        raise BadInput("bad_config.json", path=origin, error=error) from None


def merged(theirs: Any, ours: Any) -> Any:
    """Tables are merged and lists are joined. Otherwise our value wins."""
    if isinstance(theirs, dict) and isinstance(ours, dict):
        return theirs | {key: merged(theirs.get(key), value) for key, value in ours.items()}
    return theirs + ours if isinstance(theirs, list) and isinstance(ours, list) else ours
