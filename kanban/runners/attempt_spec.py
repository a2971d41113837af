"""What passes between the engine and a keeper, as files in the attempt's directory."""

from pathlib import Path
from typing import Any, Literal

import msgspec

from kanban.agents.protocol import Call, Digest
from kanban.core.model.attempt import Obstacle
from kanban.core.model.record import Record
from kanban.sandbox.place import Kind
from kanban.store.attempt_files import EVENTS, OBSERVATION, PLACEMENT, STOP, WAKE_PIPE
from kanban.system import durable, files, posix
from kanban.workspace.git import Edits
from kanban.workspace.worktree import Checkout

MARK = "KANBAN_ATTEMPT_DIR"  # the variable by which an attempt's processes are known


class Remote(Record, kw_only=True):
    """How an attempt goes to a cluster. Paths are relative to the run's directory."""

    address: str | None
    name: str  # of its actor
    needs: dict[str, float]
    patience: float
    run_dir: str
    attempt_dir: str
    outputs: str
    files: list[str]
    ships_copies: bool
    repository: str  # the name of a node's cache of it
    earlier_node: str | None
    git_config: dict[str, str]  # how the repository converts line ends
    attributes: tuple[str, str]  # the user's, and the repository's


class Placement(Record):
    """Where a remote attempt is."""

    node: str = ""
    node_id: str = ""
    mirror: str = ""
    is_sent: bool = False  # from here on, its agent may have started
    state: str = ""  # what it waits for, if anything


class Install(Record):
    command: str
    submitted: str  # the commit of the user's own code
    may_run: bool = True  # if false, a cached result is used but none is made


class AttemptSpec(Record, kw_only=True):
    """What a keeper is to do. `env` has only kanban's variables, as the user's are not stored."""

    agent: str | None  # None for a check
    call: Call | None
    all_images: tuple[Path, ...] = ()  # replaces the call's images if its thread cannot be resumed
    knows_sandbox: bool = False  # the call's thread has been told what its commands can do
    instead_of_agent: tuple[str, ...] = ()  # a command to run in the agent's sandbox, with no model
    lane_with_env: str | None = None  # the lane, if it has variables to read from the config
    cwd: str
    run_dir: Path | None = None
    outputs: Path | None = None
    env: dict[str, str]
    withheld: tuple[str, ...] = ()  # variables of the user's that its processes do not get
    timeout: float
    idle_timeout: float
    checkout: Checkout | None
    saves_edits: bool = False
    is_sandboxed: bool = True
    network: bool = False  # for checks
    expose: tuple[str, ...] = ()
    install: Install | None = None
    setup: str | None = None
    setup_must_pass: bool = True
    artifacts: tuple[str, ...] = ()
    checks: tuple[str, ...] = ()
    builds_on: tuple[str, ...] = ()  # earlier checks, whose files these may need
    reports_tests: bool = False
    is_baseline: bool = False  # if so, an earlier run's result may be reused
    may_change_files: bool = False  # a workflow's `run` stage may, and still pass
    check_timeout: float
    additions: dict[str, str] = {}  # to the prompt, by topic, with `$fields` to fill
    supervisor_pipe: str
    supervisor_argv: list[str]
    remote: Remote | None = None


class Exit(Record):
    code: int | None  # negative for a signal; None if no one saw it end
    cause: Literal["exited", "timeout", "idle", "output", "stopped", "lost"] = "exited"
    seconds: float = 0

    @property
    def ok(self) -> bool:
        return self.cause == "exited" and self.code == 0


class FailedCommand(Record):
    command: str
    exit: Exit
    log: str
    obstacle: Obstacle | None = None
    only_in_tests: bool = False  # a check went on after its failed tests, and nothing else failed


class Observation(Record):
    """What a keeper saw. It draws no conclusions."""

    agent_started: bool = False
    started_ns: int = 0
    was_resolving: bool = False  # its worktree began with a conflicted merge
    is_new_thread: bool = False  # the thread that it should have resumed is not on this machine
    sandbox: Kind | None = None
    exit: Exit | None = None
    digest: Digest | None = None
    edits: Edits | None = None
    missing: list[str] = []  # artifacts that were expected and not made
    failed: FailedCommand | None = None
    changed: list[str] = []  # tracked files that the checks changed
    is_cached: bool = False  # a baseline that an earlier run made
    error: str = ""
    lost: str = ""  # how it was lost, where that is known
    may_be_damaged: bool = False  # its edits were found after a reboot


def encode(spec: AttemptSpec) -> bytes:
    return files.to_json(as_builtins(spec))


def as_builtins(spec: AttemptSpec) -> Any:
    return msgspec.to_builtins(spec, enc_hook=str)


def decode(data: bytes) -> AttemptSpec:
    return msgspec.json.decode(data, type=AttemptSpec, dec_hook=lambda kind, text: Path(text))


def placement(directory: Path) -> Placement | None:
    return files.read_json(directory / PLACEMENT, Placement)


def agent_has_started(directory: Path) -> bool:
    return (directory / EVENTS).exists()


def observation(directory: Path) -> Observation:
    """The file is there once the attempt is over, and all of its processes are gone."""
    return msgspec.json.decode((directory / OBSERVATION).read_bytes(), type=Observation)


def write_observation(directory: Path, seen: Observation, outputs: Path | None) -> None:
    """The attempt counts as over from here on, so all that it made goes to the disk first."""
    sync_files(directory, outputs)
    files.write_json(directory / OBSERVATION, seen)


def sync_files(directory: Path, outputs: Path | None) -> None:
    durable.sync_tree(directory, *filter(None, [outputs]))


def write_exit_code(directory: Path, exit: Exit) -> None:
    code = -1 if exit.code is None else 128 - exit.code if exit.code < 0 else exit.code
    (directory / "exit_code").write_text(f"{code}\n")


def request_stop(directory: Path) -> None:
    (directory / STOP).touch()
    posix.wake(directory / WAKE_PIPE)
