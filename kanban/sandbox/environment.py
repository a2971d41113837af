"""Pointing the user's variables at a worktree, so that commands there run its code."""

import os
import re
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path

from kanban.system import files

SEARCH_PATHS = ("PATH", "PYTHONPATH", "NODE_PATH")
PREFIXES = ("VIRTUAL_ENV", "CONDA_PREFIX", "UV_PROJECT_ENVIRONMENT")


def overrides(
    env: Mapping[str, str], original: Path, worktree: Path, workspace: Path, has_setup: bool
) -> dict[str, str]:
    """With a `setup`, the user's own tools are left off the paths, so that it cannot alter them."""

    def moved(path: str) -> str | None:
        real = Path(os.path.realpath(path))
        inside = os.path.isabs(path) and real.is_relative_to(original)
        return str(worktree / real.relative_to(original)) if inside else None

    result = dict(env)
    for name in SEARCH_PATHS:
        entries = []
        for entry in env[name].split(os.pathsep) if name in env else []:
            in_worktree = moved(entry)
            entries += (
                [entry] if not in_worktree else [in_worktree] if has_setup else [in_worktree, entry]
            )
        result |= {name: os.pathsep.join(entries)} if entries else {}
    for name in PREFIXES:
        if in_worktree := moved(env.get(name, "")):
            result[name] = in_worktree
    # PYTHONPATH comes before an editable install, which would import the user's checkout.
    if editable := [
        in_worktree
        for path in _editable_paths(result, [original, workspace])
        if (in_worktree := moved(path))
    ]:
        given = [result["PYTHONPATH"]] if result.get("PYTHONPATH") else []
        result["PYTHONPATH"] = os.pathsep.join([*given, *dict.fromkeys(editable)])
    return {name: value for name, value in result.items() if value != env.get(name)}


def _editable_paths(env: Mapping[str, str], folders: list[Path]) -> Iterator[str]:
    programs = (
        shutil.which(name, path=env.get("PATH")) for name in ("python", "python3", "pytest")
    )
    prefixes = {Path(program).parent.parent for program in programs if program}
    prefixes |= {folder / name for folder in folders for name in (".venv", "venv")}
    for prefix in [*sorted(prefixes), Path.home() / ".local"]:
        for site in prefix.glob("lib/python3*/site-packages"):
            for name in os.listdir(site):
                if name.endswith(".pth"):
                    yield from files.head(site / name, 2**16).splitlines()
                elif name.startswith("__editable__") and name.endswith("_finder.py"):
                    mapping = re.search(r"^MAPPING.*", files.head(site / name, 2**16), re.MULTILINE)
                    packages = re.findall(r"'\w+': '([^']+)'", mapping[0] if mapping else "")
                    yield from map(os.path.dirname, packages)
