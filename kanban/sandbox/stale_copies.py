"""Keeping Python from importing a copy of the project itself, as `pip install .` leaves one.

Tests would pass on that copy, whatever had become of the code. So PYTHONPATH gets the worktree's
packages and, after them, stand-ins that fail, for those that the worktree does not have.
"""

import csv
import json
import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote

from kanban.sandbox.base import Sandbox
from kanban.sandbox.caches import home_of

# Python environments that PATH does not lead to, as they are behind shims or their own tools.
IN_HOME = (
    *(".local", ".pyenv/versions/*", ".asdf/installs/python/*"),
    *(".local/share/mise/installs/python/*", ".local/share/virtualenvs/*"),
)
_ORIGINS = "lib/python3*/site-packages/*.dist-info/direct_url.json"
_STAND_IN = (
    'raise ImportError(f"{__name__} is not in the code under test, only in an installed copy of '
    'the project. Install the project with `pip install -e .` instead.")\n'
)


def warm_up() -> None:
    """Compile the patterns."""
    for pattern in (*IN_HOME, _ORIGINS):
        any(Path(os.devnull).glob(pattern))


def python_path(sandbox: Sandbox, env: Mapping[str, str]) -> dict[str, str]:
    """PYTHONPATH, if an environment has such a copy. Otherwise no variable."""
    place, sources, stand_ins = sandbox.place, [], []
    if not place.scratch:
        return {}
    for record, origin in _copies(sandbox, env):
        # What came from an archive or an ignored folder may be a mere dependency.
        is_own = origin.is_dir()
        top = origin if is_own else place.worktree
        folders = [top, top / "src", *sorted(top.glob("[!.]*/"))]
        for name, file in _top_level(record).items():
            found = next((folder for folder in folders if (folder / file).exists()), None)
            if found:
                sources.append(sandbox.seen_as(found))
            is_namespace = len(file.parts) > 1 and file != Path(name, "__init__.py")
            if (found or is_own) and not is_namespace:
                stand_ins.append(place.scratch / "stand-ins" / f"{name}.py")
    for stand_in in stand_ins:
        stand_in.parent.mkdir(parents=True, exist_ok=True)
        stand_in.write_text(_STAND_IN)
    if not (added := [*sources, *(each.parent for each in stand_ins)]):
        return {}
    paths = filter(None, [env.get("PYTHONPATH"), *map(str, added)])
    return {"PYTHONPATH": os.pathsep.join(dict.fromkeys(paths))}


def _copies(sandbox: Sandbox, env: Mapping[str, str]) -> Iterator[tuple[Path, Path]]:
    """For each installed copy, its RECORD file and its source in the worktree."""
    place = sandbox.place
    # Without namespaces, `install` sees the project at the path of its own worktree.
    tops = {source.parents[name.count("/")] for name, source in place.dependencies.items()}
    for prefix in _environments(sandbox, env):
        for path in prefix.glob(_ORIGINS):
            with suppress(OSError, ValueError, KeyError):
                facts = json.loads(path.read_bytes())
                if facts.get("dir_info", {}).get("editable") or facts["url"][:8] != "file:///":
                    continue
                origin = Path(unquote(facts["url"][7:])).resolve()
                for top in filter(origin.is_relative_to, {place.project, *tops}):
                    yield path.with_name("RECORD"), place.worktree / origin.relative_to(top)


def _environments(sandbox: Sandbox, env: Mapping[str, str]) -> list[Path]:
    place = sandbox.place
    named = [env.get(name) for name in ("VIRTUAL_ENV", "CONDA_PREFIX", "UV_PROJECT_ENVIRONMENT")]
    programs = [shutil.which(n, path=env.get("PATH")) for n in ("python", "python3", "pytest")]
    found = {*place.dependencies.values(), *(Path(each) for each in named if each)}
    found |= {Path(program).parent.parent for program in programs if program}
    found |= {path for pattern in IN_HOME for path in home_of(env).glob(pattern)}
    return sorted(found)


def _top_level(record: Path) -> dict[str, Path]:
    """The names that can be imported, each with a file by which its source can be recognised."""
    names: dict[str, Path] = {}
    with suppress(FileNotFoundError), open(record, encoding="utf-8", newline="") as file:
        listed = [Path(row[0]) for row in csv.reader(file) if row]
        modules = (path for path in listed if path.suffix in (".py", ".so"))
        for path in sorted(modules, key=lambda path: (len(path.parts), path.stem != "__init__")):
            if (name := path.parts[0].partition(".")[0]).isidentifier():
                names.setdefault(name, path)
    return names
