"""The routes that show what an attempt did. Their cost does not grow with its logs."""

import os
import shlex
import stat
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Annotated

from msgspec import Meta
from msgspec.structs import replace
from starlette.responses import Response, StreamingResponse

from kanban.agents import AGENTS
from kanban.agents.protocol import Activity
from kanban.core import commands
from kanban.core.errors import BadInput
from kanban.core.model.record import Record
from kanban.core.model.run import Run
from kanban.core.model.task import Task
from kanban.core.text import clip, storable
from kanban.engine.prompts import workers
from kanban.locales import english
from kanban.server import markup
from kanban.store import journal
from kanban.store.layout import RunDir
from kanban.views import task_reports
from kanban.views.logs import Log, is_shown

PAGE_LINES = 150
PAGE_BYTES = 2**20
SHOWN_OUTPUT = 12_000
MOST_FILES = 500
INTERNAL = ("spec.json", "observation.json", "keeper.jsonl", "schema.json", "stop")

Offset = Annotated[int, Meta(ge=0, le=2**60)]


class AttemptQuery(Record):
    attempt: int | None = None  # the latest


class FileQuery(AttemptQuery):
    name: str = "last_message.md"
    tail: Offset = 0  # only that many bytes from the end


class ActivityQuery(AttemptQuery):
    """With neither offset, the last page."""

    after: Offset | None = None
    before: Offset | None = None


class Item(Record):
    kind: str
    id: str
    state: str
    text: str
    html: str | None  # for a message: its Markdown, with all else escaped
    output: str
    is_cut: bool  # `output` is only the end of it


class ActivityPage(Record):
    items: list[Item]
    start: int
    end: int
    has_later: bool


class File(Record):
    name: str
    size: int


class Details(Record):
    brief_html: str
    files: list[File]
    reopen_command: str | None
    summary: str = ""  # the attempt's, in full
    summary_html: str = ""
    commands: tuple[str, ...] = ()  # a check's, or a request for permission. Never Markdown


def task_text(directory: RunDir) -> Response:
    """The job, as it was submitted."""
    return _serve(directory, directory.task_text)


def details(directory: RunDir, task_id: str, query: AttemptQuery) -> Details:
    """What a task is to do, and an attempt's files."""
    run = journal.load(directory)
    task = _find_task(run, task_id, query)
    brief = workers.brief(directory, run, task) if task.kind == "work" else english(task.asks)
    is_request = task.kind == "permit"
    brief_html = "" if is_request else markup.markdown(brief)
    verbatim = (task.note,) if is_request else task.commands
    if not task.attempts:
        return Details(brief_html, [], None, commands=verbatim)
    attempt = commands.find_attempt(task, query.attempt)
    found = _files(directory, task, attempt.number)
    first_events = islice(Log(directory, task, attempt).read(), 5)
    thread = next((each.text for each in first_events if each.kind == "thread"), "")
    reopen = shlex.join(AGENTS[attempt.agent].reopen(thread)) if attempt.agent and thread else None
    summary = clip(task_reports.of_attempt(directory, run, task, attempt), 100_000)
    summary_html = markup.markdown(summary) if task.kind in ("plan", "work", "judge") else ""
    return Details(brief_html, found, reopen, summary, summary_html, verbatim)


def activity(directory: RunDir, task_id: str, query: ActivityQuery) -> ActivityPage:
    """A page of what the agent did. `start` and `end` are the offsets for the next request."""
    task = _find_task(journal.load(directory), task_id, query)
    log = Log(directory, task, commands.find_attempt(task, query.attempt))
    if query.after is None:
        log.skip_to_last(PAGE_LINES, query.before, reach=PAGE_BYTES)
    else:
        log.offset = query.after
    start = log.offset
    until = start + (4 * PAGE_BYTES if query.after is None else PAGE_BYTES // 8)
    if query.before is not None:
        until = min(until, query.before)
    items = [_item(each) for each in log.read(until) if is_shown(each)]
    if start and not items and query.after is None and query.before is None:
        earlier = activity(directory, task_id, replace(query, before=start))  # after a long line
        items, start = earlier.items, earlier.start
    return ActivityPage(items, start, log.offset, log.offset >= until and query.before is None)


def file(directory: RunDir, task_id: str, query: FileQuery) -> Response:
    """One of an attempt's files, `outputs/NAME`, or `events.pretty`, as plain text."""
    task = _find_task(journal.load(directory), task_id, query)
    attempt = commands.find_attempt(task, query.attempt)
    if query.name == "events.pretty":
        return StreamingResponse(_pretty(Log(directory, task, attempt)), media_type="text/plain")
    folder, name = directory.attempt(task, attempt.number), query.name
    if name.startswith("outputs/"):
        folder, name = directory.outputs(task), name.removeprefix("outputs/")
    if name.startswith("/") or ".." in name.split("/"):
        raise BadInput("bad_request.file_name", name=name)
    return _serve(directory, folder / name, query.tail)


def _find_task(run: Run, task_id: str, query: AttemptQuery) -> Task:
    """`judge` and `planner` mean the latest such task, unless the first one has that attempt."""
    task = run.tasks.get(task_id)
    if task and any(attempt.number == query.attempt for attempt in task.attempts):
        return task
    return commands.find_task(run, task_id)


def _files(directory: RunDir, task: Task, number: int) -> list[File]:
    folder, outputs = directory.attempt(task, number), directory.outputs(task)
    own = [*sorted(folder.glob("[!.]*")), *islice((folder / "artifacts").rglob("*"), MOST_FILES)]
    paths = {str(path.relative_to(folder)): path for path in own}
    for path in islice(outputs.rglob("*"), MOST_FILES):
        paths[f"outputs/{path.relative_to(outputs)}"] = path
    return [
        File(storable(name), path.stat().st_size)
        for name, path in paths.items()
        if name not in INTERNAL and path.is_file() and directory.contains(path)
    ]


def _item(each: Activity) -> Item:
    is_cut = len(each.output) > SHOWN_OUTPUT
    output = "…" + each.output[-SHOWN_OUTPUT:] if is_cut else each.output
    html = markup.markdown(each.text) if each.kind in ("message", "reasoning") else None
    text = each.text if each.kind == "command" else clip(each.text, 4000)
    return Item(each.kind, each.id, each.state, "" if html else text, html, output, is_cut)


def _pretty(log: Log) -> Iterator[str]:
    lines = log.lines()
    while chunk := "".join(f"{text}\n" for _, text in islice(lines, 500)):
        yield chunk


def _serve(directory: RunDir, path: Path, tail: int = 0) -> Response:
    """Check the file after opening it, as a worker can replace it with a link at any time."""
    missing = BadInput("file_not_found", file=path.name)
    try:
        opened = open(path, "rb", opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK))  # noqa: SIM115
    except OSError:
        raise missing from None
    found, real = os.fstat(opened.fileno()), path.resolve()
    is_inside = real.is_relative_to(directory.path.resolve())
    if not (is_inside and os.path.samestat(found, real.lstat()) and stat.S_ISREG(found.st_mode)):
        opened.close()
        raise missing

    def chunks() -> Iterator[bytes]:
        with opened:
            opened.seek(max(found.st_size - tail, 0) if tail else 0)
            while chunk := opened.read(max(min(2**18, found.st_size - opened.tell()), 0)):
                yield chunk

    return StreamingResponse(chunks(), media_type="text/plain")
