"""`opencode run --format json`, as observed in version 1.19.5."""

import os
import re
from contextlib import closing, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

import msgspec
import orjson

from kanban.agents import search_path, user_settings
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
from kanban.agents.user_settings import Settings
from kanban.core.messages import say
from kanban.core.model.attempt import ProviderError, Usage
from kanban.system import files

CONTENT = "OPENCODE_CONFIG_CONTENT"  # a configuration that outranks the user's files
_NOTHING_TO_INSTALL = {"packages": {"": {"dependencies": {"@opencode-ai/plugin": "*"}}}}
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
        argv = [call.program, "run", "--format", "json", "--thinking", "--agent", "kanban"]
        argv += ["--dir", str(call.cwd), "--title", "kanban"]  # or it asks a model for a title
        argv += options({"--model": call.model, "--variant": call.effort, "--session": call.thread})
        argv += [f"--file={path}" for path in call.images]
        added = {"OPENCODE_DISABLE_PROJECT_CONFIG": "1"}
        added[CONTENT] = orjson.dumps(_config(call, env)).decode()
        if reach(call) == "no_shell":
            added |= {"PATH": search_path.trusted(call, env), **_without_plugins(call, env)}
        cache = _folder(env, "XDG_CACHE_HOME", ".cache")
        may_move_files = call.sandbox == "workspace-write" and not call.allow_shell
        read_only = call.readable if may_move_files else ()  # see `guards_readable`
        return Start([*argv, *call.arguments], added, reach(call), (cache,), read_only=read_only)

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


def _without_plugins(call: Call, env: Environment) -> dict[str, str]:
    """It has two loaders. One obeys OPENCODE_PURE, and the other looks in OPENCODE_CONFIG_DIR.

    The user's settings are read from their usual folder all the same.
    """
    folder = call.attempt_dir / "opencode"
    (folder / "node_modules").mkdir(parents=True, exist_ok=True)
    files.write_json(folder / "package-lock.json", _NOTHING_TO_INSTALL)
    if (instructions := _folder(env, "XDG_CONFIG_HOME", ".config") / "AGENTS.md").is_file():
        files.write(folder / "AGENTS.md", instructions.read_bytes())
    ours = {"OPENCODE_PURE": "true", "OPENCODE_CONFIG_DIR": str(folder)}
    return {name: env.get(name) or value for name, value in ours.items()}


def _config(call: Call, env: Environment) -> Settings:
    config: Settings = {
        "$schema": "https://opencode.ai/config.json",
        # Only an agent of our own outranks all of the user's permissions.
        "agent": {"kanban": {"mode": "primary", "permission": _permissions(call)}},
        # Leaving out the repository's settings leaves out its instructions as well.
        "instructions": [str(call.cwd / "AGENTS.md")],
        "experimental": {"continue_loop_on_deny": True},
        "snapshot": False,
    }
    if call.sandbox != "danger-full-access":  # they run the repository's code
        config |= {"formatter": False, "lsp": False}
    given = _parse(env.get(CONTENT, ""), CONTENT, env)
    if reach(call) == "no_shell":  # a server starts in the worktree, even if its tools are denied
        servers = (name for each in (*_users_files(env), given) for name in each.get("mcp", {}))
        config["mcp"] = {name: {"enabled": False} for name in servers}
    return dict(user_settings.merged(given, config))


def _users_files(env: Environment) -> list[Settings]:
    folders = [_folder(env, "XDG_CONFIG_HOME", ".config"), Path(env.get("HOME", "/"), ".opencode")]
    folders += map(Path, filter(None, [env.get("OPENCODE_CONFIG_DIR")]))
    paths = [folder / name for folder in folders for name in ("config.json", *_SETTINGS)]
    paths.append(Path(env.get("OPENCODE_CONFIG", "")))
    return [_parse(p.read_text("utf-8-sig", "replace"), p, env) for p in paths if p.is_file()]


def _parse(text: str, origin: Path | str, env: Environment) -> Settings:
    """It fills in variables before it parses, so one may stand for a number."""
    filled = re.sub(r"\{env:([^}]+)\}", lambda found: env.get(found[1], ""), text)
    return user_settings.parse(filled, origin, Settings)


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
            changed = msgspec.convert(state.metadata.get("files"), list[_File])
            lines = [f"{file.type} {file.move_path or file.file_path}" for file in changed]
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
