"""Every change that can happen to a run, and what each does to its state."""

from datetime import datetime

from msgspec.structs import asdict, replace

from kanban.core.model.attempt import Attempt, Ending, Lease
from kanban.core.model.record import Record
from kanban.core.model.run import (
    AfterState,
    Batch,
    Blockage,
    HeldStage,
    Notice,
    Parent,
    Run,
    SettingChange,
    Submission,
    UserMessage,
)
from kanban.core.model.settings import Settings
from kanban.core.model.source import Landing, PullRequest, Source, Stack
from kanban.core.model.task import STALE, Poll, Result, Retry, Task, TaskSpec, TaskStatus
from kanban.core.model.team import Team
from kanban.core.model.workflow import Workflow


class Change(Record, tag_field="type", tag=True):
    def apply(self, run: Run, at: datetime) -> None:
        raise NotImplementedError


class TaskChange(Change):
    """A change to one task."""

    task_id: str


class RunCreated(Change):
    run_id: str
    label: str
    workspace_path: str
    settings: Settings
    team: Team
    source: Source | None = None
    branch: str | None = None
    hold: HeldStage | None = None
    workflow: Workflow | None = None
    parent: Parent | None = None
    depth: int = 0
    issue: str | None = None
    is_question: bool = False
    after: str | None = None
    stack: Stack | None = None
    best_of: int = 0
    submission: Submission | None = None

    def build(self, at: datetime) -> Run:
        tip = self.source.base if self.source else None
        stage = self.workflow.entry if self.workflow else "plan"
        return Run(
            **asdict(self),
            awaits="busy" if self.after else None,
            tip=tip,
            stage=stage,
            created_at=at,
            updated_at=at,
            stage_entered_at=at,
        )

    def apply(self, run: Run, at: datetime) -> None:
        """Nothing to do: `build` has made the run."""


class TasksAdded(Change):
    tasks: tuple[TaskSpec, ...]
    are_current: bool = False  # add them to the current visit

    def apply(self, run: Run, at: datetime) -> None:
        run.tasks.update({spec.id: Task(**asdict(spec), added_at=at) for spec in self.tasks})
        for spec in self.tasks:
            if spec.update:  # the run's work is merged into the new base
                run.tasks[spec.id].carry = run.tip
        run.requests += tuple(spec.id for spec in self.tasks if spec.kind == "permit")
        if self.are_current:
            run.current += tuple(spec.id for spec in self.tasks)


class PlanReplaced(Change):
    """Drops the tasks of an earlier plan, none of which has started."""

    batches: tuple[Batch, ...] = ()
    judge_required: bool = True

    def apply(self, run: Run, at: datetime) -> None:
        run.tasks = {task.id: task for task in run.tasks.values() if task.kind != "work"}
        run.current = tuple(task_id for task_id in run.current if task_id in run.tasks)
        run.batches, run.judge_required = self.batches, self.judge_required


class StageEntered(Change):
    stage: str
    round: int
    task_ids: tuple[str, ...]
    led_by: tuple[str, ...] = ()
    visits: dict[str, int] | None = None

    def apply(self, run: Run, at: datetime) -> None:
        run.stage, run.round, run.current, run.outcome = self.stage, self.round, self.task_ids, None
        run.stage_entered_at, run.led_by, run.apply_error = at, self.led_by, None
        run.visits = run.visits if self.visits is None else self.visits
        if run.is_in("revise", "update", "pick"):
            run.revised_at_round = self.round


class WorkflowEnded(Change):
    outcome: str

    def apply(self, run: Run, at: datetime) -> None:
        run.last_stage = run.stage or run.last_stage
        run.stage, run.current, run.outcome = None, (), self.outcome


class AttemptStarted(TaskChange):
    number: int
    slot: int
    lane: str | None
    resumes: str | None = None
    lease: Lease | None = None
    child: str | None = None

    def apply(self, run: Run, at: datetime) -> None:
        task = run.tasks[self.task_id]
        serial = run.attempt_count = run.attempt_count + 1
        lane = run.team.lanes[self.lane] if self.lane else None
        agent = (lane.agent or None) if lane else None
        model = ((agent and run.settings.model) or lane.model) if lane else None
        attempt = Attempt(
            number=self.number,
            serial=serial,
            slot=self.slot,
            lane=self.lane,
            agent=agent,
            model=model,
            resumes=self.resumes,
            started_at=at,
            start=task.own_start or run.tip,
            carried=task.carry,
            lease=self.lease and replace(self.lease),
            child=self.child,
            messages=len(run.messages),
        )
        task.attempts.append(attempt)
        task.status = "running"
        task.missed = tuple(n for n in task.optional if run.tasks[n].status != "completed")
        run.has_worktrees = run.source is not None


class AttemptEnded(TaskChange):
    ending: Ending
    spends: str | None = None
    carry: str | None = None
    not_before: datetime | None = None

    def apply(self, run: Run, at: datetime) -> None:
        task = run.tasks[self.task_id]
        task.attempts[-1].ended_at, task.attempts[-1].ending = at, self.ending
        task.status, task.carry, task.not_before = "pending", self.carry, self.not_before
        task.child_waits, task.child_asks, task.child_budget = False, False, ""
        if self.spends:
            task.spent[self.spends] = task.spent.get(self.spends, 0) + 1


class TaskRetried(TaskChange):
    automatic: bool
    reason: str

    def apply(self, run: Run, at: datetime) -> None:
        task = run.tasks[self.task_id]
        task.status = "pending"
        task.retry_count += 1
        task.retry_history.append(Retry(at, self.automatic, self.reason))
        if not self.automatic:
            task.spent, task.not_before = {}, None


class TaskHalted(TaskChange):
    status: TaskStatus

    def apply(self, run: Run, at: datetime) -> None:
        run.tasks[self.task_id].status = self.status


class TaskCompleted(TaskChange):
    result: Result

    def apply(self, run: Run, at: datetime) -> None:
        task = run.tasks[self.task_id]
        if task.status != "pending":
            task.original_status = task.status
        task.status, task.result, task.carry = "completed", self.result, None
        task.completed_at = at
        run.requests = tuple(each for each in run.requests if each != self.task_id)


class TaskSkipped(TaskChange):
    """For a task that is running, this comes twice: when it is asked for, and when it has ended."""

    by: str

    def apply(self, run: Run, at: datetime) -> None:
        task = run.tasks[self.task_id]
        task.skipped_by = self.by
        if task.status != "running":
            task.status, task.carry, task.completed_at = "skipped", None, at
            task.result = Result("skipped", by=self.by)


class UserSaid(Change):
    message: UserMessage

    def apply(self, run: Run, at: datetime) -> None:
        run.messages += (self.message,)


class MessagesPassed(TaskChange):
    """A pull worker or a child run has been given the user's messages, with no interruption."""

    def apply(self, run: Run, at: datetime) -> None:
        run.tasks[self.task_id].attempts[-1].messages = len(run.messages)


class MessagesCameLate(Change):
    def apply(self, run: Run, at: datetime) -> None:
        run.revised_for = len(run.messages)


class LeaseRenewed(TaskChange):
    until: datetime

    def apply(self, run: Run, at: datetime) -> None:
        if lease := run.tasks[self.task_id].attempts[-1].lease:
            lease.until = self.until


class GatePolled(TaskChange):
    poll: Poll

    def apply(self, run: Run, at: datetime) -> None:
        run.tasks[self.task_id].poll = self.poll


class ChildSeen(TaskChange):
    waits: bool
    asks: bool = False
    budget: str = ""

    def apply(self, run: Run, at: datetime) -> None:
        task = run.tasks[self.task_id]
        task.child_waits, task.child_asks, task.child_budget = self.waits, self.asks, self.budget


class RequestDeferred(TaskChange):
    reason: str

    def apply(self, run: Run, at: datetime) -> None:
        run.tasks[self.task_id].deferred = self.reason


class Noticed(Change):
    notice: Notice

    def apply(self, run: Run, at: datetime) -> None:
        run.notice = self.notice


class WaitsCutShort(Change):
    """A person wants the next poll or retry now."""

    def apply(self, run: Run, at: datetime) -> None:
        for task in run.current_tasks():
            task.not_before = None
            task.poll = task.poll and replace(task.poll, next_at=at, repeats=0)


class BranchMoved(Change):
    branch: str
    tip: str

    def apply(self, run: Run, at: datetime) -> None:
        run.branch, run.tip, run.same_work = self.branch, self.tip, ()


class BaseMoved(Change):
    source: Source
    branch: str
    tip: str
    by_agent: bool = False  # it resolved a conflict, or is about to revise the work

    def apply(self, run: Run, at: datetime) -> None:
        if run.tip and run.tip != self.tip:
            run.same_work = () if self.by_agent else (*run.same_work, run.tip)
        run.source, run.branch, run.tip = self.source, self.branch, self.tip


class AfterChanged(Change):
    after: str | None
    awaits: AfterState | None

    def apply(self, run: Run, at: datetime) -> None:
        run.after, run.awaits = self.after, self.awaits


class BlockageChanged(Change):
    blockage: Blockage | None

    def apply(self, run: Run, at: datetime) -> None:
        run.blockage = self.blockage


class RunPaused(Change):
    def apply(self, run: Run, at: datetime) -> None:
        run.paused = True


class RunStopped(Change):
    reason: str = ""

    def apply(self, run: Run, at: datetime) -> None:
        run.stopped = True


class RunResumed(Change):
    def apply(self, run: Run, at: datetime) -> None:
        run.stopped = run.paused = False
        for task in run.tasks.values():
            if task.status == "stopped":
                task.status = "pending"


class HoldChanged(Change):
    hold: HeldStage | None

    def apply(self, run: Run, at: datetime) -> None:
        run.hold, run.stage_entered_at = self.hold, at


class RunArchived(Change):
    archived: bool

    def apply(self, run: Run, at: datetime) -> None:
        run.archived = self.archived


class RunRenamed(Change):
    label: str

    def apply(self, run: Run, at: datetime) -> None:
        run.label = self.label


class SettingsChanged(Change):
    settings: Settings
    changes: tuple[SettingChange, ...] = ()

    def apply(self, run: Run, at: datetime) -> None:
        run.settings = self.settings
        run.setting_changes += self.changes


class ProofsOutdated(Change):
    """These checks and judges no longer count, whether they had finished or not."""

    task_ids: tuple[str, ...]

    def apply(self, run: Run, at: datetime) -> None:
        for task in (run.tasks[task_id] for task_id in self.task_ids):
            result = task.result or Result(STALE)
            summary = f"It no longer counts, as the checks' settings changed. {result.summary}"
            task.result = replace(result, outcome=STALE, summary=summary.strip())
            task.status, task.completed_at = "completed", task.completed_at or at


class WorktreesRemoved(Change):
    def apply(self, run: Run, at: datetime) -> None:
        run.has_worktrees = False


class RunApplied(Change):
    tip: str

    def apply(self, run: Run, at: datetime) -> None:
        run.applied, run.apply_error = self.tip, None


class LandingAsked(Change):
    def apply(self, run: Run, at: datetime) -> None:
        run.is_landing = True


class LandingBegun(Change):
    landing: Landing

    def apply(self, run: Run, at: datetime) -> None:
        run.landing_begun = self.landing


class RunLanded(Change):
    landing: Landing

    def apply(self, run: Run, at: datetime) -> None:
        run.landing, run.landing_begun, run.is_landing = self.landing, None, False


class PullRequestChanged(Change):
    pull_request: PullRequest

    def apply(self, run: Run, at: datetime) -> None:
        run.pull_request = self.pull_request
        run.is_landing = run.is_landing and not self.pull_request.url


class ApplyFailed(Change):
    reason: str

    def apply(self, run: Run, at: datetime) -> None:
        run.apply_error = self.reason


Event = (
    RunCreated
    | TasksAdded
    | PlanReplaced
    | StageEntered
    | WorkflowEnded
    | AttemptStarted
    | AttemptEnded
    | TaskRetried
    | TaskHalted
    | TaskCompleted
    | TaskSkipped
    | UserSaid
    | MessagesPassed
    | MessagesCameLate
    | LeaseRenewed
    | GatePolled
    | ChildSeen
    | RequestDeferred
    | Noticed
    | WaitsCutShort
    | BranchMoved
    | BaseMoved
    | AfterChanged
    | BlockageChanged
    | RunPaused
    | RunStopped
    | RunResumed
    | HoldChanged
    | RunArchived
    | RunRenamed
    | SettingsChanged
    | ProofsOutdated
    | WorktreesRemoved
    | RunApplied
    | LandingAsked
    | LandingBegun
    | RunLanded
    | PullRequestChanged
    | ApplyFailed
)


def apply(event: Event, run: Run, at: datetime) -> None:
    """Change the run, and keep its index of tasks up to date or have it made anew."""
    event.apply(run, at)
    if "index" not in vars(run) or isinstance(event, BranchMoved | BlockageChanged | Noticed):
        return
    if isinstance(event, TaskChange):
        run.index.update(run.tasks[event.task_id])
    else:
        del run.index


class Draft:
    """A transaction in the making: decisions emit events, and see their effect at once."""

    def __init__(self, run: Run, now: datetime) -> None:
        self.run = run
        self.now = now
        self.events: list[Event] = []

    def emit(self, event: Event) -> None:
        apply(event, self.run, self.now)
        self.events.append(event)
