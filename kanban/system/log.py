"""Where unexpected errors are recorded: `.log/errors.log` in the runs directory."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from kanban.system import files

if TYPE_CHECKING:
    from logging import Logger

MAX_BYTES = 2**20  # then it becomes `errors.log.1`, which replaces the one before
_path: Path | None = None


def write_to(runs_dir: Path) -> None:
    """Call it once in each process. Nothing is opened or imported until there is an error."""
    global _path
    _path = runs_dir / ".log" / "errors.log"


def error(what: str) -> None:
    """Record the exception that is being handled, if any. `what` says what was being done."""
    with suppress(OSError):  # a full or read-only disk must not turn one error into two
        _logger().error(what, exc_info=sys.exception())


@contextmanager
def logged(what: str, *kinds: type[Exception]) -> Iterator[None]:
    """Like `suppress`, for errors that the caller can do without but someone should see."""
    try:
        yield
    except kinds:
        error(f"{what} failed")


def _logger() -> "Logger":
    import logging  # slow to import
    from logging.handlers import RotatingFileHandler

    logger = logging.getLogger("kanban")
    for handler in logger.handlers[:]:  # another process may have rotated its file
        logger.removeHandler(handler)
        handler.close()
    logger.addHandler(logging.NullHandler())  # or it would print to the terminal
    if _path:
        files.make_ignored_folder(_path.parent)
        handler = RotatingFileHandler(_path, maxBytes=MAX_BYTES, backupCount=1, errors="replace")
        handler.setFormatter(logging.Formatter("%(asctime)s [%(process)d] %(message)s"))
        logger.addHandler(handler)
    logging.raiseExceptions = False
    return logger
