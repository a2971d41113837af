"""`opencode run --format json`, as observed in version 1.19.5."""

import os
import re
from contextlib import closing, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

import msgspec
import orjson

from kanban.agents import search_path
from kanban.agents.confinement import links_out, reach, refusal, repository, writable
from kanban.agents.protocol import (
    Activity,
    ActivityKind,
    Agent,
    Call,
    Digest,
    Environment,
    Start,
    from_response,
    options,
    plain_output,
    subject_of,
)
from kanban.core.messages import say
from kanban.core.model.attempt import ProviderError, Usage

# Only an agent of our own outranks all of the user's permissions, and only a configuration can
# define one. Either variable may hold the user's or the lane's, so the one that is free is taken.
LAUNCH = """\
if [ -z "$OPENCODE_CONFIG_CONTENT" ]; then export OPENCODE_CONFIG_CONTENT="$1"
elif [ -z "$OPENCODE_CONFIG" ]; then export OPENCODE_CONFIG="$2"
else echo "Unset OPENCODE_CONFIG or OPENCODE_CONFIG_CONTENT: kanban needs one" >&2; exit 78
fi
shift 2
exec "$@"
"""
_TEXTS: dict[str, ActivityKind] = {"text": "message", "reasoning": "reasoning"}
_SETTINGS = ("opencode.json", "opencode.jsonc")
_EDITS = {"write": "write", "edit": "update"}


class _File(msgspec.Struct, rename="camel"):
    type: str = ""
    file_path: str = ""
    move_path: str = ""


class _State(msgspec.Struct):
    status: str = ""
    input: dict[str, object] = {}  # the model's own, so of any shape
    output: str = ""
    error: str = ""
    metadata: dict[str, object] = {}


class _Cache(msgspec.Struct):
    read: int = 0
    write: int = 0


class _Tokens(msgspec.Struct):
    input: int = 0
    output: int = 0
    reasoning: int = 0
    cache: _Cache = msgspec.field(default_factory=_Cache)


class _Part(msgspec.Struct, rename={"call_id": "callID"}):
    text: str = ""
    tool: str = ""
    call_id: str = ""
    state: _State | None = None
    reason: str = ""
    tokens: _Tokens = msgspec.field(default_factory=_Tokens)
    cost: float = 0


class _Details(msgspec.Struct, rename="camel"):
    message: str = ""
    status_code: int | None = None
    is_retryable: bool = False
    response_headers: dict[str, str] = {}
    response_body: str = ""


class _Error(msgspec.Struct):
    name: str = ""
    data: _Details = msgspec.field(default_factory=_Details)


class _Event(msgspec.Struct, rename={"session_id": "sessionID"}):
    type: str
    timestamp: float = 0  # in milliseconds
    session_id: str = ""
    part: _Part = msgspec.field(default_factory=_Part)
    error: _Error | None = None


class Opencode(Agent):
    title = "opencode"
    program = "opencode"
    how_to_install = say("hint.npm", package="opencode-ai")
    how_to_log_in = "run `opencode auth login`"
    reports_cost = True
    guards_readable = False  # a patch's `Move to:` is checked only as a place that may be read
    patience = 100  # unless the provider sends a Retry-After, which it follows however long

    def start(self, call: Call, env: Environment) -> Start:
        if call.sandbox != "danger-full-access" and (plugin := _plugin(call)):
            return refusal(
                f"opencode cannot be kept from running the plugins of {call.as_seen(plugin)},"
                f" which a {call.sandbox} task must not do. Remove them, or use another agent"
            )
        config = orjson.dumps(_config(call)).decode()
        path = call.attempt_dir / "opencode-config.json"
        path.write_text(config, encoding="utf-8")
        argv = ["/bin/sh", "-c", LAUNCH, "sh", config, str(path)]
        argv += [call.program, "run", "--format", "json", "--thinking", "--agent", "kanban"]
        argv += ["--dir", str(call.cwd), "--title", "kanban"]  # or it asks a model for a title
        argv += options({"--model": call.model, "--variant": call.effort, "--session": call.thread})
        argv += [f"--file={path}" for path in call.images]
        added = {"OPENCODE_DISABLE_PROJECT_CONFIG": "1", **search_path.without_shell(call, env)}
        cache = _folder(env, "XDG_CACHE_HOME", ".cache")
        return Start([*argv, *call.arguments], added, reach(call), (cache,))

    def can_resume(self, call: Call, env: Environment) -> bool:
        """From another folder, it would work in the thread's first one, and print nothing."""
        rows = _query(env, "SELECT directory FROM session WHERE id = ?", call.thread or "")
        return any(Path(folder).resolve() == call.cwd.resolve() for folder in rows)

    def has_prompt(self, thread_id: str, prompt: str, env: Environment) -> bool:
        text = "json_extract(data, '$.text')"
        query = f"SELECT id FROM part WHERE session_id = ? AND instr({text}, ?)"
        return bool(_query(env, query, thread_id, prompt.strip()))

    def read(self, line: bytes) -> list[Activity]:
        try:
            event = msgspec.json.decode(line, type=_Event)
        except (msgspec.DecodeError, UnicodeError, RecursionError):
            return plain_output(line)
        part = event.part
        if event.error:
            text = event.error.data.message or event.error.name
            fault = _provider_error(event.error, event.timestamp)
            return [Activity("error", text, provider_error=fault)]
        if event.type == "step_start":  # an error has an id too, but perhaps nothing to resume
            return [Activity("thread", event.session_id)]
        if event.type == "step_finish":
            used = part.tokens
            given = used.input + used.cache.read + used.cache.write
            usage = Usage(given, used.cache.read, used.output + used.reasoning, part.cost or None)
            ending = [Activity("done")] if part.reason == "stop" else []
            return [Activity("usage", usage=usage), *ending]
        if part.state:
            return [_tool(part, part.state)]
        return [Activity(_TEXTS[event.type], part.text)] if event.type in _TEXTS else []

    def conclude(self, digest: Digest, exit_code: int | None, env: Environment) -> None:
        if exit_code is None:  # a summary of a long context ends just as the turn does
            digest.turn_completed = False

    def reopen(self, thread_id: str) -> list[str]:
        return ["opencode", "--session", thread_id]


def _folder(env: Environment, variable: str, usual: str) -> Path:
    return Path(env.get(variable) or Path(env.get("HOME") or Path.home(), usual), "opencode")


def _query(env: Environment, query: str, *values: str) -> list[str]:
    """One column from its database of threads. Nothing, if that cannot be read."""
    import sqlite3  # slow to import, and seldom needed

    path = _folder(env, "XDG_DATA_HOME", ".local/share").absolute() / "opencode.db"
    with (
        suppress(sqlite3.Error),
        closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)) as database,
    ):
        return [row[0] for row in database.execute(query, values)]
    return []


def _plugin(call: Call) -> Path | None:
    """The repository's plugins are imported despite OPENCODE_DISABLE_PROJECT_CONFIG and --pure."""
    for folder in repository(call) or [call.on_disk, *call.on_disk.parents]:
        if folder == Path.home():  # those are the user's
            break
        for path in folder.glob(".opencode/plugin*/*.[jt]s"):
            return path
        for path in (at / name for at in (folder, folder / ".opencode") for name in _SETTINGS):
            # The key may also be spelled with escapes.
            if path.is_file() and re.search(rb'"plugins?"|\\u00[67]', path.read_bytes()):
                return path
    return None


def _config(call: Call) -> dict[str, object]:
    config: dict[str, object] = {
        "$schema": "https://opencode.ai/config.json",
        "agent": {"kanban": {"mode": "primary", "permission": _permissions(call)}},
        # Leaving out the repository's settings leaves out its instructions as well.
        "instructions": [str(call.cwd / "AGENTS.md")],
        "experimental": {"continue_loop_on_deny": True},
        "snapshot": False,
    }
    if call.sandbox != "danger-full-access":  # they run the repository's code
        config |= {"formatter": False, "lsp": False}
    return config


def _permissions(call: Call) -> dict[str, object]:
    """The last rule that matches counts."""
    if call.sandbox == "danger-full-access":
        return {"*": "allow", "question": "deny", "plan_enter": "deny", "plan_exit": "deny"}
    allowed = ["read", "grep", "glob", "list", "todowrite"]
    allowed += ["webfetch", "websearch"] if call.network else []
    allowed += ["bash"] if call.sandbox == "workspace-write" and call.allow_shell else []
    rules: dict[str, object] = {"*": "deny", **dict.fromkeys(allowed, "allow")}
    folders = [*call.readable, *call.writable]
    outside = [f"{path}/*" for folder in folders for path in (folder, folder.resolve())]
    rules["external_directory"] = {"*": "deny", **dict.fromkeys(outside, "allow")}
    if call.sandbox == "workspace-write":
        rules["edit"] = _edits(call)
    return rules


def _edits(call: Call) -> dict[str, str]:
    """Edits are matched by their path from the repository's root, or else from `/`."""
    root = call.as_seen(folders[-1]) if (folders := repository(call)) else Path("/")
    rules = {"*": "allow", "../*": "deny"} if call.cwd.resolve() == root else {"*": "deny"}
    rules |= {f"{os.path.relpath(folder, root)}/*": "allow" for folder in writable(call)}
    barred = [os.path.relpath(link, root) for link in links_out(call)]
    # Git and opencode run what these name.
    barred += [at + name for at in ("", "*/") for name in (".git", ".opencode", *_SETTINGS)]
    return rules | {path + below: "deny" for path in barred for below in ("", "/*")}


def _tool(part: _Part, state: _State) -> Activity:
    keys = ("command", "filePath", "pattern", "url", "query")
    subject = subject_of(state.input, keys)
    kind: ActivityKind = "tool"
    text = f"{part.tool} {subject}".strip()
    if part.tool == "bash":
        kind, text = "command", subject
    elif part.tool in _EDITS:
        kind, text = "edit", f"{_EDITS[part.tool]} {subject}"
    elif part.tool == "apply_patch":
        with suppress(msgspec.ValidationError):
            files = msgspec.convert(state.metadata.get("files"), list[_File])
            lines = [f"{file.type} {file.move_path or file.file_path}" for file in files]
            kind, text = "edit", "\n".join(lines)
    # A tool that does not exist is "completed" by one named `invalid`.
    failed = state.status == "error" or part.tool == "invalid" or state.metadata.get("exit")
    output = state.error or state.output
    return Activity(kind, text, part.call_id, "failed" if failed else "ok", output)


def _provider_error(error: _Error, milliseconds: float) -> ProviderError | None:
    details = error.data
    if error.name == "ProviderAuthError":
        return ProviderError("login")
    if error.name != "APIError":
        return None
    resets_at = None
    with suppress(KeyError, ValueError, OverflowError, OSError):
        wait = timedelta(seconds=float(details.response_headers["retry-after"]))
        resets_at = datetime.fromtimestamp(milliseconds / 1000, UTC) + wait
    found = from_response(details.status_code, details.response_body, resets_at)
    if not found and details.status_code is None and details.is_retryable:
        return ProviderError("network")
    return found
