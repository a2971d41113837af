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
    urls: tuple[Command, ...] = ()
    on: tuple[Event, ...] = ("ended", "needs-you", "lanes-parked")
    link: str | None = None  # the dashboard's address, as it is reached from elsewhere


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
