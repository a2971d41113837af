"""What is kept of the environment that a run was submitted with. It holds no secret.

Paths and switches are kept as they are. Of any other value there is only a digest, under a key that
is not in the runs directory. So another process can restore the environment if, and only if, it has
the same values itself.
"""

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import msgspec

from kanban.config import locations
from kanban.core.model.record import Record
from kanban.core.text import storable
from kanban.store.layout import RunDir
from kanban.system import files, locks, log

_PUBLIC_NAMES = re.compile(
    r"(\w*_)?(PYTHON|MAN|INFO|GO|CLASS)?PATH|LANG|LANGUAGE|LC_[A-Z]+|TZ|USER|LOGNAME|KANBAN_AUTO_POLL_MS"
)
_GITHUB_TOKENS = ("GH_TOKEN", "GITHUB_TOKEN", "GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN")
_SWITCHES = ("", "0", "1", "true", "false")
_SESSION_NAMES = re.compile(
    r"_|SHLVL|PWD|OLDPWD|PS\d|LINES|COLUMNS|STY|DISPLAY|WINDOW(ID)?|GPG_TTY|LS_?COLORS|VISUAL"
    r"|\w*(PAGER|EDITOR|_PID|_PROMPT|PROMPT_MODIFIER|_SESSION|_SESSION_ID|_WINDOW_ID|_TERMINAL)"
    r"|(TERM|COLOR|TMUX|ZELLIJ|ITERM|KITTY|ALACRITTY|WEZTERM|GHOSTTY|KONSOLE|GNOME|VTE|WT|VSCODE"
    r"|SSH|DBUS|WAYLAND|XDG_SESSION|XPC|__CF|DIRENV|STARSHIP|ATUIN|_?P9K|WSL)(_\w*|TERM|FGBG)?"
    r"|CODEX_THREAD_ID|CLAUDE_CODE_(ENTRYPOINT|SSE_PORT)"
)


class _Stored(Record):
    salt: str
    key_file: str = ""
    values: dict[str, str] = {}
    digests: dict[str, str] = {}
    withheld: tuple[str, ...] = ()


class Restored(NamedTuple):
    variables: dict[str, str]  # none has a value that the run was not given
    missing: list[str] | None  # None if nothing is. Empty for a run that has no record


def describes_session(name: str) -> bool:
    """Whether a variable is about a terminal or a login, and not about the project."""
    return bool(_SESSION_NAMES.fullmatch(name))


def record(directory: RunDir, tokens_as: RunDir | None = None) -> None:
    """Make this process's environment the run's.

    With `tokens_as`, its agents and commands get only those GitHub tokens that that run's have.
    """
    key_file = _ensure_key()
    stored, key = _Stored(os.urandom(16).hex(), storable(str(key_file))), _read_key(key_file)
    if tokens_as:
        had = restore(tokens_as).variables.items() & os.environ.items()
        allowed = {name for name, _ in had}.difference(withheld(tokens_as))
        stored.withheld = tuple(name for name in _GITHUB_TOKENS if name not in allowed)
    for name, value in os.environ.items():
        if name == "KANBAN_TOKEN":
            continue
        if _is_public(name, value):
            stored.values[name] = value
        else:
            stored.digests[storable(name)] = _digest(key, stored.salt, name, value)
    files.write(directory.environment, files.to_json(stored), mode=0o600)


def restore(directory: RunDir, offered: Mapping[str, str] = os.environ) -> Restored:
    """As much of the run's environment as can be had from `offered`, which need not be trusted."""
    if not (stored := _read(directory)):
        needed = ("PATH", "HOME", "KANBAN_HOME")  # to end its attempts, and to tidy up
        return Restored({name: os.environ[name] for name in needed if name in os.environ}, [])
    key = _read_key(Path(stored.key_file))
    same = {
        name: value
        for name, value in offered.items()
        if stored.digests.get(storable(name)) == _digest(key, stored.salt, name, value)
    }
    absent = stored.digests.keys() - set(map(storable, same))
    missing = sorted(name for name in absent if not describes_session(name))
    return Restored(stored.values | same, missing or None)


def withheld(directory: RunDir) -> tuple[str, ...]:
    """The variables that are for `gh` and `git push`, and not for the run's agents and commands."""
    stored = _read(directory)
    return stored.withheld if stored else ()


def _read(directory: RunDir) -> _Stored | None:
    with log.logged(f"Reading {directory.environment}", msgspec.DecodeError):
        return files.read_json(directory.environment, _Stored)
    return None


def _is_public(name: str, value: str) -> bool:
    if storable(name + value) != name + value:
        return False
    is_path = value.startswith("/") and os.path.exists(value)
    return is_path or value in _SWITCHES or bool(_PUBLIC_NAMES.fullmatch(name))


def _digest(key: bytes, salt: str, name: str, value: str) -> str:
    from hashlib import blake2b  # slow to import, and most commands do without it

    return blake2b(os.fsencode(f"{salt} {name}={value}"), key=key, digest_size=12).hexdigest()


def _ensure_key() -> Path:
    """The key for digests. Without one, a copy of a run would let anyone guess a weak password."""
    path = locations.kanban_home() / "environment.key"
    with suppress(OSError):  # with a home that cannot be written, there is only the salt
        if not path.exists():
            locations.make_private(locations.kanban_home())
            with locks.locked(locations.kanban_home(), locks.BRIEF):
                if not path.exists():
                    files.write(path, os.urandom(32), mode=0o600)
    return path


def _read_key(path: Path) -> bytes:
    with suppress(OSError):
        return path.read_bytes()[:64]
    return b""
