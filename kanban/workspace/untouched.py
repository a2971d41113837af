"""Files that git calls modified although no one has touched them.

A file that was committed before a rule for line ends or a filter came to apply to it converts to
another blob than the one that it was checked out from.
"""

import hashlib
import stat
from pathlib import Path

from kanban.workspace.git import Change, Git


def really_modified(git: Git) -> list[str]:
    """The tracked files that differ from the index."""
    rows = git.paths("ls-files", "--modified", "-z", "--format=%(objectmode) %(objectname) %(path)")
    entries = (row.split(" ", 2) for row in rows)
    return [path for mode, blob, path in entries if not _holds(git.cwd / path, mode, blob)]


def unstage(git: Git, changes: list[Change]) -> bool:
    """Take them back in the index, unless the rules are changing too. Returns whether any were."""
    if any(change.path.endswith(".gitattributes") for change in changes):
        return False
    found = [
        change._replace(object=change.old_object)
        for change in changes
        if change.status == "M"
        and change.modes[0] == change.modes[1]
        and _holds(git.cwd / change.path, change.modes[0], change.old_object)
    ]
    if found:
        git.stage(found)
    return bool(found)


def _holds(path: Path, mode: str, blob: str) -> bool:
    """Whether the file is that blob, byte for byte."""
    if path.is_symlink() or not path.is_file():
        return False
    found = path.stat()
    if mode != ("100755" if found.st_mode & stat.S_IXUSR else "100644"):
        return False
    start = hashlib.new("sha1" if len(blob) == 40 else "sha256", b"blob %d\0" % found.st_size)
    with open(path, "rb") as file:
        return hashlib.file_digest(file, lambda: start).hexdigest() == blob
