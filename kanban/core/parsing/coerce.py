"""Reading a document that a person wrote into typed records."""

import re
from collections.abc import Collection
from typing import Any, TypeVar

import msgspec
from msgspec import inspect

from kanban.core.text import clip, fold_key, storable, suggestion

Shape = TypeVar("Shape")


class Misshapen(ValueError):
    """Its text names the place and the cause."""

    @property
    def sentence(self) -> str:
        return str(self) if str(self).endswith("?") else f"{self}."


def read(document: Any, shape: type[Shape]) -> Shape:
    """Forgives what is harmless: nulls, the spelling of keys, a name's case, a list of one."""
    try:
        return msgspec.convert(_tidy(document, inspect.type_info(shape), "$"), shape, strict=False)
    except msgspec.ValidationError as error:
        problem, _, place = str(error).replace("`", "").partition(" - at ")
        raise Misshapen(f"{_place(place)}: {problem[0].lower()}{problem[1:]}") from None


def respelt(
    given: dict[str, Any], names: Collection[str], place: str, skips_unknown: bool = False
) -> dict[str, Any]:
    """The values that are not null, by the names that their keys mean."""
    known, found = {fold_key(name): name for name in names}, dict[str, Any]()
    for key, value in given.items():
        if not (name := known.get(fold_key(key))):
            if skips_unknown or key.startswith("$"):  # such as `$schema`
                continue
            hint = suggestion(key, names).rstrip(".")
            raise Misshapen(f"{place}: unknown key {clip(key, 80)!r}; {hint}")
        if found.get(name, value) != value:
            raise Misshapen(f"{place}: {name} is given twice")
        if value is not None:
            found[name] = value
    return found


def _tidy(value: Any, kind: inspect.Type, path: str) -> Any:
    if isinstance(kind, inspect.UnionType) and value is not None:
        return _tidy(value, kind.types[0], path)
    if isinstance(kind, inspect.StructType) and isinstance(value, dict):
        return _fields(value, kind, path)
    if isinstance(kind, inspect.VarTupleType):
        items = value if isinstance(value, list) else [value]
        return [_tidy(each, kind.item_type, f"{path}[{n}]") for n, each in enumerate(items)]
    if isinstance(kind, inspect.DictType) and isinstance(value, dict):
        tidy = {
            _tidy(key, kind.key_type, path): _tidy(each, kind.value_type, f"{path}.{key}")
            for key, each in value.items()
        }
        if len(tidy) < len(value):
            raise Misshapen(f"{_place(path)}: two keys differ only in their case")
        return tidy
    if isinstance(kind, inspect.LiteralType):
        word = value.strip().lower().replace("_", "-") if isinstance(value, str) else value
        known = {str(each): each for each in kind.values}
        if str(word) not in known:
            hint = suggestion(str(word), known).rstrip(".")
            raise Misshapen(f"{_place(path)}: {clip(repr(value), 80)} is unknown; {hint}")
        return known[str(word)]
    if isinstance(kind, inspect.StrType) and isinstance(value, str | int | float):
        return _text(str(value).lower() if isinstance(value, bool) else str(value), kind, path)
    return value


def _fields(given: dict[str, Any], kind: inspect.StructType, path: str) -> dict[str, Any]:
    types = {each.encode_name: each.type for each in kind.fields}
    fields = respelt(given, types, _place(path)).items()
    return {name: _tidy(value, types[name], f"{path}.{name}") for name, value in fields}


def _text(value: str, kind: inspect.StrType, path: str) -> str:
    text = re.sub(r"\r\n?", "\n", storable(value)).strip()
    if not (kind.pattern or "").startswith("^"):
        return text
    if not re.search(kind.pattern or "", text):
        joiner = "dashes" if "-]" in (kind.pattern or "") else "underscores"
        cure = f"use a short word of letters, digits and {joiner}"
        raise Misshapen(f"{_place(path)}: {clip(text, 80)!r} is not a name: {cure}")
    return text.lower()


def _place(path: str) -> str:
    return path.removeprefix("$").removeprefix(".") or "at the top"
