"""`codex exec --json`, as observed from version 0.163 to 0.177."""

import re
import shlex
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Literal

import msgspec

from kanban.agents.protocol import Activity, ActivityKind, Agent, Call, Environment, Start, stray
from kanban.core.model import ProviderError, ProviderFault, Usage

# `turn.failed` has no code, only a message of Codex's own making. The first match counts.
FAULTS: tuple[tuple[ProviderFault, str], ...] = (
    ("usage", r"You.ve hit your usage limit"),
    ("billing", r"Quota exceeded|unexpected status 402"),
    ("login", r"unexpected status 40[13]|Missing environment variable|Your access token could not"),
    ("rate", r"(exceeded retry limit, last status:|unexpected status) 429|rate limit exceeded"),
    ("outage", r"(exceeded retry limit, last status:|unexpected status) 5\d\d"),
    ("outage", r"We.re currently experiencing high demand|Selected model is at capacity"),
    ("network", r"Connection failed|stream disconnected before completion"),
)
_TEXT_ITEMS: dict[str, ActivityKind] = {
    "agent_message": "message",
    "reasoning": "reasoning",
    "error": "warning",
}


class _Change(msgspec.Struct):
    path: str = ""
    kind: str = ""


class _Error(msgspec.Struct):
    message: str = ""


class _Item(msgspec.Struct):
    id: str = ""
    type: str = ""
    status: str = ""
    text: str = ""
    message: str = ""
    command: str = ""
    aggregated_output: str = ""
    changes: list[_Change] = []
    server: str = ""
    tool: str = ""
    query: str = ""


class _Usage(msgspec.Struct):
    input_tokens: int = 0
    cached_input_tokens: int = 0
    output_tokens: int = 0


class _Event(msgspec.Struct):
    type: str
    thread_id: str = ""
    message: str = ""
    item: _Item | None = None
    error: _Error | None = None
    usage: _Usage | None = None


class Codex(Agent):
    title = "Codex"
    program = "codex"
    how_to_install = "install it with `npm install -g @openai/codex`, or name it with --codex-bin"
    how_to_log_in = "run `codex login`"
    confines_commands = True
    # `exec` cannot put a request to another program, unless it also runs untrusted hooks.
    policies = ("deny", "auto", "allow")
    patience = 60
    cumulative = ("input_tokens", "cached_input_tokens", "output_tokens")

    def start(self, call: Call, env: Environment) -> Start:
        argv = [call.program, "exec", "--json", "--skip-git-repo-check"]
        if call.policy == "auto" and call.sandbox == "workspace-write":
            argv += ["--approve-for-me"]  # it implies that sandbox, and refuses to be told so
        else:
            argv += ["--sandbox", call.sandbox, "-c", "approval_policy=never"]
        argv += ["-c", "allow_login_shell=false"]  # a login shell can replace the PATH it is given
        # Otherwise, with no network, it retries for ever and never says why.
        argv += ["--disable", "unbounded_connection_retries"]
        if call.sandbox == "workspace-write":
            switches = ["network_access"] if call.network else []
            switches += [] if call.shared_tmp else ["exclude_slash_tmp", "exclude_tmpdir_env_var"]
            for switch in switches:
                argv += ["-c", f"sandbox_workspace_write.{switch}=true"]
            for path in call.writable:
                argv += ["--add-dir", str(path)]
        if call.model:
            argv += ["-m", call.model]
        if call.effort:
            argv += ["-c", f"model_reasoning_effort={call.effort}"]
        argv += ["-C", str(call.cwd), "--output-schema", str(call.schema), "-o", str(call.answer)]
        # After `resume`, the sandbox and the directory could no longer be given.
        return Start(
            [*argv, *call.arguments, *(["resume", call.thread] if call.thread else []), "-"]
        )

    def read(self, line: bytes) -> list[Activity]:
        try:
            event = msgspec.json.decode(line, type=_Event)
        except (msgspec.DecodeError, UnicodeError, RecursionError):
            return stray(line)
        if event.item:
            return _item(event.item, finished=event.type == "item.completed")
        if event.type == "thread.started":
            return [Activity("thread", event.thread_id)]
        if event.type == "turn.completed":
            usage = Usage(**msgspec.structs.asdict(event.usage)) if event.usage else None
            return [Activity("done", usage=usage)]
        if event.type == "turn.failed":
            message = event.error.message if event.error else ""
            return [Activity("error", message, provider_error=_provider_error(message))]
        # Successful turns have these too: "Reconnecting... 1/5".
        return [Activity("warning", event.message)] if event.type == "error" else []

    def reopen(self, thread_id: str) -> list[str]:
        return ["codex", "resume", thread_id]


def _item(item: _Item, finished: bool) -> list[Activity]:
    if item.type in _TEXT_ITEMS:
        return [Activity(_TEXT_ITEMS[item.type], item.text or item.message)] if finished else []
    state: Literal["running", "ok", "failed"] = "running"
    if finished:
        state = "failed" if item.status in ("failed", "declined") else "ok"
    if item.type == "command_execution":
        return [Activity("command", _unwrap(item.command), item.id, state, item.aggregated_output)]
    if item.type == "file_change":
        changes = "\n".join(f"{change.kind} {change.path}" for change in item.changes)
        return [Activity("edit", changes, item.id, state)]
    name = f"{item.server}.{item.tool}" if item.tool else f"{item.type} {item.query}".strip()
    return [Activity("tool", name, item.id, state)]


def _unwrap(command: str) -> str:
    """`ls` from `/bin/bash -lc 'ls'`."""
    with suppress(ValueError):
        words = shlex.split(command) if len(command) < 20_000 else []
        if len(words) == 3 and words[1] in ("-c", "-lc"):
            return words[2]
    return command


def _provider_error(message: str) -> ProviderError | None:
    for fault, pattern in FAULTS:
        if re.match(pattern, message):
            return ProviderError(fault, reset_time(message, datetime.now(UTC).astimezone()))
    return None


def reset_time(message: str, now: datetime) -> datetime | None:
    """The moment in "try again at 8:00 AM", "at Jan 4th, 2027 8:00 AM" or "in 2s". It is local."""
    if wait := re.search(r"try again in (\d{1,6}(?:\.\d+)?)(ms|s)\b", message, re.IGNORECASE):
        return now + timedelta(seconds=float(wait[1]) / (1000 if wait[2] == "ms" else 1))
    pattern = r"try again at (?:(\w{3}) (\d+)\w\w, (\d{4}) )?(\d+:\d\d [AP]M)"
    if not (moment := re.search(pattern, message, re.IGNORECASE)):
        return None
    day = " ".join(moment.groups()[:3]) if moment[1] else f"{now:%b %d %Y}"
    with suppress(ValueError):
        shown = datetime.strptime(f"{day} {moment[4]}", "%b %d %Y %I:%M %p").astimezone()
        return shown + timedelta(minutes=1)  # the message drops the seconds
    return None
