"""Pointing the user's variables at a worktree, so that commands there run its code.

Only for a worktree that is seen at its own path. With namespaces, no variable has to change.
"""

import os
import re
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path

from kanban.sandbox.place import Place
from kanban.system import files


def for_worktree(env: Mapping[str, str], place: Place) -> dict[str, str]:
    """Each path in the checkout becomes the same path in the worktree."""
    staying = [place.worktree, place.repository, *place.readable, *place.writable]

    def moved(path: str) -> str:
        if not os.path.isabs(path):
            return path
        real = Path(os.path.realpath(path))
        stays = any(real.is_relative_to(folder) for folder in staying if folder)
        if stays or not real.is_relative_to(place.project):
            return path
        return str(place.worktree / real.relative_to(place.project))

    result = {
        name: value if name.startswith("KANBAN_") else ":".join(map(moved, value.split(":")))
        for name, value in env.items()
    }
    # PYTHONPATH comes before an editable install, which would import the user's checkout.
    if editable := [moved(path) for path in _editable_paths(result) if moved(path) != path]:
        given = [result["PYTHONPATH"]] if result.get("PYTHONPATH") else []
        result["PYTHONPATH"] = ":".join(dict.fromkeys([*given, *editable]))
    return result


def _editable_paths(env: Mapping[str, str]) -> Iterator[str]:
    programs = (
        shutil.which(name, path=env.get("PATH")) for name in ("python", "python3", "pytest")
    )
    prefixes = {Path(program).parent.parent for program in programs if program}
    for prefix in [*sorted(prefixes), Path.home() / ".local"]:
        for site in prefix.glob("lib/python3*/site-packages"):
            for name in os.listdir(site):
                if name.endswith(".pth"):
                    yield from files.head(site / name, 2**16).splitlines()
                elif name.startswith("__editable__") and name.endswith("_finder.py"):
                    mapping = re.search(r"^MAPPING.*", files.head(site / name, 2**16), re.MULTILINE)
                    packages = re.findall(r"'\w+': '([^']+)'", mapping[0] if mapping else "")
                    yield from map(os.path.dirname, packages)
