"""The test settings in files of nested keys, such as pyproject.toml and package.json."""

import configparser
import io
import json
from collections.abc import Callable, Iterator, Sequence
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

import tomli

Table = dict[str, Any]
Keys = Sequence[str]  # from the top of a file. Each may be a glob


class Syntax(NamedTuple):
    load: Callable[[str], Table]
    dump: Callable[[Table], str]

    def swap(self, settings: Sequence[Keys], code: str, tests: str) -> str:
        """The text of `code`, with these settings as they are in `tests`."""
        mixed, source = self.load(code), self.load(tests)
        for pattern in settings:
            for keys, _ in list(_find(mixed, pattern)):
                _remove(mixed, keys)
        for pattern in settings:
            for (*parents, last), value in _find(source, pattern):
                table = mixed
                for key in parents:
                    table = table.setdefault(key, {})
                table[last] = value
        return self.dump(mixed) if mixed else ""


def _find(value: Any, pattern: Keys, above: Keys = ()) -> Iterator[tuple[Keys, Any]]:
    if not pattern:
        yield above, value
    elif isinstance(value, dict):
        for key in sorted(value):
            if fnmatchcase(key, pattern[0]):
                yield from _find(value[key], pattern[1:], (*above, key))


def _remove(table: Table, keys: Keys) -> None:
    """Also the tables that this leaves empty."""
    if keys[1:]:
        _remove(table[keys[0]], keys[1:])
    if not (keys[1:] and table[keys[0]]):
        del table[keys[0]]


def _dump_toml(table: Table) -> str:
    import tomli_w

    return tomli_w.dumps(table)


class _Ini(configparser.RawConfigParser):
    def optionxform(self, optionstr: str) -> str:
        return optionstr  # setup.cfg has keys whose case matters


def _load_ini(text: str) -> Table:
    parser = _Ini(strict=False, default_section="")
    try:
        parser.read_string(text)
    except configparser.Error as error:
        raise ValueError from error
    return {section: dict(parser[section]) for section in parser.sections()}


def _dump_ini(table: Table) -> str:
    parser, text = _Ini(default_section=""), io.StringIO()
    parser.read_dict(table)
    parser.write(text)
    return text.getvalue()


TOML = Syntax(tomli.loads, _dump_toml)
INI = Syntax(_load_ini, _dump_ini)
JSON = Syntax(
    lambda text: dict(json.loads(text.removeprefix("\ufeff") or "{}")),
    lambda table: json.dumps(table, indent=2) + "\n",
)
