"""A role's folder: its instructions and skills."""

import re
import shutil
from pathlib import Path

from kanban.config import tables
from kanban.core.errors import BadInput
from kanban.core.messages import say
from kanban.core.text import checked_text, headline
from kanban.system import files

TEXTS = ("SOUL.md", "PROFILE.md", "AGENTS.md")  # in the order in which the prompt has them
MAX_TEXT = 40_000
MAX_FILES = 2_000
MAX_BYTES = 20 * 2**20


def find(parents: list[Path]) -> dict[str, Path]:
    """By name. A role in a later `.kanban` replaces one in an earlier."""
    folders = (each for parent in parents for each in sorted(parent.glob("roles/[!.]*/")))
    found = {tables.checked_name(f.name, f.parent): f for f in folders if f.is_dir()}
    for folder in found.values():
        if not (folder / "AGENTS.md").is_file():
            raise BadInput("bad_role.no_file", folder=folder)
    return found


def describe(folder: Path) -> str:
    text = _read(folder / "PROFILE.md") or _read(folder / "AGENTS.md")
    preamble = r"(?ms)\A---\n.*?^---$|^<!--.*?-->|^#[^\n]*\n"  # front matter, comments, headings
    return headline(re.sub(preamble, "", text).strip() or text, 200)


def instructions(folder: Path) -> str:
    return "\n\n".join(filter(None, (_read(folder / name) for name in TEXTS)))


def skills(folder: Path) -> list[str]:
    """One line for each skill: its name, its purpose and its file."""
    found = []
    for path in sorted(folder.glob("skills/*/SKILL.md")):
        text = files.head(path, 4000)
        purpose = re.search(r"(?m)^description:(.*\w.*)", text)
        summary = headline(purpose[1] if purpose else text, 300)
        found.append(f"{path.parent.name}: {summary} ({path})")
    return found


def check(folder: Path, inside: Path | None) -> None:
    """A project's role goes into prompts unseen, so it may not link to a file outside `inside`."""
    size = 0
    for number, path in enumerate([folder, *folder.rglob("*")]):
        if inside and not path.resolve().is_relative_to(inside):
            raise BadInput("bad_role.link", path=path)
        size += path.stat().st_size if path.is_file() else 0
        if number > MAX_FILES or size > MAX_BYTES:
            raise BadInput(
                "bad_role.too_large", folder=folder, files=MAX_FILES, size=MAX_BYTES >> 20
            )
    instructions(folder)


def freeze(folder: Path, target: Path) -> None:
    shutil.copytree(
        folder, target, ignore=shutil.ignore_patterns(".git"), ignore_dangling_symlinks=True
    )


def _read(path: Path) -> str:
    if not path.is_file():
        return ""
    text = files.read_user_file(path, say("subject.role_file"), 4 * MAX_TEXT)
    return checked_text(text, str(path), MAX_TEXT)
