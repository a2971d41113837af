"""The arguments that keep the user's and the repository's Codex settings from opening the sandbox.

Codex runs in the user's own CODEX_HOME, because a login in the keyring is tied to that path and
`codex resume` looks for threads there. So whatever must not apply is overridden by name.
"""

import os
import re
import subprocess
import sys
import time
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from zlib import crc32

import orjson

from kanban.agents import search_path
from kanban.agents.confinement import repository
from kanban.agents.protocol import Call, Environment, Reach
from kanban.agents.user_settings import Settings
from kanban.core.errors import BadInput

SYSTEM_CONFIG = Path("/etc/codex/config.toml")
PROFILE = "permissions.kanban"
VARIABLES = "shell_environment_policy"
UNUSED_PATH = "/nonexistent/kanban"  # so that the profile always hides something
# These run programs, or reach the network, from Codex's own process, which has no sandbox.
UNCONFINED_FEATURES = (
    "apps",
    "browser_use",
    "computer_use",
    "hooks",
    "image_generation",
    "plugins",
    "skill_mcp_dependency_install",
)
EFFORT = "model_reasoning_effort"
REASONING_MODEL = re.compile(r"(.*/)?(gpt-[5-9](?!.*-chat)|codex-|o[3-9])")
NETWORK = "sandbox_workspace_write.network_access"
# Behind Codex's proxy, a command has a network namespace of its own. No host is allowed through.
PROXY = {
    "features.network_proxy": {"enabled": True, "allow_local_binding": True},
    "features.use_legacy_landlock": False,
}
UNLESS_ALLOW = b"""\
def unless_allow(pattern, decision="allow", **more):
    if decision != "allow":
        prefix_rule(pattern=pattern, decision=decision, **more)
"""
NOTE_SECONDS = 60  # how long `features list` is cached. Codex may be replaced during a run
DEFAULT_INSTRUCTION_BYTES = 32 * 1024  # Codex's own default
MAX_INSTRUCTION_BYTES = 96 * 1024  # they go in one argument, which Linux limits to 128 KiB


def find_home(env: Environment) -> Path:
    user = Path(env.get("HOME") or Path.home())
    return Path(env.get("PWD", ""), env.get("CODEX_HOME") or user / ".codex")


def effort(call: Call, env: Environment) -> str | None:
    """Codex's default model reasons at `low` effort, which is too little to plan or to judge.

    Codex passes an effort on even to a model that takes none, whose provider then refuses.
    """
    if call.effort or not call.needs_thought:
        return call.effort
    layers = (*_layers(call, find_home(env)), _lane_overrides(call))
    settings = {key: value for layer in layers for key, value in layer.items()}
    named = [settings.get("model"), call.model, *_values_of(call.arguments, "-m", "--model")]
    models = [str(model) for model in named if model]
    takes_effort = REASONING_MODEL.match(models[-1]) if models else "--oss" not in call.arguments
    return "high" if takes_effort and EFFORT not in settings else None


def reach(call: Call, env: Environment) -> Reach | None:
    if call.sandbox == "danger-full-access" or not call.may_write:
        return None
    lane = _lane_overrides(call)
    if call.sandbox == "workspace-write" and lane.get(NETWORK, call.network):
        return "network_open"
    is_wanted = NETWORK not in lane and "network_proxy" not in " ".join(call.arguments)
    return "network_loopback" if is_wanted and _has_closed_proxy(call, env) else "network_none"


def _has_closed_proxy(call: Call, env: Environment) -> bool:
    """Whether Codex has a proxy that lets nothing out. A private loopback is safe only then."""
    if sys.platform != "linux":  # elsewhere, commands share the machine's loopback
        return False
    for layer in _layers(call, find_home(env)):
        if re.search("domains|sockets", str([layer.get("features"), layer.get("permissions")])):
            return False  # the user lets something through it
    if any(b"network_rule" in path.read_bytes() for path in _rule_files(find_home(env))):
        return False  # Codex writes one when the user allows a host for good
    if not call.notes_dir:
        return _lists_proxy(call, env)
    lane = f"{call.program} {find_home(env)}"
    note = call.notes_dir / f".codex-proxy-{crc32(lane.encode(errors='replace')):x}"
    with suppress(FileNotFoundError):
        if 0 <= time.time() - note.stat().st_mtime < NOTE_SECONDS and (answer := note.read_text()):
            return answer == "True"
    note.write_text(str(has_proxy := _lists_proxy(call, env)))
    return has_proxy


def _lists_proxy(call: Call, env: Environment) -> bool:
    outside = {name: value for name, value in env.items() if not name.startswith("KANBAN_")}
    with suppress(OSError, subprocess.TimeoutExpired):
        listed = subprocess.run(
            [call.program, "features", "list", *_as_flags(PROXY)],
            cwd=call.attempt_dir,
            env=outside | {"PATH": search_path.trusted(call, env)},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=20,
        )
        return bool(re.search(rb"(?m)^network_proxy +(experimental|stable) +true$", listed.stdout))
    return False


def arguments(call: Call, env: Environment, reach: Reach | None) -> list[str]:
    """Our settings and then the lane's arguments, so that the lane can override them."""
    layers = _layers(call, find_home(env))
    lane = _lane_overrides(call)
    current = {key: value for layer in (*layers, lane) for key, value in layer.items()}
    folders = [call.cwd, *call.cwd.parents, call.cwd.resolve(), *call.cwd.resolve().parents]
    settings: Settings = {
        "allow_login_shell": False,  # a login shell can replace the PATH it is given
        # Otherwise, with no network, it retries for ever and never says why.
        "features.unbounded_connection_retries": False,
        # Requests made by sub-agents and for memories are in neither the events nor the usage.
        "agents.enabled": False,
        "features.multi_agent_v2": False,
        "features.memories": False,
        # This turns off the repository's `.codex` folders. It also keeps version 0.163 from
        # recording the repository as trusted in the user's config.toml.
        "projects": {str(folder): {"trust_level": "untrusted"} for folder in folders},
        "project_doc_max_bytes": 0,  # AGENTS.md is passed below
    }
    if call.sandbox != "danger-full-access":
        servers = [name for layer in layers for name in layer.get("mcp_servers", {})]
        settings["mcp_servers"] = {name: {"enabled": False} for name in servers}
        settings["notify"] = []
        settings |= _variables(call, layers)
        settings |= {f"features.{name}": False for name in UNCONFINED_FEATURES}
        if not call.network:
            settings["web_search"] = "disabled"
    settings[f"{VARIABLES}.set.PATH"] = search_path.with_bubblewrap(call, env.get("PATH", ""))
    return [
        *_sandbox(call, find_home(env), lane, reach),
        *_as_flags(settings),
        *call.arguments,
        *_as_flags(_instructions(call, current)),  # last, as they include the lane's own
    ]


def _variables(call: Call, layers: list[Settings]) -> Settings:
    """Our `exclude` replaces the user's `exclude` and `filters`, so it has to repeat those."""
    if not call.variables:
        return {}
    policy = {key: value for each in layers for key, value in each.get(VARIABLES, {}).items()}
    filters = policy.get("filters", {})
    excluded = [*policy.get("exclude", []), *(f for f in filters if filters[f] == "exclude")]
    excluded += [name for name, value in call.variables.items() if value is None]
    settings: Settings = {
        f"{VARIABLES}.exclude": excluded,
        f"{VARIABLES}.set": {name: v for name, v in call.variables.items() if v is not None},
        "features.shell_snapshot": False,  # a file with every variable, which commands can read
    }
    if included := [pattern for pattern in filters if filters[pattern] == "include"]:
        settings[f"{VARIABLES}.include_only"] = included
    return settings


def _sandbox(call: Call, codex_home: Path, lane: Settings, reach: Reach | None) -> list[str]:
    """A command that matches an `allow` rule runs outside the sandbox, which must be prevented."""
    never_ask = ["-c", "approval_policy=never"]
    if call.sandbox == "danger-full-access":
        return ["--sandbox", call.sandbox, *never_ask]
    flags = _as_flags(PROXY) if reach == "network_loopback" else []
    limits = _limits(call, reach)
    if call.sandbox == "workspace-write":
        flags += [word for path in _writable(call) for word in ("--add-dir", path)]
    if is_reviewed(call):
        # A profile would keep even an approved command in the sandbox, so this does without one.
        needs_rules = _has_restricting_rules(codex_home) or _changes_profile(lane)
        if not needs_rules and "--ignore-rules" not in call.arguments:  # it may be given only once
            flags.append("--ignore-rules")
        return ["--approve-for-me", *flags, *_as_flags(limits)]
    return [*never_ask, *flags, *_as_flags(_profile(call, limits, lane))]


def is_reviewed(call: Call) -> bool:
    """Whether Codex's reviewer may let a command out of the sandbox, which then hides nothing."""
    return call.policy == "auto" and call.sandbox == "workspace-write"


def unneeded_secrets(call: Call, env: Environment) -> tuple[Path, ...]:
    """Those that Codex itself can do without."""
    own = list(find_home(env).glob("*"))
    if "bedrock" in str([*_layers(call, find_home(env)), *call.arguments]).lower():
        own.append(Path(env.get("HOME", "/"), ".aws"))
    needed = [path.resolve() for path in own]
    return tuple(path for path in call.secrets if not any(map(path.is_relative_to, needed)))


def rules_without_allow(call: Call, env: Environment) -> dict[Path, Path]:
    """For each of the user's files of rules, a copy in which the `allow` rules do nothing."""
    if _changes_profile(_lane_overrides(call)):
        return {}
    copies = {}
    for path in _rule_files(find_home(env)):
        copy = copies[path.resolve()] = call.attempt_dir / f"codex-{path.name}"
        copy.write_bytes(UNLESS_ALLOW + path.read_bytes().replace(b"prefix_rule", b"unless_allow"))
    return copies


def _rule_files(codex_home: Path) -> list[Path]:
    return [path for path in codex_home.glob("rules/*.rules") if path.is_file()]


def _changes_profile(lane: Settings) -> bool:
    return any(key.startswith(PROFILE) for key in lane)


def sandbox_arguments(call: Call, env: Environment) -> list[str]:
    """The same sandbox for `codex sandbox`, which takes only a profile."""
    network = reach(call, env)
    added = list(_values_of(call.arguments, "--add-dir", "--add-dir"))
    limits = _limits(call, network) | {"sandbox_workspace_write.writable_roots": added}
    settings = _profile(call, limits, _lane_overrides(call))
    settings |= _variables(call, _layers(call, find_home(env)))
    return [*_as_flags(settings | (PROXY if network == "network_loopback" else {})), "-P", "kanban"]


def _limits(call: Call, reach: Reach | None) -> Settings:
    if not call.may_write:
        return {}
    limits: Settings = {
        "network_access": reach != "network_none",
        "writable_roots": [],
    }
    if not call.shared_tmp:
        limits |= {"exclude_slash_tmp": True, "exclude_tmpdir_env_var": True}
    return {f"sandbox_workspace_write.{key}": value for key, value in limits.items()}


def _writable(call: Call) -> list[str]:
    return [str(path) for path in (*call.writable, *call.caches)]


def _has_restricting_rules(codex_home: Path) -> bool:
    """Whether `--ignore-rules` would drop a rule that forbids a command or asks about it."""
    paths = _rule_files(codex_home)
    return any(re.search(rb"""["'](forbidden|prompt|deny)["']""", p.read_bytes()) for p in paths)


def _profile(call: Call, limits: Settings, lane: Settings) -> Settings:
    """The sandbox as a permission profile, under which the user's rules can stay loaded.

    Codex runs no command outside a sandbox that hides a path, not even one that a rule allows.
    """
    access: Settings = {UNUSED_PATH: "deny"}
    if f"{PROFILE}.filesystem.{UNUSED_PATH}" not in lane:  # that is how a lane asks for the rules
        access |= dict.fromkeys(map(str, call.secrets), "deny")
    has_network = False
    if call.may_write:
        if call.sandbox == "workspace-write":
            limits = limits | lane
        limits = {key.removeprefix("sandbox_workspace_write."): v for key, v in limits.items()}
        has_network = limits["network_access"]
        access[":workspace_roots"] = {".": "write"}
        access |= dict.fromkeys([*_writable(call), *limits["writable_roots"]], "write")
        if not limits.get("exclude_slash_tmp"):
            access[":slash_tmp"] = "write"
        if not limits.get("exclude_tmpdir_env_var"):
            access[":tmpdir"] = "write"
    return {
        "default_permissions": "kanban",
        PROFILE: {
            "extends": ":read-only",
            "filesystem": access,
            "network": {"enabled": has_network},
        },
    }


def _instructions(call: Call, current: Settings) -> Settings:
    """Codex reads no AGENTS.md in an untrusted project, so find them as it would have."""
    names = ["AGENTS.override.md", "AGENTS.md", *current.get("project_doc_fallback_filenames", [])]
    room = current.get("project_doc_max_bytes", DEFAULT_INSTRUCTION_BYTES)
    room = min(room, MAX_INSTRUCTION_BYTES)
    parts = []
    for folder in reversed(repository(call) or [call.on_disk]):
        path = next((folder / name for name in names if (folder / name).is_file()), None)
        if path and room > 0:
            with path.open("rb") as file:
                content = file.read(room)
            room -= len(content)
            text = content.decode(errors="ignore")
            parts.append(f"The project's instructions, from {call.as_seen(path)}:\n\n{text}")
    if not parts:
        return {}
    own = current.get("developer_instructions", "")
    return {"developer_instructions": "\n\n".join([own, *parts]).strip()}


def _layers(call: Call, codex_home: Path) -> list[Settings]:
    """The configuration files that Codex will load, lowest precedence first."""
    paths = [SYSTEM_CONFIG]
    if "--ignore-user-config" not in call.arguments:
        profiles = _values_of(call.arguments, "-p", "--profile")
        paths += [codex_home / "config.toml", *(codex_home / f"{p}.config.toml" for p in profiles)]
    layers = []
    for path in paths:
        try:
            layers.append(_parse_toml(path.read_text(encoding="utf-8-sig")))
        except FileNotFoundError:
            continue
        except ValueError as error:  # going on would leave its MCP servers on
            raise BadInput("bad_config.toml", path=path, error=error) from None
    return layers


def _lane_overrides(call: Call) -> Settings:
    """The lane's `-c KEY=VALUE` arguments. As in Codex, a value that is not TOML is a string."""
    overrides: Settings = {}
    for pair in _values_of(call.arguments, "-c", "--config"):
        key, _, value = map(str.strip, pair.partition("="))
        overrides[key] = value
        with suppress(ValueError):
            overrides[key] = _parse_toml(f"value = {value}")["value"]
    return overrides


def _parse_toml(text: str) -> Settings:
    with suppress(tomllib.TOMLDecodeError):
        return tomllib.loads(text)
    import tomli  # slow to import. Like Codex, it takes TOML 1.1 as well

    return tomli.loads(text)


def _values_of(words: tuple[str, ...], short: str, long: str) -> Iterator[str]:
    for word, following in zip(words, (*words[1:], ""), strict=False):
        if word in (short, long):
            yield following
        elif joined := re.match(f"{short}=?|{long}=", word):
            yield word[joined.end() :]


def _as_flags(settings: Settings) -> list[str]:
    return [word for key, value in settings.items() for word in ("-c", f"{key}={_toml(value)}")]


def _toml(value: object) -> str:
    if isinstance(value, dict):
        return "{" + ",".join(f"{_toml(key)}={_toml(each)}" for key, each in value.items()) + "}"
    # It must reach Codex as UTF-8, and Python encodes arguments by the locale.
    return os.fsdecode(orjson.dumps(value)).replace("\x7f", "\\u007f")
