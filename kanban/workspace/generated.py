"""What `install` makes besides dependencies, and how a worktree gets it.

What follows from the manifests alone is cached. Anything else may depend on the code, and a cached
copy could stand in for code that has since changed. So each worktree makes that again.
"""

import json
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from kanban.system import files
from kanban.workspace import local_files

_CACHED = re.compile(r"(.*/)?(\.bundle|[^/]+(\.lockb?|-lock\.json|-lock\.yaml))")
# No test needs these, or their tool makes them again by itself.
_LEFTOVERS = re.compile(
    r"(.*/)?(__pycache__|target|\.(gradle|eggs|nx|turbo|\w*cache)|[^/]+\.log"
    r"|\.husky(/.*)?|\.yarn(/cache|/install-state\.gz)?)"
)

_BUILD_STEP = re.compile(r"(^|\s)(build|generate|codegen|make)([\s:;]|$)")
_NODE_TOOL = re.compile(r"\b(npm|pnpm|yarn|bun)\b")
_PLAIN_NODE_INSTALL = re.compile(r"(npm|pnpm|yarn|bun)( (ci|i|install))?( --[\w=-]+)*")
_SCRIPTS = ("install", "postinstall", "prepublish", "prepare")  # in the order in which they run
_BUILDS_NOTHING = re.compile(
    r"husky|lefthook|simple-git-hooks|core\.hooksPath|patch-package|^(is-ci|true|exit|cd)\b"
)


def can_be_cached(path: str) -> bool:
    return local_files.is_always_copied(path) or bool(_CACHED.fullmatch(path))


def may_be_built(top: Path, path: str) -> bool:
    """Whether `install` may have made it from the code."""
    is_setuptools_scratch = any((top / path).glob("bdist.*"))
    is_cache = (top / path / "CACHEDIR.TAG").is_file()
    return not (
        can_be_cached(path) or _LEFTOVERS.fullmatch(path) or is_setuptools_scratch or is_cache
    )


def has_build_step(command: str) -> bool:
    return bool(_BUILD_STEP.search(command))


def scripts_command(command: str, cwd: Path, manifests: Iterable[Path]) -> str | None:
    """A command that runs the project's own scripts that `command` would run, if there are any."""
    tool = _NODE_TOOL.search(command)
    settings = _read(cwd / ".npmrc").replace(" ", "").splitlines()
    if not tool or "--ignore-scripts" in command.split() or "ignore-scripts=true" in settings:
        return None
    names = _scripts_run_by(tool[0], cwd)
    has_members = '"workspaces"' in _read(cwd / "package.json")
    has_members |= (cwd / "pnpm-workspace.yaml").exists()
    is_plain = _PLAIN_NODE_INSTALL.fullmatch(command.strip())
    if has_members or not is_plain:  # only the tool knows where to run them, and in which order
        packages = (path for path in manifests if path.name == "package.json")
        others = (path for path in packages if not is_plain or path.parent != cwd)
        if any(_building_scripts(path, names) for path in others):
            return command
    own = _building_scripts(cwd / "package.json", names)
    return " && ".join(f"{tool[0]} run {name}" for name in own) or None


def _scripts_run_by(tool: str, cwd: Path) -> list[str]:
    skipped = ["prepublish"] if tool in ("pnpm", "bun") else []
    if tool == "yarn" and (cwd / ".yarnrc.yml").exists():  # version 2 or later
        skipped = ["prepublish", "prepare"]
    return [name for name in _SCRIPTS if name not in skipped]


def _building_scripts(package: Path, names: list[str]) -> list[str]:
    with suppress(ValueError, LookupError, TypeError):  # the tool will say what is wrong with it
        scripts = json.loads(_read(package))["scripts"]
        return [name for name in names if name in scripts and _builds(scripts[name])]
    return []


def _builds(script: str) -> bool:
    steps = filter(None, map(str.strip, re.split(r"&&|\|\||;", script)))
    return not all(map(_BUILDS_NOTHING.search, steps))


def _read(path: Path) -> str:
    return files.head(path, 2**20) if path.is_file() else ""
