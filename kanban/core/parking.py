"""When the provider refuses work: one shared pause, then one probe before the rest."""

from datetime import datetime, timedelta

from kanban.core.events import Draft, ParkingChanged
from kanban.core.model import Attempt, Ending, Parking, Run

BACKOFF_MINUTES = (1, 10, 30, 60)
MAX_STRIKES = 16  # about half a day of backing off; then a person is asked
NEEDS_PERSON = ("login", "billing")
# Codex gives up on a refusing provider within half a minute, so a probe this old has got through.
PROBE = timedelta(seconds=60)


def observe(draft: Draft, attempt: Attempt, ending: Ending) -> None:
    parked, error = draft.run.parking, ending.provider_error
    if parked and attempt.started_at <= parked.since:
        return  # it was already under way: it says nothing new
    if error:
        strikes = parked.strikes + 1 if parked else 1
        minutes = BACKOFF_MINUTES[min(strikes, len(BACKOFF_MINUTES)) - 1]
        until: datetime | None = draft.now + timedelta(minutes=minutes)
        if error.fault in NEEDS_PERSON or strikes > MAX_STRIKES:
            until = None
        elif error.resets_at and error.resets_at > draft.now:
            until = error.resets_at
        draft.emit(ParkingChanged(Parking(error.fault, ending.reason, draft.now, until, strikes)))
    elif parked and attempt.lane and ending.kind not in ("lost", "stopped"):
        draft.emit(ParkingChanged(None))


def lift_if_probed(draft: Draft) -> None:
    probe = _probe(draft.run)
    if probe and draft.now >= probe.started_at + PROBE:
        draft.emit(ParkingChanged(None))


def admits(run: Run, now: datetime) -> bool:
    """Whether one more agent may start."""
    if not run.parking:
        return True
    return run.parking.until is not None and now >= run.parking.until and not _probe(run)


def next_change(run: Run) -> datetime | None:
    if probe := _probe(run):
        return probe.started_at + PROBE
    return run.parking.until if run.parking else None


def _probe(run: Run) -> Attempt | None:
    if not (parked := run.parking):
        return None
    live = (task.attempts[-1] for task in run.running())
    return next((each for each in live if each.lane and each.started_at > parked.since), None)
