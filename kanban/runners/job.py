"""What passes between the engine and a keeper, as files in the attempt's directory."""

from pathlib import Path
from typing import Literal

import msgspec

from kanban.agents.protocol import Digest
from kanban.core.model import Record
from kanban.system import posix
from kanban.workspace.git import Edits
from kanban.workspace.worktree import Checkout

JOB = "job.json"
OUTCOME = "outcome.json"
PROMPT = "prompt.md"
EVENTS = "events.jsonl"
TIMED_EVENTS = "events_timed.jsonl"
STDERR = "stderr.log"
ANSWER = "last_message.md"
SETUP_LOG = "setup.log"
CHECK_LOG = "check.log"
STOP = "stop"
ASKING = ".asking"  # locked while the agent waits for a permission
DOORBELL = ".doorbell"


class Job(Record, kw_only=True):
    """`env` holds only what kanban sets. The keeper inherits the user's, so that is not stored."""

    agent: str | None  # None for a check
    argv: list[str]
    agent_env: dict[str, str] = {}
    lane_with_env: str | None = None
    cwd: str
    env: dict[str, str]
    timeout: float
    idle_timeout: float
    checkout: Checkout | None
    saves_edits: bool = False
    setup: str | None = None
    setup_must_pass: bool = True
    artifacts: tuple[str, ...] = ()
    checks: tuple[str, ...] = ()
    check_timeout: float
    notices: dict[str, str] = {}  # by topic, additions to the prompt with `$fields` to fill
    supervisor_doorbell: str
    supervisor_argv: list[str]


class Exit(Record):
    code: int | None  # negative for a signal; None if no one saw it end
    cause: Literal["exited", "timeout", "idle", "stopped", "lost"] = "exited"
    seconds: float = 0

    @property
    def ok(self) -> bool:
        return self.cause == "exited" and self.code == 0


class FailedCommand(Record):
    command: str
    exit: Exit
    log: str


class Outcome(Record):
    """What a keeper saw. It draws no conclusions."""

    agent_started: bool = False
    started_ns: int = 0
    was_resolving: bool = False
    exit: Exit | None = None
    digest: Digest | None = None
    edits: Edits | None = None
    missing: list[str] = []
    failed: FailedCommand | None = None
    error: str = ""


def agent_has_started(directory: Path) -> bool:
    return (directory / EVENTS).exists()


def outcome(directory: Path) -> Outcome:
    """The file is there once the attempt is over, and all of its processes are gone."""
    return msgspec.json.decode((directory / OUTCOME).read_bytes(), type=Outcome)


def request_stop(directory: Path) -> None:
    (directory / STOP).touch()
    posix.ring(directory / DOORBELL)
