"""Waiting for a run to end, or to need a person. It changes nothing of the run."""

import math
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from kanban.core import status
from kanban.core.model.run import Run
from kanban.store import journal
from kanban.store.layout import RunDir
from kanban.store.subscriptions import listening
from kanban.views import run_summary

STALLED = 2.0  # a supervisor that is being replaced is back well within this
POLL = 5.0  # a process that is killed wakes no one


def has_settled(run: Run) -> bool:
    return not status.needs_driving(run) or status.asks_while_busy(run)


def wait_for(
    directory: RunDir,
    seconds: float = math.inf,
    is_over: Callable[[Run], bool] = has_settled,
    cancelled: threading.Event | None = None,
) -> Run:
    """Also returns when the time is up, or when nothing drives the run."""
    deadline, stalled_since = time.monotonic() + seconds, None
    with listening(directory) as sleep:
        run = journal.load(directory)
        while not (cancelled and cancelled.is_set()):
            if is_over(run) and not _is_behind_a_child(directory, run):
                break
            now = time.monotonic()
            stalled_since = (
                (stalled_since or now) if run_summary.is_stalled(directory, run) else None
            )
            until = min(deadline, stalled_since + STALLED if stalled_since else math.inf)
            if now >= until:
                break
            sleep(min(until - now, POLL))
            run = journal.load(directory, run)
    return run


def _is_behind_a_child(directory: RunDir, run: Run) -> bool:
    """Just after a person has answered a child, its parent still says that the child waits."""
    for task in run.running():
        if task.child_waits:
            with suppress(journal.LoadFailed):
                child = journal.load(directory.child(task))
                if not (child.stage and status.holds_up_parent(child)):
                    return True
                if _is_behind_a_child(directory, child):
                    return True
    return False
