"""The process that sends a run's latest notice. No run waits for it."""

import hashlib
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import msgspec

from kanban.config import notifications, tables
from kanban.core import status
from kanban.core.errors import KanbanError
from kanban.core.model.record import Record
from kanban.core.model.run import Notice, Run
from kanban.locales import explain
from kanban.notify import targets
from kanban.notify.notification import Notification, Undelivered
from kanban.notify.targets import Target
from kanban.store import journal, server_address
from kanban.store.layout import RunDir
from kanban.system import clock, files, locks
from kanban.system.log import logged
from kanban.views import run_summary

RETRY_SECONDS = (5, 60)


class _Sent(Record):
    number: int = 0
    cards: dict[str, str] = {}


def each_target(wanted: notifications.Notify) -> Iterator[tuple[str, Target | KanbanError]]:
    """Each target, or its error, with the setting that it comes from."""
    if wanted.command:
        yield wanted.command, targets.Command(wanted.command)
    for url in wanted.urls:
        try:
            yield url, targets.for_url(tables.expand(url, "[notify]"))
        except KanbanError as error:
            yield url, error


def main(directory: RunDir, notice: Notice) -> None:
    if not (wanted := notifications.wanted()):
        return
    senders = []
    for text, target in each_target(wanted):
        if isinstance(target, KanbanError):
            _log(explain(target))
        elif target.keeps_card or notice.kind.replace("_", "-") in wanted.on:
            record = directory.notices / hashlib.sha256(text.encode()).hexdigest()[:12]
            message = _message(directory, journal.load(directory), notice, wanted)
            sender = threading.Thread(target=_deliver, args=(record, target, message, notice))
            sender.start()
            senders.append(sender)
    for sender in senders:
        sender.join()  # once the main thread has ended, Apprise can start none of its own


def _deliver(record: Path, target: Target, message: Notification, notice: Notice) -> None:
    """It is recorded before it is sent, so a kill can lose a message but never repeat one."""
    lock = record.with_suffix(".lock")
    lock.touch()
    for tries, delay in enumerate((0, *RETRY_SECONDS)):
        time.sleep(delay)
        with locks.locked(lock):
            sent = files.read_json(record, _Sent) or _Sent()
            if sent.number > notice.number or (sent.number == notice.number and not tries):
                return
            sent.number = notice.number
            files.write_json(record, sent)
            try:
                target.send(message, sent.cards)
                return
            except Exception as error:  # whatever a library raises, it may quote the URL
                is_ours = isinstance(error, Undelivered | TimeoutError)
                _log(f"{target.name} was not told: {error if is_ours else type(error).__name__}")
                if not isinstance(error, Undelivered):
                    return  # it may have arrived
            finally:
                with logged("recording a notification", OSError):
                    files.write_json(record, sent)


def _message(
    directory: RunDir, run: Run, notice: Notice, wanted: notifications.Notify
) -> Notification:
    base = wanted.link or server_address.running_url(directory.path.parent)
    words = "result RUN" if notice.kind == "ended" else "status RUN"
    return Notification(
        event=notice.kind,
        id=f"{run.run_id}.{notice.number}",
        run_id=run.run_id,
        label=run.label,
        status=run.status,
        passed=status.passed(run),
        summary=notice.text,
        link=f"{base.partition('?')[0].rstrip('/')}/#/runs/{run.run_id}" if base else None,
        command=run_summary.command(directory, words),
        at=notice.at,
    )


def _log(text: str) -> None:
    print(f"{clock.now():%Y-%m-%dT%H:%M:%SZ} {text}", file=sys.stderr, flush=True)


if __name__ == "__main__":
    with suppress(journal.LoadFailed, FileNotFoundError):  # the run has been removed
        main(RunDir(Path(sys.argv[1])), msgspec.json.decode(sys.argv[2], type=Notice))
