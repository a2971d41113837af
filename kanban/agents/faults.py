"""What adapters share: a provider's faults, and the search for ways around an agent's rules."""

import os
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from kanban.agents.protocol import Call, Start
from kanban.core.model import ProviderError, ProviderFault

_FAULTS: dict[int, ProviderFault] = {401: "login", 402: "billing", 403: "login", 429: "rate"}


def from_status(status: int | None, resets_at: datetime | None = None) -> ProviderError | None:
    """None where the request itself is at fault, as with too long a context or an unknown model."""
    if status is None:
        return None
    fault = "outage" if 500 <= status < 600 else _FAULTS.get(status)
    return ProviderError(fault, resets_at) if fault else None


def refusal(why: str) -> Start:
    """For a call whose sandbox cannot be kept. 78 is EX_CONFIG, from sysexits.h."""
    return Start(["/bin/sh", "-c", 'printf "%s\\n" "$1" >&2; exit 78', "sh", why])


def repository(cwd: Path) -> list[Path]:
    """The folders from `cwd` up to the root of its repository, or none if it is not in one."""
    folders = [cwd.resolve(), *cwd.resolve().parents]
    top = next((n for n, folder in enumerate(folders, 1) if os.path.exists(folder / ".git")), 0)
    return folders[:top]


def writable(call: Call) -> list[Path]:
    """Both as named and as resolved, since a model may use either."""
    return sorted({path for each in (call.cwd, *call.writable) for path in (each, each.resolve())})


def links_out(call: Call) -> list[Path]:
    """The symbolic links through which an edit could leave the writable folders."""
    folders = writable(call)
    targets = {link: Path(os.path.realpath(link)) for each in folders for link in _links(each)}
    found = {
        link
        for link, target in targets.items()
        if not any(
            target.is_relative_to(folder) and ".git" not in target.relative_to(folder).parts
            for folder in folders
        )
    }
    while True:  # a link to a folder gives the links in it another name
        above = {folder for link in found for folder in link.parents}
        if not (more := {link for link, target in targets.items() if target in above} - found):
            return sorted(found)
        found |= more


def _links(folder: Path | str) -> Iterator[Path]:
    with suppress(OSError):
        for entry in list(os.scandir(folder)):
            if entry.is_symlink():
                yield Path(entry)
            elif entry.is_dir() and entry.name != ".git":
                yield from _links(entry.path)
