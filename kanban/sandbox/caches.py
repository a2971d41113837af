"""The folders outside a project that its tools write to. A sandbox gets private copies of them."""

import os
from collections.abc import Mapping
from pathlib import Path

IN_HOME = (
    *(".cache", ".npm", ".yarn", ".bun/install/cache", ".local/share/pnpm", ".cargo", "go"),
    *(".m2", ".gradle", ".ivy2", ".nuget", ".gem", ".bundle", ".local/share/virtualenvs"),
)
VARIABLES = (
    *("XDG_CACHE_HOME", "UV_CACHE_DIR", "PIP_CACHE_DIR", "npm_config_cache", "CARGO_HOME"),
    *("CARGO_TARGET_DIR", "GOCACHE", "GOMODCACHE", "GOPATH", "GRADLE_USER_HOME"),
    # An active environment, which `pip install -e .` would point at the worktree.
    *("VIRTUAL_ENV", "CONDA_PREFIX", "UV_PROJECT_ENVIRONMENT"),
)
# The caches that a variable can move.
MOVABLE = {
    "XDG_CACHE_HOME": ".cache",
    "npm_config_cache": ".npm",
    "YARN_GLOBAL_FOLDER": ".yarn",
    "BUN_INSTALL_CACHE_DIR": ".bun/install/cache",
    "CARGO_HOME": ".cargo",
    "GOPATH": "go",
    "GRADLE_USER_HOME": ".gradle",
    "NUGET_PACKAGES": ".nuget",
}


def home_of(env: Mapping[str, str]) -> Path:
    return Path(env.get("HOME") or Path.home()).resolve()


def usual(env: Mapping[str, str]) -> set[Path]:
    home = home_of(env)
    named = (Path(env[name]) for name in VARIABLES if env.get(name, "").startswith("/"))
    return {folder.resolve() for folder in (*(home / name for name in IN_HOME), *named)}


def existing(env: Mapping[str, str]) -> list[Path]:
    """The caches that exist, without those that are inside another."""
    found = set(filter(Path.is_dir, usual(env)))
    return sorted(folder for folder in found if found.isdisjoint(folder.parents))


def missing(env: Mapping[str, str]) -> set[str]:
    """The variables of the movable caches that do not exist."""
    home = home_of(env)
    places = {name: env.get(name, "").split(":")[0] or home / at for name, at in MOVABLE.items()}
    return {name for name, place in places.items() if not os.path.isdir(place)}
