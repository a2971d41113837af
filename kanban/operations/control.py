"""What a user can do to a run. Each returns once the change is on disk and has been acted on."""

import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Annotated, Any

from msgspec.structs import replace

from kanban.config import loader
from kanban.core import commands, status
from kanban.core.errors import BadInput, Refused
from kanban.core.messages import say
from kanban.core.model.events import RunRenamed, SettingsChanged, TaskCompleted
from kanban.core.model.run import Run
from kanban.core.model.settings import ABOUT, MAX_NOTE
from kanban.core.parsing import plans
from kanban.core.scheduling.admission import NEEDS_PERSON
from kanban.core.text import checked_text
from kanban.core.workflow import pull_request
from kanban.engine import spawn, transactions
from kanban.engine.advance import advance
from kanban.engine.executors import child_run
from kanban.engine.executors.local import launcher_for
from kanban.engine.results import landing, proving
from kanban.operations import lanes, submit
from kanban.operations.arguments import RUN, Arg, OfRun, PlanDocument, Request, SettingNames
from kanban.operations.caller import Caller, Restart
from kanban.operations.changes import (
    changing,
    running_children,
    transaction,
    users_commits,
    users_version,
)
from kanban.operations.prepare import preflight
from kanban.operations.table import NOT_MCP
from kanban.runners.protocol import runner_named
from kanban.store import admission_file, environments, journal, run_files
from kanban.store.layout import RunDir
from kanban.system import clock, files, locks, posix


class Replan(OfRun):
    gate: Annotated[str | None, Arg("Refuse if another approval is open by now.")] = None
    feedback: Annotated[str, Arg("What should be different.")] = ""
    plan: PlanDocument = None


def replan(caller: Caller, request: Replan) -> RunDir:
    """Start the planner, plan again with `feedback`, or put your own `plan` in its place."""
    directory = caller.index.find(request.run)
    plan = None if request.plan is None else plans.from_user(request.plan)
    feedback = checked_text(request.feedback, say("subject.feedback"), MAX_NOTE)
    with changing(caller, directory) as draft:
        run = draft.run
        if request.gate and commands.find_task(run, request.gate) is not run.open_gate():
            raise Refused("changed.plan")
        commands.set_plan(draft, plan, feedback)
        if plan:
            files.write_json(directory.plan, plan)
    return directory


class Decision(OfRun):
    gate: Annotated[
        str | None,
        Arg("The open gate's or request's id.", "GATE", positional=True, mcp_requires=True),
    ] = None
    note: Annotated[
        str, Arg("A note, which is recorded and reaches the workers.", cli="--note --reason")
    ] = ""
    commit: Annotated[str | None, Arg("Refuse if the run is at another commit.", "SHA")] = None


def approve(caller: Caller, request: Decision) -> RunDir:
    """Say yes to what a run is waiting for."""
    return _decide(caller, request, approved=True)


def reject(caller: Caller, request: Decision) -> RunDir:
    """Say no to what a run is waiting for."""
    return _decide(caller, request, approved=False)


def _decide(caller: Caller, request: Decision, approved: bool) -> RunDir:
    directory, gate, commit = caller.index.find(request.run), request.gate, request.commit
    note, by = checked_text(request.note, say("subject.note"), MAX_NOTE), caller.person()
    with caller.locked(directory):
        run = journal.load(directory)
        if caller.is_agent:
            if not (gate and gate.strip()):
                raise BadInput("bad_request.name_the_gate")
            if commands.find_task(run, gate).kind == "permit" and approved:
                caller.require("sandbox", say("subject.approvals"))  # it lets a command out
        moved = users_commits(directory, run) if run.workflow and run.open_gate() else None
        if moved and approved and not (commit and moved.tip.startswith(commit.lower())):
            raise Refused(
                "changed.branch",
                branch=moved.branch,
                tip=(run.tip or "")[:10],
                moved=moved.tip[:10],
                run=run.run_id,
            )
        if moved and not approved:
            commit = None  # the user's own commits since then do not invalidate a rejection
        with transaction(caller, directory) as draft:
            if moved:
                draft.emit(moved)
            commands.decide_gate(draft, gate, approved, note, by, commit)
    spawn.ensure_driver(directory, draft.run)
    return directory


def dispatch(caller: Caller, request: OfRun) -> RunDir:
    """Start the workers of a run that is held, or whose plan waits for approval."""
    directory = caller.index.find(request.run)
    with caller.locked(directory), transactions.transaction(directory) as draft:
        commands.dispatch(draft, caller.person())
    spawn.ensure_driver(directory, draft.run)
    return directory


def judge(caller: Caller, request: OfRun) -> RunDir:
    """Give a judge that failed another try. Otherwise it starts by itself."""
    directory = caller.index.find(request.run)
    with transactions.user_command(directory) as draft:
        commands.judge(draft)
    return directory


class Revision(OfRun):
    feedback: Annotated[str, Arg("What should be different.", "FEEDBACK", positional=True)]
    stage: Annotated[
        str | None,
        Arg("The workflow's stage to go back to. Default: the last to change files.", "NAME"),
    ] = None


def revise(caller: Caller, request: Revision) -> RunDir:
    """Add a round in your own words to a finished or waiting run."""
    directory = caller.index.find(request.run)
    feedback = checked_text(request.feedback, say("subject.feedback"), MAX_NOTE, required=True)
    by = caller.person()
    with caller.locked(directory):
        moved = users_version(directory, journal.load(directory))
        with transaction(caller, directory) as draft:
            if not caller.may("gates"):
                commands.refuse_passing_gates(draft.run, request.stage)
            commands.revise(draft, feedback, by, moved, request.stage)
    spawn.ensure_driver(directory, draft.run)
    return directory


def _changed_by(*operations: str) -> SettingNames:
    names = tuple(name for name, about in ABOUT.items() if about.changed_by in operations)
    return SettingNames(names, is_later=True)


class Retry(OfRun):
    task: Annotated[
        str | None,
        Arg(
            "The task to retry. Default: all that have failed.",
            "TASK",
            positional=True,
            http="taskId",
        ),
    ] = None
    reason: Annotated[str, Arg("Guidance, or the answer to its question, for the prompt.")] = ""
    settings: Annotated[dict[str, Any], _changed_by("retry", "resume")] = {}


def retry(caller: Caller, request: Retry) -> RunDir:
    """Try failed tasks again. Settings given here hold for the rest of the run."""
    directory = caller.index.find(request.run)
    reason = checked_text(request.reason, say("subject.reason"), MAX_NOTE)
    changes = loader.parse_flags(request.settings)
    with changing(caller, directory, Restart.RETRY) as draft:
        commands.retry(draft, request.task, reason, _settings_change(caller, draft.run, changes))
    return directory


class Completion(OfRun):
    task: Annotated[str, Arg("A failed task's id.", "TASK", positional=True, http="taskId")]
    result: Annotated[
        str, Arg("Your report, for the judge.", cli="--result --note", http="resultText")
    ] = ""
    reason: Annotated[str, Arg("Another name for `resultText`.", only=("http",))] = ""
    outcome: Annotated[
        str | None, Arg("The outcome, if its stage has several. For a check: failed.", "WORD")
    ] = None


def mark_completed(caller: Caller, request: Completion) -> RunDir:
    """Accept a failed task as it is: merge its last attempt's edits, and tell the judge."""
    directory = caller.index.find(request.run)
    account = checked_text(request.result or request.reason, say("subject.result"), 25 * MAX_NOTE)
    by = caller.person()
    with caller.locked(directory):
        run = journal.load(directory)
        task = commands.completable(run, request.task)
        outcome = commands.outcome_by_hand(run, task, request.outcome)
        if task.kind == "check":  # the user holds that the code is at fault, not the sandbox
            account = f"{task.endings[-1].reason}\n{account}".strip()
            landed = landing.Landed(proving.by_exit_code(directory, run, task))
        else:
            account = account or "Marked completed by hand."
            landed = landing.land_last_attempt(directory, run, task, account)
        folder = directory.attempt(task)
        folder.mkdir(parents=True, exist_ok=True)
        files.write(folder / run_files.MANUAL_RESULT, f"{account}\n")
        mark = {"taskId": task.id, "originalStatus": task.status, "by": by, "at": clock.now()}
        files.write_json(folder / "manual_completion.json", mark)
        with transaction(caller, directory) as draft:
            if landed.moved:
                draft.emit(landed.moved)
            draft.emit(TaskCompleted(task.id, replace(landed.result, outcome=outcome, by=by)))
    spawn.ensure_driver(directory, draft.run)
    return directory


class Stop(OfRun):
    reason: Annotated[str, Arg("Why, for the run's history.", only=NOT_MCP)] = ""


def stop(caller: Caller, request: Stop) -> RunDir:
    """End a run's agents, and keep their work. Returns when every process is gone."""
    directory = caller.index.find(request.run)
    reason = checked_text(request.reason, say("subject.reason"), MAX_NOTE)
    stop_run(directory, f"Through {caller.via}" if caller.via else reason)
    return directory


def stop_run(directory: RunDir, reason: str = "") -> None:
    with locks.locked(directory.path), transactions.transaction(directory) as draft:
        commands.stop(draft, reason)
    with launcher_for(directory, environments.restore(directory).variables) as launcher:
        while (run := advance(directory, launcher)).stopped and status.needs_driving(run):
            time.sleep(0.02)
    posix.wake(directory.wake_pipe)
    runner_named(run.settings.runner).close(directory)


def stop_runs(directories: Sequence[RunDir], reason: str) -> None:
    """All are told first, or one would take the slot that another frees."""
    for directory in reversed(directories):
        with suppress(Refused), transactions.user_command(directory) as draft:  # it has ended
            commands.stop(draft, reason)
    for directory in directories:
        with suppress(Refused):
            stop_run(directory, reason)


class OfRunOrAll(Request):
    """Only in the CLI can the run be left out. The command then acts on everything."""

    run: Annotated[str, RUN._replace(mcp_requires=True)] = ""


def pause(caller: Caller, request: OfRunOrAll) -> RunDir:
    """Start no more of a run's attempts. Those that are running go on."""
    directory = caller.index.find(request.run)
    with transactions.user_command(directory) as draft:
        commands.pause(draft)
    for child in running_children(directory, draft.run):
        with suppress(Refused):
            pause(caller, OfRunOrAll(child.id))
    return directory


class Resumption(OfRunOrAll):
    settings: Annotated[dict[str, Any], _changed_by("resume")] = {}


def resume(caller: Caller, request: Resumption) -> RunDir:
    """Carry on with a run that is stopped, stalled, held, paused or out of budget."""
    directory = caller.index.find(request.run)
    _resume(caller, directory, request.settings, Restart.RESUME)
    return directory


def _resume(
    caller: Caller, directory: RunDir, flags: Mapping[str, Any], restart: Restart | None
) -> None:
    changes, runs_dir = loader.parse_flags(flags), directory.path.parent
    with caller.locked(directory):
        run = journal.load(directory)
        blockage, children = run.blockage, running_children(directory, run)
        if blockage and admission_file.read(runs_dir).paused and not (run.paused or changes):
            raise Refused("all_paused")
        gate = run.external_gate()  # that of a pull request would push their commits unproved
        moved = users_commits(directory, run) if gate and not pull_request.is_gate(gate) else None
        with transaction(caller, directory, restart) as draft:
            if moved:  # the adapter is asked about the branch as the user has pushed it
                draft.emit(moved)
            commands.resume(draft, _settings_change(caller, draft.run, changes))
    spawn.ensure_driver(directory, draft.run)
    faults = None if blockage and blockage.kind == "parked" else NEEDS_PERSON
    lanes.try_again(runs_dir, run.team.lanes, faults)
    left = {name: value for name, value in child_run.budgets(draft.run).items() if name in flags}
    for child in children:
        with suppress(Refused, journal.LoadFailed):
            _resume(replace(caller, seen=None), child, {**flags, **left}, restart=None)


def auto(caller: Caller, request: OfRun) -> RunDir:
    """Lift the hold of `--no-auto`. The caller then drives the run."""
    directory = caller.index.find(request.run)
    with transaction(caller, directory, Restart.RETRY) as draft:
        commands.release(draft)
    return directory


class Archiving(OfRun):
    archived: Annotated[bool, Arg("Bring it back.", cli="--undo")] = True
    reason: Annotated[str, Arg("Ignored. input-kanban's clients send it.", only=("http",))] = ""


def archive(caller: Caller, request: Archiving) -> RunDir:
    """Hide a run from the lists. Its logs and commits are kept."""
    directory = caller.index.find(request.run)
    with caller.locked(directory), journal.transaction(directory) as draft:
        commands.archive(draft, request.archived)
    run = advance(directory, None)
    if request.archived:
        runner_named(run.settings.runner).close(directory)
    spawn.ensure_driver(directory, run)
    return directory


class Renaming(OfRun):
    label: Annotated[str, Arg("The new label.", "LABEL", positional=True)]


def rename(caller: Caller, request: Renaming) -> RunDir:
    """Give a run another label. Its id stays."""
    directory = caller.index.find(request.run)
    journal.record(directory, RunRenamed(submit.checked_label(request.label)))
    return directory


def rebuild(caller: Caller, request: OfRun) -> RunDir:
    """Write run_state.json anew from the journal."""
    directory = caller.index.find(request.run)
    journal.rebuild(directory)
    return directory


def _settings_change(
    caller: Caller, run: Run, changes: Mapping[str, Any]
) -> SettingsChanged | None:
    if not changes:
        return None
    needs_person = any(ABOUT[name].needs_person for name in changes)
    by = caller.person() if needs_person else caller.name()
    settings = replace(run.settings, **changes)
    preflight.check_honoured(run.team, settings)
    return commands.settings_change(run, settings, by)
