"""Commits that have the code of one commit and the tests of another."""

from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from kanban.core.text import storable
from kanban.workspace.git import EMAIL, NAME, Change, Git


class Mixes(NamedTuple):
    kept: str  # the tip's code with the base's tests
    shown: str  # the base's code with the tip's tests
    changed: list[str]  # the files with changes to tests, fixtures or test configuration
    edited: list[str]  # those of them that are not new, or are hooks or configuration
    helpers: list[str]  # edited files of code that seem to hold the tests' assertions
    changes_code: bool  # something changed that is neither a test nor a document


def mix(
    git: Git, base: str, tip: str, commands: Sequence[str], folder: str, known: Collection[str]
) -> Mixes:
    """`commands` are the checks, which run in `folder`. Tests were reported in `known` files.

    If no test changed, or only tests did, the mixes are `base` and `tip` themselves.
    """
    from kanban.workspace.testing.splitting import Splitter  # slow to import

    changes = git.changes(base, tip)
    splitter = Splitter(git, base, tip, changes, commands, folder, known)
    splits = {change: splitter.split(change) for change in changes}
    tests = {change: split for change, split in splits.items() if split.changes_tests}
    changes_code = any(split.changes_code for split in splits.values())
    code = (change for change, split in splits.items() if split.changes_code)
    helpers = [storable(change.path) for change in code if splitter.edits_helper(change)]
    if not tests:
        return Mixes(tip, base, [], [], helpers, changes_code)
    kept, shown = base, tip
    if changes_code:
        undo = {change.path: change for change in git.changes(tip, base)}
        kept = _commit(git, tip, (_with_text(git, undo[c.path], s.kept) for c, s in tests.items()))
        shown = _commit(git, base, (_with_text(git, c, s.shown) for c, s in tests.items()))
    changed = [storable(change.path) for change in tests]
    edited = [storable(c.path) for c, split in tests.items() if c.status != "A" or split.is_hook]
    return Mixes(kept, shown, changed, edited, helpers, changes_code)


def _with_text(git: Git, change: Change, text: str | None) -> Change:
    """The change, but ending in this text if one is given. An empty text deletes the file."""
    if text is None:
        return change
    mode = max(change.modes) if text else "0"
    return change._replace(modes=(change.modes[0], mode), object=git.write_blob(text))


def _commit(git: Git, parent: str, changes: Iterable[Change]) -> str:
    tree = git.with_changes(parent, changes)
    git.sync_changes(parent, tree)
    author = f"{NAME} <{EMAIL}> 0 +0000"  # with a fixed date, the id is the same every time
    text = f"tree {tree}\nparent {parent}\nauthor {author}\ncommitter {author}\n\nSwap the tests\n"
    commit = git("hash-object", "-t", "commit", "-w", "--stdin", data=text)
    git.sync([commit])
    return commit
