"""Files that an attempt wrote and git ignores. They cannot land, so they are kept aside.

Most come from tools, but an ignore rule can also catch real work, such as `src/build/plan.py`.
A name alone never decides which: that also depends on the tracked files beside it, and on whether
the user's own checkout has it. All are kept, except what a build or an install can make again.
"""

import filecmp
import os
import re
import shutil
import stat
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import islice
from pathlib import Path

from kanban.core.text import storable
from kanban.workspace import excludes, sizes
from kanban.workspace.worktree import Worktree

MOST_NAMED = 50
COPIED_BYTES, COPIED_FILES = 100 * 2**20, 2_000  # the rest is moved, which is faster
SAMPLE_BYTES, SAMPLE_FILES = 5 * 2**20, 100  # kept of each folder of build output

_TOOL_FOLDERS = {name.rstrip("/") for name in excludes.ALWAYS}
_TOOL_MARKS = ("CACHEDIR.TAG", "pyvenv.cfg")
_BUILT = re.compile(
    r"[._]?(vendor|deps|Pods|target|build|dist|obj|coverage|htmlcov|next|nuxt|tox|nox|gradle|turbo"
    r"|hypothesis|nyc_output|svelte-kit|angular|yarn|pnpm-store|terraform|dart_tool|stack-work)"
    r"|\..*cache|cmake-build-.*|.*\.(egg-info|pyc|o|a|so|class|map|tsbuildinfo)"
)
# These are usually a tool's too, but may be the only copy of a result or a note.
_SCRATCH = re.compile(
    r"\.?(out|tmp|logs?)|\.coverage\..*|_version\.py|.*\.(lock|log|tmp|sqlite3?|db)"
)
_MANIFEST = re.compile(
    r"package\.json|pyproject\.toml|setup\.py|Cargo\.toml|go\.mod|pom\.xml|build\.gradle.*"
    r"|Makefile|CMakeLists\.txt|Gemfile|composer\.json|mix\.exs|Package\.swift"
)


def keep(
    tree: Worktree, entries: Sequence[str], staged: Sequence[str], since_ns: int, folder: Path
) -> list[str]:
    """Keep what was written below the ignored `entries`. Returns what may well be work.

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

    @cache
    def is_output(entry: str, suffix: str) -> bool:
        """Whether files with that suffix are a tool's, in an entry that is named as if they are."""
        parent, is_folder = os.path.dirname(entry), (root / entry).is_dir()
        if os.path.lexists(original / entry):
            return True  # the user's own tools make it too
        beside = tracked_in(parent)
        if is_folder and any(map(_MANIFEST.fullmatch, beside)):
            return True  # builds put their folders at the top of a package
        is_like_its_neighbours = bool(suffix) and any(each.endswith(suffix) for each in beside)
        is_new_code = is_folder and parent and not beside
        return not (is_like_its_neighbours or is_new_code)

    work, scratch = list[str](), list[str]()
    for entry in dict.fromkeys(each.rstrip("/") for each in [*entries, *staged]):
        # Git lists the parts of a folder that a `.gitignore` inside it ignores, as pytest's does.
        if any(is_marked(folder) for folder in Path(entry).parents[:-1]):
            continue
        built = list[str]()
        for path in _written(str(root), entry, since_ns):
            if path in tree.checkout.copied and _is_same(root / path, original / path):
                continue
            if entry in staged:
                work.append(path)
            elif not _has_tools_name(entry):
                (scratch if _has_tools_name(path) else work).append(path)
            elif not is_output(entry, os.path.splitext(path)[1]):
                work.append(path)
            else:
                (built if _BUILT.fullmatch(os.path.basename(entry)) else scratch).append(path)
        _copy(root, built, folder, SAMPLE_BYTES, SAMPLE_FILES)
    sizes.limit_ignored(root, [*work, *scratch])
    _move(tree, _copy(root, [*work, *scratch], folder, COPIED_BYTES, COPIED_FILES), folder)
    return [storable(path) for path in islice(dict.fromkeys([*staged, *work]), MOST_NAMED)]


def is_placeholder(path: Path) -> bool:
    """Claude Code's sandbox mounts over empty, read-only files, and leaves them if it is killed."""
    return path.is_file() and _is_placeholder(path.lstat())


def _is_placeholder(found: os.stat_result) -> bool:
    return found.st_size == 0 and not found.st_mode & 0o222


def _has_tools_name(path: str) -> bool:
    name = os.path.basename(path)
    return bool(_BUILT.fullmatch(name) or _SCRATCH.fullmatch(name))


def _is_same(ours: Path, theirs: Path) -> bool:
    return theirs.is_file() and filecmp.cmp(ours, theirs, shallow=False)


def _written(root: str, entry: str, since_ns: int) -> Iterator[str]:
    """It may look at a whole build, so it does without the slower `Path`."""
    place = f"{root}/{entry}"
    if os.path.basename(entry) in _TOOL_FOLDERS or not os.path.lexists(place):
        return
    found = os.lstat(place)
    if stat.S_ISREG(found.st_mode):
        # Unlike a file's mtime, its ctime changes when it is moved.
        if found.st_ctime_ns >= since_ns and not _is_placeholder(found):
            yield entry
    elif stat.S_ISDIR(found.st_mode) and os.access(place, os.R_OK | os.X_OK):
        names = sorted(os.listdir(place))
        if not any(mark in names for mark in _TOOL_MARKS):
            for name in names:
                yield from _written(root, f"{entry}/{name}", since_ns)


def _copy(root: Path, paths: Sequence[str], folder: Path, room: int, most: int) -> list[str]:
    """Returns those that did not fit, or cannot be read."""
    rest = []
    for path in paths[:most]:
        size = (root / path).stat().st_size
        if size <= room and os.access(root / path, os.R_OK):
            room -= size
            shutil.copy2(root / path, _free_place(folder / path))
        else:
            rest.append(path)
    return [*rest, *paths[most:]]


def _move(tree: Worktree, paths: Sequence[str], folder: Path) -> None:
    """The task's own checks may still need them, so they are linked and the worktree retired."""
    if paths:
        tree.retire()
    for path in paths:
        try:
            os.link(tree.path / path, _free_place(folder / path))
        except OSError:  # the disk has no hard links, or the file is another user's
            if os.access(tree.path / path, os.R_OK):
                shutil.copy2(tree.path / path, folder / path)


def _free_place(target: Path) -> Path:
    target.parent.mkdir(parents=True, exist_ok=True)
    target.unlink(missing_ok=True)  # an earlier keeper may have put it there
    return target
