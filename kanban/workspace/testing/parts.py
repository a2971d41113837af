"""Files that hold both code and tests, and how to swap the tests alone."""

import glob
import re
from collections.abc import Callable, Collection
from functools import partial
from posixpath import basename, splitext

from kanban.workspace.testing import regions, scripts
from kanban.workspace.testing.settings import INI, JSON, TOML

# From two versions of a file, makes one with the first's code and the second's tests.
Swap = Callable[[str, str], str]

_PYPROJECT = """
    tool/pytest tool/coverage tool/tox tool/hatch/envs/*/scripts tool/pdm/scripts tool/poe/tasks
    project/entry-points/pytest11 tool/poetry/plugins/pytest11
"""
_INI = """
    pytest tool:pytest coverage:* aliases/test options.entry_points/pytest11 *tox/env*list
    testenv*/commands* testenv*/set*env testenv*/ignore_* testenv*/change*dir testenv*/platform
"""
_CARGO = "test package/autotests lib/test lib/doctest lib/harness profile/test"
_PACKAGE = "jest mocha ava tap c8 nyc"
_GRADLE = r"^[ \t]*(tasks\.)?test|\b(named|withType|getByName)\W+[tT]est\b[^{\n]*"


def _keys(text: str) -> list[list[str]]:
    return [word.split("/") for word in text.split()]


_SETTINGS: dict[str, Swap] = {
    r"pyproject\.toml": partial(TOML.swap, _keys(_PYPROJECT)),
    r"setup\.cfg|tox\.ini": partial(INI.swap, _keys(_INI)),
    r"Cargo\.toml": partial(TOML.swap, _keys(_CARGO)),
    r"\.cargo/config(\.toml)?": partial(TOML.swap, _keys("target/*/runner env")),
    r"composer\.json": partial(JSON.swap, _keys("scripts/*test*")),
    r"pom\.xml": partial(regions.swap, regions.maven),
    r"build\.gradle(\.kts)?": partial(regions.swap, regions.blocks(_GRADLE, "java")),
    r"vite\.config\.\w+": partial(regions.swap, regions.blocks(r"\btest[\"']?\s*:", "ts")),
}
_IN_SOURCE = regions.blocks(r"\bif\s*\(import\.meta\.vitest\)", "ts")


def of_settings(
    path: str, versions: Collection[str], checks: scripts.Checks, sources: Collection[str]
) -> Swap:
    """For a file that `has_settings`. `sources` are the files of code that came or went."""
    for pattern, swap in _SETTINGS.items():
        if re.search(rf"(^|/)({pattern})$", path):
            return swap
    tasks = {name for text in versions for name in checks.tasks(scripts.bodies(path, text))}
    if basename(path) == "package.json":
        named = [["scripts", glob.escape(name)] for name in sorted(tasks)]
        return partial(JSON.swap, [*_keys(_PACKAGE), *named])
    return partial(_swap_rules, partial(scripts.make_regions, tasks), sources)


def has_settings(path: str) -> bool:
    patterns = "|".join([*_SETTINGS, r"package\.json", scripts.MAKEFILE.pattern])
    return bool(re.search(rf"(^|/)({patterns})$", path))


def of_source(path: str) -> Swap | None:
    """For a file of code that may have tests in it."""
    if path.endswith(".rs"):
        return partial(regions.swap, regions.rust)
    if re.search(r"\.[cm]?[jt]sx?$", path):
        return partial(regions.swap, _IN_SOURCE)
    return partial(regions.swap, regions.doctests) if path.endswith(".py") else None


def _swap_rules(find: regions.Finder, sources: Collection[str], code: str, tests: str) -> str:
    """A rule that differs only by the sources that it lists stays as the code needs it."""
    stems = {splitext(basename(path))[0] for path in sources}

    def words(text: str) -> list[str]:
        found = (word for each in find(text) for word in text[each.start : each.end].split())
        return [w for w in found if not ("." in w and splitext(basename(w))[0] in stems)]

    return code if words(code) == words(tests) else regions.swap(find, code, tests)
