"""The part of the user's Claude Code settings that cannot widen a sandbox.

Claude Code adds up the lists in all of its settings, so an `allow` cannot be overridden. A confined
call therefore loads no settings file, and gets this part together with our settings. One invalid
value would make it ignore them all, so only known keys are passed on, and their types are checked.
"""

import os
import re
from pathlib import Path
from typing import Annotated, Literal

import msgspec

from kanban.agents import user_settings
from kanban.agents.protocol import Call, Environment
from kanban.agents.user_settings import Settings

_ANCHORED = re.compile(r"(Read|Edit|Write)\(/(?!/)(.*)")


class _Table(msgspec.Struct, rename="camel", omit_defaults=True):
    pass


class _Choices(_Table):
    model: str | None = None
    model_overrides: dict[str, str] | None = None
    available_models: list[str] | None = None
    fallback_model: list[str] | None = None
    effort_level: str | None = None
    always_thinking_enabled: bool | None = None
    language: str | None = None
    force_login_method: Literal["claudeai", "console", "gateway"] | None = None
    skip_web_fetch_preflight: bool | None = None
    cleanup_period_days: Annotated[int, msgspec.Meta(gt=0)] | None = None  # it deletes old threads


class _Helpers(_Table):
    """Commands that print a credential. They may spell it out, so they must not be arguments."""

    api_key_helper: str = ""
    aws_auth_refresh: str = ""
    aws_credential_export: str = ""
    gcp_auth_refresh: str = ""
    otel_headers_helper: str = ""
    proxy_auth_helper: str = ""


class _Permissions(_Table):
    deny: list[str] = []
    ask: list[str] = []


class _Filesystem(_Table):
    deny_read: list[str] = []
    deny_write: list[str] = []
    allow_read: list[str] = []  # the exceptions to `deny_read`


class _Credential(_Table):
    path: str = ""
    name: str = ""


class _Credentials(_Table):
    files: list[_Credential] = []
    env_vars: list[_Credential] = []


class _Sandbox(_Table):
    filesystem: _Filesystem = msgspec.field(default_factory=_Filesystem)
    credentials: _Credentials = msgspec.field(default_factory=_Credentials)


class _Limits(_Table):
    permissions: _Permissions = msgspec.field(default_factory=_Permissions)
    sandbox: _Sandbox = msgspec.field(default_factory=_Sandbox)


class _Variables(_Table):
    env: dict[str, str | int | float | bool] = {}


def find_home(env: Environment) -> Path:
    return Path(env.get("CLAUDE_CONFIG_DIR") or Path(env.get("HOME", "/"), ".claude"))


def variables(env: Environment) -> dict[str, str]:
    """Those that the settings define, and one for each helper."""
    path = find_home(env) / "settings.json"
    defined = user_settings.read(path, _Variables).env
    helpers = msgspec.to_builtins(user_settings.read(path, _Helpers))
    return {
        **{name: v if isinstance(v, str) else str(v).lower() for name, v in defined.items()},
        **{_variable(key): command for key, command in helpers.items()},
    }


def harmless(call: Call, env: Environment) -> Settings:
    home = find_home(env)
    path = home / "settings.json"
    helpers = msgspec.to_builtins(user_settings.read(path, _Helpers))
    limits = user_settings.read(path, _Limits)
    filesystem, credentials = limits.sandbox.filesystem, limits.sandbox.credentials

    def absolute(paths: list[str]) -> list[str]:
        return [each if each.startswith("~") else str(home / each) for each in paths if each]

    def leads_to_secret(pattern: str) -> bool:
        start = re.sub(r"[^/]*[*?[].*", "", pattern)  # the part before any wildcard
        real = Path(os.path.realpath(re.sub("^~", lambda _: env.get("HOME", "/"), start)))
        return any(real.is_relative_to(each) or each.is_relative_to(real) for each in call.secrets)

    # In a rule, one slash starts a path at the folder of the settings file.
    rules = [
        f"{found[1]}(/{home}/{found[2]}" if (found := _ANCHORED.match(rule)) else rule
        for rule in (*limits.permissions.deny, *limits.permissions.ask)  # no one is there to ask
    ]
    unreadable = [*filesystem.deny_read, *(each.path for each in credentials.files)]
    withheld = [each.name for each in credentials.env_vars if each.name.isidentifier()]
    return {
        **msgspec.to_builtins(user_settings.read(path, _Choices)),
        **{key: f'eval "${_variable(key)}"' for key in helpers},
        "permissions": {"deny": rules},
        "sandbox": {
            "filesystem": {
                "denyRead": absolute(unreadable),
                "denyWrite": absolute(filesystem.deny_write),
                "allowRead": [p for p in absolute(filesystem.allow_read) if not leads_to_secret(p)],
            },
            "credentials": {"envVars": [{"name": name, "mode": "deny"} for name in withheld]},
        },
    }


def _variable(helper: str) -> str:
    """Its name marks it as a secret, so commands do not get it."""
    return f"CLAUDE_{helper.upper()}_SECRET"
