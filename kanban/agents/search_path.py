"""An agent's own process is not confined, so it must not run a program that a worker wrote."""

import os
from pathlib import Path

from kanban.agents.confinement import repository
from kanban.agents.protocol import Call, Environment


def trusted(call: Call, env: Environment) -> str:
    """PATH without the folders that commands can write to."""
    top = (repository(call) or [call.on_disk])[-1]
    writable = [top, call.as_seen(top), *call.caches, *call.writable]
    if call.shared_tmp:
        writable += [Path("/tmp"), Path(env.get("TMPDIR") or "/tmp")]
    folders = tuple(os.path.join(folder, "") for folder in writable)

    def is_trusted(entry: str) -> bool:
        names = Path(entry), os.path.realpath(entry)
        is_writable = any(os.path.join(name, "").startswith(folders) for name in names)
        return os.path.isabs(entry) and not is_writable

    return os.pathsep.join(filter(is_trusted, env.get("PATH", "").split(os.pathsep))) or os.defpath


def with_bubblewrap(call: Call, path: str) -> str:
    """Agents find the program that confines their commands on PATH, so put the real one first."""
    if not call.bwrap:
        return path
    (folder := call.attempt_dir / "bin").mkdir(exist_ok=True)
    (folder / "bwrap").unlink(missing_ok=True)
    (folder / "bwrap").symlink_to(call.bwrap)
    return f"{folder}{os.pathsep}{path}"
