"""The last answer to `--json runs --active`, kept until something that it depends on changes.

Agents poll far more often than runs change, and most of a poll's time goes to imports. So this
module imports almost nothing, and works with paths as strings.
"""

import marshal
import os

from kanban import __version__
from kanban.system.flock import is_locked

Stamp = tuple[int, int, int] | None  # a file's modification time, size and inode, if it exists
VARIABLES = ("HOME", "KANBAN_HOME", "KANBAN_RUNS_DIR", "TZ")  # they can change the answer's words


def path(flag: str | None) -> str:
    """In the runs directory, unless the user's config has moved that."""
    home = os.environ.get("KANBAN_HOME") or "~/.kanban"
    runs_dir = flag or os.environ.get("KANBAN_RUNS_DIR") or f"{home}/runs"
    return os.path.join(os.path.realpath(os.path.expanduser(runs_dir)), ".index", "poll")


def stamp(file: str) -> Stamp:
    try:
        found = os.stat(file)
    except FileNotFoundError:
        return None
    return found.st_mtime_ns, found.st_size, found.st_ino


def encode(place: str, stamps: dict[str, Stamp], held: list[str], answer: bytes) -> bytes:
    """The answer is true while the files have these stamps and these locks are held."""
    return marshal.dumps((_question(place), stamps, held, answer))


def load(place: str) -> bytes | None:
    """None unless an answer was saved and is still true."""
    try:
        with open(place, "rb") as file:
            question, stamps, held, answer = marshal.loads(file.read())
        is_unchanged = question == _question(place) and all(
            stamp(file) == stamps[file] for file in stamps
        )
        return answer if is_unchanged and all(map(is_locked, held)) else None
    except (OSError, EOFError, ValueError, TypeError):
        return None


def _question(place: str) -> list[str | None]:
    return [__version__, place, *map(os.environ.get, VARIABLES)]
