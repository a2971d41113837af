"""Changing a run and deciding what follows, as one step across all runs and processes."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from kanban.core import notices, status
from kanban.core.model.events import Draft
from kanban.core.model.run import Run
from kanban.core.scheduling import schedule
from kanban.core.scheduling.admission import Admission
from kanban.engine import spawn
from kanban.store import admission_file, journal
from kanban.store.admission_file import Ledger
from kanban.store.layout import RunDir
from kanban.system import clock, locks


@contextmanager
def sharing(runs_dir: Path, own: str = "") -> Iterator[Ledger]:
    """Hold what all runs share, and then wake those that are due. The caller sees to its `own`."""
    with admission_file.locked(runs_dir) as ledger:
        yield ledger
    spawn.wake_those_due(runs_dir, ledger.admission, own)
    for act in ledger.afterwards:
        act()


@contextmanager
def deciding(
    ledger: Ledger,
    directory: RunDir,
    known: Run | None = None,
    claimant: schedule.Claimant | None = None,
) -> Iterator[Draft]:
    """A transaction that ends with all that the state then allows."""
    admission = ledger.admission
    with journal.transaction(directory, known) as draft:
        run, health = draft.run, dict(admission.parked)
        yield draft
        schedule.decide(draft, admission, claimant)
        if admission.parked != health:
            admission.invite(set(admission.queued()) - {run.run_id}, draft.now)
        notices.update(draft, admission)
        if run.parent and _has_news_for_parent(run, admission):
            admission.invite([run.parent.run_id], draft.now)
        # A demand is written before the commit and withdrawn after it, so whatever a crash leaves
        # brings the run back to decide, and can only count an attempt too many.
        if run.run_id in admission.demands:
            ledger.save()
    ledger.save()
    ledger.afterwards.append(lambda: spawn.send_notice(directory, run))


@contextmanager
def turn(directory: RunDir, known: Run | None = None) -> Iterator[Draft]:
    with (
        sharing(directory.path.parent, directory.id) as ledger,
        deciding(ledger, directory, known) as draft,
    ):
        yield draft


@contextmanager
def changing(directory: RunDir) -> Iterator[Draft]:
    """For a person's command. The run goes on afterwards."""
    with locks.locked(directory.path), turn(directory) as draft:
        yield draft
    spawn.hand_on(directory, draft.run)


def wake(directory: RunDir) -> int | None:
    """Set the run going. Returns the pid of what drives it."""
    with turn(directory) as draft:
        pass
    return spawn.hand_on(directory, draft.run)


def withdraw(ledger: Ledger, run_id: str) -> None:
    """For a run that cannot decide, as it is damaged or gone. Whoever waits for it looks again."""
    demands = ledger.admission.demands
    demands.pop(run_id, None)
    waiting = [
        name for name, demand in demands.items() if any(h.child == run_id for h in demand.holds)
    ]
    ledger.admission.invite(waiting, clock.now())
    ledger.save()


def _has_news_for_parent(run: Run, admission: Admission) -> bool:
    if not (run.parent and run.stage) or status.derive(run) != run.status:
        return True
    parent = admission.demands.get(run.parent.run_id)
    holds = (hold for hold in parent.holds if hold.child == run.run_id) if parent else ()
    return any(hold.child_waits != status.holds_up_parent(run) for hold in holds)
