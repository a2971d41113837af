"""Watches the runs directory, and tells its listeners what has changed."""

import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

from kanban.core import status
from kanban.core.errors import KanbanError
from kanban.core.model.record import Record
from kanban.core.model.run import Run
from kanban.engine import spawn
from kanban.store import admission_file, attempt_files, journal
from kanban.store.index import Index
from kanban.system import log
from kanban.views import run_summary
from kanban.views.logs import Log

POLL = 0.08  # seconds between polls while someone listens. A poll is one `stat` for each file
STALL_CHECK = 1.0  # seconds between checks for stalled runs


class ChangeEvent(Record):
    runs: set[str] = set()  # whose state has changed
    activity: set[str] = set()  # whose agents have printed something
    shared: bool = False  # lanes, or the queue
    everything: bool = False  # a run came or went, or an inactive one or its base branch changed

    def add(self, other: "ChangeEvent") -> None:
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
    is_stalled: bool = False


class ChangeFeed:
    def __init__(self, index: Index) -> None:
        self._listeners: set[Callable[[ChangeEvent], None]] = set()
        self._has_new_listener = threading.Event()
        self._index = index
        self._changed_at = 0  # of the runs directory
        self._admission_version = 0
        self._watched: dict[str, _Watched] = {}
        self._rows: object = None
        self._branches: dict[tuple[str, str], list[int]] = {}  # each with its version

    def start(self) -> None:
        threading.Thread(target=self._loop, daemon=True).start()

    @contextmanager
    def subscribed(self, listener: Callable[[ChangeEvent], None]) -> Iterator[None]:
        """`listener` is called from the feed's thread."""
        self._listeners.add(listener)
        self._has_new_listener.set()
        try:
            yield
        finally:
            self._listeners.discard(listener)

    def _loop(self) -> None:
        checked_at = 0.0
        while True:
            with log.logged("Watching the runs", KanbanError, OSError):  # such as a full disk
                self._poll()
                if time.monotonic() >= checked_at + STALL_CHECK:
                    checked_at = time.monotonic()
                    self._report_stalls()
                    self._report_moved_branches()
                    spawn.ensure_scheduler(self._index)
            if self._listeners:
                time.sleep(POLL)
            elif self._has_new_listener.wait(STALL_CHECK):
                self._has_new_listener.clear()

    def _poll(self) -> None:
        changed_at = os.stat(self._index.runs_dir).st_mtime_ns
        if changed_at != self._changed_at:
            self._changed_at = changed_at
            self._publish(ChangeEvent(everything=True))
            self._rescan()
        version = admission_file.version(self._index.runs_dir)
        change = ChangeEvent(shared=version != self._admission_version)
        self._admission_version = version
        for run_id, watched in self._watched.items():
            if (size := _size(watched.journal)) != watched.size:
                watched.size = size
                self._reload(run_id, watched)
                change.runs.add(run_id)
            for path, seen in watched.logs.items():
                if (size := _size(path)) != seen:
                    watched.logs[path] = size
                    change.activity.add(run_id)
        if change.runs or change.activity or change.shared:
            self._publish(change)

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

    def _report_stalls(self) -> None:
        """A run stalls, and recovers, with no change to its journal."""
        self._rescan()
        changed = set()
        for run_id, watched in self._watched.items():
            directory = self._index.directory(run_id)
            with suppress(FileNotFoundError):  # it has just been removed
                is_stalled = bool(watched.run and run_summary.is_stalled(directory, watched.run))
                if is_stalled != watched.is_stalled:
                    watched.is_stalled = is_stalled
                    changed.add(run_id)
        if changed:
            self._publish(ChangeEvent(runs=changed))

    def _report_moved_branches(self) -> None:
        """A finished run goes out of date, or is merged, with no change to its journal."""
        branches = {(row.git_dir, row.branch) for row in self._index.all() if row.git_dir}
        versions = {branch: _version(*branch) for branch in branches}
        if versions != self._branches:
            self._branches = versions
            self._publish(ChangeEvent(everything=True))

    def _publish(self, change: ChangeEvent) -> None:
        for listener in list(self._listeners):
            listener(change)


def _version(git_dir: str, branch: str) -> list[int]:
    """Changes when the branch moves, in whichever of these files git keeps it."""
    times = []
    for name in (f"refs/heads/{branch}" if branch else "HEAD", "packed-refs", "reftable"):
        with suppress(OSError):
            times.append(os.stat(f"{git_dir}/{name}").st_ctime_ns)
    return times


def _size(path: str) -> int:
    try:
        return os.stat(path).st_size
    except OSError:
        return 0
