"""What a user can do to a run. Each returns once the change is on disk and has been acted on."""

import getpass
import os
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

from msgspec.structs import replace

from kanban.core import commands, status
from kanban.core.admission import NEEDS_PERSON
from kanban.core.errors import Refused
from kanban.core.events import (
    BranchMoved,
    Draft,
    RunRenamed,
    SettingsChanged,
    TaskCompleted,
)
from kanban.core.plan import Plan
from kanban.core.settings import MAX_NOTE
from kanban.core.text import checked_text
from kanban.engine import landing, operating, records, staffing, submit, waking
from kanban.engine.advance import advance
from kanban.engine.launch import launcher_for
from kanban.runners import tmux
from kanban.store import admissions, config, journal
from kanban.store.layout import RunDir
from kanban.system import files, posix


def replan(
    directory: RunDir, feedback: str, plan: Plan | None = None, gate_id: str | None = None
) -> None:
    feedback = checked_text(feedback, "The feedback", MAX_NOTE)
    with _changing(directory) as draft:
        if gate_id and commands.find_task(draft.run, gate_id) is not draft.run.open_gate():
            raise Refused("changed", "The plan has changed since you looked: read it again first.")
        commands.set_plan(draft, plan, feedback)
        if plan:
            files.write_json(directory.plan, plan)


def decide(directory: RunDir, gate_id: str | None, approved: bool, note: str = "") -> None:
    note, by = checked_text(note, "The note", MAX_NOTE), person()
    with _changing(directory) as draft:
        commands.decide_gate(draft, gate_id, approved, note, by)


def dispatch(directory: RunDir) -> None:
    with _changing(directory) as draft:
        commands.dispatch(draft, person())


def judge(directory: RunDir) -> None:
    with _changing(directory) as draft:
        commands.judge(draft)


def revise(directory: RunDir, feedback: str) -> None:
    feedback, by = checked_text(feedback, "The feedback", MAX_NOTE, required=True), person()
    with posix.locked(directory.path):
        run, moved = journal.load(directory), None
        if run.branch and run.tip:
            head = records.repository(directory, run).commits_added_to(run.branch, run.tip)
            moved = BranchMoved(run.branch, head) if head else None
        with journal.transaction(directory) as draft:
            commands.revise(draft, feedback, by, moved)
    waking.wake(directory)


def retry(
    directory: RunDir, task_id: str | None, reason: str = "", flags: Mapping[str, Any] = {}
) -> None:
    """`flags` change the run's limits from here on."""
    reason, changes = checked_text(reason, "The reason", MAX_NOTE), config.parse_flags(flags)
    with _changing(directory) as draft:
        commands.retry(draft, task_id, reason)
        _retune(draft, changes)


def mark_completed(directory: RunDir, task_id: str, account: str = "") -> None:
    account, by = checked_text(account, "The result", 25 * MAX_NOTE), person()
    account = account or "Marked completed by hand."
    with posix.locked(directory.path):
        run = journal.load(directory)
        task = commands.completable(run, task_id)
        landed = landing.land_last_attempt(directory, run, task, account)
        home = directory.attempt(task)
        home.mkdir(parents=True, exist_ok=True)
        files.write(home / records.MANUAL_RESULT, f"{account}\n")
        mark = {"taskId": task.id, "originalStatus": task.status, "by": by, "at": journal.now()}
        files.write_json(home / "manual_completion.json", mark)
        completed = TaskCompleted(task.id, replace(landed.result, by=by))
        with journal.transaction(directory) as draft:
            if landed.moved:
                draft.emit(landed.moved)
            draft.emit(completed)
            commands.reconsider(draft)
    waking.wake(directory)


def stop(directory: RunDir, reason: str = "") -> None:
    """Returns when every process of the run is gone and its edits are saved."""
    reason = checked_text(reason, "The reason", MAX_NOTE)
    with posix.locked(directory.path), journal.transaction(directory) as draft:
        commands.stop(draft, reason)
    with launcher_for(directory) as launcher:
        while (run := advance(directory, launcher)).stopped and status.needs_driving(run):
            time.sleep(0.02)
    posix.ring(directory.doorbell)
    tmux.close(directory)


def pause(directory: RunDir) -> None:
    """Running attempts are left alone."""
    with _changing(directory) as draft:
        commands.pause(draft)


def resume(directory: RunDir, flags: Mapping[str, Any] = {}) -> None:
    """`flags` change the run's settings, as to raise a budget. Its parked lanes are tried now."""
    changes, runs_dir = config.parse_flags(flags), directory.path.parent
    with _changing(directory) as draft:
        blockage = draft.run.blockage
        if blockage and admissions.read(runs_dir).paused and not (draft.run.paused or changes):
            raise Refused("all_paused", "Everything is paused. To go on: kanban resume --all")
        _retune(draft, changes)
        commands.resume(draft)
    faults = None if blockage and blockage.kind == "parked" else NEEDS_PERSON
    operating.try_again(runs_dir, draft.run.team.lanes, faults)


def release(directory: RunDir) -> None:
    """Lift the hold of `--no-auto`. The caller drives the run."""
    with journal.transaction(directory) as draft:
        commands.release(draft)
        commands.reconsider(draft)


def archive(directory: RunDir, archived: bool = True) -> None:
    with posix.locked(directory.path), journal.transaction(directory) as draft:
        commands.archive(draft, archived)
    with launcher_for(directory) as launcher:
        advance(directory, launcher)
    if archived:
        tmux.close(directory)
    waking.wake(directory)


def rename(directory: RunDir, label: str) -> None:
    journal.record(directory, RunRenamed(submit.checked_label(label)))


def person() -> str:
    """Who is deciding. An agent that was started by kanban may not."""
    if os.environ.get("KANBAN_RUN_ID"):
        raise Refused("needs_person", "This is for a person to decide, not for a run's agent.")
    with suppress(KeyError, OSError):
        return getpass.getuser()
    return f"uid {os.getuid()}"


def _retune(draft: Draft, changes: Mapping[str, Any]) -> None:
    if changes:
        if changes.keys() & {"max_tokens", "max_cost", "deadline"}:
            person()
        settings = replace(draft.run.settings, **changes)
        staffing.check_honoured(draft.run.team, settings)
        draft.emit(SettingsChanged(settings))


@contextmanager
def _changing(directory: RunDir) -> Iterator[Draft]:
    with posix.locked(directory.path), journal.transaction(directory) as draft:
        yield draft
        commands.reconsider(draft)
    waking.wake(directory)
