"""Finding runs without opening them all.

The index is a cache in `.index/`, valid until the runs directory's modification time changes.
That happens when a run is added or removed, by hand too, or when an inactive run is changed.
Reading the cache needs none of the core, so only the functions that open a run import it.
"""

import os
import re
import threading
import time
from collections import Counter
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from kanban.core.errors import BadInput, KanbanError
from kanban.core.messages import Message, first_few
from kanban.core.text import id_ending
from kanban.locales import english
from kanban.store.layout import RunDir
from kanban.system import files

if TYPE_CHECKING:
    from kanban.core.model.run import Run

PREFIX = "run_"
WHOLE_ID = r"run_\d{8}T\d{6}Z_[\w-]+"


class Row(msgspec.Struct, array_like=True, gc=False):
    """For an active run, only the fields that never change are reliable."""

    id: str
    changed: int  # the directory's ctime when it was read
    created: float
    ended: float
    active: bool
    archived: bool = False
    workspace: str = ""
    label: str = ""
    workflow: str = ""
    git_dir: str = ""  # with `branch`: the user's, on which the run's standing depends
    branch: str = ""
    conclusion: str = ""
    idempotency_key: str = ""
    serves_another: bool = False  # a child, a candidate, or the proof of a landing
    is_candidate: bool = False


class Page(msgspec.Struct):
    stamp: int
    rows: list[Row]
    shared_endings: list[str]  # those that more than one run has, among all runs


class Index:
    def __init__(self, runs_dir: Path) -> None:
        self.runs_dir = runs_dir
        self._cache = runs_dir / ".index"
        self._pages: dict[str, Page] = {}
        self._one_at_a_time = threading.Lock()  # a server's requests share one scan

    def directory(self, run_id: str) -> RunDir:
        return RunDir(self.runs_dir / run_id)

    def all(self) -> list[Row]:
        """Newest first."""
        return self._rows("all")

    def maybe_active(self) -> list[Row]:
        """Every active run, and some that have ended since the last scan."""
        return self._rows("active")

    def find(self, part: str | None) -> RunDir:
        """The run whose id is `part`, ends in it or else contains it; with none, the latest."""
        if part is None:
            if latest := self._rows("latest"):
                return self.directory(latest[0].id)
            raise BadInput("run_not_found.none_yet", runs_dir=self.runs_dir)
        if part.startswith(PREFIX) and "/" not in part and os.path.isdir(self.runs_dir / part):
            return self.directory(part)
        wanted = part.strip().casefold()
        matches = [row.id for row in self.all() if wanted and wanted in row.id.casefold()]
        matches = [each for each in matches if id_ending(each) == wanted] or matches
        if not matches:
            raise BadInput("run_not_found", part=part)
        if matches[1:]:
            raise BadInput("ambiguous_run", n=len(matches), part=part, names=first_few(matches, 4))
        return self.directory(matches[0])

    def latest_at(self, place: Path) -> RunDir:
        """The latest run of the project that `place` is in, or else the latest of all."""
        for page in ("latest", "all"):
            for row in self._rows(page):
                if f"{place}/".startswith(f"{row.workspace}/") and not row.serves_another:
                    return self.directory(row.id)
        return self.find(None)

    def shared_endings(self) -> list[str]:
        return self._page("latest").shared_endings

    def _rows(self, name: str) -> list[Row]:
        return self._page(name).rows

    def _page(self, name: str) -> Page:
        try:
            stamp = self.runs_dir.stat().st_mtime_ns
        except FileNotFoundError:
            return Page(0, [], [])
        with self._one_at_a_time:
            page = self._pages[name] = self._pages.get(name) or self._read(name)
            return page if page.stamp == stamp else self._scan()[name]

    def _read(self, name: str) -> Page:
        with suppress(OSError, msgspec.DecodeError, UnicodeError):
            return msgspec.msgpack.decode((self._cache / name).read_bytes(), type=Page)
        return Page(0, [], [])

    def _scan(self) -> dict[str, Page]:
        with suppress(OSError):
            if not self._cache.is_dir():
                files.make_ignored_folder(self._cache)
        began, stamp = time.time_ns(), self.runs_dir.stat().st_mtime_ns
        known = {row.id: row for row in (self._pages.get("all") or self._read("all")).rows}
        rows = []
        with os.scandir(self.runs_dir) as entries:
            for entry in entries:
                with suppress(FileNotFoundError):
                    if entry.name.startswith(PREFIX) and entry.is_dir():
                        row, changed = known.get(entry.name), entry.stat().st_ctime_ns
                        if row is None or row.active or row.changed != changed:
                            row = self._row(entry.name, settled(changed, began))
                        rows.append(row)
        rows.sort(key=lambda row: row.created, reverse=True)
        stamp = settled(stamp, began)
        endings = Counter(id_ending(row.id) for row in rows)
        shared = [ending for ending, number in endings.items() if number > 1]
        self._pages = {
            "all": Page(stamp, rows, shared),
            "active": Page(stamp, [row for row in rows if row.active], shared),
            "latest": Page(stamp, [row for row in rows if not row.serves_another][:1], shared),
        }
        with suppress(OSError):  # a read-only runs directory is only slower
            for name, page in self._pages.items():
                files.write(self._cache / name, msgspec.msgpack.encode(page))
        return self._pages

    def _row(self, run_id: str, changed: int) -> Row:
        from kanban.store import journal

        try:
            run = journal.load(self.directory(run_id))
        except journal.LoadFailed:
            created = created_by_name(run_id).timestamp()
            return Row(run_id, changed, created, ended=created, active=True)
        return row_of(run_id, run, changed)


def row_of(run_id: str, run: "Run", changed: int = 0) -> Row:
    from kanban.core import status

    row = Row(
        id=run_id,
        changed=changed,
        created=run.created_at.timestamp(),
        ended=status.ended_at(run).timestamp(),
        active=status.is_active(run),
        archived=run.archived,
        workspace=run.workspace_path,
        label=run.label,
        workflow=run.workflow.name if run.workflow else "",
        conclusion=status.conclusion(run),
        idempotency_key=run.submission.key if run.submission else "",
        serves_another=bool(run.parent or run.stack),
        is_candidate=run.is_candidate,
    )
    if run.source:
        row.git_dir, row.branch = run.source.git_dir or "", run.source.branch or ""
    return row


def short_id(directory: RunDir) -> str:
    """What to type for the run: the end of its id, unless another's ends in the same way."""
    runs_dir, ending = directory.path.parent, id_ending(directory.id)
    with suppress(OSError):
        if ending not in _shared_endings(runs_dir, runs_dir.stat().st_mtime_ns):
            return ending
    return directory.id


@lru_cache(maxsize=1)
def _shared_endings(runs_dir: Path, stamp: int) -> list[str]:
    return Index(runs_dir).shared_endings()


def shorten_ids(error: BaseException, runs_dir: Path) -> None:
    """If the error suggests a command, make it name runs by their short ids."""

    def shortened(message: Message) -> Message:
        params = dict(message.params)
        for name, value in params.items():
            if isinstance(value, Message):
                params[name] = shortened(value)
            elif isinstance(value, str) and re.fullmatch(WHOLE_ID, value):
                params[name] = short_id(RunDir(runs_dir / value))
        return Message(message.code, params)

    if isinstance(error, KanbanError) and "kanban " in english(error.wording):
        error.wording = shortened(error.wording)


def created_by_name(run_id: str) -> datetime:
    with suppress(ValueError):
        return datetime.fromisoformat(run_id.split("_")[1]).astimezone(UTC)
    return datetime.fromtimestamp(0, UTC)


def settled(stamp: int, now: int) -> int:
    """The time, or 0 if it is so recent that another change could leave it the same."""
    granularity = 2 * 10**9 if stamp % 10**9 == 0 else 20 * 10**6
    return 0 if abs(now - stamp) < granularity else stamp
