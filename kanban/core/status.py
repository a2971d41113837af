"""What a run's state amounts to. The one place where status is derived."""

from datetime import datetime
from typing import Literal, NamedTuple

from kanban.core.model.run import AfterState, Run, RunStatus
from kanban.core.model.task import Result, Task
from kanban.core.proof import rulings
from kanban.core.scheduling.readiness import count_ready, due, launches
from kanban.core.workflow import pull_request
from kanban.core.workflow.transitions import flow_of

_BUSY = ("created", "planning", "running", "batches_completed", "judging")
_NEEDS_PERSON = ("planned", "waiting", "plan_failed", "batch_blocked", "judge_failed")
_BAD_ENDS = ("failed", "rejected")
_QUEUES = ("pool", "key", "probe", "parked", "paused_all")  # where many runs can wait at once

_BUSY_IN: dict[str, RunStatus] = {
    "plan": "planning",
    "check": "batches_completed",
    "judge": "judging",
}
_STUCK_IN: dict[str, RunStatus] = {"plan": "plan_failed", "judge": "judge_failed"}

StandingState = Literal["ready", "outdated", "landed", "applied", "pull_request"]


class Standing(NamedTuple):
    """Where a finished run's work is. It depends on the user's branch, so it is never stored."""

    state: StandingState
    branch: str | None
    has_moved: bool = False  # that branch, since the proof
    commits_behind: int | None = None  # where they were counted
    was_reverted: bool = False  # after it had landed


def derive(run: Run) -> RunStatus:
    if run.stage is None:
        if run.outcome == "empty":
            return "plan_empty"
        # If a gate rejected the work after the judge passed it, the run has failed.
        if (said := verdict(run)) and (said.outcome != "passed" or run.outcome not in _BAD_ENDS):
            return "judged"
        return "completed" if run.outcome == "done" else "failed"
    flow = flow_of(run)
    phase = flow.phase()
    busy = _BUSY_IN.get(phase, "running")
    if running := run.running():
        return "waiting" if all(t.child_waits for t in running) and not run.stopped else busy
    if run.stopped:
        return "stopped"
    if run.open_gate() and not run.external_gate():
        return "waiting"
    if run.hold == "work" and run.is_in("work"):
        return "planned"
    if (stuck := run.stuck()) and not count_ready(run):
        if phase == "plan" and stuck[0].has_a_question:
            return "waiting"
        return _STUCK_IN.get(phase, "batch_blocked")
    if (run.blockage and run.blockage.is_total) or (run.archived and run.hold != "plan"):
        return "waiting"
    return busy if flow.has_begun() and not run.awaits else "created"


def is_busy(run: Run) -> bool:
    """Whether attempts are running, or will start by themselves."""
    return run.status in _BUSY and run.hold != "plan"


def needs_person(run: Run) -> bool:
    is_unstarted = run.status == "created" and run.hold == "plan"
    has_stuck_task = not run.stopped and bool(run.stuck())
    is_kept_back = bool((run.blockage and run.blockage.for_person) or run.requests_for_person())
    is_kept_back |= pull_request.keeps_failing(run)
    is_asking = run.status in _NEEDS_PERSON and not run.running()  # not its child's need
    return not run.archived and (is_asking or is_unstarted or has_stuck_task or is_kept_back)


def asks_while_busy(run: Run) -> bool:
    """Whether the run needs a person although it is still working or polling."""
    return run.asks_permission() or pull_request.keeps_failing(run)


def holds_up_parent(run: Run) -> bool:
    return not is_busy(run) or run.asks_permission()


def as_awaited(run: Run) -> AfterState:
    """The run's state as seen by a run that was submitted with `--after` it."""
    if not run.stage:
        return "passed" if succeeded(run) else "failed"
    if run.stopped:
        return "stopped"
    return "busy" if is_busy(run) else "waiting"


def deciding_judge(run: Run) -> Task | None:
    """The judge whose verdict counts: one that did not pass, then one with no answer yet."""
    return max(
        reversed(run.judges()),
        key=lambda judge: (judge.outcome not in ("", "passed"), not judge.result),
        default=None,
    )


def verdict(run: Run) -> Result | None:
    judge = deciding_judge(run)
    return judge.result if judge else None


def passed(run: Run) -> bool:
    """Every task met its contract or was skipped, and every check and judge passed the work.

    Every breach of the starting commit's tests must also have been accepted by name.
    """

    def passed_on_tip(task: Task) -> bool:
        return task.outcome == "passed" and (not run.source or run.is_about_tip(task))

    checked = {task.commands for task in run.proofs() if passed_on_tip(task)}
    return (
        run.status == "judged"
        and all(map(passed_on_tip, run.judges()))
        and checked.issuperset((command,) for command in run.settings.verify)
        and all(task.result for task in run.of_kind("work"))
        and not rulings.unaccepted(run)
    )


def succeeded(run: Run) -> bool:
    """It passed, or it completed a plan or a workflow of the user's own that has no judge."""
    return passed(run) or run.status == "completed"


def conclusion(run: Run) -> str:
    """Its status or, once it is judged, its verdict. A judge's pass alone is not a pass."""
    if run.status != "judged" or not (said := verdict(run)):
        return run.status
    return "unproved" if said.outcome == "passed" and not passed(run) else said.outcome


def worked_until(run: Run) -> datetime:
    ends = (task.attempts[-1].ended_at for task in run.tasks.values() if task.attempts)
    return max(filter(None, ends), default=run.created_at)


def ended_at(run: Run) -> datetime:
    """When an inactive run's work ended. Renaming, archiving or landing it does not count."""
    return max(worked_until(run), run.stage_entered_at)


def standing_state(run: Run, standing: Standing | None) -> StandingState | None:
    """A pull request is open whatever the run is doing, until the work has landed."""
    state = standing.state if standing else None
    return "pull_request" if state != "landed" and pull_request.is_followed(run) else state


def recorded_standing(run: Run) -> Standing | None:
    """The standing by the run's state alone. None unless it ended well and changed something."""
    if not run.source or run.tip == run.source.base or run.parent or run.stack:
        return None
    if not succeeded(run) or should_apply(run):
        return None
    if run.landing and run.landing.tip == run.tip:
        return Standing("landed", run.landing.branch)
    return Standing("applied" if run.applied == run.tip else "ready", run.source.branch)


def should_apply(run: Run) -> bool:
    return run.settings.apply and run.applied != run.tip and not run.apply_error and succeeded(run)


def should_remove_worktrees(run: Run) -> bool:
    will_go_on = run.status in (*_BUSY, "planned", "waiting") and not run.archived
    # One check may need what the one before it has built.
    between_checks = run.is_in("check") and not run.archived
    is_queued = bool(run.blockage and run.blockage.kind in _QUEUES) and not run.running()
    return run.has_worktrees and (is_queued or not will_go_on) and not between_checks


def needs_driving(run: Run) -> bool:
    """Whether `advance` has, or will have, something to do without a person."""
    return is_busy(run) or should_apply(run) or should_remove_worktrees(run)


def needs_supervisor(run: Run) -> bool:
    """Whether a supervisor has anything to do. A run that only waits needs none."""
    is_at_work = any(run.is_ending(task) or task.attempts[-1].has_keeper for task in run.running())
    return is_at_work or run.can_begin() or should_apply(run) or should_remove_worktrees(run)


def needs_scheduler(run: Run) -> bool:
    """Whether it waits for a time, a slot or a run, which the scheduler watches for."""
    if run.is_awaiting():
        return True
    is_queued = run.blockage and run.blockage.kind in ("parked", "paused_all")
    goes_on = is_busy(run) or run.running() or (is_queued and not (run.stopped or run.archived))
    return bool(goes_on and (launches(run) or due(run, run.updated_at)))


def needs_environment(run: Run) -> bool:
    """Whether a supervisor could start one of the run's programs."""
    return bool(run.stage) and not run.stopped and launches(run)


def is_active(run: Run) -> bool:
    return needs_person(run) or needs_driving(run) or (run.status == "waiting" and not run.archived)
