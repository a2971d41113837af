"""Untracked files that every worktree gets without being asked for. They never land."""

import os
import re
import shutil
from collections.abc import Iterable
from pathlib import Path

from kanban.core.text import storable
from kanban.workspace.git import IGNORED, Git

_INSTRUCTIONS = re.compile(r"(.*/)?((AGENTS|CLAUDE|GEMINI)(\.\w+)?\.md|\.claude/rules(/.*)?)")
# An editable install writes these beside the code, which imports them. They hold no logic, so
# unlike other build output they cannot make broken code pass.
_PACKAGE_METADATA = re.compile(r"(.*/)?(_*(scm_)?version(_info)?_*\.py|[^/]+\.egg-info)")
# Libraries often ignore these. Without one, the tool needs the network to choose versions again.
_LOCK_FILES = re.compile(r"(.*/)?(Cargo|Gemfile|mix|pubspec|uv)\.lock")
# If git does not ignore one, it would be in the snapshot, and so on a branch that can be pushed.
_SECRETS = re.compile(
    r"\.env(rc)?|.+\.env|\.env\.(?!.*(example|sample|template|dist)$).+|\.netrc|id_(rsa|ecdsa|ed25519)"
    r"|.+\.(pem|key|p12|pfx)|(.+[-_.])?(credentials|secrets|service[-_]account)\.(json|ya?ml|toml)"
)
# An agent's folder also holds its permissions and hooks, which are not for runs.
_IN_AGENTS_FOLDER = {".claude": ("CLAUDE.md", "rules"), ".gemini": ("GEMINI.md",)}


def find(git: Git) -> list[str]:
    """Not inside other ignored folders, which hold dependencies or build output."""
    paths = [entry.rstrip("/") for entry in git.paths(*IGNORED)]
    paths += [f"{p}/{name}" for p in paths for name in _IN_AGENTS_FOLDER.get(Path(p).name, ())]
    wanted = (path for path in paths if is_always_copied(path))
    return [storable(path) for path in dict.fromkeys(wanted) if (git.cwd / path).exists()]


def is_always_copied(path: str) -> bool:
    return any(kind.fullmatch(path) for kind in (_INSTRUCTIONS, _PACKAGE_METADATA, _LOCK_FILES))


def is_secret(path: str) -> bool:
    return bool(_SECRETS.fullmatch(os.path.basename(path)))


def copy(root: Path, worktree: Path, names: Iterable[str]) -> None:
    for name in names:
        source, target = root / name, worktree / name
        if not Path(os.path.realpath(target.parent)).is_relative_to(worktree):
            continue  # the run has made a link of its folder
        target.parent.mkdir(parents=True, exist_ok=True)
        if source.is_file():
            target.unlink(missing_ok=True)
            shutil.copy2(source, target)
        elif source.is_dir() and not os.path.lexists(target):
            shutil.copytree(source, target, symlinks=True)
