"""For agents that have rules instead of a sandbox: finding the ways around those rules."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from kanban.agents.protocol import Call, Reach, Start


def refusal(why: str) -> Start:
    """For a call whose sandbox cannot be kept. 78 is EX_CONFIG, from sysexits.h."""
    return Start(["/bin/sh", "-c", 'printf "%s\\n" "$1" >&2; exit 78', "sh", why])


def reach(call: Call) -> Reach | None:
    has_shell = call.sandbox == "danger-full-access" or (
        call.sandbox == "workspace-write" and call.allow_shell
    )
    return None if has_shell else "no_shell"


def repository(call: Call) -> list[Path]:
    """The folders on disk from the call's up to the root of its repository, if it is in one."""
    folders = [call.on_disk.resolve(), *call.on_disk.resolve().parents]
    top = next((n for n, folder in enumerate(folders, 1) if os.path.exists(folder / ".git")), 0)
    return folders[:top]


def writable(call: Call) -> list[Path]:
    """The writable folders, both as named and as resolved, since a model may use either."""
    return sorted({path for each in (call.cwd, *call.writable) for path in (each, each.resolve())})


def links_out(call: Call) -> list[Path]:
    """The paths through which an edit could leave the writable folders, as the agent sees them.

    Dependency folders are among them, as they are full of links and cannot be searched from here.
    """
    project = call.on_disk.resolve()
    given = {path for each in (call.on_disk, *call.writable) for path in (each, each.resolve())}
    links = _leaving(given)
    seen = {call.as_seen(link) if link.is_relative_to(project) else link for link in links}
    return sorted({*seen, *call.dependencies})


def _leaving(folders: set[Path]) -> set[Path]:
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
            return found
        found |= more


def _links(folder: Path | str) -> Iterator[Path]:
    with suppress(OSError):
        for entry in list(os.scandir(folder)):
            if entry.is_symlink():
                yield Path(entry)
            elif entry.is_dir() and entry.name != ".git":
                yield from _links(entry.path)
