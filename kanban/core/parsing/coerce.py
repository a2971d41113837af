"""Reading a document that a person wrote into typed records."""

import re
from collections.abc import Collection
from typing import Any, NamedTuple, TypeVar

import msgspec
from msgspec import inspect

from kanban.core.errors import KanbanError
from kanban.core.messages import Message, say
from kanban.core.text import clip, fold_key, storable, suggestion

Shape = TypeVar("Shape")
VERBATIM = msgspec.Meta(extra={"verbatim": True})  # marks a field that `read` leaves as it is


class Misshapen(KanbanError):
    """Its message names the place and the cause. The caller says which document it is about."""


def read(
    document: Any,
    shape: type[Shape],
    root: str = "$",
    skips_unknown: bool = False,
    skips_empty: bool = False,
) -> Shape:
    """Forgives what is harmless: nulls, the spelling of keys, a name's case, one value for a list.

    `root` stands for the document in messages. With `skips_empty`, an optional "" is as null.
    """
    tidied = _Tidier(skips_unknown, skips_empty).tidy(document, inspect.type_info(shape), root)
    try:
        return msgspec.convert(tidied, shape, strict=False)
    except msgspec.ValidationError as error:
        problem, _, path = str(error).replace("`", "").partition(" - at $")
        problem = problem[0].lower() + problem[1:]
        raise Misshapen("misshapen", at=_place(root + path), problem=problem) from None


def respelt(
    given: dict[str, Any], names: Collection[str], place: Message | str, skips_unknown: bool = False
) -> dict[str, Any]:
    """The values that are not null, by the names that their keys mean."""
    known, found = {fold_key(name): name for name in names}, dict[str, Any]()
    for key, value in given.items():
        if not (name := known.get(fold_key(key))):
            if skips_unknown or key.startswith("$"):  # such as `$schema`
                continue
            hint = suggestion(key, names)
            raise Misshapen("misshapen.unknown_key", place=place, key=clip(key, 80), hint=hint)
        if name in found and found[name] != value:
            raise Misshapen("misshapen.repeated", place=place, name=name)
        if value is not None:
            found[name] = value
    return found


class _Tidier(NamedTuple):
    skips_unknown: bool
    skips_empty: bool

    def tidy(self, value: Any, kind: inspect.Type, path: str) -> Any:
        """A value that does not fit its type is returned as it is, for msgspec to refuse."""
        if isinstance(kind, inspect.UnionType) and value is not None:
            takes_numbers = any(isinstance(each, inspect.IntType) for each in kind.types)
            if takes_numbers and isinstance(value, float):
                return value
            return self.tidy(value, kind.types[0], path)
        if isinstance(kind, inspect.StructType) and isinstance(value, dict):
            return self._record(value, kind, path)
        if isinstance(kind, inspect.DictType) and isinstance(value, dict):
            return self._mapping(value, kind, path)
        if isinstance(kind, inspect.VarTupleType | inspect.ListType):
            if isinstance(value, bool):  # `verify = true` is a mistake, and not the command `true`
                return value
            items = value if isinstance(value, list) else [value]
            return [self.tidy(each, kind.item_type, f"{path}[{n}]") for n, each in enumerate(items)]
        if isinstance(kind, inspect.LiteralType):
            return _choice(value, kind, path)
        if isinstance(kind, inspect.StrType) and isinstance(value, str | int | float):
            return _text(str(value).lower() if isinstance(value, bool) else str(value), kind, path)
        return value

    def _record(self, given: dict[str, Any], kind: inspect.StructType, path: str) -> dict[str, Any]:
        fields = {field.encode_name: field for field in kind.fields}
        return {
            name: self.tidy(value, fields[name].type, f"{path}.{name}")
            for name, value in respelt(given, fields, _place(path), self.skips_unknown).items()
            if not (self.skips_empty and value == "" and not fields[name].required)
        }

    def _mapping(self, given: dict[Any, Any], kind: inspect.DictType, path: str) -> dict[Any, Any]:
        tidied = {
            self.tidy(key, kind.key_type, path): self.tidy(value, kind.value_type, f"{path}.{key}")
            for key, value in given.items()
        }
        if len(tidied) < len(given):
            raise Misshapen("misshapen.case", at=_place(path))
        return tidied


def _choice(value: Any, kind: inspect.LiteralType, path: str) -> Any:
    word = value.strip().lower().replace("_", "-") if isinstance(value, str) else str(value)
    known = {str(each): each for each in kind.values}
    if word not in known:
        shown, hint = clip(repr(value), 80), suggestion(word, known)
        raise Misshapen("misshapen.unknown_value", at=_place(path), value=shown, hint=hint)
    return known[word]


def _text(value: str, kind: inspect.StrType, path: str) -> str:
    text = re.sub(r"\r\n?", "\n", storable(value)).strip()
    if not (kind.pattern and kind.pattern.startswith("^")):  # only names have such a pattern
        return text
    if not re.search(kind.pattern, text):
        joiner = say("noun.dashes") if "-]" in kind.pattern else say("noun.underscores")
        raise Misshapen("misshapen.name", at=_place(path), text=clip(text, 80), joiner=joiner)
    return text.lower()


def _place(path: str) -> Message | str:
    return path.removeprefix("$").removeprefix(".") or say("subject.top_level")
