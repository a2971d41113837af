"""Whether a run is one that a search asks for."""

from pathlib import PurePath

from kanban import locales
from kanban.core.model.settings import MAX_TASK_TEXT
from kanban.core.text import id_ending
from kanban.store.index import PREFIX, Index, Row
from kanban.system import files


def matches(index: Index, row: Row, words: list[str]) -> bool:
    """Each lower-case word must name it, or be in its label, folder, workflow, status or job."""
    states = locales.in_every_language(f"state.{row.conclusion}")
    shown = [row.label, PurePath(row.workspace).name, row.workflow, row.conclusion, *states]
    text = " ".join(shown).casefold()
    missing = [word for word in words if word not in text and not _names(word, row)]
    if not missing:
        return True
    job = files.head(index.directory(row.id).task_text, MAX_TASK_TEXT).casefold()
    return all(word in job for word in missing)


def _names(word: str, row: Row) -> bool:
    """Match ids and paths only if the word looks like one. Otherwise any number would match."""
    if word.startswith(PREFIX):
        return row.id.casefold().startswith(word)
    return word == id_ending(row.id) or ("/" in word and word in row.workspace.casefold())
