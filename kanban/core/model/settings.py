"""The settings that a run freezes when it is submitted."""

from datetime import datetime
from typing import Annotated, Literal, get_args

from msgspec import Meta, Struct

Sandbox = Literal["read-only", "workspace-write", "danger-full-access"]
SANDBOXES: tuple[Sandbox, ...] = get_args(Sandbox)  # narrowest first

RunnerName = Literal["headless", "tmux", "ray"]
Seconds = Annotated[float, Meta(gt=0, le=365 * 86400)]
Priority = Annotated[int, Meta(ge=-1000, le=1000)]
Command = Annotated[str, Meta(pattern=r"\S")]

MAX_TASK_TEXT = 500_000  # with a task's own prompt, this stays inside Codex's 1,048,576
MAX_PROMPT = 300_000
MAX_NOTE = 20_000
MAX_TASKS = 2_000


class Settings(Struct, frozen=True, kw_only=True, rename="camel"):
    agent: str | None = None
    lane: tuple[str, ...] = ()
    judge_lane: str | None = None
    codex_bin: str = "codex"
    model: str | None = None
    runner: RunnerName = "headless"
    ray_address: str | None = None
    ray_patience: Seconds = 10  # for a node that can meet a request to appear
    ship_copies: bool = False
    worker_sandbox: Sandbox = "workspace-write"
    network: bool = False
    in_place: bool = False
    plan_approval: bool = False
    apply: bool = False

    max_parallel: Annotated[int, Meta(ge=1, le=256)] = 3
    max_retries: Annotated[int, Meta(ge=0, le=100)] = 1
    timeout: Seconds = 7200
    idle_timeout: Seconds = 1200

    global_limit: Annotated[int, Meta(ge=1, le=10_000)] = 8
    priority: Priority = 0
    key: Annotated[str, Meta(max_length=200)] | None = None
    max_tokens: Annotated[int, Meta(ge=1, le=10**15)] | None = None
    max_cost: Annotated[float, Meta(gt=0, le=10**9)] | None = None
    deadline: Annotated[datetime, Meta(tz=True)] | None = None

    setup: Command | None = None
    copy: tuple[Command, ...] = ()
    verify: tuple[Command, ...] = ()
    verify_timeout: Seconds = 1800

    max_rounds: Annotated[int, Meta(ge=0, le=100)] = 3
    escalate_overlap: Annotated[float, Meta(gt=0, le=1)] = 0.8
    escalate_follow_ups: Annotated[int, Meta(ge=1)] = 3
    escalate_files: Annotated[int, Meta(ge=1)] = 10


def narrower(first: Sandbox, second: Sandbox) -> Sandbox:
    return min(first, second, key=SANDBOXES.index)
