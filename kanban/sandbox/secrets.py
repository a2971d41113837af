"""The well-known places where a user's credentials are kept. Sandboxed commands cannot read them.

Files that also hold a package manager's settings, such as `.npmrc`, are in `redaction`.
"""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from kanban.sandbox.caches import home_of
from kanban.system import files

IN_HOME = (
    *(".gnupg", ".password-store", ".local/share/keyrings", "Library/Keychains"),
    *(".aws", ".azure", ".kube", ".oci", ".vault-token", ".terraform.d/credentials.tfrc.json"),
    *(".claude.json", ".local/share/opencode/auth.json"),
    *(".pypirc", ".ray/auth_token", ".mozilla", ".bash_history", ".zsh_history"),
)
IN_CONFIG_HOME = (
    *("gh/hosts.yml", "glab-cli", "github-copilot", "gcloud", "doctl", "rclone", "op", "sops"),
    *("google-chrome", "chromium", "opencode/opencode.json", "opencode/opencode.jsonc"),
)
# Settings may hold an API key, and a snapshot has all of a session's variables.
IN_CODEX_HOME = ("auth.json", "config.toml", "shell_snapshots")
IN_CLAUDE_HOME = (".credentials.json", ".claude.json", "settings.json")
IN_GEMINI_HOME = (".gemini/.env", ".gemini/oauth_creds.json", ".gemini/settings.json")
# Each variable names a file or a folder, and the values are the secrets' paths from there.
IN_VARIABLES: dict[str, tuple[str, ...]] = {
    "HOME": (
        *IN_HOME,
        *IN_GEMINI_HOME,
        *(f".codex/{name}" for name in IN_CODEX_HOME),
        *(f".claude/{name}" for name in IN_CLAUDE_HOME),
    ),
    "XDG_CONFIG_HOME": IN_CONFIG_HOME,
    "XDG_DATA_HOME": ("opencode/auth.json",),
    "CODEX_HOME": IN_CODEX_HOME,
    "CLAUDE_CONFIG_DIR": IN_CLAUDE_HOME,
    "GEMINI_CLI_HOME": IN_GEMINI_HOME,
    "GH_CONFIG_DIR": ("hosts.yml",),
    "AWS_SHARED_CREDENTIALS_FILE": ("",),
    "GOOGLE_APPLICATION_CREDENTIALS": ("",),
    "RAY_AUTH_TOKEN_PATH": ("",),
}
# An install from a private registry needs these.
FOR_REGISTRIES = (
    *(".netrc", ".git-credentials", ".config/git/credentials", ".docker/config.json"),
    *(".cargo/credentials.toml", ".cargo/credentials", ".gem/credentials"),
    *(".config/pypoetry/auth.toml", ".local/share/uv/credentials"),
    *(".config/composer/auth.json", ".composer/auth.json", ".ivy2/.credentials"),
)


def find(env: Mapping[str, str], keeps_registries: bool) -> list[Path]:
    """Those that exist."""
    home = home_of(env)
    usual = {"HOME": str(home), "XDG_CONFIG_HOME": f"{home}/.config"}
    logins = [] if keeps_registries else [home / name for name in FOR_REGISTRIES]
    paths = [*named_by(usual), *named_by(env), *logins]
    return [*filter(os.path.exists, paths), *_ssh_keys(home)]


def named_by(env: Mapping[str, str]) -> list[Path]:
    """The places to which these variables point, such as a lane's."""
    named = (name for name in IN_VARIABLES if env.get(name))
    return [Path(env[name], rest) for name in named for rest in IN_VARIABLES[name]]


def _ssh_keys(home: Path) -> Iterator[Path]:
    """Only the private keys: with an exposed ssh-agent, ssh still needs the rest of the folder."""
    for folder, _, names in os.walk(home / ".ssh"):
        for path in (Path(folder, name) for name in sorted(names)):
            with suppress(OSError):
                if path.is_file() and "PRIVATE KEY" in files.head(path, 100):
                    yield path
