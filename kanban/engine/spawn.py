"""Getting a run what it needs: a supervisor to work, the porter to wait, a notifier to tell."""

import os
from contextlib import suppress
from datetime import timedelta
from pathlib import Path

import msgspec

from kanban.config import notifications
from kanban.core import status
from kanban.core.errors import KanbanError
from kanban.core.model.run import Run
from kanban.core.scheduling.admission import Admission
from kanban.store import admission_file, environments
from kanban.store.layout import RunDir
from kanban.store.scheduler_pipe import Lodge
from kanban.system import clock, files, locks, posix


def supervisor_argv(directory: RunDir) -> list[str]:
    return posix.python_module("kanban.engine.supervisor", str(directory.path))


def hand_on(directory: RunDir, run: Run, is_own_process: bool = False) -> int | None:
    """Returns the pid of the supervisor or the porter, if the run needs one.

    Only the run's own processes pass on their environment as it is. Any other passes on the run's,
    if it can restore that.
    """
    needs_supervisor = status.needs_supervisor(run)
    if not (needs_supervisor or status.needs_minding(run)):
        posix.ring(directory.doorbell)
        return None
    own = environments.Restored(dict(os.environ), None)
    variables, missing = own if is_own_process else environment_for(directory, run)
    # The lock is taken only to start one, or another caller would think that there is one.
    starts_one = needs_supervisor and missing is None
    if starts_one and (lock := locks.take_lock(directory.supervisor_lock)) is not None:
        try:
            argv = [*supervisor_argv(directory), str(lock)]
            return posix.start_detached(argv, directory.supervisor_log, [lock], variables)
        finally:
            os.close(lock)
    if starts_one or locks.is_locked(directory.supervisor_lock):
        posix.ring(directory.doorbell)
        return _pid_in(directory.supervisor_lock)
    lodge = Lodge(directory.path.parent)
    if missing is not None and not lodge.is_manned():  # so no process has the environment
        set_aside(directory, run, missing)
        return None
    lodge.call({directory.id: variables} if missing is None else {})
    return _pid_in(lodge.pid)


def environment_for(directory: RunDir, run: Run) -> environments.Restored:
    """Nothing counts as missing for a run that will start no program."""
    variables, missing = environments.restore(directory)
    return environments.Restored(variables, missing if status.needs_environment(run) else None)


def set_aside(directory: RunDir, run: Run, missing: list[str]) -> None:
    """Leave the run to a person. A keeper that is still alive will start a supervisor itself."""
    with admission_file.locked(directory.path.parent) as ledger:
        demand = ledger.admission.demands.get(directory.id)
        has_keeper = any(locks.is_locked(directory.home(task)) for task in run.running())
        if demand and is_forsaken(directory) and not has_keeper:
            demand.set_aside(missing)
            ledger.save()


def wake_those_due(runs_dir: Path, admission: Admission, own: str) -> None:
    """Also brings the porter back if a run needs it, as after a reboot."""
    now, lodge = clock.now(), Lodge(runs_dir)
    minded = {name: demand for name, demand in admission.demands.items() if demand.needs_minding}
    due = (
        name for name, demand in minded.items() if name != own and demand.due and demand.due <= now
    )
    unheard = [name for name in due if not posix.ring(RunDir(runs_dir / name).doorbell)]
    if lodge.is_manned():
        if unheard or not minded:
            posix.ring(lodge.bell)
    elif any(is_forsaken(RunDir(runs_dir / name)) for name in minded if name != own):
        lodge.call({})


def send_notice(directory: RunDir, run: Run) -> None:
    """Start a notifier if the run has a notice that none was started for. It never raises."""
    with suppress(KanbanError, OSError):
        if not (run.notice and (wanted := notifications.wanted())):
            return
        has_cards = any(url.lower().startswith(("matrix", "${")) for url in wanted.urls)
        mark, number = directory.notices / "last", str(run.notice.number)
        is_news = clock.now() - run.notice.at < timedelta(days=1)
        if is_news and (has_cards or run.notice.kind != "phase") and files.head(mark, 20) != number:
            directory.notices.mkdir(exist_ok=True)
            notice = msgspec.json.encode(run.notice).decode()
            argv = posix.python_module("kanban.notify.sender", str(directory.path), notice)
            posix.start_detached(argv, directory.notices / "log")
            mark.write_text(number)


def is_forsaken(directory: RunDir) -> bool:
    """Whether it has no supervisor, not even one that has met an error and will try again."""
    return not any(map(locks.is_locked, (directory.supervisor_lock, directory.supervisor_log)))


def _pid_in(path: Path) -> int | None:
    pid = files.head(path, 20).partition(" ")[0]
    return int(pid) or None if pid.isdecimal() else None
