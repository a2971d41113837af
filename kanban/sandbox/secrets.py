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
    *(".claude/.credentials.json", ".claude.json", ".gemini/.env"),
    *(".gemini/oauth_creds.json", ".local/share/opencode/auth.json"),
    *(".pypirc", ".ray/auth_token", ".mozilla", ".bash_history", ".zsh_history"),
)
IN_CONFIG_HOME = (
    *("gh/hosts.yml", "glab-cli", "github-copilot", "gcloud", "doctl", "rclone", "op", "sops"),
    *("google-chrome", "chromium"),
)
IN_CODEX_HOME = ("auth.json", "shell_snapshots")  # a snapshot has all of a session's variables
# Each variable names a file or a folder, and the value is the secret's path from there.
IN_VARIABLES = {
    "CLAUDE_CONFIG_DIR": ".credentials.json",
    "GH_CONFIG_DIR": "hosts.yml",
    "AWS_SHARED_CREDENTIALS_FILE": "",
    "GOOGLE_APPLICATION_CREDENTIALS": "",
    "RAY_AUTH_TOKEN_PATH": "",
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
    config = env.get("XDG_CONFIG_HOME") or f"{home}/.config"
    paths = [f"{home}/{name}" for name in (*IN_HOME, *(() if keeps_registries else FOR_REGISTRIES))]
    paths += [f"{config}/{name}" for name in IN_CONFIG_HOME]
    for codex_home in filter(None, [f"{home}/.codex", env.get("CODEX_HOME")]):
        paths += [f"{codex_home}/{name}" for name in IN_CODEX_HOME]
    paths += [f"{env[name]}/{rest}" for name, rest in IN_VARIABLES.items() if env.get(name)]
    return [*map(Path, filter(os.path.exists, map(os.path.normpath, paths))), *_ssh_keys(home)]


def _ssh_keys(home: Path) -> Iterator[Path]:
    """Only the private keys: with an exposed ssh-agent, ssh still needs the rest of the folder."""
    for folder, _, names in os.walk(home / ".ssh"):
        for path in (Path(folder, name) for name in sorted(names)):
            with suppress(OSError):
                if path.is_file() and "PRIVATE KEY" in files.head(path, 100):
                    yield path
