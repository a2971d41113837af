"""`claude -p --output-format stream-json`, as observed in version 2.1.358."""

import base64
import glob
import os
import re
import shlex
import shutil
import sys
from collections.abc import Iterable
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

import msgspec
import orjson

from kanban.agents import claude_settings, search_path, user_settings
from kanban.agents.confinement import repository
from kanban.agents.protocol import (
    Activity,
    Agent,
    Call,
    Environment,
    Reach,
    Start,
    from_response,
    is_stored,
    options,
    plain_output,
    subject_of,
)
from kanban.core.messages import say
from kanban.core.model.attempt import ProviderError, ProviderFault, Usage

INSTRUCTIONS = ("CLAUDE.md", ".claude/CLAUDE.md", "CLAUDE.local.md")
RETRIES = 3
FOR_EVER = str(2**31 - 1)  # milliseconds: the longest timer that it can set, nearly 25 days
FAULTS: dict[str, ProviderFault] = {
    "authentication_failed": "login",
    "oauth_org_not_allowed": "login",
    "account_on_hold": "login",
    "verification_required": "login",
    "cloud_credential_error": "login",
    "billing_error": "billing",
    "overloaded": "outage",
    "rate_limit": "rate",
}
_EDITS = {"Write": "write", "Edit": "update", "NotebookEdit": "update"}


class _Text(msgspec.Struct):
    text: str = ""


class _Block(msgspec.Struct):
    type: str = ""
    text: str = ""
    thinking: str = ""
    id: str = ""
    name: str = ""
    input: dict[str, object] = {}  # the model's own, so of any shape
    tool_use_id: str = ""
    content: str | list[_Text] = ""
    is_error: bool = False


class _Message(msgspec.Struct):
    content: str | list[_Block] = ""


class _Usage(msgspec.Struct):
    input_tokens: int = 0
    cache_creation_input_tokens: int = 0
    cache_read_input_tokens: int = 0
    output_tokens: int = 0


class _Model(msgspec.Struct, rename="camel"):
    cost_basis: str = ""


class _Limit(msgspec.Struct, rename="camel"):
    resets_at: Annotated[float, msgspec.Meta(ge=0, le=2**35)] | None = None


class _Details(msgspec.Struct):
    rate_limit_info: _Limit = msgspec.field(default_factory=_Limit)


class _Event(msgspec.Struct):
    type: str
    subtype: str = ""
    session_id: str = ""
    message: _Message | str | None = None
    error: str | None = None
    is_api_error_message: bool = False
    api_error_status: int | None = None
    api_error: str | None = None
    api_error_params: _Details | None = None
    attempt: int = 0
    is_error: bool = False
    result: str | None = None
    errors: list[str] = []
    structured_output: object = None  # orjson could not write back an integer of any size
    usage: _Usage = msgspec.field(default_factory=_Usage)
    total_cost_usd: float | None = None
    models: dict[str, _Model] = msgspec.field(default_factory=dict, name="modelUsage")


class Claude(Agent):
    title = "Claude Code"
    program = "claude"
    how_to_install = say("hint.npm", package="@anthropic-ai/claude-code")
    how_to_log_in = "run `claude auth login`"
    reports_cost = True
    policies = ("deny", "ask", "allow")
    patience = 180  # each retry follows a Retry-After of up to a minute
    cumulative = ("cost",)

    def start(self, call: Call, env: Environment) -> Start:
        path = search_path.with_bubblewrap(call, search_path.trusted(call, env))
        is_confined = _wants_sandbox(call) and self.can_confine(call.bwrap, {**env, "PATH": path})
        tools, rules = _permissions(call)
        has_open_shell = "Bash" in tools  # then the user's settings have nothing to widen
        reach: Reach | None = None if has_open_shell else "no_shell"
        settings: dict[str, object] = {"permissions": {"allow": rules}, "autoMemoryEnabled": False}
        if is_confined:  # no rule allows the tool, so a command runs in the sandbox or not at all
            tools.append("Bash")
            settings["sandbox"] = _sandbox(call)
            reach = "network_loopback" if sys.platform == "linux" else "network_none"
        if not has_open_shell:
            settings = user_settings.merged(claude_settings.harmless(call, env), settings)
        if call.sandbox == "read-only":
            settings["disableAllHooks"] = True  # the user's own are commands too
        argv = [call.program, "-p", "--output-format", "stream-json", "--verbose"]
        argv += ["--input-format", "stream-json"] if call.images else []
        # A rule can only add permissions, but a tool that is not listed does not exist.
        argv += ["--tools", ",".join(tools)]
        added = {"CLAUDE_CODE_MAX_RETRIES": str(RETRIES), "PATH": path}
        added["CLAUDE_ENV_FILE"] = str(_before_each_command(call, env))
        if is_confined:  # it makes sockets there, whose paths must be short
            added["TMPDIR"] = "/tmp"
        if call.policy == "ask":
            servers = {"permissions": {"command": call.broker[0], "args": call.broker[1:]}}
            argv += ["--mcp-config", orjson.dumps({"mcpServers": servers}).decode()]
            argv += ["--permission-prompt-tool", "mcp__permissions__ask"]
            added |= dict.fromkeys(
                ("MCP_TOOL_TIMEOUT", "CLAUDE_CODE_MCP_TOOL_IDLE_TIMEOUT"), FOR_EVER
            )
        argv += ["--permission-mode", "default" if call.policy == "ask" else "dontAsk"]
        argv += ["--setting-sources", "user" if has_open_shell else "", "--strict-mcp-config"]
        argv += ["--settings", orjson.dumps(settings).decode()]
        argv += ["--json-schema", call.schema.read_text(encoding="utf-8")]
        paths = [*([] if has_open_shell else _users_instructions(env)), *_instructions(call)]
        if instructions := b"\n\n".join(path.read_bytes() for path in paths):
            (joined := call.attempt_dir / "claude-instructions.md").write_bytes(instructions)
            argv += ["--append-system-prompt-file", str(joined)]
        argv += options({"--model": call.model, "--effort": call.effort, "--resume": call.thread})
        return Start([*argv, *call.arguments], added, reach)

    def own_variables(self, env: Environment) -> dict[str, str]:
        return claude_settings.variables(env)

    def standard_input(self, call: Call, prompt: Path) -> Path:
        if not call.images:
            return prompt
        content = [*map(_image, call.images), {"type": "text", "text": prompt.read_text("utf-8")}]
        message = {"type": "user", "message": {"role": "user", "content": content}}
        (path := call.attempt_dir / "claude-input.jsonl").write_bytes(orjson.dumps(message) + b"\n")
        return path

    def has_prompt(self, thread_id: str, prompt: str, env: Environment) -> bool:
        pattern = f"projects/*/{glob.escape(thread_id)}.jsonl"
        return is_stored(prompt, claude_settings.find_home(env).glob(pattern))

    def can_confine(self, bwrap: str, env: Environment) -> bool:
        has_socat = shutil.which("socat", path=env.get("PATH"))
        return sys.platform == "darwin" or bool(bwrap and has_socat)

    def read(self, line: bytes) -> list[Activity]:
        try:
            event = msgspec.json.decode(line, type=_Event)
            if event.type == "result":
                return [_result(event)]
        except (msgspec.DecodeError, UnicodeError, RecursionError):
            return plain_output(line)
        if event.subtype == "init":
            return [Activity("thread", event.session_id)]
        if event.subtype == "api_retry":
            return [Activity("warning", f"Retry {event.attempt} after {event.error}")]
        content = event.message.content if isinstance(event.message, _Message) else ""
        blocks = [] if isinstance(content, str) else content
        if event.is_api_error_message:
            text = "".join(block.text for block in blocks)
            return [Activity("error", text, provider_error=_provider_error(event, text))]
        if event.type == "user":
            return [_tool_result(block) for block in blocks if block.type == "tool_result"]
        return [activity for block in blocks if (activity := _activity(block))]

    def reopen(self, thread_id: str) -> list[str]:
        return ["claude", "--resume", thread_id]


def _image(path: Path) -> dict[str, object]:
    data = base64.b64encode(path.read_bytes()).decode()
    source = {"type": "base64", "media_type": f"image/{path.suffix[1:]}", "data": data}
    return {"type": "image", "source": source}


def _wants_sandbox(call: Call) -> bool:
    if call.policy == "ask":
        return False
    return call.is_throwaway or (call.sandbox == "workspace-write" and not call.allow_shell)


def _sandbox(call: Call) -> dict[str, object]:
    return {
        "enabled": True,
        "failIfUnavailable": True,
        "allowUnsandboxedCommands": False,
        "autoAllowBashIfSandboxed": True,
        "filesystem": {
            "allowWrite": [str(path) for path in (*call.writable, *call.caches)],
            "denyRead": [str(path) for path in call.secrets],
        },
        "credentials": {"envVars": [{"name": name, "mode": "deny"} for name in call.variables]},
        "network": {"allowAllUnixSockets": False},
    }


def _before_each_command(call: Call, env: Environment) -> Path:
    """A script that gives commands the whole PATH, and no secrets even if they have no sandbox."""
    lines = [f"export PATH={shlex.quote(env.get('PATH', os.defpath))}"]
    for name, value in call.variables.items():
        if name.isidentifier():
            lines.append(
                f"unset {name}" if value is None else f"export {name}={shlex.quote(value)}"
            )
    if own := env.get("CLAUDE_ENV_FILE"):
        lines.append(f". {shlex.quote(own)}")
    (script := call.attempt_dir / "claude-env.sh").write_bytes(os.fsencode("\n".join(lines)))
    return script


def _instructions(call: Call) -> list[Path]:
    """Leaving out the repository's settings leaves these out as well, so they are passed on."""
    folders = repository(call) or [call.on_disk.resolve()]
    paths = [folder / name for folder in folders[::-1] for name in INSTRUCTIONS]
    return _with_imports(paths, inside=folders[-1])


def _users_instructions(env: Environment) -> list[Path]:
    home = claude_settings.find_home(env)
    return _with_imports([home / "CLAUDE.md", *sorted(home.glob("rules/**/*.md"))], Path("/"))


def _with_imports(paths: list[Path], inside: Path) -> list[Path]:
    """Those of the files that exist, and those that they name as `@path`."""
    found: list[Path] = []
    for named in paths:  # the list grows
        path = Path(os.path.realpath(named))
        if path not in found and os.path.isfile(path) and path.is_relative_to(inside):
            found.append(path)
            imports = re.findall(r"(?<!\S)@([\w~./-]+)", path.read_text("utf-8", "replace"))
            paths += [path.parent / os.path.expanduser(name) for name in imports]
    return found


def _permissions(call: Call) -> tuple[list[str], list[str]]:
    """The tools that exist, and the rules that allow their use."""
    full = call.sandbox == "danger-full-access"
    tools = ["Read", "Grep", "Glob"]
    rules = ["Read"] if full else _within("Read", [*call.readable, *call.writable])
    free = ["WebFetch", "WebSearch"] if full or call.network else []
    if call.sandbox != "read-only":
        tools += _EDITS
        rules += [*_EDITS] if full else _within("Edit", [call.cwd, *call.writable])
        free += ["Bash"] if full or call.allow_shell else []
    on_request = ["Bash", "WebFetch", "WebSearch"] if call.policy == "ask" else []
    return list(dict.fromkeys(tools + free + on_request)), rules + free


def _within(tool: str, folders: Iterable[Path]) -> list[str]:
    """Rules take gitignore patterns, where `//` is the root. A link must match at both ends."""
    paths = sorted({str(path) for folder in folders for path in (folder, folder.resolve())})
    return [f"{tool}(/{path}/**)" for path in (re.sub(r"[][*?\\]", r"\\\g<0>", p) for p in paths)]


def _activity(block: _Block) -> Activity | None:
    if block.type == "text":
        return Activity("message", block.text)
    if block.thinking:
        return Activity("reasoning", block.thinking)
    if block.type != "tool_use":
        return None
    keys = ("command", "file_path", "notebook_path", "pattern", "url", "query")
    subject = subject_of(block.input, keys)
    if block.name == "Bash":
        return Activity("command", subject, block.id, "running")
    if block.name in _EDITS:
        return Activity("edit", f"{_EDITS[block.name]} {subject}", block.id, "running")
    return Activity("tool", f"{block.name} {subject}".strip(), block.id, "running")


def _tool_result(block: _Block) -> Activity:
    parts = [_Text(block.content)] if isinstance(block.content, str) else block.content
    output = "\n".join(part.text for part in parts)
    return Activity("result", "", block.tool_use_id, "failed" if block.is_error else "ok", output)


def _result(event: _Event) -> Activity:
    used = event.usage
    given = used.input_tokens + used.cache_creation_input_tokens + used.cache_read_input_tokens
    # It makes up a price for a model that it does not know.
    priced = all(model.cost_basis != "unknown" for model in event.models.values())
    cost = event.total_cost_usd if priced and event.total_cost_usd else None
    usage = Usage(given, used.cache_read_input_tokens, used.output_tokens, cost)
    if event.is_error:  # even when its subtype is "success"
        text = event.result or "\n".join(event.errors) or event.subtype
        return Activity("error", text, usage=usage)
    if event.structured_output is None:
        return Activity("done", event.result or "", usage=usage)
    return Activity("done", msgspec.json.encode(event.structured_output).decode(), usage=usage)


def _provider_error(event: _Event, text: str) -> ProviderError | None:
    if event.api_error == "usage_limit_reached":
        moment = (event.api_error_params or _Details()).rate_limit_info.resets_at
        return ProviderError("usage", datetime.fromtimestamp(moment, UTC) if moment else None)
    if event.error in FAULTS:
        return ProviderError(FAULTS[event.error])
    if event.error == "server_error" and event.api_error_status is None:
        return ProviderError("network")
    return from_response(event.api_error_status, text)
