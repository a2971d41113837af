"""Watching over a whole runs directory: noticing what changes, and reviving what has stalled."""

import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

from kanban.core import status
from kanban.core.errors import KanbanError
from kanban.core.model.run import Record, Run
from kanban.engine import transactions
from kanban.store import admission_file, attempt_files, environments, journal
from kanban.store.index import Index
from kanban.views import run_view
from kanban.views.logs import Log

LOOK = 0.08  # seconds between looks while someone listens; a look is one `stat` for each file
PATROL = 1.0  # between looks for stalled runs
LONGEST_BACKOFF = 600.0


class News(Record):
    runs: set[str] = set()  # whose state has changed
    activity: set[str] = set()  # whose agents have printed something
    shared: bool = False  # lanes, or the queue
    everything: bool = False  # a run was added or removed, or an inactive one was changed

    def add(self, other: "News") -> None:
        self.runs |= other.runs
        self.activity |= other.activity
        self.shared |= other.shared
        self.everything |= other.everything


@dataclass
class _Watched:
    journal: str
    size: int = -1
    run: Run | None = None
    logs: dict[str, int] = field(default_factory=dict)
    stalled_since: float | None = None
    # A run that was just submitted is left to its submitter.
    patience: float = 1.5 * PATROL


class ChangeFeed:
    """Each run is driven by a supervisor in its own process, so none depends on this one."""

    def __init__(self, index: Index) -> None:
        self._listeners: set[Callable[[News], None]] = set()
        self._joined = threading.Event()
        self._index = index
        self._stamp = self._shared = 0
        self._watched: dict[str, _Watched] = {}
        self._rows: object = None

    def start(self) -> None:
        threading.Thread(target=self._loop, daemon=True).start()

    @contextmanager
    def telling(self, listener: Callable[[News], None]) -> Iterator[None]:
        """`listener` is called from the feed's thread."""
        self._listeners.add(listener)
        self._joined.set()
        try:
            yield
        finally:
            self._listeners.discard(listener)

    def _loop(self) -> None:
        patrolled = 0.0
        while True:
            with suppress(KanbanError, OSError):  # such as a full disk: the next turn tries again
                self._look()
                if time.monotonic() >= patrolled + PATROL:
                    patrolled = time.monotonic()
                    self._patrol(patrolled)
            if self._listeners:
                time.sleep(LOOK)
            elif self._joined.wait(PATROL):
                self._joined.clear()

    def _look(self) -> None:
        stamp = os.stat(self._index.runs_dir).st_mtime_ns
        if stamp != self._stamp:
            self._stamp = stamp
            self._tell(News(everything=True))
            self._rescan()
        shared = admission_file.version(self._index.runs_dir)
        news, self._shared = News(shared=shared != self._shared), shared
        for run_id, watched in self._watched.items():
            if (size := _size(watched.journal)) != watched.size:
                watched.size = size
                self._reload(run_id, watched)
                news.runs.add(run_id)
            for path, seen in watched.logs.items():
                if (size := _size(path)) != seen:
                    watched.logs[path] = size
                    news.activity.add(run_id)
        if news.runs or news.activity or news.shared:
            self._tell(news)

    def _rescan(self) -> None:
        rows = self._index.maybe_active()
        if rows is not self._rows:
            self._rows, known = rows, self._watched
            self._watched = {
                row.id: known.get(row.id) or _Watched(str(self._index.directory(row.id).journal))
                for row in rows
            }

    def _reload(self, run_id: str, watched: _Watched) -> None:
        directory = self._index.directory(run_id)
        watched.run, watched.logs = None, {}
        with suppress(journal.LoadFailed):
            run = journal.load(directory)
            watched.run = run if status.needs_driving(run) else None
            for task in run.running():
                name = Log(directory, task, task.attempts[-1]).name
                watched.logs |= {
                    str(directory.latest_attempt(task) / each): 0
                    for each in (name, attempt_files.STDERR)
                }

    def _patrol(self, now: float) -> None:
        self._rescan()
        for run_id, watched in self._watched.items():
            directory = self._index.directory(run_id)
            with suppress(KanbanError, OSError):
                if not (watched.run and run_view.is_stalled(directory, watched.run)):
                    watched.stalled_since = None
                elif watched.stalled_since is None:
                    watched.stalled_since = now
                elif now - watched.stalled_since >= watched.patience:
                    watched.stalled_since = None
                    watched.patience = min(2 * watched.patience, LONGEST_BACKOFF)
                    is_set_aside = admission_file.lacking(self._index.runs_dir, run_id) is not None
                    if not is_set_aside or environments.restore(directory).missing is None:
                        transactions.start_run(directory)
                        self._tell(News({run_id}))

    def _tell(self, news: News) -> None:
        for listener in list(self._listeners):
            listener(news)


def _size(path: str) -> int:
    try:
        return os.stat(path).st_size
    except OSError:
        return 0
