"""The routes that show a run's changes, a page at a time."""

import re
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from itertools import groupby, islice
from typing import Annotated, Literal

from msgspec import Meta

from kanban.core.errors import BadInput, Refused
from kanban.core.messages import Message
from kanban.core.model.run import Record
from kanban.core.text import clip
from kanban.locales import english
from kanban.server import markup
from kanban.store import journal
from kanban.store.layout import RunDir
from kanban.views import diffs
from kanban.workspace.repository import FileStat

FILES_PER_PAGE = 200
LINES_PER_PAGE = 1_000
LONGEST_LINE = 2_000

Offset = Annotated[int, Meta(ge=0, le=10**9)]
Kind = Literal["note", "hunk", "same", "added", "removed"]


class DiffQuery(Record, kw_only=True):
    task: str | None = None
    attempt: int | None = None  # of the task
    live: bool = False  # with what agents are still editing. `commit` is then a tree's id
    commit: Annotated[str, Meta(pattern="^[0-9a-f]{40,64}$")] | None = None  # of an earlier answer
    offset: Offset = 0


class FileDiffQuery(DiffQuery):
    path: str
    renamed_from: str | None = None


class Changes(Record):
    commit: str
    total: int
    added: int
    removed: int
    files: list[FileStat]
    working: list[str]  # the tasks whose unfinished edits it includes
    note: str  # about those, and about edits that it lacks
    wording: Message  # of `note`


class Line(Record):
    kind: Kind
    text: str
    old: int | None = None
    new: int | None = None
    html: str = ""


class FileDiff(Record):
    lines: list[Line]
    has_more: bool


def diff(directory: RunDir, query: DiffQuery) -> Changes:
    """The files that the run, or one task, changed."""
    with _opened(directory, query) as found:
        stats = found.repository.stat(found.old, found.new)
    added, removed = sum(s.added or 0 for s in stats), sum(s.removed or 0 for s in stats)
    page, note = stats[query.offset :][:FILES_PER_PAGE], found.note
    return Changes(found.new, len(stats), added, removed, page, found.working, english(note), note)


def file_diff(directory: RunDir, query: FileDiffQuery) -> FileDiff:
    """One file's changed lines, numbered and highlighted."""
    paths = [query.path, *filter(None, [query.renamed_from])]
    if any(path.startswith("/") or {"", ".", ".."} & set(path.split("/")) for path in paths):
        raise BadInput("bad_request.repository_path", path=query.path)
    with (
        _opened(directory, query) as found,
        closing(found.repository.diff(found.old, found.new, paths)) as patch,
    ):
        lines = list(islice(_parse(patch), query.offset, query.offset + LINES_PER_PAGE + 1))
    lexer = markup.lexer_for(query.path.rpartition("/")[2])
    for is_code, group in groupby(lines, lambda line: line.kind not in ("note", "hunk")):
        hunk = list(group)
        for other_side in ("added", "removed"):  # each side is code; the two mixed are not
            side = [line for line in hunk if line.kind != other_side]
            rendered = markup.highlight([line.text for line in side], lexer if is_code else None)
            for line, html in zip(side, rendered, strict=True):
                line.html = html
    return FileDiff(lines[:LINES_PER_PAGE], len(lines) > LINES_PER_PAGE)


@contextmanager
def _opened(directory: RunDir, query: DiffQuery) -> Iterator[diffs.Diff]:
    """With `commit`, the pages of one diff stay together although the run moves on.

    Nothing is kept of a live diff, so there it only detects a change.
    """
    run = journal.load(directory)
    with diffs.opened(directory, run, query.task, query.attempt, query.live) as found:
        if query.commit and query.commit != found.new:
            known = {task.result.commit for task in run.tasks.values() if task.result}
            known |= {ending.edits for task in run.tasks.values() for ending in task.endings}
            if query.commit not in known:
                raise Refused("changed.diff")
            found.old, found.new = f"{query.commit}^" if query.task else found.old, query.commit
        yield found


def _parse(patch: Iterable[bytes]) -> Iterator[Line]:
    old = new = 0
    in_hunk, is_whole = False, True
    for raw in patch:
        was_whole, is_whole = is_whole, raw.endswith(b"\n")
        if not was_whole:
            continue  # the rest of a very long line
        text = clip(raw[: 4 * LONGEST_LINE].decode(errors="replace").rstrip("\r\n"), LONGEST_LINE)
        if hunk := re.match(r"@@ -(\d+)\S* \+(\d+)", text):
            old, new, in_hunk = int(hunk[1]), int(hunk[2]), True
            yield Line("hunk", text)
        elif in_hunk and text[:1] in ("+", "-", " ", ""):
            in_old, in_new = text[:1] != "+", text[:1] != "-"
            kind: Kind = "same" if in_old and in_new else "added" if in_new else "removed"
            yield Line(kind, text[1:], old if in_old else None, new if in_new else None)
            old, new = old + in_old, new + in_new
        elif text.startswith("diff "):
            in_hunk = False
        elif re.match(r"\\|Binary|(old|new) mode|(new|deleted) file mode", text):
            yield Line("note", text)
