"""Files that an attempt wrote and git ignores. They cannot land, so they are copied aside.

Most come from tools, but an ignore rule can also catch real work, such as `src/build/plan.py`.
A name alone never decides which: that also depends on the tracked files beside it, and on whether
the user's own checkout has it. Only what a tool has marked as its own is not copied at all.
"""

import filecmp
import os
import re
import shutil
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import islice
from pathlib import Path

from kanban.core.text import storable
from kanban.workspace import excludes
from kanban.workspace.worktree import Worktree

MOST_LOOKED_AT = 2_000  # below each ignored folder
MOST_NAMED = 50
WORK_BYTES = 100 * 2**20  # copied for one attempt
OUTPUT_BYTES, OUTPUT_FILES = 5 * 2**20, 100  # the same, of what seems to be a tool's output

_TOOL_FOLDERS = {name.rstrip("/") for name in excludes.ALWAYS}
_TOOL_MARKS = ("CACHEDIR.TAG", "pyvenv.cfg")
_USUAL_OUTPUT = re.compile(
    r"\.?(vendor|target|build|dist|out|obj|coverage|htmlcov|tmp|logs?|next|nuxt|tox|nox|gradle"
    r"|turbo|hypothesis|nyc_output)|\..*cache|\.coverage\..*|_version\.py"
    r"|.*\.(egg-info|lock|log|tmp|pyc|o|a|so|class|map|tsbuildinfo|sqlite3?|db)"
)
_MANIFEST = re.compile(
    r"package\.json|pyproject\.toml|setup\.py|Cargo\.toml|go\.mod|pom\.xml|build\.gradle.*"
    r"|Makefile|CMakeLists\.txt|Gemfile|composer\.json"
)


def keep(
    tree: Worktree, entries: Sequence[str], staged: Sequence[str], since_ns: int, folder: Path
) -> list[str]:
    """Copy what was written below the ignored `entries`. Returns what may well be work.

    `staged` are the user's copied files that the agent meant to land.
    """
    root, original = tree.path, Path(tree.checkout.original)

    @cache
    def tracked_in(parent: str) -> list[str]:
        listed = tree.git.paths(
            "ls-tree", "-z", "--name-only", tree.checkout.commit, f"./{parent}/"
        )
        return [os.path.basename(path) for path in listed]

    @cache
    def is_marked(folder: Path) -> bool:
        return any((root / folder / mark).exists() for mark in _TOOL_MARKS)

    def is_output(entry: str, path: str) -> bool:
        parent, name = os.path.split(entry)
        if entry in staged:
            return False
        if not _USUAL_OUTPUT.fullmatch(name):
            return path != entry and bool(_USUAL_OUTPUT.fullmatch(os.path.basename(path)))
        if os.path.lexists(original / entry):
            return True  # the user's own tools make it too
        beside = tracked_in(parent)
        if path != entry and any(map(_MANIFEST.fullmatch, beside)):
            return True  # builds put their folders at the top of a package
        suffix = Path(path).suffix
        is_like_its_neighbours = bool(suffix) and any(each.endswith(suffix) for each in beside)
        is_new_code = path != entry and parent and not beside
        return not (is_like_its_neighbours or is_new_code)

    work, output = list[str](), list[str]()
    for entry in dict.fromkeys(each.rstrip("/") for each in [*entries, *staged]):
        # Git lists the parts of a folder that a `.gitignore` inside it ignores, as pytest's does.
        if any(is_marked(folder) for folder in Path(entry).parents[:-1]):
            continue
        for path in _written(root, entry, since_ns):
            if path in tree.checkout.copied and _is_same(root / path, original / path):
                continue
            (output if is_output(entry, path) else work).append(path)
    _copy(root, work, folder, WORK_BYTES)
    _copy(root, output[:OUTPUT_FILES], folder, OUTPUT_BYTES)
    return [storable(path) for path in list(dict.fromkeys([*staged, *work]))[:MOST_NAMED]]


def is_placeholder(path: Path) -> bool:
    """Claude Code's sandbox mounts over empty, read-only files, and leaves them if it is killed."""
    return path.is_file() and (found := path.lstat()).st_size == 0 and not found.st_mode & 0o222


def _written(root: Path, entry: str, since_ns: int) -> Iterator[str]:
    for path in islice(_files(root, entry), MOST_LOOKED_AT):
        if (root / path).lstat().st_ctime_ns >= since_ns:  # unlike its mtime, a move changes this
            yield path


def _is_same(ours: Path, theirs: Path) -> bool:
    return theirs.is_file() and filecmp.cmp(ours, theirs, shallow=False)


def _files(root: Path, entry: str) -> Iterator[str]:
    place = root / entry
    if place.name in _TOOL_FOLDERS or place.is_symlink() or is_placeholder(place):
        return
    if place.is_file():
        yield entry
    elif place.is_dir() and os.access(place, os.R_OK | os.X_OK):
        names = sorted(os.listdir(place))
        if not any(mark in names for mark in _TOOL_MARKS):
            for name in names:
                yield from _files(root, f"{entry}/{name}")


def _copy(root: Path, paths: Sequence[str], folder: Path, room: int) -> None:
    for path in paths:
        size = (root / path).stat().st_size
        if size <= room and os.access(root / path, os.R_OK):
            room -= size
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(root / path, folder / path)
