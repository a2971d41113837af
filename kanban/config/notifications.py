"""The `[notify]` table of the user's config. It is read when it is needed, and never stored."""

from functools import lru_cache
from pathlib import Path
from typing import Any, Literal

from msgspec import Struct

from kanban.config import locations
from kanban.core.errors import BadInput
from kanban.core.model.settings import Command

Event = Literal["ended", "needs-you", "lanes-parked"]


class Notify(Struct):
    command: Command | None = None
    """A shell command that gets each event as JSON on standard input."""
    urls: tuple[Command, ...] = ()
    """Apprise URLs to send to, with `${NAME}` expanded. They need the `notify` extra."""
    on: tuple[Event, ...] = ("ended", "needs-you", "lanes-parked")
    """The events to send."""
    link: str | None = None
    """The dashboard's address for links, if it is not that of the running server."""


def parse(table: Any, origin: str) -> Notify:
    from kanban.core.parsing import coerce

    try:
        return coerce.read(table, Notify)
    except coerce.Misshapen as error:
        raise BadInput("bad_config.notify", origin=origin, error=error) from None


def wanted() -> Notify | None:
    path = locations.user_config()
    return _read(path, path.stat().st_mtime_ns) if path.exists() else None


@lru_cache(maxsize=1)
def _read(path: Path, version: int) -> Notify | None:
    table = locations.user_value("notify")
    notify = parse(table, f"{path}: notify") if table else None
    return notify if notify and (notify.command or notify.urls) else None
