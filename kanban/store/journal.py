"""Loading and changing a run. The journal is the truth, and the snapshot caches its result."""

import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from datetime import datetime
from functools import cache
from typing import Annotated

import msgspec

from kanban.core import status
from kanban.core.errors import KanbanError
from kanban.core.messages import Message, say
from kanban.core.model.events import Draft, Event, RunCreated, apply
from kanban.core.model.record import Record
from kanban.core.model.run import FORMAT, Run
from kanban.store import subscriptions
from kanban.store.layout import RunDir
from kanban.system import durable, files, locks
from kanban.system.clock import now

SMALL_RUN = 100  # tasks


class Entry(Record):
    """One transaction, and one line."""

    format: Annotated[int, msgspec.Meta(le=FORMAT)]
    seq: int
    at: datetime
    events: list[Event]


class LoadFailed(KanbanError):
    def __init__(self, directory: RunDir, problem: Message) -> None:
        super().__init__("load_failed", run=directory.id, problem=problem)


def load(directory: RunDir, known: Run | None = None) -> Run:
    """Takes no lock and writes nothing. `known` is an earlier state, to be brought up to date."""
    run = known or _snapshot(directory)
    try:
        size = directory.journal.stat().st_size
    except OSError as error:
        raise LoadFailed(directory, say("problem.journal.unopened", cause=error.strerror)) from None
    if run is None or run.journal_bytes < size:
        run = _replay(directory, run)
    elif run.journal_bytes > size:
        replayed = _replay(directory, None)
        if replayed.seq < run.seq - 1:
            lost = run.seq - replayed.seq
            raise LoadFailed(directory, say("problem.journal.truncated", n=lost, run=directory.id))
        run = replayed
    run.run_id = directory.id  # it may have been copied under another name
    return run


@contextmanager
def creating(directory: RunDir, event: RunCreated) -> Iterator[Draft]:
    at = now()
    draft = Draft(event.build(at), at)
    draft.emit(event)
    yield draft
    _commit(directory, draft)


@contextmanager
def transaction(directory: RunDir, known: Run | None = None) -> Iterator[Draft]:
    """What the block emits is committed, unless it raises. Never run a process inside it."""
    with _lock(directory):
        draft = Draft(load(directory, known), now())
        was_active = status.is_active(draft.run)
        yield draft
        if not draft.events:
            return
        # The index reloads active runs each time, and learns of changes to others from this.
        # Touch it before the commit in case of a crash, and after it in case a reader came between.
        if not was_active:
            os.utime(directory.path.parent)
        _commit(directory, draft)
        if not was_active:
            os.utime(directory.path.parent)


def record(directory: RunDir, *events: Event) -> Run:
    with transaction(directory) as draft:
        for event in events:
            draft.emit(event)
    return draft.run


def rebuild(directory: RunDir) -> Run:
    with _lock(directory):
        run = _replay(directory, None)
        run.run_id = directory.id
        files.write(directory.state, _encoded(run))
        os.utime(directory.path.parent)
    return run


def refresh_snapshot(directory: RunDir, run: Run) -> None:
    """Scripts read the snapshot, so it must not stay behind after the last transaction."""
    stored = _snapshot(directory)
    if stored is None or stored.seq != run.seq:
        with _lock(directory):
            files.write(directory.state, _encoded(load(directory, stored)))


def entries(directory: RunDir, offset: int = 0) -> Iterator[tuple[Entry, int]]:
    """Each transaction, with the offset of its end. A torn last line was never acknowledged."""
    with open(directory.journal, "rb") as journal:
        journal.seek(offset)
        for line in journal:
            if not line.endswith(b"\n"):
                return
            try:
                entry = _decoder().decode(line)
            except (msgspec.DecodeError, UnicodeError) as error:
                if b"\0" in line and not journal.read(1):
                    return  # after a power cut, a file can have its length and not its content
                problem = say("problem.journal.at_byte", offset=offset, error=error)
                if "$.format" in str(error):
                    problem = say("problem.journal.newer")
                problem = say("problem.journal.unreadable", problem=problem)
                raise LoadFailed(directory, problem) from None
            offset += len(line)
            yield entry, offset


def history(directory: RunDir) -> Iterator[Run]:
    """The state after each event. It is one object, which goes on changing."""
    for entry, _ in entries(directory):
        for event in entry.events:
            if isinstance(event, RunCreated):
                run = event.build(entry.at)
            apply(event, run, entry.at)
            yield run


@cache
def _decoder() -> msgspec.json.Decoder[Entry]:
    return msgspec.json.Decoder(Entry)


def _snapshot(directory: RunDir) -> Run | None:
    with suppress(OSError, msgspec.DecodeError, UnicodeError):
        run = files.read_json(directory.state, Run)
        return run if run and run.format == FORMAT else None
    return None


def _replay(directory: RunDir, run: Run | None) -> Run:
    try:
        for entry, offset in entries(directory, run.journal_bytes if run else 0):
            if run is None and isinstance(first := entry.events[0], RunCreated):
                run = first.build(entry.at)
            if run is None or entry.seq != run.seq + 1:
                raise LoadFailed(directory, say("problem.journal.gap", seq=entry.seq))
            for event in entry.events:
                apply(event, run, entry.at)
            run.seq, run.journal_bytes, run.updated_at = entry.seq, offset, entry.at
    except (OSError, LookupError) as error:
        raise LoadFailed(directory, say("problem.journal.replay", error=repr(error))) from None
    if run is None:
        raise LoadFailed(directory, say("problem.journal.empty"))
    run.status = status.derive(run)
    return run


def _snapshot_can_wait(directory: RunDir, run: Run) -> bool:
    """Writing a large run whole in each transaction would cost the square of its size.

    So it is written once in a millisecond for each task. While agents are at work there is a
    supervisor, which brings it up to date when nothing else happens.
    """
    if len(run.tasks) <= SMALL_RUN or not any(t.attempts[-1].has_keeper for t in run.running()):
        return False
    with suppress(OSError):
        return 0 <= time.time() - directory.state.stat().st_mtime < len(run.tasks) / 1000
    return False


def _encoded(run: Run) -> bytes:
    """Indented for people, unless it is too long for them and would slow each commit."""
    return files.to_json(run) if len(run.tasks) <= SMALL_RUN else msgspec.json.encode(run) + b"\n"


def _commit(directory: RunDir, draft: Draft) -> None:
    run = draft.run
    line = msgspec.json.encode(Entry(FORMAT, run.seq + 1, draft.now, draft.events)) + b"\n"
    end = run.journal_bytes
    run.seq, run.journal_bytes, run.updated_at = run.seq + 1, end + len(line), draft.now
    status_before, run.status = run.status, status.derive(run)
    can_wait = run.status == status_before and _snapshot_can_wait(directory, run)
    # The snapshot takes its space first, so a full disk stops the whole change or none of it.
    with nullcontext() if can_wait else files.replacing(directory.state, _encoded(run)):
        try:
            with open(directory.journal, "ab") as journal:
                journal.truncate(end)
                journal.write(line)
                journal.flush()
                durable.fsync(journal.fileno())
        except OSError:
            os.truncate(directory.journal, end)
            raise
    if not status.is_busy(run):  # no later commit would bring the snapshot up to date
        durable.sync([directory.path])
    subscriptions.announce(directory)


def _lock(directory: RunDir) -> ExitStack:
    path = directory / "run_state.lock"
    try:
        os.close(os.open(path, os.O_RDONLY | os.O_CREAT, 0o666))
    except FileNotFoundError:
        raise KanbanError("run_not_found.removed", path=directory.path) from None
    return locks.locked(path, locks.BRIEF)
