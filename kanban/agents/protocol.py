"""What the engine needs of an agent."""

from pathlib import Path
from typing import Literal, NamedTuple, Protocol

from msgspec import field

from kanban.core.model import ProviderError, Record, Usage
from kanban.core.settings import Sandbox

ActivityKind = Literal[
    "thread",
    "message",
    "reasoning",
    "command",
    "edit",
    "tool",
    "output",
    "warning",
    "done",
    "error",
]


class Call(NamedTuple):
    """One start of an agent. The prompt comes on its standard input."""

    program: str
    cwd: Path
    sandbox: Sandbox
    network: bool
    model: str | None
    schema: Path
    answer: Path
    writable: tuple[Path, ...]  # besides `cwd`
    shared_tmp: bool  # whether the system's temporary directories may be written


class Activity(Record, omit_defaults=True):
    """One thing that an agent did, in the same words for every agent."""

    kind: ActivityKind
    text: str = ""
    id: str = ""  # the same at a step's start and end
    state: Literal["running", "ok", "failed"] = "ok"
    output: str = ""
    usage: Usage | None = None
    provider_error: ProviderError | None = None


class Digest(Record):
    """What a whole stream of activity comes to."""

    thread_id: str | None = None
    usage: Usage = field(default_factory=Usage)
    turn_completed: bool = False
    error: str = ""
    provider_error: ProviderError | None = None

    def add(self, activity: Activity) -> None:
        self.usage = activity.usage or self.usage
        if activity.kind == "thread":
            self.thread_id = activity.text[:200]
        elif activity.kind in ("done", "error"):
            self.turn_completed = activity.kind == "done"
            self.error, self.provider_error = activity.text[:2000], activity.provider_error


class Agent(Protocol):
    def locate(self, program: str) -> str:
        """The program's full path, or `BadInput` that says how to get it."""

    def command(self, call: Call) -> list[str]: ...

    def read(self, line: bytes) -> list[Activity]:
        """Never raises, whatever the line holds."""

    def reopen(self, thread_id: str) -> list[str]:
        """The command with which a person takes over a thread."""
