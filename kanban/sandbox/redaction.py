"""The user's files that hold both settings and secrets. Commands get a copy without the secrets."""

import os
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from kanban.sandbox.caches import home_of
from kanban.sandbox.variables import SECRET_NAME, is_harmless, without_logins

# Each file, with the variable that makes its tool read another one instead.
SETTINGS = {
    "~/.npmrc": "NPM_CONFIG_USERCONFIG",
    "~/.gitconfig": "GIT_CONFIG_GLOBAL",
    "~/.condarc": "CONDARC",
    "~/.bundle/config": "BUNDLE_USER_CONFIG",
    **dict.fromkeys(
        ("~/.pip/pip.conf", "$XDG_CONFIG_HOME/pip/pip.conf", "/etc/pip.conf"), "PIP_CONFIG_FILE"
    ),
    **dict.fromkeys(
        (
            *("~/.yarnrc", "~/.yarnrc.yml", "~/.bunfig.toml", "$XDG_CONFIG_HOME/pnpm/rc"),
            *("$XDG_CONFIG_HOME/uv/uv.toml", "$XDG_CONFIG_HOME/git/config", "~/.gemrc"),
            *("~/.m2/settings.xml", "~/.gradle/gradle.properties", "~/.cargo/config.toml"),
            *("~/.nuget/NuGet/NuGet.Config", "$XDG_CONFIG_HOME/go/env"),
        ),
        "",
    ),
}
SHELL_FILES = (
    *(".profile", ".bash_profile", ".bashrc", ".zshenv", ".zprofile", ".zshrc"),
    *(".config/fish/config.fish", ".config/fish/fish_variables"),
)
MIN_SECRET = 8  # a shorter value may be in a line by chance

_ASSIGNMENT = re.compile(
    rf"""(?i)((?:{SECRET_NAME}|AuthIdent|extraHeader)(?:"?[ \t]*=|"?:(?= )|"(?= "))[ \t]*)"""
    r"""(?:(["'])(.*?)\2|(.*))"""
)
_IN_XML = re.compile(
    r"(?is)(<(?:password|passphrase)>|<httpHeaders>(?:(?!</httpHeaders>).)*?<value>)[^<$]+"
    r"""|(key="\w*password"\s+value=")[^"]+"""
)
_PROXY = re.compile(r"(?im)(<proxies>[\s\S]*?</proxies>|^[\w. \t-]*proxy\w*[ \t]*[=:].*)")


class Redacted(NamedTuple):
    path: Path
    text: bytes
    variable: str = ""  # as in `SETTINGS`


def find(
    env: Mapping[str, str], secrets: Collection[str], has_network: bool, more: Sequence[Path]
) -> Iterator[Redacted]:
    """The files that have something to hide. `secrets` are the values of withheld variables."""
    home = home_of(env)
    config = env.get("XDG_CONFIG_HOME") or f"{home}/.config"
    settings = dict.fromkeys(more, "")
    for name, variable in SETTINGS.items():
        path = Path(name.replace("~", str(home)).replace("$XDG_CONFIG_HOME", config))
        if variable.lower() in env:  # npm takes either case
            variable = variable.lower()
        if moved := env.get(variable):
            settings[path], path = "", Path(moved)
        settings[path] = variable
    for path, text in _read(settings):
        if (redacted := without_secrets(text, keeps_proxies=has_network)) != text:
            yield Redacted(path.resolve(), os.fsencode(redacted), settings[path])
    values = [value for value in secrets if len(value) >= MIN_SECRET]
    for path, text in _read([home / name for name in SHELL_FILES] if values else []):
        lines = text.split("\n")
        kept = ["true" if any(value in line for value in values) else line for line in lines]
        if kept != lines:
            yield Redacted(path.resolve(), os.fsencode("\n".join(kept)))


def without_secrets(text: str, keeps_proxies: bool) -> str:
    """Each setting stays, with an empty value: a Gradle build fails if a property is missing."""
    parts = _PROXY.split(text) if keeps_proxies else [text]
    for index in range(0, len(parts), 2):
        part = _IN_XML.sub(lambda found: found[1] or found[2], without_logins(parts[index]))
        parts[index] = _ASSIGNMENT.sub(_emptied, part)
    return "".join(parts)


def _emptied(assignment: re.Match[str]) -> str:
    start, quote, quoted, bare = assignment.groups("")
    value = (quoted or bare).strip()
    return assignment[0] if value.startswith("$") or is_harmless(value) else start + quote * 2


def _read(paths: Collection[Path]) -> Iterator[tuple[Path, str]]:
    for path in filter(os.path.isfile, paths):
        with suppress(OSError):  # then commands cannot read it either
            yield path, os.fsdecode(path.read_bytes())
