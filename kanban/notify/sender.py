"""The process that sends one of a run's notices. No run waits for it."""

import hashlib
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from kanban.config import notifications, tables
from kanban.core import status
from kanban.core.errors import KanbanError
from kanban.core.model.record import Record
from kanban.core.model.run import Notice, Run
from kanban.locales import explain
from kanban.notify import targets
from kanban.notify.notification import Notification, Undelivered
from kanban.notify.targets import Target
from kanban.store import journal, outbox, server_address
from kanban.store.layout import RunDir
from kanban.system import clock, files, locks, posix
from kanban.views import run_summary

RETRY_SECONDS = (5, 60, 600, 3600)


class _Sent(Record):
    """What one target has been sent of one run."""

    number: int = 0  # of the latest notice
    tries_left: int = 0  # none once it has arrived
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


def main(entry: Path) -> None:
    """Send a notice of the outbox, and then remove it from there."""
    with posix.Standby() as standby:
        standby.renew()
        with suppress(journal.LoadFailed):  # the run has been removed
            if (notice := files.read_json(entry, Notice)) and (wanted := notifications.wanted()):
                _send(outbox.run_of(entry), notice, wanted)
        entry.unlink(missing_ok=True)


def _send(directory: RunDir, notice: Notice, wanted: notifications.Notify) -> None:
    message, senders = _message(directory, journal.load(directory), notice, wanted), []
    for text, target in each_target(wanted):
        if isinstance(target, KanbanError):
            _log(explain(target))
        elif target.keeps_card or notice.kind.replace("_", "-") in wanted.on:
            record = directory.notices / hashlib.sha256(text.encode()).hexdigest()[:12]
            arguments = directory, record, target, message, notice
            senders.append(threading.Thread(target=_deliver, args=arguments))
            senders[-1].start()
    for sender in senders:
        sender.join()  # once the main thread has ended, Apprise can start none of its own


def _deliver(
    directory: RunDir, record: Path, target: Target, message: Notification, notice: Notice
) -> None:
    """Success is recorded after sending, so a kill can repeat a message but never lose one."""

    def is_current() -> bool:
        with suppress(journal.LoadFailed):
            latest = journal.load(directory).notice
            return bool(latest and latest.number == notice.number)
        return False

    lock = record.with_suffix(".lock")
    lock.touch()
    while True:
        with locks.locked(lock):
            sent = files.read_json(record, _Sent) or _Sent()
            if sent.number < notice.number:
                sent.number, sent.tries_left = notice.number, len(RETRY_SECONDS) + 1
            elif not (sent.number == notice.number and sent.tries_left and is_current()):
                return
            sent.tries_left -= 1  # counted first, in case the target itself ends this process
            files.write_json(record, sent)
            try:
                target.send(message, sent.cards)
                sent.tries_left = 0
            except Exception as error:  # whatever a library raises, it may quote the URL
                cause = error if isinstance(error, Undelivered) else type(error).__name__
                _log(f"{target.name} was not told: {cause}")
            files.write_json(record, sent)
        if not sent.tries_left:
            return
        time.sleep(RETRY_SECONDS[-sent.tries_left])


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
    main(Path(sys.argv[1]))
