"""One try at a task, and how it ended."""

from datetime import datetime
from typing import Literal

from msgspec import field

from kanban.core.messages import Message, say
from kanban.core.model.record import Record

ExecutorName = Literal["local", "pull", "child", "gate"]
EndKind = Literal[
    "ok",
    "failed",  # the process or its turn failed
    "timed_out",
    "unmet",  # the agent finished, but an artifact is missing or the task's own check failed
    "invalid",  # its plan, report or verdict cannot be used
    "blocked",  # it says that it needs a person
    "provider",
    "lost",
    "conflict",
    "unresolved",  # it was to resolve a conflict, and left markers
    "unlanded",  # the work was done, but git could not put it on the run's branch
    "needs_setting",  # a command met an obstacle, which no change to the code would remove
    "stopped",
    "told",  # it was interrupted, to be given a message of the user's
    "no_thread",  # the thread to resume is gone, or too long for the model
]
INTERRUPTED: tuple[EndKind, ...] = ("provider", "lost", "stopped", "told", "no_thread")
ObstacleKind = Literal[
    "network", "port", "loopback", "socket", "secret", "variable", "write", "mount", "start", "pipe"
]
EndCause = Literal["setup", "idle"]  # set where the kind alone does not suggest a fix
ProviderFault = Literal["rate", "usage", "outage", "network", "login", "billing"]


class Usage(Record):
    """Cached tokens are a part of the input, and reasoning tokens a part of the output."""

    input_tokens: int = 0
    cached_input_tokens: int = 0
    output_tokens: int = 0
    cost: float | None = None  # in US dollars, where the agent reports it or the lane has prices

    def __add__(self, other: "Usage") -> "Usage":
        costs = [cost for cost in (self.cost, other.cost) if cost is not None]
        return Usage(
            self.input_tokens + other.input_tokens,
            self.cached_input_tokens + other.cached_input_tokens,
            self.output_tokens + other.output_tokens,
            round(sum(costs), 9) if costs else None,
        )

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens


class ProviderError(Record):
    fault: ProviderFault
    resets_at: datetime | None = None


class Obstacle(Record):
    """Why a command cannot pass with the run's settings."""

    kind: ObstacleKind
    subject: str = ""  # a port, a path, or the names of variables with commas between them

    @property
    def explanation(self) -> Message:
        kind = "wide_write" if self == Obstacle("write") else self.kind
        return say(f"obstacle.{kind}", subject=self.subject)


class Ending(Record):
    """How an attempt ended."""

    kind: EndKind
    reason: str = ""
    exit_code: int | None = None
    seconds: float = 0
    thread_id: str | None = None
    usage: Usage = field(default_factory=Usage)
    provider_error: ProviderError | None = None
    edits: str | None = None  # the commit that holds edits which did not land
    conflicts: tuple[str, ...] = ()
    cause: EndCause | None = None
    obstacle: Obstacle | None = None
    was_resolving: bool = False  # its worktree began with conflicts
    left: str | None = None  # the tree that its worktree was left holding, where that is known
    may_be_damaged: bool = False  # its edits were found after a reboot
    has_prompt: bool = False  # its thread is known to hold its prompt


class Lease(Record):
    """A pull worker's hold on an attempt."""

    member: str
    digest: str  # of the worker's secret, which is stored nowhere
    seconds: float
    until: datetime


class Attempt(Record):
    number: int  # counts all attempts in one directory, so it goes on across a judge's rounds
    serial: int  # counts the run's attempts
    slot: int
    lane: str | None
    agent: str | None
    model: str | None
    resumes: str | None  # the id of the thread that it resumes
    started_at: datetime
    start: str | None  # the run's tip when it began, or its task's `own_start`
    carried: str | None  # earlier edits, merged into its worktree
    ended_at: datetime | None = None
    ending: Ending | None = None
    lease: Lease | None = None
    child: str | None = None  # the run that does it
    messages: int = 0  # how many of the user's messages it has been given

    @property
    def executor(self) -> ExecutorName:
        return "pull" if self.lease else "child" if self.child else "local"

    @property
    def has_keeper(self) -> bool:
        return self.executor == "local"


STOPPED = "It was stopped"  # the reason recorded for an attempt that stopped cleanly
