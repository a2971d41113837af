"""The one conflict that needs no agent: both sides added lines at the same place in a changelog."""

import os
import re
from pathlib import Path
from tempfile import TemporaryDirectory

from kanban.workspace.git import Git, literal

_NAME = re.compile(
    r"(change[-_]?log|changes|history|news|release[-_]?notes)(\.(md|markdown|rst|txt|adoc))?",
    re.IGNORECASE,
)
# In the style `diff3`, with nothing where the lines that both sides replaced would be.
_BOTH_ADDED = re.compile(
    r"^<{7} .*\n((?:.*\n)*?)\|{7} .*\n={7}\r?\n((?:.*\n)*?)>{7} .*\n", re.MULTILINE
)
_MARKER = re.compile(r"^(<{7,}|>{7,}) ", re.MULTILINE)
_HEADING = re.compile(r"#|\[?v?\d+\.\d|(Version|Release) |[-=~^*+]{3,}\s*$")


def merge(git: Git, ours: str, theirs: str, conflicts: list[str]) -> str | None:
    """The merged tree, with both sides' entries. None if any conflict is of another kind."""
    if not all(_NAME.fullmatch(os.path.basename(path)) for path in conflicts):
        return None
    tree = git.configured({"merge.conflictStyle": "diff3"}).merge(ours, theirs).tree
    with TemporaryDirectory() as folder:
        scratch = git.configured({}, index=Path(folder, "index"))
        scratch("read-tree", tree)
        for path in conflicts:
            mode = scratch("ls-files", "--format=%(objectmode)", "--", literal(path))
            with git.start("cat-file", "blob", f"{tree}:{path}") as reading:
                text, count = _BOTH_ADDED.subn(_keep_both, os.fsdecode(reading.communicate()[0]))
            if not count or _MARKER.search(text):
                return None
            blob = git("hash-object", "-w", "--stdin", data=text)
            scratch("update-index", "--cacheinfo", mode, blob, path)
        return scratch("write-tree")


def _keep_both(conflict: re.Match[str]) -> str:
    """A heading that both added is kept once. With any other, an entry could end up under it."""
    ours, theirs = (side.splitlines(keepends=True) for side in conflict.groups())
    if any(ours[n : n + len(theirs)] == theirs for n in range(len(ours))):
        return conflict[1]  # it is there already, among others
    before, after = [], []
    while ours and theirs and ours[0] == theirs[0]:
        before.append(ours.pop(0))
        theirs.pop(0)
    while ours and theirs and ours[-1] == theirs[-1] and not ours[-1].strip():
        after.append(ours.pop())
        theirs.pop()
    if any(map(_HEADING.match, ours + theirs)):
        return conflict[0]
    return "".join(before + ours + theirs + after)
