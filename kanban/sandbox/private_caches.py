"""Tool caches for a sandbox that has no overlays: new folders, which variables point to."""

import os
import shutil
from collections.abc import Mapping
from pathlib import Path

from kanban.sandbox.caches import home_of

VARIABLES = (
    *("XDG_CACHE_HOME", "UV_CACHE_DIR", "PIP_CACHE_DIR", "POETRY_CACHE_DIR", "npm_config_cache"),
    *("PNPM_HOME", "YARN_CACHE_FOLDER", "GOCACHE", "GOPATH", "GOMODCACHE", "CARGO_HOME"),
    "CARGO_TARGET_DIR",
)
# What tools have downloaded, and could not fetch again without the network.
PROGRAMS = ("ms-playwright", "puppeteer", "Cypress", "node/corepack")
PNPM_HOMES = (".local/share/pnpm", "Library/pnpm")
OF_CARGO = (
    "config.toml",
    "config",
    "credentials.toml",
    "registry/index",
    "registry/cache",
    "git/db",
)


def provide(folder: Path, env: Mapping[str, str], worktree: Path) -> dict[str, str]:
    """Returns the variables. What the user has downloaded is linked, so it can only be read."""
    home = home_of(env)
    if not folder.exists():
        folder.mkdir(parents=True)
        cache = Path(env.get("XDG_CACHE_HOME") or home / ".cache")
        for name in PROGRAMS:
            _link(cache / name, folder / "XDG_CACHE_HOME" / name)
        for usual in PNPM_HOMES:  # with the versions of pnpm that projects ask for
            for version in Path(env.get("PNPM_HOME") or home / usual).glob(".tools/*/*"):
                _link(version, folder.joinpath("PNPM_HOME", *version.parts[-3:]))
        if _has(worktree, "Cargo.toml"):
            cargo = Path(env.get("CARGO_HOME") or home / ".cargo")
            for name in OF_CARGO:
                _link_files(cargo / name, folder / "CARGO_HOME" / name)
        if _has(worktree, "go.mod"):
            go = Path(env.get("GOPATH", "").split(os.pathsep)[0] or home / "go")
            modules = Path(env.get("GOMODCACHE") or go / "pkg/mod")
            _link_files(modules / "cache/download", folder / "GOMODCACHE/cache/download")
    # Without CARGO_TARGET_DIR, Cargo builds in the worktree, where scripts expect it to.
    names = (name for name in VARIABLES if name != "CARGO_TARGET_DIR" or name in env)
    return {name: str(folder / name) for name in names}


def _has(worktree: Path, manifest: str) -> bool:
    return any(any(worktree.glob("*/" * depth + manifest)) for depth in range(3))


def _link(source: Path, target: Path) -> None:
    if source.exists() and not target.exists():
        target.parent.mkdir(parents=True, exist_ok=True)
        target.symlink_to(source)


def _link_files(source: Path, target: Path) -> None:
    """In folders of their own, so that tools can add to them."""
    if not source.is_dir():
        return _link(source, target)
    rewritten = shutil.ignore_patterns("*.lock", "list", "FETCH_HEAD")
    shutil.copytree(source, target, copy_function=os.symlink, ignore=rewritten)
    return None
