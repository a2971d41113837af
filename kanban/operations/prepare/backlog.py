"""The jobs in a Markdown list."""

import re
from dataclasses import dataclass, field
from textwrap import dedent
from typing import NamedTuple

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode

from kanban.core.errors import BadInput

_FRONT_MATTER = re.compile(r"\A---\n\w+:.*?\n---\n", re.DOTALL)
_PASTED_BULLET = re.compile(r"(?m)^([ \t]*)(?:[•◦▪]\s|[-*+]\xa0)")
_MARKER = re.compile(r"\s*(?:[-*+]|\d+[.)])\s*(?:\[(?:([xX✓✔])|\s*)\](?![(\[])\s*)?")
_LEAD_IN = re.compile(r".*[:：]|\*\*.*\*\*")
_BELOW_ALL_HEADINGS = 7


class Item(NamedTuple):
    text: str
    context: str  # the rest of the document that is about it


@dataclass(eq=False)
class _Section:
    level: int
    blocks: list[str] = field(default_factory=list)  # its heading and its prose


@dataclass
class _Entry:
    blocks: list[str]
    sections: list[_Section]  # that it is in, from the outermost
    is_ticked: bool
    is_numbered: bool
    indent: int


def items(markdown: str) -> list[Item]:
    """Those that are still to do. Each gets the prose of its sections, and of any with no list."""
    markdown = re.sub(r"\r\n?", "\n", markdown.removeprefix("\ufeff"))
    outline = _Outline(_PASTED_BULLET.sub(r"\1- ", dedent(_FRONT_MATTER.sub("", markdown))))
    with_items = {section for entry in outline.entries for section in entry.sections}
    found = []
    for entry in outline.entries:
        text = "\n\n".join(entry.blocks).strip()
        if text and not entry.is_ticked:
            about = (s for s in outline.sections if s in entry.sections or s not in with_items)
            found.append(Item(text, "\n\n".join(block for s in about for block in s.blocks)))
    if not found:
        if any(entry.is_ticked for entry in outline.entries):
            raise BadInput("empty_list.all_ticked")
        raise BadInput("empty_list")
    return found


class _Outline:
    """People indent less than Markdown asks, so some top-level blocks belong to the item above."""

    def __init__(self, markdown: str) -> None:
        self.sections = [_Section(0)]
        self.entries: list[_Entry] = []
        self._open = list(self.sections)
        self._lines = markdown.split("\n")
        self._last: _Entry | None = None  # in the section that is being read
        self._loose: list[str] = []  # paragraphs since that item
        self._has_loose_detail = False
        for node in SyntaxTreeNode(MarkdownIt().disable("reference").parse(markdown)).children:
            self._read(node)
        self._close_list()

    def _read(self, node: SyntaxTreeNode) -> None:
        text = self._source(node)
        if node.type == "heading":
            self._begin_section(int(node.tag[1]), text)
        elif _is_list(node):
            self._read_list(node)
        elif node.type == "hr" or re.fullmatch(r"(?s)<!--.*-->", text):
            return
        elif _is_list(node.next_sibling) and _LEAD_IN.fullmatch(text):  # such as "Bugs:"
            self._begin_section(_BELOW_ALL_HEADINGS, text)
        elif not self._last:
            self._open[-1].blocks.append(text)
        elif node.type == "paragraph" and not self._indent(node):
            self._loose.append(text)
        else:  # code or a quotation, with any words that introduce it
            self._last.blocks += [*self._loose, text]
            self._loose = []

    def _read_list(self, node: SyntaxTreeNode) -> None:
        is_numbered, last = node.type == "ordered_list", self._last
        if last and self._loose:
            last.blocks += self._loose
            self._loose, self._has_loose_detail = [], True
        if last and (self._indent(node) > last.indent or (last.is_numbered and not is_numbered)):
            last.blocks.append(self._source(node))
            return
        for item in node.children:
            first, *rest = self._lines_of(item)
            marker = _MARKER.match(first)
            assert marker
            text = "\n".join([first[marker.end() :], dedent("\n".join(rest))]).strip()
            self._last = _Entry(
                [text], list(self._open), bool(marker[1]), is_numbered, self._indent(node)
            )
            self.entries.append(self._last)

    def _begin_section(self, level: int, heading: str) -> None:
        self._close_list()
        self.sections.append(_Section(level, [heading]))
        self._open = [*(each for each in self._open if each.level < level), self.sections[-1]]

    def _close_list(self) -> None:
        """Closing words are for all the items, unless the others had such words of their own."""
        owner = self._last if self._last and self._has_loose_detail else self._open[-1]
        owner.blocks += self._loose
        self._last, self._loose, self._has_loose_detail = None, [], False

    def _lines_of(self, node: SyntaxTreeNode) -> list[str]:
        assert node.map
        return self._lines[slice(*node.map)]

    def _source(self, node: SyntaxTreeNode) -> str:
        text = "\n".join(self._lines_of(node))
        return (text if node.type == "code_block" else dedent(text)).rstrip()

    def _indent(self, node: SyntaxTreeNode) -> int:
        line = self._lines_of(node)[0]
        return len(line) - len(line.lstrip())


def _is_list(node: SyntaxTreeNode | None) -> bool:
    return node is not None and node.type in ("bullet_list", "ordered_list")
