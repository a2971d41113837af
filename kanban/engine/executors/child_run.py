"""An attempt that is another run: making it once, watching it, and stopping it."""

import os
import shutil
from contextlib import suppress
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from kanban.agents.protocol import Digest
from kanban.core import commands, status
from kanban.core.errors import KanbanError, Refused
from kanban.core.model.events import ChildSeen, Draft, RunCreated
from kanban.core.model.run import Parent, Run, Task
from kanban.core.model.settings import Settings
from kanban.core.scheduling import schedule
from kanban.core.text import storable
from kanban.engine import creation, spawn, transactions
from kanban.engine.executors import places
from kanban.engine.prompts import prompting
from kanban.runners.attempt_spec import Exit, Observation
from kanban.store import attempt_files, environments, journal, run_files
from kanban.store.layout import RunDir
from kanban.system import clock, files

BEGUN = "child"  # holds the child's id, once this attempt has made or resumed it


def directory_of(directory: RunDir, task: Task) -> RunDir:
    return directory.beside(task.attempts[-1].child or "")


def ensure_child(directory: RunDir, run: Run, task: Task) -> bool:
    """Returns whether the attempt is over. A child that changes its status makes its parent due."""
    attempt_dir = places.make_directory(directory, task)
    if not (attempt_dir / attempt_files.OBSERVATION).exists():
        try:
            outcome = _look(directory, run, task)
        except (Refused, journal.LoadFailed) as error:
            outcome = Observation(error=storable(error.message))
        if not outcome:
            return False
        files.write_json(attempt_dir / attempt_files.OBSERVATION, outcome)
    return True


def _look(directory: RunDir, run: Run, task: Task) -> Observation | None:
    place, begun = directory_of(directory, task), directory.latest_attempt(task) / BEGUN
    if run.stopped and not place.path.exists():
        return Observation(exit=Exit(None, "stopped"))
    if not (begun.exists() or run.stopped):
        if not place.path.exists():
            _create(directory, run, task)
        else:
            environments.record(place)  # the parent may have been given another since
        with transactions.user_command(place) as draft:
            if draft.run.stopped and not draft.run.running():
                commands.resume(draft)
            if run.paused and draft.run.stage and not draft.run.stopped:
                commands.pause(draft)
        files.write(begun, f"{place.id}\n")
    child = journal.load(place)
    if run.stopped and child.stage and not child.stopped:
        with suppress(Refused), transactions.user_command(place) as draft:
            commands.stop(draft, f"{run.run_id} was stopped")
    elif status.is_busy(child) and spawn.has_no_supervisor(place):
        if not run.stopped and environments.restore(place).missing is not None:
            environments.record(place)
        transactions.start_run(place)
    child = journal.load(place)

    seconds = (clock.now() - task.attempts[-1].started_at).total_seconds()
    if not child.stage:
        return Observation(
            exit=Exit(0, seconds=seconds), digest=Digest(usage=child.usage(), turn_completed=True)
        )
    if run.stopped and child.status == "stopped":
        return Observation(exit=Exit(None, "stopped", seconds))
    seen = ChildSeen(task.id, status.holds_up_parent(child), child.asks_permission())
    if (seen.waits, seen.asks) != (task.child_waits, task.child_asks):
        with transactions.transaction(directory, run) as draft:
            draft.emit(seen)
    return None


def _create(directory: RunDir, run: Run, task: Task) -> None:
    place, blueprint = (
        directory_of(directory, task),
        run_files.blueprint(directory).children[task.stage],
    )
    source = run.source
    if source:
        git_dir, base = run_files.repository(directory, run).git_dir, task.attempts[-1].start or ""
        source = replace(source, git_dir=str(git_dir), base=base)
    keys = (*schedule.keys(run), *(run.parent.keys if run.parent else ()))
    created = RunCreated(
        place.id,
        task.name if task.note else run.label,
        run.workspace_path,
        _settings(run, blueprint),
        blueprint.team,
        source,
        None,
        None,
        blueprint.outline(),
        Parent(run.run_id, task.id, keys),
        run.depth,
    )

    def begin(staging: RunDir, draft: Draft) -> None:
        files.write(staging.task_text, prompting.unit(directory, run, task))
        files.write_json(staging.blueprint, blueprint)
        for name in ("shared/inputs", "roles"):
            _share(directory / name, staging / name)
        if source:
            shutil.copyfile(directory.excludes, staging.excludes)
        commands.begin(draft)

    try:
        creation.create(place.path.parent, created, begin)
    except KanbanError as error:
        raise Refused(error.code, f"Its child run could not be made: {error.message}") from None


def _settings(run: Run, blueprint: run_files.FrozenWorkflow) -> Settings:
    own = {"key": None} | blueprint.settings()
    return replace(run.settings, **own, **budgets(run), apply=False)


def budgets(run: Run) -> dict[str, Any]:
    """A child has what is left of its parent's."""
    settings, spent = run.settings, run.usage()
    return {
        "max_tokens": settings.max_tokens and max(settings.max_tokens - spent.tokens, 1),
        "max_cost": settings.max_cost and max(settings.max_cost - (spent.cost or 0), 1e-6),
    }


def _share(source: Path, target: Path) -> None:
    if source.is_dir():
        shutil.copytree(source, target, symlinks=True, copy_function=os.link, dirs_exist_ok=True)
