"""Commits that have the code of one commit and the tests of another."""

import tempfile
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

from kanban.core.text import storable
from kanban.workspace.git import Git
from kanban.workspace.testing import names


class Mixes(NamedTuple):
    kept: str  # the tip's code with the base's tests
    shown: str  # the base's code with the tip's tests
    changed: list[str]  # the files with changes to tests, fixtures or test configuration
    edits_old_tests: bool  # one of those is not new, or is a hook or configuration
    changes_code: bool  # something changed that is neither a test nor a document


def mix(
    git: Git, base: str, tip: str, commands: Sequence[str], folder: str, known: Collection[str]
) -> Mixes:
    """`commands` are the checks, which run in `folder`. Tests were reported in `known` files."""
    changes = git.changes(base, tip)
    tests = [change for change in changes if names.is_test(change.path, known)]
    paths = {change.path for change in tests}
    changes_code = any(c.path not in paths and not names.is_document(c.path) for c in changes)
    if not tests:
        return Mixes(tip, base, [], False, changes_code)
    kept, shown = base, tip
    if changes_code:
        undone = [change for change in git.changes(tip, base) if change.path in paths]
        kept = _commit(git, tip, [f"{c.modes[1]} {c.object}\t{c.path}\0" for c in undone])
        shown = _commit(git, base, [f"{c.modes[1]} {c.object}\t{c.path}\0" for c in tests])
    edits_old = any(change.status != "A" or names.is_hook(change.path) for change in tests)
    return Mixes(kept, shown, sorted(map(storable, paths)), edits_old, changes_code)


def _commit(git: Git, parent: str, entries: list[str]) -> str:
    with tempfile.TemporaryDirectory() as scratch:
        staging = git.configured({}, Path(scratch, "index"))
        staging("read-tree", parent)
        staging("update-index", "-z", "--index-info", data="".join(entries))
        tree = staging("write-tree")
    git.sync_changes(parent, tree)
    author = "kanban <kanban@localhost> 0 +0000"  # with no date, the id is the same every time
    text = f"tree {tree}\nparent {parent}\nauthor {author}\ncommitter {author}\n\nSwap the tests\n"
    commit = git("hash-object", "-t", "commit", "-w", "--stdin", data=text)
    git.sync([commit])
    return commit
