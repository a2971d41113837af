"""Splitting a file's change into what it does to the tests and what it does to the code."""

import re
from collections.abc import Collection, Sequence
from functools import cache, partial
from typing import NamedTuple

from kanban.workspace.git import Change, Git
from kanban.workspace.testing import names, parts
from kanban.workspace.testing.helpers import Helpers, importers
from kanban.workspace.testing.scripts import Checks

_FILE_MODES = {"000000", "100644", "100755"}  # absent, or neither a link nor a submodule
# A linter that runs as a plugin reports on every file, so being reported on is not enough.
_DEFINES_TESTS = re.compile(
    r"^[ \t]*((async )?def test|class \w*Test|@Test\b|(await )?(test|it|describe)[.(])", re.M
)


class Split(NamedTuple):
    changes_tests: bool
    changes_code: bool
    is_hook: bool = False  # or configuration: it can change what other files' tests say
    # The file's text in each mix, where it is not that of the base or the tip.
    kept: str | None = None
    shown: str | None = None


TEST = Split(changes_tests=True, changes_code=False)
HOOK = Split(changes_tests=True, changes_code=False, is_hook=True)
CODE = Split(changes_tests=False, changes_code=True)
DOCUMENT = Split(changes_tests=False, changes_code=False)


class Splitter:
    def __init__(
        self,
        git: Git,
        base: str,
        tip: str,
        changes: Sequence[Change],
        commands: Sequence[str],
        folder: str,
        known: Collection[str],
    ) -> None:
        self._git, self._base, self._tip, self._known = git, base, tip, set(known)
        self._read_old = cache(lambda path: git.read_blob(f"{base}:{path}"))
        files = partial(git.paths, "ls-tree", "-r", "-z", "--name-only", "--full-tree", base)
        self._checks = Checks(commands, folder, self._read_old, files)
        self._helpers = Helpers(git, base, self._read_old, self._is_test)
        came_or_went = (change.path for change in changes if change.status in "AD")
        self._sources = [path for path in came_or_went if not names.is_test(path)]

    def split(self, change: Change) -> Split:
        path = change.path
        if names.is_test(path, self._known) and not self._is_product(change):
            return HOOK if names.is_hook(path) else TEST
        if names.is_document(path):
            return TEST if path in self._known else DOCUMENT
        if parts.has_settings(path):
            return self._split_settings(change)
        if self._checks.run(path):
            return HOOK
        if path in self._known or path.endswith(".rs"):
            return self._split_source(change)
        return CODE

    def edits_helper(self, change: Change) -> bool:
        """Whether a change to code may change what the old tests assert."""
        if change.status == "A" or not _FILE_MODES.issuperset(change.modes[:1]):
            return False
        if self._helpers.asserts(change.path) and self._checks.start(change.path):
            return True
        return self._helpers.include(change.path)

    def _is_product(self, change: Change) -> bool:
        """Whether a file that is named like a test has no tests, and the product imports it.

        For a file that existed, only the starting commit is asked, which no worker can change.
        """
        if not names.may_be_product(change.path, self._known) or change.path in self._known:
            return False
        if _DEFINES_TESTS.search("\n".join(self._versions(change))):
            return False
        commit = self._tip if change.status == "A" else self._base
        return not all(self._is_test(path) for path, _ in importers(self._git, commit, change.path))

    def _is_test(self, path: str) -> bool:
        return names.is_test(path, self._known) or path in self._known or self._checks.run(path)

    def _split_settings(self, change: Change) -> Split:
        if not _FILE_MODES.issuperset(change.modes):
            return HOOK
        old, new = self._versions(change)
        swap = parts.of_settings(change.path, (old, new), self._checks, self._sources)
        return _split_text(swap, old, new)._replace(is_hook=True)

    def _split_source(self, change: Change) -> Split:
        old, new = self._versions(change)
        has_both = change.path.endswith(".rs") or "import.meta.vitest" in old + new
        if not has_both and _DEFINES_TESTS.search(f"{old}\n{new}"):
            return TEST
        swap = parts.of_source(change.path)
        if not (swap and _FILE_MODES.issuperset(change.modes)):
            return CODE
        return _split_text(swap, old, new)

    def _versions(self, change: Change) -> tuple[str, str]:
        old = "" if change.status == "A" else self._read_old(change.path)
        return old, "" if change.status == "D" else self._git.read_blob(change.object)


def _split_text(swap: parts.Swap, old: str, new: str) -> Split:
    try:
        kept, shown = swap(new, old), swap(old, new)
        # A swap may change the layout, so only what has been through one is compared.
        if _lines(kept) == _lines(swap(new, new)) and _lines(shown) == _lines(swap(old, old)):
            return CODE
        if _lines(swap(old, "")) == _lines(swap(new, "")):
            return TEST
    except (ValueError, TypeError, RecursionError):  # malformed, which a check will say
        return CODE
    return Split(changes_tests=True, changes_code=True, kept=kept, shown=shown)


def _lines(text: str) -> list[str]:
    return [line for line in text.splitlines() if line.strip()]
