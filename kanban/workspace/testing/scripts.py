"""What the checks run: package.json's scripts, make's rules, script files and setup files."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from posixpath import basename, normpath, splitext

from kanban.workspace.detect.project import table
from kanban.workspace.testing import names, settings
from kanban.workspace.testing.regions import Region

MAKEFILE = re.compile(r"(GNUm|M|m)akefile(\.am)?|.+\.mk")
_WORD = re.compile(r"[\w.][\w./:+-]*")
_CHECKING = re.compile(r"(?<![a-z])(run)?(tests?|checks?|verify|lint|ci|smoke)(?![a-z])", re.I)
# Checks run these too, but they make the product, so they belong with its code.
_BUILDING = re.compile(r"(?<![a-z])(all|build|compile|gen(erate)?|install)(?![a-z])")
_TEST_TASK = re.compile(r"(pre|post)?test|check")  # `npm t` and a bare `make` do not name them
_TOOL_FOLDER = re.compile(r"(^|/)(scripts?|tools|hack)/")
_SETUP_NAME = re.compile(r"setup|teardown|hook|fixture|register|helper|mock|polyfill|preload", re.I)
# The file that a command starts: its first word, or the first after an interpreter and its options.
_STARTED = re.compile(
    r"(?:^|[;&|(]|(?<![\w.-])(?:(?:ba|z|da)?sh|python[\d.]*|node|tsx|ruby|source|exec|run|\.) )"
    r"(?=(?:[ \t]*(?:@|-[\w-]+ |\w+=\S* ))*[ \t]*[\"']?(?:\$\S+?/)?([\w./-]+))",
    re.MULTILINE,
)
# What test configuration tells a runner to load first.
_LOADED = re.compile(
    r"(?:setupFiles\w*|global(?:Setup|Teardown)|pytest_plugins|mocha[^}]*?require)[\"']?\s*[:=]\s*"
    r"(\[.*?\]|\S+)|\s(?:--require|--import|-r|-p)[ =](\S+)",
    re.DOTALL,
)
# make's rules, as their targets and the rest, and its variables.
_RULE = re.compile(
    r"^([^\s#=:][^#=:\n]*):(?!:?=)((?:.*\\\n)*.*\n?(?:\n*\t(?:.*\\\n)*.*\n?)*)", re.M
)
_VARIABLE = re.compile(r"^(?:export +|override +)?([\w.]+) *[:?+!]*=(?:.*\\\n)*.*\n?", re.M)


class Checks:
    """`read` gives a file of the starting commit, and `files` lists them. Both are used late."""

    def __init__(
        self,
        commands: Sequence[str],
        folder: str,
        read: Callable[[str], str],
        files: Callable[[], list[str]],
    ) -> None:
        self._commands, self._folder, self._read, self._list = commands, folder, read, files

    def run(self, path: str) -> bool:
        """Whether the file is a script or a setup file of theirs, and not the product itself."""
        alone = (re.fullmatch(r"((ba)?sh +)?(\S+\.sh)", each) for each in self._commands)
        if any(found and _is_named(path, found[3]) for found in alone):
            return True
        if _may_check(path) and self.start(path):
            return True
        return bool(_SETUP_NAME.search(basename(path))) and any(
            _is_named(splitext(path)[0], name)
            for word in self._loaded
            for name in (word.replace(".", "/"), splitext(word)[0].lstrip("/"), word)
        )

    def start(self, path: str) -> bool:
        return any(_is_named(path, word) for word in _STARTED.findall(self._text))

    def tasks(self, bodies: Mapping[str, str]) -> set[str]:
        """Those of a file's scripts or rules that check, rather than build."""
        return _reached(bodies, self._text, "\n".join(self._commands))

    @cached_property
    def _files(self) -> list[str]:
        """Those under the checks' folder, and in the folders above it."""
        own = normpath(f"/{self._folder}").rstrip("/") + "/"
        folders = {path: f"/{path}".removesuffix(basename(path)) for path in self._list()}
        return [path for path, at in folders.items() if at.startswith(own) or own.startswith(at)]

    @cached_property
    def _text(self) -> str:
        """The commands, and all that they lead to."""
        text = commands = "\n".join(self._commands)
        scripts = {path for path in self._files if _may_check(path) or path.endswith(".sh")}
        manifests = [bodies(p, self._read(p)) for p in self._files if _has_tasks(p)]
        while True:
            more = [each.pop(name) for each in manifests for name in _reached(each, text, commands)]
            for word in set(_STARTED.findall(text)):
                started = {path for path in scripts if _is_named(path, word)}
                more += map(self._read, started)
                scripts -= started
            if not more:
                return text
            text = "\n".join([text, *more])

    @cached_property
    def _loaded(self) -> list[str]:
        configuration = re.compile(r"package\.json|pyproject\.toml|vite\.config\..+")
        paths = [p for p in self._files if names.is_hook(p) or configuration.fullmatch(basename(p))]
        texts = [self._text, *(f"{path} {self._read(path)}" for path in paths)]
        values = (" ".join(found) for text in texts for found in _LOADED.findall(text))
        return _WORD.findall(" ".join(values).replace("<rootDir>/", ""))


def bodies(path: str, text: str) -> dict[str, str]:
    """The scripts of a package.json, or the rules of a Makefile, by name."""
    found: dict[str, str] = {}
    if basename(path) == "package.json":
        with suppress(ValueError, TypeError, RecursionError):
            found = {k: str(v) for k, v in table(settings.JSON.load(text), "scripts").items()}
        return found
    for targets, body in _RULE.findall(text):
        for target in targets.split():
            found[target] = found.get(target, "") + body
    return found


def make_regions(targets: Collection[str], text: str) -> Iterator[Region]:
    """The rules for these targets, and the variables that say how tests are run."""
    programs = {"SHELL", ".SHELLFLAGS", "MAKEFLAGS"}
    for found in _RULE.finditer(text):
        if any(target in targets or target == ".IGNORE" for target in found[1].split()):
            programs.update(re.findall(r"^\t[@-]*\$[({](?!CC|CXX)(\w+)", found[2], re.MULTILINE))
            yield Region(f"{found[1]}:", *found.span(), stands_alone=True)
    for found in _VARIABLE.finditer(text):
        if found[1] in programs or "TEST" in found[1].upper().replace("LATEST", ""):
            yield Region(found[1], *found.span())


def _reached(bodies: Mapping[str, str], text: str, commands: str) -> set[str]:
    asked = {f"{when}{word}" for word in _WORD.findall(commands) for when in ("", "pre", "post")}
    words = {word for word in _WORD.findall(text) if not _builds(word)} | asked
    return {name for name in bodies if name in words or _TEST_TASK.fullmatch(name)}


def _builds(name: str) -> bool:
    is_file = "." in name  # such as the rule for a header or an object
    return bool(is_file or _BUILDING.search(name)) and not _CHECKING.search(name)


def _has_tasks(path: str) -> bool:
    name = basename(path)
    return bool(name == "package.json" or MAKEFILE.fullmatch(name)) and not names.is_test(path)


def _may_check(path: str) -> bool:
    is_tool = _TOOL_FOLDER.search(path) and not _BUILDING.search(path)
    return bool(is_tool or _CHECKING.search(path))


def _is_named(path: str, word: str) -> bool:
    """From any folder, since commands and scripts change theirs."""
    return f"/{path}".endswith("/" + normpath(word).replace("../", ""))
