"""`gemini -o stream-json`, as observed in version 0.72.0."""

import glob
import os
import re
import shlex
import shutil
import signal
from contextlib import suppress
from pathlib import Path

import msgspec
import orjson

from kanban.agents import search_path, stream
from kanban.agents.confinement import links_out, reach, refusal, repository, writable
from kanban.agents.protocol import (
    Activity,
    Agent,
    Call,
    Digest,
    Environment,
    Start,
    as_stored,
    from_response,
    options,
    plain_output,
    subject_of,
)
from kanban.core.messages import say
from kanban.core.model.attempt import ProviderError, Usage
from kanban.system import files, log

# It will not run in a folder that it does not trust, and obeys the settings in one that it does.
# But it loads settings before it acts on --skip-trust, provided that it does not relaunch itself.
ENV = {"GEMINI_CLI_TRUST_WORKSPACE": "false", "GEMINI_CLI_NO_RELAUNCH": "true"}
# Later it does load the repository's `.env`, but only into variables that are not yet set.
BLANK_VARIABLES = """\
names=$1
shift
for name in $names; do printenv "$name" >/dev/null || set -- "$name=" "$@"; done
exec env "$@"
"""
# Only root can override the user's hooks. But it runs each with the `bash` on its PATH, and sets
# this variable for hooks alone.
BASH_WITHOUT_HOOKS = """\
#!/bin/sh
[ -n "$GEMINI_PROJECT_DIR" ] || exec {bash} "$@"
"""
CREDENTIALS = {"GEMINI_API_KEY", "GOOGLE_API_KEY", "GOOGLE_CLOUD_PROJECT", "GOOGLE_CLOUD_LOCATION"}
# `@path` finds an image, but then skips it as "not explicitly requested". Its tool gives an image.
READ_IMAGES = "Before anything else, look at each of the user's images with read_file:"
NOT_LOGGED_IN = 41
# It exits with the HTTP status, of which the system keeps the low byte.
STATUSES = {status % 256: status for status in (400, 401, 402, 403, 408, 429, 500, 502, 503, 504)}
STATUSES[499 % 256] = 429  # it treats the two alike
UNREACHABLE = "[API Error: exception TypeError: fetch failed"  # its own words; the exit code is 1
_PATH = r'\x00"file_path":"'  # rules see a tool's arguments as JSON, with a NUL before each key
_READS = ["read_file", "read_many_files", "list_directory", "glob", "grep_search"]
_EDITS = {"write_file": "write", "replace": "update"}


class _Error(msgspec.Struct):
    message: str = ""


class _Stats(msgspec.Struct):
    total_tokens: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cached: int = 0


class _Event(msgspec.Struct):
    type: str
    session_id: str = ""
    role: str = ""
    content: str = ""
    delta: bool = False
    message: str = ""
    tool_name: str = ""
    tool_id: str = ""
    parameters: dict[str, object] = {}  # the model's own, so of any shape
    status: str = ""
    output: str = ""
    error: _Error = msgspec.field(default_factory=_Error)
    stats: _Stats = msgspec.field(default_factory=_Stats)


class _Tokens(msgspec.Struct):
    input: int = 0
    cached: int = 0
    total: int = 0


class _Entry(msgspec.Struct):
    """A line of its transcript."""

    id: str = ""
    type: str = ""
    tokens: _Tokens | None = None
    rewinds_to: str | None = msgspec.field(default=None, name="$rewindTo")


class Gemini(Agent):
    title = "Gemini CLI"
    program = "gemini"
    how_to_install = say("hint.npm", package="@google/gemini-cli")
    how_to_log_in = "run `gemini` and sign in, or set GEMINI_API_KEY"
    patience = 240  # only the user's own `general.maxAttempts` shortens it
    # On SIGINT or SIGTERM during a request, it removes the whole turn from its thread.
    stop_signal = signal.SIGKILL

    def start(self, call: Call, env: Environment) -> Start:
        policy = call.attempt_dir / "gemini-policy.toml"
        if commas := [
            path for path in (policy, *call.readable, *call.writable) if "," in str(path)
        ]:
            return refusal(f"Gemini CLI would split {commas[0]} at the comma. Use another folder")
        if reach(call) == "no_shell" and _has_discovery_command(env):
            return refusal(
                f"Gemini CLI would run the tools.discoveryCommand in {_home(env)}/settings.json"
                " on agents' files, with no sandbox. Remove it, or set GEMINI_CLI_HOME on the lane"
            )
        policy.write_text(_policy(call), encoding="utf-8")
        argv = [call.program, "--output-format", "stream-json", "--skip-trust"]
        # The first is ignored on a machine that has policies of its own.
        argv += ["--admin-policy", str(policy), "--policy", str(policy)]
        full = call.sandbox == "danger-full-access"
        argv += ["--approval-mode", "yolo" if full else "default"]
        if not full:
            argv += ["--extensions", "none", "--allowed-mcp-server-names", "none"]
        for folder in (*call.readable, *call.writable):
            argv += ["--include-directories", str(folder)]
        argv += options({"--model": call.model, "--resume": call.thread})
        if call.images:  # this is added to the prompt
            argv += ["--prompt", "\n".join([READ_IMAGES, *map(str, call.images)])]
        if names := _dotenv_names(call):
            argv = ["/bin/sh", "-c", BLANK_VARIABLES, "sh", " ".join(names), *argv]
        added = _without_hooks(call, env) if reach(call) == "no_shell" else {}
        return Start([*argv, *call.arguments], ENV | added, reach(call))

    def can_resume(self, call: Call, env: Environment) -> bool:
        """It finds a thread only in the folder where that began."""
        began_in = [
            Path(files.head(path.parent.with_name(".project_root"), 2**16).strip())
            for path in _transcripts(call.thread or "", env)
        ]
        return not began_in or call.cwd.resolve() in map(Path.resolve, began_in)

    def has_prompt(self, thread_id: str, prompt: str, env: Environment) -> bool:
        return as_stored(prompt) in _last_turn(thread_id, env)[0]

    def read(self, line: bytes) -> list[Activity]:
        try:
            event = msgspec.json.decode(line, type=_Event)
        except (msgspec.DecodeError, UnicodeError, RecursionError):
            return plain_output(line)
        if event.type == "init":
            return [Activity("thread", event.session_id)]
        if event.type == "message" and event.role == "assistant":
            return [Activity("message", event.content, continues=event.delta)]
        if event.type == "tool_use":
            return [_tool(event)]
        if event.type == "tool_result":
            ok, output = event.status == "success", event.output or event.error.message
            return [Activity("result", "", event.tool_id, "ok" if ok else "failed", output)]
        if event.type == "result":
            return [_result(event)]
        return [Activity("warning", event.message)] if event.type == "error" else []

    def conclude(self, digest: Digest, exit_code: int | None, env: Environment) -> None:
        if digest.turn_completed:
            return
        if digest.thread_id and digest.has_prompt:
            with log.logged("Reading Gemini CLI's transcript", OSError):
                prompt, usage = _last_turn(digest.thread_id, env)
                digest.has_prompt = bool(prompt)
                digest.usage = digest.usage if digest.usage.tokens else usage
        if exit_code == NOT_LOGGED_IN:
            digest.error = digest.error or "It is not logged in"
            digest.provider_error = ProviderError("login")
        elif digest.error and exit_code in STATUSES:
            digest.provider_error = from_response(STATUSES[exit_code], digest.error)

    def reopen(self, thread_id: str) -> list[str]:
        return ["gemini", "--resume", thread_id]


def _without_hooks(call: Call, env: Environment) -> dict[str, str]:
    path = search_path.trusted(call, env)
    bash = shlex.quote(shutil.which("bash", path=path) or "/bin/bash")
    (folder := call.attempt_dir / "bin").mkdir(exist_ok=True)
    files.write(folder / "bash", BASH_WITHOUT_HOOKS.format(bash=bash), mode=0o700)
    return {"PATH": f"{folder}{os.pathsep}{path}", "GEMINI_PROJECT_DIR": ""}


def _home(env: Environment) -> Path:
    return Path(env.get("GEMINI_CLI_HOME") or env.get("HOME", "/"), ".gemini")


def _has_discovery_command(env: Environment) -> bool:
    """Only root can override it. The settings are JSON with comments."""
    settings = files.head(_home(env) / "settings.json", 2**20)
    code = re.sub(r"(?m)^\s*//.*", "", settings)
    return bool(re.search(r'"discoveryCommand"\s*:\s*"[^"]', code))


def _transcripts(thread_id: str, env: Environment) -> list[Path]:
    return sorted(_home(env).glob(f"tmp/*/chats/session-*-{glob.escape(thread_id[:8])}.json*"))


def _last_turn(thread_id: str, env: Environment) -> tuple[bytes, Usage]:
    """The line of its prompt, unless the turn was taken back, and what it used."""
    prompt_id, prompt = "", b""
    replies: dict[str, _Tokens] = {}  # a reply is written again each time that it changes
    for path in _transcripts(thread_id, env):
        for line, _ in stream.lines(path):
            with suppress(msgspec.DecodeError):
                entry = msgspec.json.decode(line, type=_Entry)
                if entry.tokens:
                    replies[entry.id] = entry.tokens
                elif entry.type == "user" and b'{"functionResponse"' not in line:
                    prompt_id, prompt, replies = entry.id, line, {}
                elif entry.rewinds_to == prompt_id:
                    prompt = b""
    usages = (Usage(each.input, each.cached, each.total - each.input) for each in replies.values())
    return prompt, sum(usages, Usage())


def _dotenv_names(call: Call) -> list[str]:
    """The variables of the repository's `.env` files that must not take effect."""
    names: set[str] = set()
    for folder in repository(call) or [call.on_disk]:
        for path in (folder / ".env", folder / ".gemini" / ".env"):
            if path.is_file():
                text = path.read_text(encoding="utf-8", errors="replace").replace("\ufeff", " ")
                lines = "\n".join(line.strip() for line in text.splitlines())
                names.update(re.findall(r"(?m)^(?:export\s+)?([A-Za-z_]\w*)\s*[=:]", lines))
    if reach(call) != "no_shell":
        # Its commands would inherit the blanks, and could set the others anyway.
        names = {name for name in names if name.startswith(("GEMINI_", "GOOGLE_"))}
    return sorted(names - CREDENTIALS)


def _policy(call: Call) -> str:
    """Of the rules that match, the one with the highest priority counts."""
    if call.sandbox == "danger-full-access":
        return _rule(999, "deny", ["enter_plan_mode", "exit_plan_mode"])
    web = ["web_fetch", "google_web_search"] if call.network else []
    rules = [_rule(995, "deny", ["*"]), _rule(996, "allow", _READS + web)]
    if call.sandbox == "read-only":
        return "".join(rules)
    if call.allow_shell:
        freely = {"allowRedirection": True, "allowCommandSubstitution": True}
        rules.append(_rule(996, "allow", ["run_shell_command"], **freely))
    # A folder that it can read it can write, so only these rules keep edits in their place. They
    # see a path as the model gave it: a relative one may be looked up in any of the folders.
    edits = [(997, "deny", ".")]
    edits += [(998, "allow", f"{_PATH}{_literal(folder)}/") for folder in writable(call)]
    # Dots, doubled slashes and escapes would give a place a name that no rule expects.
    edits += [(999, "deny", rf'{_PATH}[^"]*(/\.\./|/\./|//|\\|%[0-9a-fA-F][0-9a-fA-F])')]
    # A rule with a long pattern is dropped, so each link has its own.
    edits += [(999, "deny", rf'{_PATH}{_literal(link)}\s*[/"]') for link in links_out(call)]
    folders = " or ".join(map(str, (call.cwd, *call.writable)))
    why = f"Give a plain absolute path inside {folders}"
    for priority, decision, pattern in edits:
        rules.append(_rule(priority, decision, [*_EDITS], argsPattern=pattern, denyMessage=why))
    return "".join(rules)


def _literal(path: Path) -> str:
    """In hex, since a rule that merely looks as if it nests quantifiers is dropped too."""
    return re.sub(r"[][(){}.*+?^$|\\]", lambda sign: rf"\x{ord(sign[0]):02x}", str(path))


def _rule(priority: int, decision: str, tools: list[str], **more: object) -> str:
    fields = {"priority": priority, "decision": decision, "toolName": tools, **more}
    lines = (f"{key} = {orjson.dumps(value).decode()}\n" for key, value in fields.items())
    return "[[rule]]\n" + "".join(lines)


def _tool(event: _Event) -> Activity:
    name, given = event.tool_name, event.parameters
    keys = ("command", "file_path", "pattern", "dir_path", "query")
    subject = subject_of(given, keys)
    if name == "run_shell_command":
        return Activity("command", subject, event.tool_id, "running")
    if name in _EDITS:
        return Activity("edit", f"{_EDITS[name]} {subject}", event.tool_id, "running")
    return Activity("tool", f"{name} {subject}".strip(), event.tool_id, "running")


def _result(event: _Event) -> Activity:
    used = event.stats
    # Reasoning is counted only in the total.
    produced = max(used.output_tokens, used.total_tokens - used.input_tokens)
    usage = Usage(used.input_tokens, used.cached, produced)
    if event.status == "success":
        return Activity("done", usage=usage)
    fault = ProviderError("network") if event.error.message.startswith(UNREACHABLE) else None
    return Activity("error", event.error.message, usage=usage, provider_error=fault)
