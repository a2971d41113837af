"""The one conflict that needs no agent: both sides added lines at the same place in a changelog."""

import os
import re

from kanban.workspace.git import Git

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
    resolved = []
    for change in git.changes(ours, tree):
        if change.path in conflicts:
            text, count = _BOTH_ADDED.subn(_keep_both, git.read_blob(change.object))
            if count and not _MARKER.search(text):
                resolved.append(change._replace(object=git.write_blob(text)))
    return git.with_changes(tree, resolved) if len(resolved) == len(conflicts) else None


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
