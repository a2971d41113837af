"""Copying a folder of installed dependencies, so that it works with the code at another path."""

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path

from kanban.system import files

# The text files in which installers write absolute paths.
FILES_WITH_PATHS = (
    *("bin/*", ".bin/*", "*/bin/*", ".pnpm-workspace-state*"),
    *(f"lib/*/site-packages/{name}" for name in ("*.pth", "*.egg-link", "*editable*.py")),
    "lib/*/site-packages/*.dist-info/direct_url.json",
)


def clone(source: Path, target: Path) -> None:
    """Copy-on-write where the disk can. Hard links would let a write change the original."""
    flags = ["-Rpc"] if sys.platform == "darwin" else ["-a", "--reflink=auto"]
    if subprocess.run(["/bin/cp", *flags, source, target], capture_output=True).returncode:
        files.discard(target)
        shutil.copytree(source, target, symlinks=True)


def poetry_environment(project: Path) -> Path | None:
    """The environment that Poetry keeps outside the project. It finds it by the project's path."""
    if not (project / "poetry.lock").exists():
        return None
    import base64
    import hashlib  # it would add 3 MB to every keeper

    digest = base64.urlsafe_b64encode(hashlib.sha256(os.fsencode(project)).digest()).decode()[:8]
    usual = Path.home() / ("Library/Caches" if sys.platform == "darwin" else ".cache")
    cache = Path(os.environ.get("XDG_CACHE_HOME") or usual, "pypoetry")
    found = Path(os.environ.get("POETRY_CACHE_DIR") or cache).glob(f"virtualenvs/*-{digest}-py*")
    return max(found, key=os.path.getmtime, default=None)


def made_at(folder: Path) -> Path | None:
    """The path at which a Python environment was created, according to its own script."""
    script = files.head(folder / "bin/activate", 2**16)
    found = re.search(r"""^\s*(?:export )?VIRTUAL_ENV=['"]?(/[^'"\n]+)""", script, re.MULTILINE)
    return Path(found[1]) if found else None


def repoint(copy: Path, origin: Path, moves: Mapping[Path, Path]) -> None:
    """Rewrite the paths in a copy of `origin`. `moves` gives the new place of each old folder."""
    new = {os.fsencode(old): os.fsencode(place) for old, place in moves.items()}
    longest_first = b"|".join(map(re.escape, sorted(new, key=len, reverse=True)))
    old_path = re.compile(rb"(?<![\w.-])(%b)(?![\w.-])" % longest_first)

    def moved(text: bytes) -> bytes:
        return old_path.sub(lambda found: new[found[0]], text)

    for path in {path for pattern in FILES_WITH_PATHS for path in copy.glob(pattern)}:
        is_own = path.is_file() and path.resolve() == copy.resolve() / path.relative_to(copy)
        if is_own and path.stat().st_size < 2**20:
            text = path.read_bytes()
            if b"\0" not in text and moved(text) != text:
                path.chmod(path.stat().st_mode | 0o200)
                path.write_bytes(moved(text))
    for folder, folders, names in os.walk(copy):
        for link in filter(os.path.islink, (f"{folder}/{name}" for name in folders + names)):
            was_in = origin / os.path.relpath(folder, copy)
            target = os.path.normpath(was_in / os.readlink(link))
            if os.path.isabs(os.readlink(link)) or not Path(target).is_relative_to(origin):
                os.unlink(link)
                os.symlink(moved(os.fsencode(target)), link)
