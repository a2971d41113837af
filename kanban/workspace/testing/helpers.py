"""Files outside the tests that seem to hold the tests' assertions or expected results.

Such a file could also be a library's public module, which only its tests import. Restoring it with
the tests would then hide a change to the product. So it stays code, and an edit needs a ruling.
"""

import re
from collections.abc import Callable, Iterator
from posixpath import basename, dirname, splitext

from kanban.workspace.git import Git

# By suffix: a line that imports the module with a given name, for `git grep`, and where to look.
_IMPORTS = {
    r"\.py": (r"^ *(from|import)( .*)?[ .,]{0}([[:space:].,]|$)|^ +{0},$", ["*.py"]),
    r"\.[cm]?[jt]sx?": (
        r"""(from|import|require)[ (]*["'][^"']*/{}(/index)?(\.[a-z]+)?["']""",
        ["*.[jt]s", "*.[jt]sx", "*.[cm][jt]s", "*.vue", "*.svelte"],
    ),
    r"\.rs": (r"(^|[] ])mod {};", ["*.rs"]),
}
_INDEX_OF_HELPERS = re.compile(r"(^|/)(testing|support|helpers?)/(__init__|index)\.\w+$")
_EXPECTED = re.compile(r"(^|[/._-])(expected|golden)([/.]|[_-][^/]*\.(json|txt|csv|ya?ml|out)$)")
_GO_HELPER = re.compile(r"^func .*\btesting\.(T|TB)\b", re.MULTILINE)
_USES_FRAMEWORK = re.compile(
    r"^(from|import) (pytest|unittest|django\.test|hamcrest|assertpy|(numpy|pandas)\.testing)\b"
    r"""|(from |require\()["'](chai|should|expect|vitest|node:test|@jest/globals)["']"""
    r"|\bexpect(\.extend\(|\(.*\)\s*\.(to|not))|\bself\.assert[A-Z]\w+\(",
    re.MULTILINE,
)
_ASSERTION = re.compile(r"^[^#/\n]*(\bassert(\(|\.\w+\()|AssertionError)|^\s*assert ", re.MULTILINE)
_SHELL_TESTS = re.compile(
    r"\b(pytest|unittest|jest|vitest|mocha|(go|cargo|npm|make) test|diff|cmp|assert\w*|grep -q)\b"
)
_RESULT = re.compile(r"\breturn [^\s;]")
_FUNCTION = re.compile(r"\b(?:def|function) (\w+)|\b(\w+) = (?:async )?(?:function\b|\(.*\).*=>)")


class Helpers:
    """Only the starting commit is asked, which no worker can change."""

    def __init__(
        self, git: Git, base: str, read: Callable[[str], str], is_test: Callable[[str], bool]
    ) -> None:
        self._git, self._base, self._read, self._is_test = git, base, read, is_test

    def include(self, path: str) -> bool:
        if _EXPECTED.search(path):
            return True
        if path.endswith(".go"):
            return bool(_GO_HELPER.search(self._read(path)))
        if path.endswith(".rs"):
            only_in_tests = re.compile(rf"#\[cfg\(test\)\]\s*(pub\S* )?mod {_name(path)};")
            parents = (parent for parent, _ in importers(self._git, self._base, path))
            near = (parent for parent in parents if path.startswith(dirname(parent)))
            return any(only_in_tests.search(self._read(parent)) for parent in near)
        return self.asserts(path) and self._serves_only_tests(path, {path})

    def asserts(self, path: str) -> bool:
        """Whether asserting is its purpose. The product asserts too, but returns results."""
        if path.endswith(".sh"):
            return bool(_SHELL_TESTS.search(self._read(path)))
        if not re.search(r"\.(py|[cm]?[jt]sx?)$", path):
            return False
        # The patterns would take minutes on a minified line.
        text = "\n".join(line[:300] for line in self._read(path).splitlines())
        assertions = len(_ASSERTION.findall(text))
        if _USES_FRAMEWORK.search(text) or assertions > len(_RESULT.findall(text)):
            return True
        verbs = "assert|expect|check|verify|ensure|must|should" if assertions else "assert|expect"
        functions = ["".join(found) for found in _FUNCTION.findall(text)]
        checkers = [name for name in functions if re.match(rf"_?({verbs})(?![a-z])", name)]
        return 3 * len(checkers) >= len(functions) > 0

    def _serves_only_tests(self, path: str, seen: set[str]) -> bool:
        """Whether tests import it, directly or through other helpers, and nothing else does."""
        is_used, folder = False, dirname(_module(path))
        for importer, line in importers(self._git, self._base, path):
            if importer in seen:
                continue
            if self._is_test(importer) or self._is_outer_helper(importer, seen):
                is_used = True
            # A line from elsewhere that omits the folder is about another module of this name.
            elif importer.startswith(folder) or basename(folder) in line:
                return False
        return is_used

    def _is_outer_helper(self, path: str, seen: set[str]) -> bool:
        seen.add(path)
        looks_like_one = _INDEX_OF_HELPERS.search(path) or self.asserts(path)
        return bool(looks_like_one) and self._serves_only_tests(path, seen)


def importers(git: Git, commit: str, path: str) -> Iterator[tuple[str, str]]:
    """The files that import a module of this name, each with the line that does."""
    for suffix, (pattern, sources) in _IMPORTS.items():
        if re.fullmatch(suffix, splitext(path)[1]):
            search = ("-z", "-I", "-E", "-e", pattern.format(_name(path)), commit, "--", *sources)
            plain = ("--no-color", "--no-line-number", "--no-column", "--full-name")
            for found in git("grep", *plain, *search, ok=(0, 1)).split("\n"):
                importer, is_match, line = found.removeprefix(f"{commit}:").partition("\0")
                if is_match:
                    yield importer, line


def _module(path: str) -> str:
    """The path that it is imported by."""
    folder, stem = dirname(path), splitext(path)[0]
    return folder if folder and basename(stem) in ("__init__", "index", "mod") else stem


def _name(path: str) -> str:
    return re.escape(basename(_module(path)))
