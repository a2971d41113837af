"""What a person may ask of a run, and when it is refused."""

from typing import TYPE_CHECKING

from msgspec import to_builtins
from msgspec.structs import asdict, replace

from kanban.core import permissions, status
from kanban.core.errors import BadInput, Refused
from kanban.core.messages import Message, say
from kanban.core.model.attempt import Attempt
from kanban.core.model.events import (
    BaseMoved,
    BranchMoved,
    Draft,
    HoldChanged,
    PlanReplaced,
    PullRequestChanged,
    RunArchived,
    RunPaused,
    RunResumed,
    RunStopped,
    SettingsChanged,
    StageEntered,
    TaskCompleted,
    TaskRetried,
    TasksAdded,
    WaitsCutShort,
)
from kanban.core.model.run import Run, SettingChange
from kanban.core.model.settings import CHECK_SETTINGS, PERSONS_CHECK_SETTINGS, Settings
from kanban.core.model.source import PullRequest, Update
from kanban.core.model.task import Result, Task
from kanban.core.proof import rulings
from kanban.core.scheduling import readiness
from kanban.core.text import suggestion
from kanban.core.workflow import pull_request, transitions
from kanban.core.workflow.protocol import DONE, Step
from kanban.core.workflow.transitions import flow_of

if TYPE_CHECKING:
    from kanban.core.parsing.plans import Plan


def find_task(run: Run, task_id: str) -> Task:
    """`planner` and `judge` name the latest task of that kind, within a stage of that name."""
    kind = {"planner": "plan", "judge": "judge"}.get(task_id.lower())
    tasks = list(reversed(run.tasks.values()))
    named = next((task for task in tasks if task.id.casefold() == task_id.casefold()), None)
    of_kind = (t for t in tasks if t.kind == kind and (not named or t.stage == named.stage))
    if found := next(of_kind, named):
        return found
    hint = suggestion(task_id, run.tasks)
    raise BadInput("task_not_found", run=run.run_id, task_id=task_id, hint=hint)


def find_attempt(task: Task, number: int | None) -> Attempt:
    for attempt in reversed(task.attempts):
        if number in (None, attempt.number):
            return attempt
    if number is None:
        raise BadInput("attempt_not_found.none_yet", task=task.id)
    raise BadInput("attempt_not_found", task=task.id, number=number)


def begin(draft: Draft, plan: "Plan | None" = None) -> None:
    if plan:
        set_plan(draft, plan)
    else:
        transitions.take(draft, Step("", flow_of(draft.run).first_stage(), []))
        transitions.follow(draft)


def set_plan(draft: Draft, plan: "Plan | None", feedback: str = "") -> None:
    """Start over from the user's own plan or, with none, from the planner."""
    run = draft.run
    _refuse_halted(run)
    flow_of(run).require_plan()
    if run.work_has_started():
        raise Refused("work_started", run=run.run_id)
    if run.stage == "plan" and run.current and not run.current_tasks()[0].is_stuck:
        if plan or feedback:
            raise Refused("planning", run=run.run_id)
        if run.hold == "plan":
            draft.emit(HoldChanged("work"))
        return
    if gate := run.open_gate():
        draft.emit(TaskCompleted(gate.id, Result("revised", feedback)))
    if plan:
        draft.emit(StageEntered("plan", run.round, ()))
        transitions.adopt_plan(draft, plan)
        transitions.follow(draft)
    else:
        draft.emit(PlanReplaced())
        transitions.enter(draft, "plan", [], feedback)


def decide_gate(
    draft: Draft, gate_id: str | None, approved: bool, note: str, by: str, commit: str | None = None
) -> None:
    """`commit` is the one that the person has looked at, or the start of its name."""
    run = draft.run
    _refuse_halted(run)
    outcome = "approved" if approved else "rejected"
    if request := permissions.named(run, gate_id):
        draft.emit(TaskCompleted(request.id, Result(outcome, note, by=by)))
        return
    if not (gate := run.open_gate()):
        if run.status == "planned":
            raise Refused("no_gate.held", run=run.run_id)
        if child := next((t.attempts[-1].child for t in run.running() if t.child_waits), None):
            raise Refused("no_gate.child_waits", child=child)
        raise Refused("no_gate.nothing_to_decide", status=run.status)
    is_named = not gate_id or (run.declared_gate(gate) and gate.stage == gate_id.lower())
    if not is_named and find_task(run, gate_id or "") is not gate:
        raise Refused("no_gate.not_open", gate_id=gate_id, gate=gate.id)
    if commit and not run.tip:
        raise Refused("in_place.no_commit")
    if commit and not (len(commit) >= 4 and (run.tip or "").startswith(commit.lower())):
        raise Refused("changed.commit", tip=run.tip, commit=commit, run=run.run_id)
    ruled = rulings.by_person(run, gate, approved, note)
    draft.emit(TaskCompleted(gate.id, Result(outcome, note, run.tip, rulings=ruled, by=by)))
    release(draft)
    transitions.follow(draft)


def revise(
    draft: Draft,
    feedback: str,
    by: str,
    moved: BaseMoved | BranchMoved | None = None,
    stage: str | None = None,
) -> None:
    run = draft.run
    _refuse_halted(run)
    gate = run.open_gate()
    if run.parent and not run.stage:
        raise Refused("child.revise", parent=run.parent.run_id)
    flow = flow_of(run)
    target = flow.stage_to_revise(stage)
    if run.stage and not gate:
        raise Refused("not_at_rest.revise", status=run.status, run=run.run_id)
    causes = [run.tasks[cause] for cause in run.led_by] if gate else []
    if not gate and (spec := flow.revision_gate(target)):
        draft.emit(TasksAdded(transitions.named(run, [spec], run.round)))
        gate, causes = run.tasks[spec.id], [run.tasks[cause] for cause in spec.depends_on]
    if gate:
        draft.emit(TaskCompleted(gate.id, Result("revised", feedback, run.tip, by=by)))
        causes.append(gate)
    if moved:
        draft.emit(moved)
    transitions.enter(draft, target, causes, feedback)


def require_updatable(run: Run) -> None:
    _refuse_halted(run)
    if not run.source:
        raise Refused("in_place")
    if run.parent:
        raise Refused("child.revise", parent=run.parent.run_id)
    if run.stage and not run.open_gate():
        raise Refused("not_at_rest", status=run.status, run=run.run_id)
    if not flow_of(run).can_update():
        raise Refused("cannot_update", status=run.status)


def update(draft: Draft, moved: BaseMoved, conflict: Update | None, by: str) -> None:
    """With a `conflict`, the run gets to its new base only when a worker has resolved that."""
    run = draft.run
    require_updatable(run)
    is_proved_already = moved.tip == run.tip and not conflict
    if moved.source != run.source or moved.tip != run.tip:
        draft.emit(moved)
    if not is_proved_already:
        transitions.divert(draft, flow_of(run).after_update(conflict), by)
        release(draft)
        transitions.follow(draft)


def follow_pull_request(draft: Draft, pull: PullRequest) -> None:
    """Start following it. A run that is still working reaches its gate when the work is done."""
    run = draft.run
    _refuse_halted(run)
    if run.stage and pull == run.pull_request and pull_request.is_followed(run):
        draft.emit(WaitsCutShort())
        return
    if not (run.stage or status.succeeded(run)):
        raise Refused("not_passed.pull_request", status=run.status, run=run.run_id)
    draft.emit(PullRequestChanged(replace(pull, earlier_gates=len(run.of_kind("gate")))))
    if not run.stage:
        transitions.take(draft, Step("passed", DONE, []))


def refuse_passing_gates(run: Run, stage: str | None) -> None:
    """Refuse a revision that would get an MCP client past a gate."""
    decided = run.of_kind("gate")
    if run.open_gate() or (decided and decided[-1].outcome == "rejected"):
        raise Refused("needs_person.gate")
    if stage and run.workflow and run.workflow.gates:
        raise Refused("needs_person.stage")


def retry(
    draft: Draft, task_id: str | None, reason: str, change: SettingsChanged | None = None
) -> None:
    run = draft.run
    _refuse_halted(run)
    stuck = run.stuck()
    if task_id:
        if reason and (task := find_task(run, task_id)).status == "running":
            raise Refused("task_running.tell", task=task.id, run=run.run_id)
        stuck = [_stuck_task(run, task_id, say("noun.retried"))]
    # New checks can reopen a run or replace a gate, which an agent must not bring about.
    has_new_checks = change and any(each.name in PERSONS_CHECK_SETTINGS for each in change.changes)
    if not (stuck or has_new_checks):
        if reason:
            raise Refused("nothing_to_retry.tell", status=run.status, run=run.run_id)
        raise Refused("nothing_to_retry", status=run.status)
    _change_settings(draft, change)
    for task in stuck:
        if task.is_stuck:  # otherwise the change has replaced it
            draft.emit(TaskRetried(task.id, automatic=False, reason=reason))


def settings_change(run: Run, settings: Settings, by: str) -> SettingsChanged | None:
    before, after = (to_builtins(asdict(each)) for each in (run.settings, settings))
    changed = (name for name in before if before[name] != after[name])
    changes = tuple(SettingChange(name, before[name], after[name], by) for name in changed)
    return SettingsChanged(settings, changes) if changes else None


def _change_settings(draft: Draft, change: SettingsChanged | None) -> bool:
    """Returns whether the change affects the checks, which then have to run again."""
    run = draft.run
    if not change:
        return False
    if not any(each.name in CHECK_SETTINGS for each in change.changes):
        draft.emit(change)
        return False
    if busy := [task for task in run.running() if task.is_proof]:
        raise Refused("task_running.proof", task=busy[0].id, run=run.run_id)
    if run.parent and not run.stage:
        raise Refused("child.revise", parent=run.parent.run_id)
    if not transitions.recheck(draft, change, change.changes[0].by):
        raise Refused("finished", status=run.status)
    return True


def outcome_by_hand(run: Run, task: Task, given: str | None) -> str:
    if task.kind == "check" and (given or "").strip().lower() != "failed":
        raise Refused("not_a_worker", run=run.run_id)
    known = run.choices_of(task) or ("failed",)
    if (word := (given or ("" if known[1:] else known[0])).strip().lower()) not in known:
        raise BadInput("bad_outcome.missing", task=task.id, names=known)
    return word


def completable(run: Run, task_id: str) -> Task:
    """The task, if a person may mark it completed."""
    _refuse_halted(run)
    task = _stuck_task(run, task_id, say("noun.marked_completed"))
    if task.kind != "work" and not (task.kind == "check" and task.endings[-1].obstacle):
        raise Refused("not_a_worker", run=run.run_id)
    return task


def stop(draft: Draft, reason: str) -> None:
    _refuse_ended(draft.run)
    if not draft.run.stopped:
        draft.emit(RunStopped(reason))


def resume(draft: Draft, change: SettingsChanged | None = None) -> None:
    run = draft.run
    refuse_archived(run)
    if run.stopped and run.running():
        raise Refused("stopping", run=run.run_id)
    has_new_checks = _change_settings(draft, change)
    is_kept_back = run.stopped or run.hold or run.paused or run.blockage or run.running()
    if not (has_new_checks or is_kept_back or status.needs_driving(run)):
        raise Refused("nothing_to_resume", status=run.status, run=run.run_id)
    if budget := readiness.spent_budget(run, draft.now):
        flag = "--" + budget.replace("_", "-")
        raise Refused("budget_spent", run=run.run_id, flag=flag)
    if run.stopped or run.paused:
        draft.emit(RunResumed())
    if any(task.not_before or task.poll for task in run.current_tasks() if not task.result):
        draft.emit(WaitsCutShort())
    release(draft)


def pause(draft: Draft) -> None:
    _refuse_halted(draft.run)
    _refuse_ended(draft.run)
    if not draft.run.paused:
        draft.emit(RunPaused())


def release(draft: Draft) -> None:
    """Let a run that was submitted with `--no-auto` go on."""
    _refuse_halted(draft.run)
    if draft.run.hold:
        draft.emit(HoldChanged(None))


def dispatch(draft: Draft, by: str) -> None:
    """Start the workers, if they wait for a release, a plan's approval or a manual stage."""
    gate = draft.run.open_gate()
    if gate and ("dispatch" in gate.causes or flow_of(draft.run).is_plan_approval(gate)):
        decide_gate(draft, gate.id, True, "", by)
    release(draft)


def judge(draft: Draft) -> None:
    """Retry a judge that failed. Otherwise the judge starts by itself."""
    run = draft.run
    if run.status == "judge_failed":
        retry(draft, None, "")
    elif run.status not in ("batches_completed", "judging", "judged"):
        raise Refused("not_ready.judge", status=run.status)


def archive(draft: Draft, archived: bool) -> None:
    run = draft.run
    if status.is_busy(run) or run.running():
        raise Refused("busy", status=run.status, run=run.run_id)
    if run.archived != archived:
        draft.emit(RunArchived(archived))


def _stuck_task(run: Run, task_id: str, verb: Message) -> Task:
    task = find_task(run, task_id)
    if task.status == "running":
        raise Refused("task_running", task=task.id, verb=verb)
    if not task.is_stuck or task.id not in run.current:
        raise Refused("not_failed", task=task.id, status=task.status, verb=verb)
    return task


def _refuse_ended(run: Run) -> None:
    if run.stage is None:
        raise Refused("finished", status=run.status)


def refuse_archived(run: Run) -> None:
    if run.archived:
        raise Refused("archived", run=run.run_id)


def _refuse_halted(run: Run) -> None:
    refuse_archived(run)
    if run.stopped:
        raise Refused("stopped", run=run.run_id)
