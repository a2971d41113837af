"""Waiting for a run to end, or to need a person. It changes nothing of the run."""

import math
import threading
import time
from collections.abc import Callable

from kanban.core import status
from kanban.core.model import Run
from kanban.engine import views
from kanban.store import journal
from kanban.store.layout import RunDir
from kanban.store.listening import listening

STALLED = 2.0  # a supervisor that is being replaced is back well within this
SAFETY_NET = 5.0  # a process that is killed rings no bell


def has_settled(run: Run) -> bool:
    return not status.needs_driving(run) or bool(run.requests_for_person())


def wait(
    directory: RunDir,
    seconds: float = math.inf,
    is_over: Callable[[Run], bool] = has_settled,
    cancelled: threading.Event | None = None,
) -> Run:
    """Also returns when the time is up, or when nothing drives the run."""
    deadline, stalled_since = time.monotonic() + seconds, None
    with listening(directory) as sleep:
        run = journal.load(directory)
        while not (is_over(run) or (cancelled and cancelled.is_set())):
            now = time.monotonic()
            stalled_since = (stalled_since or now) if views.is_stalled(directory, run) else None
            until = min(deadline, stalled_since + STALLED if stalled_since else math.inf)
            if now >= until:
                break
            sleep(min(until - now, SAFETY_NET))
            run = journal.load(directory, run)
    return run
