"""The stretches of a source or build file that are for tests."""

import re
from bisect import bisect
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from itertools import count
from typing import NamedTuple

_RUST_TEST = re.compile(
    r"^( *(#\[|///).*\n)*(?P<indent> *)#\[(cfg\((all\()?test\b|(\w+::)*test\b).*?\]\s*"
    r"(#\[.*\]\s*)*(?P<head>[^{;]*)",
    re.MULTILINE,
)
_RUST_ITEM = re.compile(r"\b(fn|struct|enum|trait|type|mod|const|static|macro_rules!) +\w+")
_RUST_EXAMPLE = re.compile(r"^ *//([/!]) *```.*\n( *//\1.*\n)*? *//\1 *```\s*\n", re.MULTILINE)
_PYTHON_ITEM = re.compile(r"^ *(async def|def|class) +\w+", re.MULTILINE)
_PYTHON_EXAMPLE = re.compile(r"""^ *>>>.*\n((?!.*(\"\"\"|'''))[ \t]*\S.*\n)*""", re.MULTILINE)
_MAVEN = re.compile(
    r"(?P<plugin>maven-(surefire|failsafe)-plugin)((?!</plugin>).)*?"
    r"(?P<settings><configuration\b.*?</configuration>)"
    r"|<(?P<property>skipTests|testFailureIgnore|test|(maven\.test|surefire)\.[\w.]+)>[^<]*</.*?>",
    re.DOTALL,
)


class Region(NamedTuple):
    key: str  # the same in each version of the file
    start: int
    end: int
    stands_alone: bool = False  # it means the same at the end of the file


Finder = Callable[[str], Iterator[Region]]


def swap(find: Finder, code: str, tests: str) -> str:
    """The text of `code`, with the regions that `tests` has under the same keys."""
    if not code:
        return ""
    present = {region: code[region.start : region.end] for region in find(code)}
    wanted = {region: tests[region.start : region.end] for region in find(tests)}
    # What has not changed stays where it is, even if a new definition has changed its key.
    same = set(present.values()) & set(wanted.values())
    texts: dict[str, str] = defaultdict(str)
    for region, text in wanted.items():
        texts[region.key] += "" if text in same else text
    pieces, position = [], 0
    for region in sorted(present, key=lambda region: region.start):
        if region.start >= position and present[region] not in same:
            pieces += [code[position : region.start], texts.pop(region.key, "")]
            position = region.end
    missing = (texts.pop(region.key, "") for region in wanted if region.stands_alone)
    return "".join([*pieces, code[position:], *(f"\n{text}\n" for text in missing if text)])


def rust(text: str) -> Iterator[Region]:
    """Test modules and functions, other top-level test items, and the examples in comments."""
    bare = _without_strings(text, "rust") if _RUST_TEST.search(text) else ""
    end, nested = 0, Counter[str]()
    for found in _RUST_TEST.finditer(text):
        key = found["head"].strip()
        if found["indent"] and not re.match(r"(pub\S* )?(async )?(mod|fn) ", key):
            continue  # a field or a statement, whose end is not known
        if found.start() >= end and bare[found.end() : found.end() + 1] in ("{", ";"):
            end = _closing(bare, found.end()) + 1
            end += text.startswith(";", end)  # as in `use a::{b, c};`
            if found["indent"]:
                nested[key] += 1
                yield Region(f"{key} {nested[key]}", found.start(), end)
            else:
                yield Region(key, found.start(), end, stands_alone=True)
    starts, items = _items(_RUST_ITEM, text)
    for found in _RUST_EXAMPLE.finditer(text):
        key = "//!" if found[1] == "!" else [*items, ""][bisect(starts, found.end() - 1)]
        yield Region(f"example {key}", *found.span())


def doctests(text: str) -> Iterator[Region]:
    starts, items = _items(_PYTHON_ITEM, text)
    for found in _PYTHON_EXAMPLE.finditer(text):
        yield Region(["", *items][bisect(starts, found.start())], *found.span())


def maven(text: str) -> Iterator[Region]:
    numbers: dict[str, Iterator[int]] = defaultdict(count)  # profiles repeat them
    for found in _MAVEN.finditer(text):
        name = found["plugin"] or found["property"]
        span = found.span("settings" if found["plugin"] else 0)
        yield Region(f"{name} {next(numbers[name])}", *span)


def blocks(heading: str, language: str) -> Finder:
    """Finds what is in the braces after each heading."""

    def find(text: str) -> Iterator[Region]:
        headings = list(re.finditer(rf"(?:{heading})\s*\{{", text, re.MULTILINE))
        bare = _without_strings(text, language) if headings else ""
        braces = [found.end() - 1 for found in headings if bare[found.end() - 1] == "{"]
        for number, brace in enumerate(braces):
            yield Region(str(number), brace + 1, _closing(bare, brace))

    return find


def _items(pattern: re.Pattern[str], text: str) -> tuple[list[int], list[str]]:
    """Where each definition starts, and a name for it that no other has."""
    starts, names, seen = [], [], Counter[str]()
    for found in pattern.finditer(text):
        line = text[text.rfind("\n", 0, found.start()) + 1 : found.start()]
        if "//" not in line:
            seen[found[0]] += 1
            starts.append(found.start())
            names.append(f"{found[0]} {seen[found[0]]}")
    return starts, names


def _without_strings(text: str, language: str) -> str:
    """With spaces in place of strings and comments, whose braces do not count."""
    from pygments.lexers import get_lexer_by_name
    from pygments.token import Comment, String, is_token_subtype

    tokens = get_lexer_by_name(language).get_tokens_unprocessed(text)
    return "".join(
        " " * len(value) if any(is_token_subtype(kind, k) for k in (String, Comment)) else value
        for _, kind, value in tokens
    )


def _closing(bare: str, start: int) -> int:
    """Where the brace at `start` is closed. Any other character closes itself."""
    depth = 0
    for position in range(start, len(bare)):
        depth += {"{": 1, "}": -1}.get(bare[position], 0)
        if not depth:
            return position
    raise ValueError("a brace is never closed")
