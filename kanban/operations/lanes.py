"""What concerns all runs at once: lanes, roles, the queue, and pausing everything."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from pathlib import Path

from kanban.agents import AGENTS
from kanban.core.errors import BadInput, KanbanError
from kanban.core.model.settings import MAX_NOTE
from kanban.core.scheduling.admission import NEEDS_PERSON, Admission, Parking
from kanban.core.text import checked_text, suggestion
from kanban.engine import transactions
from kanban.store import admission_file
from kanban.store.layout import RunDir
from kanban.system import clock
from kanban.views.team_view import lanes

MOST_TOLD_AT_ONCE = 20


def park(runs_dir: Path, name: str, seconds: float | None, reason: str = "") -> None:
    """Running attempts are left alone."""
    name, reason, now = (
        _known(runs_dir, name),
        checked_text(reason, "The reason", MAX_NOTE),
        clock.now(),
    )
    until = now + timedelta(seconds=min(seconds, 10**9)) if seconds is not None else None
    with _changing(runs_dir) as admission:
        admission.parked[name] = Parking("manual", reason, now, until, strikes=0)


def unpark(runs_dir: Path, name: str) -> None:
    name = _known(runs_dir, name)
    with _changing(runs_dir) as admission:
        admission.parked.pop(name, None)


def try_again(runs_dir: Path, names: Iterable[str], faults: tuple[str, ...] | None = None) -> None:
    """Have these lanes probed now, if a provider parked them."""
    parked = admission_file.read(runs_dir).parked
    chosen = [n for n in names if n in parked and parked[n].fault != "manual"]
    if chosen := [name for name in chosen if not faults or parked[name].fault in faults]:
        with _changing(runs_dir) as admission:
            for parking in filter(None, map(admission.parked.get, chosen)):
                parking.until, parking.strikes = clock.now(), 0


def greet_new_run(runs_dir: Path, names: Iterable[str]) -> None:
    """Whoever submits may just have logged in."""
    try_again(runs_dir, names, NEEDS_PERSON)


def set_paused(runs_dir: Path, paused: bool) -> None:
    with _changing(runs_dir) as admission:
        admission.paused = paused


def _known(runs_dir: Path, name: str) -> str:
    names = {lane.name for lane in lanes(runs_dir)} | AGENTS.keys()
    if name.lower() not in names:
        raise BadInput(
            "lane_not_found", f"There is no lane {name!r}; {suggestion(name, sorted(names))}"
        )
    return name.lower()


@contextmanager
def _changing(runs_dir: Path) -> Iterator[Admission]:
    with transactions.admission_lock(runs_dir) as shared:
        yield shared.admission
        invited = shared.admission.invite(shared.admission.queued(), clock.now())
        shared.save()
        # So that what the next command reads is true. The scheduler sees to any more than these.
        for run_id in sorted(invited)[:MOST_TOLD_AT_ONCE]:
            with (
                suppress(KanbanError),
                transactions.under_admission_lock(shared, RunDir(runs_dir / run_id)),
            ):
                pass
        shared.admission.invite(invited, clock.now())
        shared.save()
