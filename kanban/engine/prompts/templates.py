"""The Markdown templates in this folder. A variable that is not given is an error."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path
from string import Template

from kanban.core.text import clip

SECTION_CAP = 40_000  # characters, for any one section that is not the job or the task


@cache
def template(name: str) -> str:
    return (Path(__file__).parent / f"{name}.md").read_text(encoding="utf-8")


def fill(name: str, /, **values: object) -> str:
    return Template(template(name)).substitute(values)


def section(title: str, items: Sequence[str], indent: str = "") -> str:
    """A list under its title, or nothing if the list is empty."""
    lines = "".join(f"\n{indent}- {item}" for item in items)
    return f"{title}{clip(lines, SECTION_CAP)}\n" if items else ""


def joined(*parts: str) -> str:
    """Those that are not empty, with a blank line between them."""
    return "\n".join(part.strip("\n") + "\n" for part in parts if part)
