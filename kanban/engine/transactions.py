"""Changing a run and deciding what follows, as one step across all runs and processes."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from msgspec.structs import replace

from kanban.core import notices, status
from kanban.core.model.events import AfterChanged, Draft
from kanban.core.model.run import Run
from kanban.core.scheduling import schedule
from kanban.core.scheduling.admission import Admission
from kanban.engine import spawn
from kanban.engine.delivery import chaining
from kanban.locales import english
from kanban.store import admission_file, journal
from kanban.store.admission_file import AdmissionFile
from kanban.store.layout import RunDir
from kanban.system import clock, locks


@contextmanager
def admission_lock(runs_dir: Path, own: str = "") -> Iterator[AdmissionFile]:
    """Lock the admission file. Afterwards wake the runs that are due, except `own`."""
    with admission_file.locked(runs_dir) as shared:
        yield shared
    spawn.wake_those_due(runs_dir, shared.admission, own)
    for act in shared.afterwards:
        act()


@contextmanager
def under_admission_lock(
    shared: AdmissionFile,
    directory: RunDir,
    known: Run | None = None,
    claimant: schedule.Claimant | None = None,
) -> Iterator[Draft]:
    """A transaction that ends by starting whatever the new state allows."""
    admission = shared.admission
    with journal.transaction(directory, known) as draft:
        run, health = draft.run, dict(admission.parked)
        yield draft
        # Under this lock, the other run cannot change between the look and the saving of the entry.
        if run.is_awaiting() and (seen := chaining.look(directory, run)) != run.awaits:
            draft.emit(AfterChanged(run.after, seen))
        schedule.decide(draft, admission, claimant)
        if admission.parked != health:
            admission.invite(set(admission.queued()) - {run.run_id}, draft.now)
        notices.update(draft, admission, english)
        if run.parent and _has_news_for_parent(run, admission):
            admission.invite([run.parent.run_id], draft.now)
        admission.invite(_followers_with_news(run, admission), draft.now)
        # An entry is saved before the commit and removed after it. So after a crash the run is
        # brought back to decide, and at worst one attempt too many is counted until then.
        if run.run_id in admission.entries:
            shared.save()
    shared.save()
    shared.afterwards.append(lambda: spawn.send_notice(directory, run))


def decide(
    shared: AdmissionFile,
    directory: RunDir,
    known: Run | None = None,
    claimant: schedule.Claimant | None = None,
) -> Run:
    """Start whatever the run's state allows, with no other change."""
    with under_admission_lock(shared, directory, known, claimant) as draft:
        return draft.run


@contextmanager
def transaction(directory: RunDir, known: Run | None = None) -> Iterator[Draft]:
    with (
        admission_lock(directory.path.parent, directory.id) as shared,
        under_admission_lock(shared, directory, known) as draft,
    ):
        yield draft


@contextmanager
def user_command(directory: RunDir) -> Iterator[Draft]:
    """For a person's command. The run goes on afterwards."""
    with locks.locked(directory.path), transaction(directory) as draft:
        yield draft
    spawn.ensure_driver(directory, draft.run)


def start_run(directory: RunDir) -> int | None:
    """Set the run going. Returns the pid of what drives it."""
    with transaction(directory) as draft:
        pass
    return spawn.ensure_driver(directory, draft.run)


def withdraw(shared: AdmissionFile, run_id: str) -> None:
    """Remove the entry of a run that is damaged or gone, and wake any parent that waits for it."""
    entries = shared.admission.entries
    entries.pop(run_id, None)
    waiting = [
        name
        for name, entry in entries.items()
        if any(each.child == run_id for each in entry.reservations)
    ]
    shared.admission.invite(waiting, clock.now())
    shared.save()


def _has_news_for_parent(run: Run, admission: Admission) -> bool:
    if not (run.parent and run.stage) or status.derive(run) != run.status:
        return True
    parent = admission.entries.get(run.parent.run_id)
    holds_up = status.holds_up_parent(run)
    seen = [each for each in parent.reservations if each.child == run.run_id] if parent else []
    return any(each.child_waits != holds_up for each in seen)


def _followers_with_news(run: Run, admission: Admission) -> list[str]:
    seen = {name: e.awaits for name, e in admission.entries.items() if e.after == run.run_id}
    if not seen:
        return []
    now = status.as_awaited(replace(run, status=status.derive(run)))
    return [name for name, state in seen.items() if state != now]
