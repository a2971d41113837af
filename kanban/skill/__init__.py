"""What teaches an agent to use kanban."""

from pathlib import Path
from string import Template


def guide() -> str:
    return Path(__file__).with_name("guide.md").read_text(encoding="utf-8")


def skill() -> str:
    text = Path(__file__).with_name("SKILL.md").read_text(encoding="utf-8")
    return Template(text).substitute(guide=guide().rstrip())
