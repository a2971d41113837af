"""Agents' Markdown and code as HTML in which nothing but our own tags is markup."""

import threading
from collections.abc import Sequence
from functools import cache, lru_cache
from html import escape
from itertools import zip_longest
from typing import TYPE_CHECKING, Any

from kanban.core.text import clip

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from pygments.lexer import Lexer

MAX_MARKDOWN = 60_000
MAX_HIGHLIGHTED = 100_000  # lexers are slow, and some are quadratic on long lines
MAX_HIGHLIGHTED_LINE = 1_000

Token = tuple[str | None, str]  # a CSS class, and text

# Pygments builds a lexer's rules on first use, and another thread would see them half built.
_BUILDING = threading.Lock()

_CLASSES = {
    "Token.Comment": "comment",
    "Token.Keyword": "keyword",
    "Token.Operator.Word": "keyword",
    "Token.Literal.String": "string",
    "Token.Literal.Number": "number",
    "Token.Name.Function": "name",
    "Token.Name.Class": "name",
    "Token.Name.Tag": "name",
    "Token.Name.Decorator": "name",
    "Token.Name.Builtin": "number",
    "Token.Generic.Heading": "name",
    "Token.Generic.Subheading": "name",
}


def markdown(text: str) -> str:
    return str(_parser().render(clip(text, MAX_MARKDOWN)))


def highlight(
    lines: Sequence[str], lexer: "Lexer | None", marks: Sequence[Sequence[range]] = ()
) -> list[str]:
    """The HTML of each line. `marks` has the columns to mark in each, in order."""
    pairs = zip_longest(_tokens(lines, lexer), marks, fillvalue=())
    return [_html(tokens, columns) for tokens, columns in pairs]


def _tokens(lines: Sequence[str], lexer: "Lexer | None") -> list[list[Token]]:
    text = "\n".join(lines)
    longest = max(map(len, lines), default=0)
    if not lexer or len(text) > MAX_HIGHLIGHTED or longest > MAX_HIGHLIGHTED_LINE:
        return [[(None, line)] for line in lines]
    found: list[list[Token]] = [[]]
    for _, token, value in lexer.get_tokens_unprocessed(f"{text}\n"):
        for number, part in enumerate(value.split("\n")):
            if number:
                found.append([])
            found[-1].append((_class_of(token), part))
    # A lexer that loses or adds a line must not put code beside the wrong number.
    return found[:-1] if len(found) == len(lines) + 1 else _tokens(lines, None)


def _html(tokens: Sequence[Token], marks: Sequence[range]) -> str:
    edges = [edge for each in marks for edge in (each.start, each.stop)]
    pieces, column = [""], 0  # every second piece is marked
    for name, text in tokens:
        while edges and (room := edges[0] - column) <= len(text):
            pieces[-1] += _span(name, text[:room])
            pieces.append("")
            text, column = text[room:], edges.pop(0)
        pieces[-1] += _span(name, text)
        column += len(text)
    return "".join(f"<mark>{html}</mark>" if n % 2 else html for n, html in enumerate(pieces))


def _span(name: str | None, text: str) -> str:
    return f'<span class="{name}">{escape(text)}</span>' if name and text else escape(text)


@lru_cache(maxsize=256)
def lexer_for(filename: str = "", language: str = "") -> "Lexer | None":
    from pygments import lexers, util

    try:
        with _BUILDING:
            if language:
                return lexers.get_lexer_by_name(language)
            return lexers.get_lexer_for_filename(filename)
    except util.ClassNotFound:
        return None


@cache
def _class_of(token: Any) -> str | None:
    return next((name for prefix, name in _CLASSES.items() if str(token).startswith(prefix)), None)


@cache
def _parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt

    def code(text: str, language: str, attributes: str) -> str:
        return "\n".join(highlight(text.rstrip("\n").split("\n"), lexer_for(language=language)))

    def link(renderer: Any, tokens: Any, index: int, options: Any, env: Any) -> Any:
        # Any other target, such as a file's path, would lead into the page or its API.
        if not str(tokens[index].attrs["href"]).startswith(("http://", "https://")):
            return "<a>"
        tokens[index].attrs |= {"target": "_blank", "rel": "noopener noreferrer"}
        return renderer.renderToken(tokens, index, options, env)

    parser = MarkdownIt("js-default", {"html": False, "highlight": code}).disable("image")
    parser.add_render_rule("link_open", link)
    for cell in ("th", "td"):  # their alignment is an inline style, which the page forbids
        parser.add_render_rule(f"{cell}_open", lambda *_, cell=cell: f"<{cell}>")
    parser.render("a")  # builds its rules, before other threads can see them half built
    return parser
