"""`codex exec --json`, as observed from version 0.163 to 0.177."""

import glob
import re
import shlex
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Literal

import msgspec
import orjson

from kanban.agents import codex_config, search_path, stream
from kanban.agents.protocol import (
    Activity,
    ActivityKind,
    Agent,
    Call,
    Digest,
    Environment,
    Start,
    from_response,
    is_stored,
    plain_output,
)
from kanban.core.messages import say
from kanban.core.model.attempt import ProviderError, ProviderFault, Usage
from kanban.system import log

_STATUS = r"(?:exceeded retry limit, last status:|unexpected status) (\d{3})"
# `turn.failed` has no code, only a message of Codex's own making. The first match counts.
FAULTS: tuple[tuple[ProviderFault | None, str], ...] = (
    ("usage", r"You.ve hit your usage limit"),
    ("billing", r"Quota exceeded|Your workspace is out of credits|You hit your spend cap"),
    ("billing", r"To use Codex with your ChatGPT plan|Your API \w+ has reached its spend limit"),
    ("login", r"Your (access token|authentication session) could not|Failed to refresh token"),
    ("login", r"Missing environment variable|Access blocked by Cloudflare"),
    ("login", r"Amazon Bedrock rejected the request|failed to resolve Amazon Bedrock auth"),
    ("rate", r"rate limit exceeded"),
    ("outage", r"We.re currently experiencing high demand|Selected model is at capacity"),
    ("outage", r"Flex capacity unavailable|Policy-restricted capacity is unavailable"),
    # The provider did answer: it stopped at its content filter or at the limit on output.
    (None, r"stream disconnected before completion: Incomplete response returned"),
    ("network", r"Connection failed|stream disconnected before completion|request timed out"),
    ("network", r"Error while reading the server response"),
)
_TEXT_ITEMS: dict[str, ActivityKind] = {
    "agent_message": "message",
    "reasoning": "reasoning",
    "error": "warning",
}
# Codex says this whenever the setting is given, also as false, which is how we give it.
_OWN_WARNING = "`[features].use_legacy_landlock` is deprecated"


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
    how_to_install = say("hint.install_codex")
    how_to_log_in = "run `codex login`"
    has_sandbox_command = True
    # `exec` cannot put a request to another program, unless it also runs untrusted hooks.
    policies = ("deny", "auto", "allow")
    allows_no_link_at = (".agents", ".aws", ".codex") if sys.platform == "linux" else ()
    patience = 60
    cumulative = ("input_tokens", "cached_input_tokens", "output_tokens")

    def start(self, call: Call, env: Environment) -> Start:
        argv = [call.program, "exec", "--json", "--skip-git-repo-check"]
        if call.model:
            argv += ["-m", call.model]
        if effort := codex_config.effort(call, env):
            argv += ["-c", f"{codex_config.EFFORT}={effort}"]
        argv += ["-C", str(call.cwd), "--output-schema", str(call.schema), "-o", str(call.answer)]
        reach = codex_config.reach(call, env)
        argv += codex_config.arguments(call, env, reach)
        # After `resume`, the sandbox and the directory could no longer be given.
        argv += ["resume", call.thread] if call.thread else []
        # It splits each value at commas, and without the `=` it would take `-` for an image.
        argv += [*(f"--image={path}" for path in call.images if "," not in str(path)), "-"]
        start = Start(argv, {"PATH": search_path.trusted(call, env)}, reach)
        if not codex_config.is_reviewed(call):
            return start
        hidden = codex_config.unneeded_secrets(call, env)
        return start._replace(hidden=hidden, copies=codex_config.rules_without_allow(call, env))

    def command_in_sandbox(self, call: Call, env: Environment, argv: Sequence[str]) -> Start:
        if call.sandbox == "danger-full-access":
            return Start(list(argv))
        flags = codex_config.sandbox_arguments(call, env)
        return Start([call.program, "sandbox", *flags, "-C", str(call.cwd), "--", *argv])

    def can_confine(self, bwrap: str, env: Environment) -> bool:
        return True

    def read(self, line: bytes) -> list[Activity]:
        try:
            event = msgspec.json.decode(line, type=_Event)
        except (msgspec.DecodeError, UnicodeError, RecursionError):
            return plain_output(line)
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

    def conclude(self, digest: Digest, exit_code: int | None, env: Environment) -> None:
        """Only a completed turn reports its usage, but the rollout file has it for any other."""
        if digest.turn_completed or not digest.thread_id:
            return
        with log.logged("Reading Codex's rollout file", OSError):
            totals = [each for path in _rollouts(digest.thread_id, env) for each in _totals(path)]
            # Not the last one: Codex resets the total when the context overflows.
            digest.usage = max(totals, key=lambda usage: usage.tokens, default=digest.usage)

    def has_prompt(self, thread_id: str, prompt: str, env: Environment) -> bool:
        return is_stored(prompt, _rollouts(thread_id, env))

    def reopen(self, thread_id: str) -> list[str]:
        return ["codex", "resume", thread_id]


def _rollouts(thread_id: str, env: Environment) -> Iterator[Path]:
    pattern = f"sessions/*/*/*/rollout-*-{glob.escape(thread_id)}*.jsonl"
    return codex_config.find_home(env).glob(pattern)


def _totals(rollout: Path) -> Iterator[Usage]:
    """The thread's usage so far, after each request. Like a turn's, it includes earlier turns."""
    for line, _ in stream.lines(rollout):
        if b"_token_usage" not in line:
            continue
        with suppress(orjson.JSONDecodeError, msgspec.ValidationError, KeyError, TypeError):
            record = orjson.loads(line)
            if record["type"] == "token_usage_record":  # written as soon as a response ends
                total = record["payload"]["thread_token_usage"]
            else:  # a `token_count` event, written once the response's commands have ended
                total = record["payload"]["info"]["total_token_usage"]
            yield Usage(**msgspec.structs.asdict(msgspec.convert(total, _Usage)))


def _item(item: _Item, finished: bool) -> list[Activity]:
    if _OWN_WARNING in item.message:
        return []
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
    message = message.removeprefix("Error running remote compact task: ")
    resets_at = reset_time(message, datetime.now(UTC).astimezone())
    if status := re.match(_STATUS, message):
        return from_response(int(status[1]), message, resets_at)
    fault = next((fault for fault, pattern in FAULTS if re.match(pattern, message)), None)
    return ProviderError(fault, resets_at) if fault else None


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
