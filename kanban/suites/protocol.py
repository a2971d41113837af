"""How a test framework is made to report each test, whatever command starts it."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple, Protocol

from kanban.core.model.proof import Case
from kanban.system import files

# A hook sets this for its tests. A runner that they start, in any language, then does not report.
IN_TEST = "KANBAN_IN_TEST"
HOOKS = Path(__file__).with_name("hooks")
SCRIPTS = ("Makefile", "GNUmakefile", "justfile", "package.json")


class Session(NamedTuple):
    """One run of one command."""

    folder: Path  # for hooks and reports. The command can write there, by this same path
    worktree: Path  # the top of the code, on the disk
    top: Path  # the same, as the command sees it
    command: str = ""
    cwd: Path = Path()  # where it runs, from the top
    is_second_run: bool = False  # failed tests stopped Maven in the first
    # These two are known once it has ended.
    has_failed: bool = False  # by its exit code
    output: str = ""  # without colours

    def mentions(self, *words: str) -> bool:
        """Whether one of the words is in the command, or in a script that it may run."""
        paths = (self.worktree / self.cwd / name for name in (*SCRIPTS, *self.command.split()))
        scripts = (files.head(path, 2**18) for path in paths if os.path.isfile(path))
        return any(word in text for text in (self.command, *scripts) for word in words)


class Framework(Protocol):
    """A module or a `Wrapper`. Each is set up for every check, as a command may start any."""

    def prepare(self, session: Session, env: Mapping[str, str]) -> dict[str, str]:
        """Write its hooks into the session's folder. Returns the variables to set."""

    def read(self, session: Session) -> Iterator[tuple[str, Case]]:
        """Each test's name and result. A name must not depend on where the worktree is.

        Set `hides_rest` on a failure unless the runner and the command are known to have gone on.
        """
