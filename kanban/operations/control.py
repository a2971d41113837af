"""What a user can do to a run. Each returns once the change is on disk and has been acted on."""

import os
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from msgspec.structs import replace

from kanban.config import loader, locations
from kanban.core import commands, status
from kanban.core.errors import Refused
from kanban.core.model.events import BranchMoved, Draft, RunRenamed, SettingsChanged, TaskCompleted
from kanban.core.model.run import Run
from kanban.core.model.settings import MAX_NOTE
from kanban.core.parsing.plans import Plan
from kanban.core.scheduling.admission import NEEDS_PERSON
from kanban.core.text import checked_text
from kanban.engine import caller, spawn, transactions
from kanban.engine.advance import advance
from kanban.engine.executors import child_run
from kanban.engine.executors.local import launcher_for
from kanban.engine.results import landing
from kanban.engine.transactions import user_command
from kanban.operations import lanes, submit
from kanban.operations.prepare import preflight
from kanban.runners.protocol import runner_named
from kanban.store import admission_file, environments, journal, run_files
from kanban.store.layout import RunDir
from kanban.system import clock, files, locks, posix
from kanban.views import run_view


def replan(
    directory: RunDir, feedback: str, plan: Plan | None = None, gate_id: str | None = None
) -> None:
    feedback = checked_text(feedback, "The feedback", MAX_NOTE)
    with user_command(directory) as draft:
        if gate_id and commands.find_task(draft.run, gate_id) is not draft.run.open_gate():
            raise Refused("changed", "The plan has changed since you looked: read it again first.")
        commands.set_plan(draft, plan, feedback)
        if plan:
            files.write_json(directory.plan, plan)


def decide(
    directory: RunDir,
    gate_id: str | None,
    approved: bool,
    note: str = "",
    commit: str | None = None,
    via: str = "",
) -> None:
    """`commit` is the one that the person has looked at."""
    note, by = checked_text(note, "The note", MAX_NOTE), caller.require_person(via)
    with locks.locked(directory.path):
        run = journal.load(directory)
        moved = _own_commits(directory, run) if run.workflow and run.open_gate() else None
        if moved and approved and not (commit and moved.tip.startswith(commit.lower())):
            raise Refused(
                "changed",
                f"{moved.branch} has moved on since this gate opened: see `git diff "
                f"{(run.tip or '')[:10]} {moved.tip[:10]}`. To approve it with that: "
                f"kanban approve {run.run_id} --commit {moved.tip[:10]}",
            )
        with transactions.transaction(directory) as draft:
            if moved:
                draft.emit(moved)
            commands.decide_gate(
                draft, gate_id, approved, note, by, commit if approved or not moved else None
            )
    spawn.ensure_driver(directory, draft.run)


def dispatch(directory: RunDir) -> None:
    with user_command(directory) as draft:
        commands.dispatch(draft, caller.require_person())


def judge(directory: RunDir) -> None:
    with user_command(directory) as draft:
        commands.judge(draft)


def revise(
    directory: RunDir, feedback: str, stage: str | None = None, via: str = "", at_gates: bool = True
) -> None:
    feedback, by = (
        checked_text(feedback, "The feedback", MAX_NOTE, required=True),
        caller.require_person(via),
    )
    with locks.locked(directory.path):
        moved = _own_commits(directory, journal.load(directory))
        with transactions.transaction(directory) as draft:
            if not at_gates:
                commands.refuse_passing_gates(draft.run, stage)
            commands.revise(draft, feedback, by, moved, stage)
    spawn.ensure_driver(directory, draft.run)


def retry(
    directory: RunDir, task_id: str | None, reason: str = "", flags: Mapping[str, Any] = {}
) -> None:
    """`flags` change the run's limits from here on."""
    reason, changes = checked_text(reason, "The reason", MAX_NOTE), loader.parse_flags(flags)
    with user_command(directory) as draft:
        commands.retry(draft, task_id, reason)
        _retune(draft, changes)


def mark_completed(
    directory: RunDir, task_id: str, account: str = "", outcome: str | None = None
) -> None:
    account, by = checked_text(account, "The result", 25 * MAX_NOTE), caller.require_person()
    account = account or "Marked completed by hand."
    with locks.locked(directory.path):
        run = journal.load(directory)
        task = commands.completable(run, task_id)
        outcome = commands.outcome_by_hand(run, task, outcome)
        landed = landing.land_last_attempt(directory, run, task, account)
        folder = directory.attempt(task)
        folder.mkdir(parents=True, exist_ok=True)
        files.write(folder / run_files.MANUAL_RESULT, f"{account}\n")
        mark = {"taskId": task.id, "originalStatus": task.status, "by": by, "at": clock.now()}
        files.write_json(folder / "manual_completion.json", mark)
        completed = TaskCompleted(task.id, replace(landed.result, outcome=outcome, by=by))
        with transactions.transaction(directory) as draft:
            if landed.moved:
                draft.emit(landed.moved)
            draft.emit(completed)
    spawn.ensure_driver(directory, draft.run)


def stop(directory: RunDir, reason: str = "") -> None:
    """Returns when every process of the run is gone and its edits are saved."""
    reason = checked_text(reason, "The reason", MAX_NOTE)
    with locks.locked(directory.path), transactions.transaction(directory) as draft:
        commands.stop(draft, reason)
    with launcher_for(directory, environments.restore(directory).variables) as launcher:
        while (run := advance(directory, launcher)).stopped and status.needs_driving(run):
            time.sleep(0.02)
    posix.wake(directory.wake_pipe)
    runner_named(run.settings.runner).close(directory)


def pause(directory: RunDir) -> None:
    """Running attempts are left alone."""
    with user_command(directory) as draft:
        commands.pause(draft)
    for child in _children(directory, draft.run):
        with suppress(Refused):
            pause(child)


def resume(directory: RunDir, flags: Mapping[str, Any] = {}) -> None:
    """`flags` change the run's settings, as to raise a budget. Its parked lanes are tried now."""
    changes, runs_dir = loader.parse_flags(flags), directory.path.parent
    with locks.locked(directory.path):
        run = journal.load(directory)
        blockage, below = run.blockage, _children(directory, run)
        if blockage and admission_file.read(runs_dir).paused and not (run.paused or changes):
            raise Refused("all_paused", "Everything is paused. To go on: kanban resume --all")
        moved = _own_commits(directory, run) if run.external_gate() else None
        with transactions.transaction(directory) as draft:
            if moved:  # the adapter is asked about the branch as the user has pushed it
                draft.emit(moved)
            _retune(draft, changes)
            commands.resume(draft)
    spawn.ensure_driver(directory, draft.run)
    faults = None if blockage and blockage.kind == "parked" else NEEDS_PERSON
    lanes.try_again(runs_dir, run.team.lanes, faults)
    left = {name: value for name, value in child_run.budgets(draft.run).items() if name in flags}
    for child in below:
        with suppress(Refused, journal.LoadFailed):
            resume(child, {**flags, **left})


def release(directory: RunDir) -> None:
    """Lift the hold of `--no-auto`. The caller drives the run."""
    with transactions.transaction(directory) as draft:
        commands.release(draft)


def give_environment(directory: RunDir) -> None:
    """For a person who resumes the run by name: it and its children get this process's."""
    environments.record(directory)
    for child in _children(directory, journal.load(directory)):
        give_environment(child)


def give_environment_if_lost(directory: RunDir) -> None:
    """For a person's other commands, which do so only when they are typed in the run's project."""
    run = journal.load(directory)
    top = run.source.root if run.source else run.workspace_path
    is_in_project = locations.resolved(os.curdir).is_relative_to(top)
    is_lost = not status.is_busy(run) or run_view.is_stalled(directory, run)
    if is_in_project and is_lost and environments.restore(directory).missing is not None:
        give_environment(directory)


def archive(directory: RunDir, archived: bool = True) -> None:
    with locks.locked(directory.path), journal.transaction(directory) as draft:
        commands.archive(draft, archived)
    run = advance(directory, None)
    if archived:
        runner_named(run.settings.runner).close(directory)
    spawn.ensure_driver(directory, run)


def rename(directory: RunDir, label: str) -> None:
    journal.record(directory, RunRenamed(submit.checked_label(label)))


def _own_commits(directory: RunDir, run: Run) -> BranchMoved | None:
    """For when the user has committed on top of the run's work."""
    if not (run.branch and run.tip):
        return None
    repository = run_files.repository(directory, run)
    head = repository.commits_added_to(run.branch, run.tip)
    if not head:
        return None
    repository.git.sync_commits(run.tip, head)
    return BranchMoved(run.branch, head)


def _children(directory: RunDir, run: Run) -> list[RunDir]:
    found = (
        child_run.directory_of(directory, task) for task in run.running() if task.kind == "child"
    )
    return [child for child in found if child.path.is_dir()]


def _retune(draft: Draft, changes: Mapping[str, Any]) -> None:
    if changes:
        if changes.keys() & {"max_tokens", "max_cost", "deadline"}:
            caller.require_person()
        settings = replace(draft.run.settings, **changes)
        preflight.check_honoured(draft.run.team, settings)
        draft.emit(SettingsChanged(settings))
