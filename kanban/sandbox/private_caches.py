"""Tool caches for a sandbox that has no overlays: new folders, which variables point to."""

import os
import shutil
import sys
from collections.abc import Mapping
from pathlib import Path

from kanban.sandbox.caches import home_of

VARIABLES = (
    *("XDG_CACHE_HOME", "UV_CACHE_DIR", "PIP_CACHE_DIR", "POETRY_CACHE_DIR", "npm_config_cache"),
    *("PNPM_HOME", "YARN_CACHE_FOLDER", "GOCACHE", "GOPATH", "GOMODCACHE", "CARGO_HOME"),
    "CARGO_TARGET_DIR",
)
PROGRAMS = ("ms-playwright", "puppeteer", "Cypress", "node/corepack")
CARGO_FILES = (
    *("config.toml", "config", "credentials.toml"),
    *("registry/index", "registry/cache", "git/db"),
)


def provide(folder: Path, env: Mapping[str, str], worktree: Path) -> dict[str, str]:
    """Create the caches in `folder`, and return the variables that point to them."""
    if not folder.exists():
        folder.mkdir(parents=True)
        _link_users_caches(folder, env, worktree)
    # Without CARGO_TARGET_DIR, Cargo builds in the worktree, where scripts expect it to.
    names = (name for name in VARIABLES if name != "CARGO_TARGET_DIR" or name in env)
    return {name: str(folder / name) for name in names}


def _link_users_caches(folder: Path, env: Mapping[str, str], worktree: Path) -> None:
    """Link to what tools cannot fetch offline or are slow to build. It stays read-only."""
    home, is_mac = home_of(env), sys.platform == "darwin"

    def users(variable: str, default: Path) -> Path:
        return Path(env.get(variable, "").split(os.pathsep)[0] or default)

    cache = users("XDG_CACHE_HOME", home / ".cache")
    for name in PROGRAMS:
        _link(cache / name, folder / "XDG_CACHE_HOME" / name)
    pnpm = users("PNPM_HOME", home / ("Library/pnpm" if is_mac else ".local/share/pnpm"))
    for version in pnpm.glob(".tools/*/*"):  # of pnpm itself, for projects that name one
        _link(version, folder / "PNPM_HOME" / version.relative_to(pnpm))
    if _has(worktree, "Cargo.toml"):
        for name in CARGO_FILES:
            _link_files(users("CARGO_HOME", home / ".cargo") / name, folder / "CARGO_HOME" / name)
    if _has(worktree, "go.mod"):
        modules = users("GOMODCACHE", users("GOPATH", home / "go") / "pkg/mod")
        _link_files(modules / "cache/download", folder / "GOMODCACHE/cache/download")
        built = users("GOCACHE", (home / "Library/Caches" if is_mac else cache) / "go-build")
        _link_files(built, folder / "GOCACHE")


def _has(worktree: Path, manifest: str) -> bool:
    return any(any(worktree.glob("*/" * depth + manifest)) for depth in range(3))


def _link(source: Path, target: Path) -> None:
    if source.exists():
        target.parent.mkdir(parents=True, exist_ok=True)
        target.symlink_to(source)


def _link_files(source: Path, target: Path) -> None:
    """Link each file and not its folder, so that tools can add files beside it."""
    if source.is_dir():
        rewritten = shutil.ignore_patterns("*.lock", "*.txt", "list", "FETCH_HEAD")
        shutil.copytree(source, target, copy_function=os.symlink, ignore=rewritten)
    else:
        _link(source, target)
