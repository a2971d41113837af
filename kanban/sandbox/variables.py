"""Which of the user's environment variables hold secrets. Sandboxed commands do not get those."""

import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from kanban.system import files

Changes = dict[str, str | None]  # the new value of each variable, or None to unset it

# How the name of a secret ends, in any case. TOKENIZERS_PARALLELISM and MAX_TOKENS do not match.
SECRET_NAME = (
    r"(?:(?:TOKEN|SECRETS?|PASSW(?:OR)?D|PASSPHRASE|CREDENTIALS?|WEBHOOK"
    r"|(?:API|ACCESS|PRIVATE|SECRET)_?KEY)(?:_\w*)?|[_.](?:KEY|PAT|PASS|PWD|AUTH)"
    r"|BUNDLE_(?!MIRROR|BUILD|LOCAL|GEM__)\w+__\w+)"  # Bundler names a login after its host
)
_SETTING = re.compile(r"(?i)|\d{1,5}|true|false|yes|no|on|off")
# A password, or a token in place of the user's name. Neither is secret if the host is this machine.
_LOGIN_IN_URL = re.compile(
    r"(?<=://)(?:[^\s/:@]*:(?!\$)[^\s/]+|[\w-]{20,})@"
    r"(?!(?:localhost|127\.0\.0\.1|\[::1\])(?![\w.-]))(?=[^\s/@]*(?:[\s/]|$))"
)


def withheld(env: Mapping[str, str], has_network: bool) -> Changes:
    """A URL loses only its password. Without the URL, pip would turn to the public registry."""
    changes: Changes = {}
    for name, value in env.items():
        if name.startswith("KANBAN_PARAM_") or (has_network and name.lower().endswith("proxy")):
            continue
        if re.search(f"(?i){SECRET_NAME}$", name) and not is_harmless(value):
            changes[name] = None
        elif (shortened := without_logins(value)) != value:
            changes[name] = shortened
    return changes


def is_harmless(value: str) -> bool:
    """A switch, a small number or a path is no secret, whatever its name."""
    return bool(_SETTING.fullmatch(value)) or (value.startswith("/") and os.path.exists(value))


def without_logins(text: str) -> str:
    return _LOGIN_IN_URL.sub("", text)


def named_for_npm(folders: Iterable[Path]) -> set[str]:
    """The variables that npm's and Yarn's settings use. Yarn runs no script if one is unset."""
    paths = (folder / name for folder in folders for name in (".npmrc", ".yarnrc.yml"))
    texts = (files.head(path, 2**16) for path in paths if os.path.isfile(path))
    return {name for text in texts for name in re.findall(r"\$\{(\w+)", text)}


def changed(env: Mapping[str, str], changes: Changes) -> dict[str, str]:
    return {name: value for name, value in {**env, **changes}.items() if value is not None}
