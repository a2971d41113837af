"""Reading a project's files. One that is missing, unreadable or malformed reads as empty."""

import configparser
import os
import shlex
import tomllib
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from kanban.system import files

MAX_BYTES = 2**20

Words = tuple[str, ...]  # a command, as the shell splits it


class Proposal(NamedTuple):
    install: str = ""
    setup: str = ""
    tests: tuple[str, ...] = ()
    linters: tuple[str, ...] = ()  # and type checkers
    launcher: str = ""  # put before any other command, it gives that one the installed tools


class Project(NamedTuple):
    path: Path
    ci: list[Words]  # what its CI runs, in order

    def has(self, *names: str) -> bool:
        return any(os.path.exists(self.path / name) for name in names)

    def glob(self, *patterns: str) -> list[Path]:
        found = []
        for pattern in patterns:
            with suppress(OSError, ValueError, NotImplementedError):  # the last for "/absolute"
                found += sorted(self.path.glob(pattern))
        return found

    def text(self, name: str | Path) -> str:
        with suppress(OSError):
            if (self.path / name).is_file():
                return files.head(self.path / name, MAX_BYTES).removeprefix("\ufeff")
        return ""

    def toml(self, name: str) -> dict[str, Any]:
        with suppress(tomllib.TOMLDecodeError, RecursionError):
            return tomllib.loads(self.text(name))
        return {}

    def json(self, name: str | Path) -> dict[str, Any]:
        with suppress(msgspec.DecodeError, RecursionError):
            return table(msgspec.json.decode(self.text(name)))
        return {}

    def yaml(self, name: str | Path) -> dict[str, Any]:
        import yaml  # slow to import, and many projects have none

        with suppress(yaml.YAMLError, RecursionError):
            # This loader keeps every value as text, so `on` stays a word and any tag is allowed.
            return table(yaml.load(self.text(name), yaml.BaseLoader))
        return {}

    def ini(self, name: str) -> dict[str, dict[str, str]]:
        parser = configparser.ConfigParser(interpolation=None, strict=False)
        with suppress(configparser.Error):
            parser.read_string(self.text(name))
            return {section: dict(parser[section]) for section in parser.sections()}
        return {}


def at(document: Any, *keys: str) -> Any:
    """The value under these nested keys, or None."""
    for key in keys:
        document = document.get(key) if isinstance(document, dict) else None
    return document


def table(document: Any, *keys: str) -> dict[str, Any]:
    value = at(document, *keys)
    return value if isinstance(value, dict) else {}


def items(document: Any, *keys: str) -> list[Any]:
    value = at(document, *keys)
    return value if isinstance(value, list) else []


def strings(document: Any, *keys: str) -> list[str]:
    """A list of strings, or the lines of one string."""
    value = at(document, *keys)
    if isinstance(value, str):
        return [line for line in value.replace("\\\n", " ").splitlines() if line.strip()]
    return [each for each in items(value) if isinstance(each, str)]


def split_commands(lines: list[str]) -> list[Words]:
    """The commands that mean the same anywhere: no variable, pipe or change of folder."""
    found: list[Words] = []
    for line in lines:
        for text in line.split("&&"):
            try:
                words = tuple(shlex.split(text, comments=True))
            except ValueError:
                break
            if words[:1] in (("cd",), ("pushd",)):
                return found
            if words and not set(text) & set("$`|;&"):
                found.append(words)
    return found


def join(words: Words) -> str:
    """Like `shlex.join`, but `*.py` is left for the shell to expand."""
    plain = (word.replace("*", "x") for word in words)
    return " ".join(
        word if shlex.quote(without) == without else shlex.quote(word)
        for word, without in zip(words, plain, strict=True)
    )
