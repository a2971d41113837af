"""What the engine needs of an agent."""

import os
import re
import signal
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import Literal, NamedTuple, Protocol

import orjson
from msgspec import field

from kanban.agents import stream
from kanban.core.messages import Message
from kanban.core.model.attempt import ProviderError, ProviderFault, Usage
from kanban.core.model.record import Record
from kanban.core.model.settings import Sandbox
from kanban.core.model.team import Policy

MAX_ANSWER = 2**21  # bytes kept from the end of an answer that is streamed in pieces
_FAULTS: dict[int, ProviderFault] = {
    401: "login",
    402: "billing",
    403: "login",
    408: "network",
    429: "rate",
}
# Providers send these with the status of a bad request or a rate limit, so we go by the text.
_ACCOUNT_FAULTS: dict[ProviderFault, str] = {
    "login": r"API key (not valid|not found|expired)|API_KEY_INVALID"
    r"|User location is not supported|organization has been disabled",
    "billing": r"insufficient_quota|usage_not_included|credit balance is too low|spend(ing)? cap\b",
    "usage": r"usage_limit_reached|(Free|Go)UsageLimitError|exhausted your daily quota"
    r"|reached your specified[\w ]* usage limits",
}
_OVERFLOW = (
    r"ran out of room|context.(length|window)|(prompt|input) is too long|input token count"
    r"|too large to compact"
)

Environment = Mapping[str, str]  # an attempt's variables, including its lane's
Reach = Literal["no_shell", "network_none", "network_loopback", "network_open"]
ActivityKind = Literal[
    "thread",
    "message",
    "reasoning",
    "command",
    "edit",  # a line for each file: a verb, a space and the path
    "tool",
    "result",  # the end of the step with the same id, for agents that do not repeat the step
    "output",  # a line that is no event
    "warning",
    "usage",  # adds to the total
    "done",  # the turn completed. Its text, if any, is the answer, and its usage is the total
    "error",  # the turn failed
]
_FROM_THE_MODEL = ("message", "reasoning", "command", "edit", "tool", "done")


class Call(Record, kw_only=True):
    """One start of an agent. The prompt comes on its standard input."""

    program: str
    cwd: Path  # as the agent sees it
    on_disk: Path  # the same folder, as this process sees it. Read its files here
    attempt_dir: Path  # the attempt's directory, for files of the agent's own
    notes_dir: Path | None = None  # for what the run's other attempts can reuse
    schema: Path
    answer: Path  # where it may write its answer. Otherwise its last message counts
    sandbox: Sandbox = "read-only"
    allow_shell: bool = False  # for an agent that cannot confine commands: run them all the same
    network: bool = False
    model: str | None = None
    effort: str | None = None
    needs_thought: bool = False  # an agent whose default effort is low should raise it
    thread: str | None = None  # the thread to resume
    images: tuple[Path, ...] = ()  # attached to the prompt
    arguments: tuple[str, ...] = ()  # the lane's own
    readable: tuple[Path, ...] = ()  # besides `cwd`; they must not become writable
    writable: tuple[Path, ...] = ()  # besides `cwd`, if it `may_write`
    shared_tmp: bool = True  # whether the system's temporary directories may be written
    caches: tuple[Path, ...] = ()  # caches and exposed folders, which its commands may write to
    dependencies: tuple[Path, ...] = ()  # folders mounted in `cwd`. They are empty `on_disk`
    secrets: tuple[Path, ...] = ()  # files and folders that its commands must not read
    variables: dict[str, str | None] = {}  # to change for its commands alone. None unsets one
    is_throwaway: bool = False  # nothing in `cwd` lands, so even a read-only task may write there
    bwrap: str = ""  # a bubblewrap that works here
    policy: Policy = "deny"
    broker: tuple[str, ...] = ()  # for `ask`: an MCP server whose tool `ask` gets the answer

    @property
    def may_write(self) -> bool:
        return self.sandbox != "read-only" or self.is_throwaway

    def as_seen(self, path: Path) -> Path:
        """The agent's name for a real path in its worktree."""
        if self.cwd == self.on_disk:
            return path
        return Path(os.path.normpath(self.cwd / os.path.relpath(path, self.on_disk.resolve())))


class Start(NamedTuple):
    argv: list[str]
    env: dict[str, str] = {}  # added to the user's and the lane's
    reach: Reach | None = None  # what its commands can reach, if the model should be told
    own_code: tuple[Path, ...] = ()  # folders in a cache that it loads code from
    # Where its own sandbox falls short, mounts keep these from its whole process.
    hidden: tuple[Path, ...] = ()
    copies: dict[Path, Path] = {}  # for each of these files, the copy that it sees instead
    read_only: tuple[Path, ...] = ()


class Activity(Record, omit_defaults=True):
    """One thing that an agent did, in the same words for every agent."""

    kind: ActivityKind
    text: str = ""
    id: str = ""  # the same at a step's start and end
    state: Literal["running", "ok", "failed"] = "ok"
    output: str = ""
    continues: bool = False  # a message that comes in pieces
    usage: Usage | None = None
    provider_error: ProviderError | None = None


class Digest(Record):
    """A summary of a whole stream of activity."""

    thread_id: str | None = None
    usage: Usage = field(default_factory=Usage)
    has_prompt: bool = False  # whether the thread is known to hold it
    turn_completed: bool = False
    has_recovered: bool = False  # it ran out of context, and went on from a summary of its own
    error: str = ""
    provider_error: ProviderError | None = None

    @property
    def is_out_of_context(self) -> bool:
        """No provider has a status code for this, so it goes by the error's text."""
        return bool(self.error and re.search(_OVERFLOW, self.error, re.IGNORECASE))

    def add(self, activity: Activity) -> None:
        if activity.usage:
            self.usage = self.usage + activity.usage if activity.kind == "usage" else activity.usage
        self.has_prompt |= activity.kind in _FROM_THE_MODEL
        if activity.kind == "thread":
            self.thread_id, self.turn_completed = activity.text[:200], False
        elif activity.kind == "done":
            self.has_recovered |= self.is_out_of_context
            self.turn_completed, self.error, self.provider_error = True, "", None
        elif activity.kind == "error":
            self.turn_completed, self.error = False, activity.text[:2000] or "Its turn failed"
            self.provider_error = activity.provider_error or self.provider_error


class Answer:
    """The last thing that an agent said."""

    def __init__(self) -> None:
        self._pieces = bytearray()
        self._is_open = False

    def add(self, activity: Activity) -> None:
        if activity.kind == "message" or (activity.kind == "done" and activity.text):
            if not (activity.continues and self._is_open):
                self._pieces.clear()
            self._pieces += activity.text.encode(errors="replace")
            del self._pieces[:-MAX_ANSWER]
        self._is_open = activity.continues

    def __bytes__(self) -> bytes:
        return bytes(self._pieces)


class Agent(Protocol):
    title: str
    program: str  # its usual name
    how_to_install: Message
    how_to_log_in: str
    has_sandbox_command: bool = False  # whether `command_in_sandbox` confines anything
    reports_tokens: bool = True
    reports_cost: bool = False
    # Whether an agent that may edit is still kept from editing `readable`.
    guards_readable: bool = True
    allows_no_link_at: tuple[str, ...] = ()  # names in `cwd`: with a link there, no command starts
    patience: float = 300  # how many seconds it may keep trying a provider which refuses it
    policies: tuple[Policy, ...] = ("deny", "allow")  # `allow` is a call with full access
    cumulative: tuple[str, ...] = ()  # the fields of `Usage` that cover a whole resumed thread
    stop_signal: signal.Signals = signal.SIGINT  # on which it ends with its thread whole

    def start(self, call: Call, env: Environment) -> Start: ...

    def own_variables(self, env: Environment) -> dict[str, str]:
        """Those that the user's settings for it define. They are treated like a lane's."""
        return {}

    def standard_input(self, call: Call, prompt: Path) -> Path:
        return prompt

    def can_resume(self, call: Call, env: Environment) -> bool:
        """False if it is known that the call's thread cannot be resumed in the call's folder."""
        return True

    def has_prompt(self, thread_id: str, prompt: str, env: Environment) -> bool:
        """Whether it had stored the prompt when it was ended, before any reply of its model."""
        return False

    def command_in_sandbox(self, call: Call, env: Environment, argv: Sequence[str]) -> Start:
        """Run `argv` as the agent would run a command in this call, but with no model."""
        return Start(list(argv))

    def can_confine(self, bwrap: str, env: Environment) -> bool:
        """Whether it has a sandbox for its commands on this machine."""
        return False

    def read(self, line: bytes) -> list[Activity]:
        """Parse one line of output, with no memory of earlier ones. It never raises."""

    def conclude(self, digest: Digest, exit_code: int | None, env: Environment) -> None:
        """Add what the events do not tell, from the exit code or the agent's own files."""
        return

    def reopen(self, thread_id: str) -> list[str]:
        """The command with which a person takes over a thread."""
        return []


def plain_output(line: bytes) -> list[Activity]:
    """The activity for a line that is not one of the agent's events."""
    text = line[:2000].decode(errors="replace").rstrip()
    return [Activity("output", text)] if text else []


def is_stored(text: str, transcripts: Iterable[Path]) -> bool:
    """Whether the text is in a string in one of these JSON Lines files."""
    encoded = as_stored(text)
    return any(encoded in line for path in transcripts for line, _ in stream.lines(path))


def as_stored(text: str) -> bytes:
    return orjson.dumps(text.strip())[1:-1]


def options(values: Mapping[str, str | None]) -> list[str]:
    """Each flag that has a value, followed by it."""
    return [word for flag, value in values.items() if value for word in (flag, value)]


def subject_of(arguments: Mapping[str, object], keys: tuple[str, ...]) -> str:
    """The subject of a tool call: the first of these arguments that is a string."""
    return next((value for key in keys if isinstance(value := arguments.get(key), str)), "")


def from_response(
    status: int | None, text: str, resets_at: datetime | None = None
) -> ProviderError | None:
    """Classify a provider's error response. `status` is None for an error inside a stream.

    None where the request itself is at fault, as with too long a context or an unknown model.
    """
    if status in (None, 400, 429):
        for fault, pattern in _ACCOUNT_FAULTS.items():
            if re.search(pattern, text, re.IGNORECASE):
                return ProviderError(fault, resets_at)
    if status and 500 <= status < 600:
        return ProviderError("outage", resets_at)
    return ProviderError(_FAULTS[status], resets_at) if status in _FAULTS else None
