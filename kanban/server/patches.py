"""A file's patch as numbered lines, with its code and its changed words highlighted."""

import re
from collections.abc import Callable, Iterable, Iterator
from difflib import SequenceMatcher
from html import escape
from itertools import groupby
from typing import Literal

from kanban.core.model.record import Record
from kanban.core.text import clip
from kanban.server import markup

LONGEST_LINE = 2_000
# difflib takes quadratic time or worse, so both one comparison and all of a page's are bounded.
MAX_COMPARED_WORDS = 400
MAX_COMPARED_TEXT = 100_000
LEAST_IN_COMMON = 0.4  # with less, a line counts as rewritten, and no word in it is marked

_WORD = re.compile(r"[^\W\u2e80-\u9fff]+|\s+|.")  # Chinese and Japanese go by characters

Kind = Literal["note", "hunk", "same", "added", "removed"]
Side = Literal["old", "new"]
Numbers = tuple[int | None, int | None]  # a line's, old and new


class Gap(Record):
    """Unchanged lines that a patch leaves out."""

    old: int  # the first one's numbers
    new: int
    count: int


class Line(Record):
    kind: Kind
    text: str
    old: int | None = None
    new: int | None = None
    html: str = ""
    gap: Gap | None = None  # before a hunk


def parse(patch: Iterable[bytes]) -> Iterator[Line]:
    old = new = 1
    in_hunk, is_whole = False, True
    for raw in patch:
        was_whole, is_whole = is_whole, raw.endswith(b"\n")
        if not was_whole:
            continue  # the rest of a very long line
        text = clip(raw[: 4 * LONGEST_LINE].decode(errors="replace").rstrip("\r\n"), LONGEST_LINE)
        if in_hunk and text[:1] in ("+", "-", " ", ""):
            in_old, in_new = text[:1] != "+", text[:1] != "-"
            kind: Kind = "same" if in_old and in_new else "added" if in_new else "removed"
            yield Line(kind, text[1:], old if in_old else None, new if in_new else None)
            old, new = old + in_old, new + in_new
        elif hunk := re.match(r"@@ -(\d+)\S* \+(\d+)", text):
            skipped = int(hunk[2]) - new
            yield Line("hunk", text, gap=Gap(old, new, skipped) if skipped > 0 else None)
            old, new, in_hunk = int(hunk[1]), int(hunk[2]), True
        elif text.startswith("diff "):
            old, new, in_hunk = 1, 1, False
        elif re.match(r"\\|Binary|(old|new) mode|(new|deleted) file mode", text):
            yield Line("note", text)


def highlight(lines: list[Line], path: str, whole: Callable[[Side], list[Line] | None]) -> None:
    """Fill in each line's `html`.

    A hunk may begin inside a string or a comment, so each side is highlighted as a whole file.
    Where `whole` gives none, each hunk is highlighted by itself.
    """
    lexer, marks = markup.lexer_for(path.rpartition("/")[2]), _changed_words(lines)

    def fill(code: list[Line]) -> None:
        columns = [marks.get((line.old, line.new), []) for line in code]
        rendered = markup.highlight([line.text for line in code], lexer, columns)
        for line, html in zip(code, rendered, strict=True):
            line.html = html

    for line in lines:
        line.html = escape(line.text)
    sides: dict[Side, dict[int | None, Line]] = {
        "old": {line.old: line for line in lines if line.kind == "removed"},
        "new": {line.new: line for line in lines if line.new},
    }
    for side, numbered in sides.items():
        if numbered and lexer and (file := whole(side)):
            fill([numbered.get(number, line) for number, line in enumerate(file, 1)])
        elif numbered:
            for _, hunk in groupby(lines, lambda line: line.kind == "hunk"):
                fill([line for line in hunk if getattr(line, side)])


def _changed_words(lines: list[Line]) -> dict[Numbers, list[range]]:
    """The columns to mark in each line."""
    marks: dict[Numbers, list[range]] = {}
    budget = MAX_COMPARED_TEXT
    for removed, added in _replacements(lines):
        budget -= sum(len(line.text) for line in (*removed, *added))
        if budget < 0:
            break
        before, after = _words(removed), _words(added)
        if max(len(before), len(after)) > MAX_COMPARED_WORDS:
            continue
        matcher = SequenceMatcher(str.isspace, before, after, autojunk=False)
        changes = [each for each in matcher.get_opcodes() if each[0] != "equal"]
        sides = (
            (removed, {n for _, start, end, _, _ in changes for n in range(start, end)}),
            (added, {n for _, _, _, start, end in changes for n in range(start, end)}),
        )
        for side, changed in sides:
            marks |= {(line.old, line.new): found for line, found in _columns(side, changed)}
    return marks


def _replacements(lines: list[Line]) -> Iterator[tuple[list[Line], list[Line]]]:
    """Removed lines, with those that took their place: one for one, if there are as many."""
    for _, group in groupby(lines, lambda line: line.kind in ("same", "hunk")):
        block = list(group)
        removed = [line for line in block if line.kind == "removed"]
        added = [line for line in block if line.kind == "added"]
        if len(removed) == len(added):
            yield from (([old], [new]) for old, new in zip(removed, added, strict=True))
        elif removed and added:
            yield removed, added


def _words(lines: list[Line]) -> list[str]:
    return [word for line in lines for word in _WORD.findall(line.text)]


def _columns(lines: list[Line], changed: set[int]) -> Iterator[tuple[Line, list[range]]]:
    """`changed` are indexes into the words of all the lines."""
    first = 0
    for line in lines:
        words = list(enumerate(_WORD.finditer(line.text), first))
        first += len(words)
        kept = "".join(word[0] for index, word in words if index not in changed)
        if len(kept.strip()) < LEAST_IN_COMMON * len(line.text.strip()):
            continue
        runs = groupby(words, lambda each: each[0] in changed)
        found = [[word for _, word in run] for is_changed, run in runs if is_changed]
        yield line, [range(run[0].start(), run[-1].end()) for run in found]
