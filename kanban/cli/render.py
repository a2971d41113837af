"""Text for people. Whatever came from an agent or a user goes through `wrapped`."""

import sys
from collections.abc import Iterable, Sequence

from rich.console import Console, RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from kanban.cli.output import printable
from kanban.core.text import clip
from kanban.locales import status_word

MOST_ROWS = 30
IS_TERMINAL = sys.stdout.isatty()

console = Console(highlight=False, markup=False, emoji=False, width=None if IS_TERMINAL else 400)

_STATES = {
    ("✓", "green"): "completed passed approved revised ok healthy survived chosen",
    ("✗", "red"): "failed unknown rejected load_failed dropped plan_failed"
    " batch_blocked judge_failed",
    ("!", "yellow"): "waiting planned partial blocked stalled warning parked probing"
    " unproved excused paused",
    ("●", "cyan"): "created planning running batches_completed judging",
    ("■", "yellow"): "stopped",
    ("-", "dim"): "skipped",
}
_MARKS = {state: mark for mark, states in _STATES.items() for state in states.split()}


def wrapped(value: str, style: str = "") -> Text:
    return Text(printable(value), style=style)


def one_line(value: str, style: str = "") -> Text:
    """One line in a table, cut at the edge of a terminal."""
    return Text(" ".join(printable(value).split()), style=style, no_wrap=True, overflow="ellipsis")


def excerpt(value: str, limit: int) -> str:
    """The start of a text, without its line breaks."""
    return clip(" ".join(value.split()), limit)


def echo(value: str = "", style: str = "") -> None:
    console.print(wrapped(value, style), soft_wrap=True)


def paragraph(value: str, style: str = "", indent: int = 0) -> None:
    """A terminal gets it broken between words. Use `echo` for a command, so it can be copied."""
    if IS_TERMINAL:
        console.print(Padding.indent(wrapped(value, style), indent))
    else:
        echo(" " * indent + value)


def show(renderable: RenderableType) -> None:
    if IS_TERMINAL:
        console.print(renderable)
    else:
        print(plain(renderable), end="")


def plain(renderable: RenderableType) -> str:
    lines = console.render_lines(renderable, pad=False)
    return "".join("".join(part.text for part in line).rstrip() + "\n" for line in lines)


def state(word: str, label: str | None = None) -> Text:
    mark, style = _MARKS.get(word, ("·", "dim"))
    label = status_word(word) if label is None else label
    return Text(f"{mark} {label}" if label else mark, style=style)


def grid(*columns: str) -> Table:
    """The last column takes the room that is left. A name that ends in `>` is right-aligned."""
    table = Table(
        box=None, show_header=any(columns), header_style="dim", pad_edge=False, expand=IS_TERMINAL
    )
    for name in columns[:-1]:
        table.add_column(name.rstrip(">"), justify="right" if ">" in name else "left", no_wrap=True)
    table.add_column(columns[-1], ratio=1, overflow="fold")
    return table


def pairs(rows: Iterable[tuple[RenderableType, RenderableType]]) -> Table:
    """Two columns with no heading, such as marks and what they are about."""
    drawn = grid("", "")
    for row in rows:
        drawn.add_row(*row)
    return drawn


def table(columns: Sequence[str], rows: Sequence[Sequence[str | Text]]) -> None:
    drawn = grid(*columns)
    for row in rows:
        drawn.add_row(*(cell if isinstance(cell, Text) else wrapped(cell) for cell in row))
    show(drawn)
