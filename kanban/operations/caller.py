"""Who is calling an operation, and everything that follows from that."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from enum import Enum, auto

from msgspec import Struct

from kanban.config import locations
from kanban.core import status, version
from kanban.core.errors import Refused
from kanban.core.messages import Message
from kanban.core.model.settings import Risk
from kanban.engine.caller import depth, require_person
from kanban.operations.table import Interface
from kanban.store import admission_file, environments, journal
from kanban.store.index import Index
from kanban.store.layout import RunDir
from kanban.system import locks
from kanban.views import run_summary


class Restart(Enum):
    """The commands whose purpose is to get a run going again."""

    RESUME = auto()
    RETRY = auto()  # `retry` and `auto`


class Caller(Struct, frozen=True):
    interface: Interface
    index: Index  # the runs that it sees
    allowed: frozenset[str] = frozenset()  # for MCP, the risks that the user has accepted
    seen: str | None = None  # the version of the run that they are deciding on

    @property
    def is_agent(self) -> bool:
        return self.interface == "mcp"

    @property
    def via(self) -> str:
        return "MCP" if self.is_agent else ""

    def person(self) -> str:
        """The name under which a decision is recorded. Raises from inside an attempt."""
        return require_person(self.via)

    def name(self) -> str:
        """For the record of what needs no person."""
        return "an agent" if depth() else self.person()

    @contextmanager
    def locked(self, directory: RunDir) -> Iterator[None]:
        """Hold the run's lock, unless the run is no longer as they saw it."""
        with locks.locked(directory.path):
            self.require_unchanged(directory)
            yield

    def require_unchanged(self, directory: RunDir) -> None:
        if self.seen and self.seen != version.of(journal.load(directory)):
            raise Refused("changed.run")

    def may(self, risk: Risk) -> bool:
        return not self.is_agent or risk in self.allowed

    def require(self, risk: Risk, what: Message | str) -> None:
        if not self.may(risk):
            raise Refused("not_allowed.risk", what=what, risk=risk)

    @property
    def may_trust(self) -> bool:
        """A workflow can set commands, and choose lanes and permissions."""
        return self.may("commands") and self.may("sandbox")

    def gives_environment(self, directory: RunDir, restart: Restart | None) -> bool:
        """Whether a command makes this process's environment the run's. Ask before it acts."""
        if self.is_agent:
            return False
        if self.interface == "http":  # only once the run has said that it lacks its own
            lacking = admission_file.lacking(self.index.runs_dir, directory.id)
            return restart is Restart.RESUME and lacking is not None
        if restart:
            return True
        run = journal.load(directory)
        project = run.source.root if run.source else run.workspace_path
        is_in_project = locations.resolved(os.curdir).is_relative_to(project)
        has_no_process = not status.is_busy(run) or run_summary.is_stalled(directory, run)
        is_lost = has_no_process and environments.restore(directory).missing is not None
        return is_in_project and is_lost
