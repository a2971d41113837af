"""The routes that show a run's changes, a page at a time."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import islice
from typing import Annotated

from msgspec import Meta
from msgspec.structs import asdict

from kanban.core.errors import BadInput, Refused
from kanban.core.messages import Message
from kanban.core.model.record import Record
from kanban.core.model.run import Run
from kanban.core.text import storable
from kanban.locales import english
from kanban.server import markup, patches
from kanban.server.patches import Gap, Line
from kanban.store import journal
from kanban.store.layout import RunDir
from kanban.views import annotations, diffs
from kanban.workspace.repository import FileStat

FILES_PER_PAGE = 200
LINES_PER_PAGE = 1_000

Offset = Annotated[int, Meta(ge=0, le=10**9)]
Commit = Annotated[str, Meta(pattern="^[0-9a-f]{40,64}$")]


class DiffQuery(Record, kw_only=True):
    task: str | None = None
    attempt: int | None = None  # of the task
    live: bool = False  # with what agents are still editing. `commit` is then a tree's id
    commit: Commit | None = None  # of an earlier answer
    since: Commit | None = None  # an earlier commit of the run: only what the run changed after it
    offset: Offset = 0


class ChangesQuery(DiffQuery):
    limit: Offset = FILES_PER_PAGE


class FileDiffQuery(DiffQuery):
    path: str
    renamed_from: str | None = None


class ContextQuery(DiffQuery):
    path: str
    limit: Annotated[int, Meta(ge=1, le=LINES_PER_PAGE)] = LINES_PER_PAGE


class ChangedFile(FileStat, kw_only=True):
    version: str  # it changes when the file's new content or mode does


class Changes(Record):
    commit: str
    total: int
    added: int
    removed: int
    files: list[ChangedFile]
    working: list[str]  # the tasks whose unfinished edits it includes
    note: str  # about unfinished edits, and edits that it lacks
    wording: Message  # of `note`


class Page(Record):
    """Of a file's diff."""

    offset: int
    count: int
    old: int  # the last line numbers on this page or before it
    new: int


class Outline(Record):
    pages: list[Page]
    rest: Gap  # after the last hunk. It may have no lines


class FileDiff(Record):
    lines: list[Line]
    has_more: bool
    outline: Outline | None  # with the first page


class Context(Record):
    lines: list[Line]  # with only their new numbers


class Annotations(Record):
    commit: str | None  # whose lines they are on
    annotations: list[annotations.Annotation]


def diff(directory: RunDir, query: ChangesQuery) -> Changes:
    """The files that the run, or one task, changed."""
    with _opened(directory, query) as found:
        stats = found.repository.stat(found.old, found.new)
        changes = found.repository.git.changes(found.old, found.new)
    versions = {storable(each.path): f"{each.modes[1]}-{each.object[:12]}" for each in changes}
    page = stats[query.offset :][: query.limit]
    return Changes(
        commit=found.new,
        total=len(stats),
        added=sum(each.added or 0 for each in stats),
        removed=sum(each.removed or 0 for each in stats),
        files=[ChangedFile(**asdict(each), version=versions[each.path]) for each in page],
        working=found.working,
        note=english(found.note),
        wording=found.note,
    )


def file_diff(directory: RunDir, query: FileDiffQuery) -> FileDiff:
    """One file's changed lines, numbered and highlighted."""
    paths = [_checked(path) for path in (query.path, query.renamed_from) if path]
    with (
        _opened(directory, query) as found,
        closing(found.repository.diff(found.old, found.new, paths)) as patch,
    ):
        rest = islice(patches.parse(patch), query.offset, None)
        lines = list(islice(rest, LINES_PER_PAGE))
        outline = None if query.offset else _outline(found, query.path, lines, rest)
        has_more = len(outline.pages) > 1 if outline else next(rest, None) is not None
        _highlight(found, lines, query.path, query.renamed_from)
    return FileDiff(lines, has_more, outline)


def diff_context(directory: RunDir, query: ContextQuery) -> Context:
    """Lines of a file as it is after the changes, such as those between two hunks."""
    path = _checked(query.path)
    with _opened(directory, query) as found, _whole(found, found.new, path) as patch:
        numbered = (line for line in patch if line.new)
        page = islice(numbered, query.offset, query.offset + query.limit)
        lines = [Line("same", line.text, new=line.new) for line in page]
        _highlight(found, lines, path)
    return Context(lines)


def diff_annotations(directory: RunDir) -> Annotations:
    """The judges' findings, and the tests that the proof names, with their files and lines."""
    run = journal.load(directory)
    return Annotations(run.tip, annotations.of(directory, run))


@contextmanager
def _opened(directory: RunDir, query: DiffQuery) -> Iterator[diffs.Diff]:
    """With `commit`, every page comes from the same diff, even if the run has moved on.

    A live diff is not stored, so a request for an outdated one is refused.
    """
    if query.since and (query.task or query.live):
        raise BadInput("bad_request.since")
    run = journal.load(directory)
    with diffs.opened(directory, run, query.task, query.attempt, query.live) as found:
        if query.commit and query.commit != found.new:
            found.old, found.new = _start_of(directory, run, query.commit, query.task), query.commit
        with diffs.since(directory, found, query.since) as narrowed:
            yield narrowed


def _start_of(directory: RunDir, run: Run, commit: str, task_id: str | None) -> str:
    if not task_id:
        return diffs.base_of(directory, commit)
    known = {task.result.commit for task in run.tasks.values() if task.result}
    known |= {ending.edits for task in run.tasks.values() for ending in task.endings}
    if commit not in known:
        raise Refused("changed.diff")
    return f"{commit}^"


def _checked(path: str) -> str:
    if {"", ".", ".."} & set(path.split("/")):
        raise BadInput("bad_request.repository_path", path=path)
    return path


@contextmanager
def _whole(found: diffs.Diff, commit: str, path: str) -> Iterator[Iterator[Line]]:
    """A file, as the patch that would add it."""
    repository = found.repository
    with closing(repository.diff(repository.git.empty_tree(), commit, [path])) as patch:
        yield patches.parse(patch)


def _highlight(
    found: diffs.Diff, lines: list[Line], path: str, old_path: str | None = None
) -> None:
    def whole(side: patches.Side) -> list[Line] | None:
        where = (found.new, path) if side == "new" else (found.old, old_path or path)
        code, size = [], 0
        with _whole(found, *where) as patch:
            for line in (each for each in patch if each.new):
                size += len(line.text) + 1
                if size > markup.MAX_HIGHLIGHTED or len(line.text) > markup.MAX_HIGHLIGHTED_LINE:
                    return None
                code.append(Line("same", line.text))
        return code

    patches.highlight(lines, path, whole)


def _outline(found: diffs.Diff, path: str, lines: list[Line], rest: Iterator[Line]) -> Outline:
    pages: list[Page] = []
    old = new = 0
    while lines:
        old = max(old, *(line.old or 0 for line in lines))
        new = max(new, *(line.new or 0 for line in lines))
        if gap := lines[-1].gap:  # the page ends with a hunk's header
            new = gap.new + gap.count - 1
        pages.append(Page(len(pages) * LINES_PER_PAGE, len(lines), old, new))
        lines = list(islice(rest, LINES_PER_PAGE))
    is_all_shown = bool(old) != bool(new)  # it was added or deleted
    length = new if is_all_shown else _length(found, path)
    return Outline(pages, Gap(old + 1, new + 1, max(length - new, 0)))


def _length(found: diffs.Diff, path: str) -> int:
    with _whole(found, found.new, path) as patch:
        header = next((line.text for line in patch if line.kind == "hunk"), None)
    return int(header.split()[2].partition(",")[2] or 1) if header else 0  # @@ -0,0 +1,N @@
