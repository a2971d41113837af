"""The state of a run: what `run_state.json` holds. Only events change it."""

from datetime import datetime
from functools import cached_property
from typing import Any, Literal

from msgspec import field, json

from kanban.core.messages import Message, say
from kanban.core.model.attempt import Usage
from kanban.core.model.record import Record
from kanban.core.model.settings import Settings
from kanban.core.model.source import Landing, PullRequest, Source, Stack
from kanban.core.model.task import STALE, Task, TaskKind
from kanban.core.model.task_index import TaskIndex
from kanban.core.model.team import Team
from kanban.core.model.workflow import VERDICTS, Gate, Policies, Stage, Workflow

FORMAT = 1
_USUAL_POLICIES = Policies()
DECISIONS = ("allow", "reject", "defer")  # of a decider
# No workflow can give a gate this id. As a checkpoint it is exempt from the rule for stale gates:
# `workflow/pull_request.py` says when it opens again.
PULL_REQUEST = Gate("pull request", "", "external", adapter="github", checkpoint=True)

RunStatus = Literal[
    "created",
    "planning",
    "plan_failed",
    "plan_empty",
    "planned",
    "running",
    "batch_blocked",
    "batches_completed",
    "judging",
    "judged",
    "judge_failed",
    "stopped",
    "waiting",
    "completed",
    "failed",
]
NoticeKind = Literal["phase", "needs_you", "ended", "lanes_parked"]
HeldStage = Literal["plan", "work"]  # the stage that does not start until a person says so
AfterState = Literal["busy", "passed", "waiting", "failed", "stopped", "gone"]


class SettingChange(Record):
    name: str
    before: Any  # as JSON has it
    after: Any
    by: str

    @property
    def wording(self) -> Message:
        before, after = (json.encode(each).decode() for each in (self.before, self.after))
        return say("setting.changed", by=self.by, name=self.name, before=before, after=after)


class UserMessage(Record):
    """Something that the user told the run. From then on it is a part of the job."""

    text: str
    by: str
    at: datetime
    task_id: str | None = None  # if it is not for everyone
    files: tuple[str, ...] = ()  # that came with it, in the run's folder of attachments

    def is_for(self, task: Task) -> bool:
        return task.takes_messages and self.task_id in (None, task.id)

    def is_shown_to(self, task: Task) -> bool:
        """A judge sees every message, and a revision the one that started it."""
        return self.is_for(task) or task.kind == "judge" or self.text == task.note


class Batch(Record):
    id: str
    name: str = ""
    max_parallel: int | None = None


class Submission(Record):
    """The request that made a run, if it had an idempotency key."""

    key: str
    digest: str  # of the request
    number: int  # of this run among those that it asks for, from 0
    total: int


class Parent(Record):
    run_id: str
    task_id: str
    # The keys of the parent and its ancestors, which the child does not wait for.
    keys: tuple[str, ...]
    is_candidate: bool = False
    lane: str | None = None  # that a candidate's agents use, if it is free


class Notice(Record):
    """The run's latest change of phase, in words that are safe to send anywhere."""

    number: int
    kind: NoticeKind
    key: str
    text: str
    at: datetime
    wording: Message | None = None  # of `text`; earlier releases did not store it


class Blockage(Record):
    """Why a ready task has not started, besides the run's own limits."""

    kind: Literal[
        "paused", "paused_all", "budget", "key", "pool", "parked", "probe", "backoff", "after"
    ]
    name: str = ""  # of the setting, key, pool, lane or run
    fault: str = ""
    detail: str = ""  # the provider's words, or the run that has the key
    until: datetime | None = None
    for_person: bool = False
    is_total: bool = False  # every ready task waits for a person


class Run(Record, kw_only=True, dict=True):
    format: int = FORMAT
    seq: int = 0
    journal_bytes: int = 0
    run_id: str
    label: str
    status: RunStatus = "created"
    workspace_path: str
    created_at: datetime
    updated_at: datetime
    settings: Settings
    team: Team
    source: Source | None  # None in place
    workflow: Workflow | None = None  # the user's, without its prompts
    parent: Parent | None = None
    stack: Stack | None = None
    submission: Submission | None = None
    depth: int = 0  # 0 if a person submitted it, 1 if that run's agent did, and so on
    is_question: bool = False  # one agent answers it, and nothing is changed, checked or judged
    best_of: int = 0  # how many candidates it makes
    issue: str | None = None  # the URL that its job came from
    after: str | None = None  # the run whose result it starts from
    awaits: AfterState | None = None  # that run's last known state. None once this run has begun
    branch: str | None = None
    tip: str | None = None

    same_work: tuple[str, ...] = ()  # earlier tips with the same work, on an older base
    stage: str | None = "plan"  # None once the workflow has ended
    stage_entered_at: datetime
    last_stage: str | None = None  # the stage at which the workflow ended
    outcome: str | None = None  # of the last stage, once the workflow has ended
    visits: dict[str, int] = {}  # by stage, since a person last sent the work back
    led_by: tuple[str, ...] = ()  # the tasks that led to this visit
    round: int = 0
    revised_at_round: int = 0
    current: tuple[str, ...] = ()  # the tasks of this visit to the stage
    judge_required: bool = True
    setting_changes: tuple[SettingChange, ...] = ()

    hold: HeldStage | None = None
    stopped: bool = False
    archived: bool = False
    paused: bool = False
    blockage: Blockage | None = None
    notice: Notice | None = None
    requests: tuple[str, ...] = ()  # the ids of unanswered permission requests
    messages: tuple[UserMessage, ...] = ()
    revised_for: int = 0  # messages up to this number have already started a revision
    attempt_count: int = 0
    has_worktrees: bool = False
    applied: str | None = None  # the tip that was last written into the workspace
    apply_error: str | None = None
    landing: Landing | None = None  # the latest
    pull_request: PullRequest | None = None
    landing_begun: Landing | None = None  # recorded before the branch moves, in case of a crash
    is_landing: bool = False  # the run had passed, and `land` sent it back for an update or a fix

    batches: tuple[Batch, ...] = ()
    tasks: dict[str, Task] = field(default_factory=dict)

    @cached_property
    def index(self) -> TaskIndex:
        return TaskIndex(self.tasks, self.current)

    @property
    def policies(self) -> Policies:
        return self.workflow.policies if self.workflow else _USUAL_POLICIES

    @property
    def params(self) -> dict[str, str | None]:
        return self.workflow.params if self.workflow else {}

    @property
    def is_candidate(self) -> bool:
        return self.parent is not None and self.parent.is_candidate

    def of_kind(self, kind: TaskKind) -> list[Task]:
        return list(self.index.by_kind[kind])

    def of_stage(self, stage: str) -> list[Task]:
        return list(self.index.by_stage[stage])

    def current_tasks(self) -> list[Task]:
        return [self.tasks[task_id] for task_id in self.current]

    def running(self) -> list[Task]:
        return self.index.running()

    def under_way(self) -> list[Task]:
        """The tasks that an executor has: those that are running, and a gate that is polled."""
        gate = self.external_gate()
        return [*self.running(), gate] if gate else self.running()

    def is_ending(self, task: Task) -> bool:
        """Whether a person has asked for its attempt to end."""
        return self.stopped or task.skipped_by is not None

    def stuck(self) -> list[Task]:
        return self.index.stuck()

    def is_in(self, *stages: str) -> bool:
        """Whether it is at one of these built-in stages. A user's may have the same names."""
        return not self.workflow and self.stage in stages

    def is_held(self) -> bool:
        return bool(self.hold and (self.workflow or self.hold == self.stage))

    def is_awaiting(self) -> bool:
        """Whether it will begin when the run that it comes after has passed."""
        return bool(self.awaits and self.stage and not (self.stopped or self.archived))

    def can_begin(self) -> bool:
        return self.awaits == "passed" and self.is_awaiting()

    def is_between_stages(self) -> bool:
        return bool(self.current and self.tasks[self.current[0]].routes)

    def open_gate(self) -> Task | None:
        gate = self.tasks[self.current[0]] if self.current else None
        return gate if gate and gate.kind == "gate" and gate.status == "pending" else None

    def open_requests(self) -> list[Task]:
        return [self.tasks[task_id] for task_id in self.requests]

    def requests_for_person(self) -> list[Task]:
        return [each for each in self.open_requests() if not each.role or each.deferred is not None]

    def asks_permission(self) -> bool:
        """Whether one of its agents, or of its children's, waits for a person's permission."""
        return bool(self.requests_for_person()) or any(t.child_asks for t in self.running())

    def external_gate(self) -> Task | None:
        gate = self.open_gate()
        declared = gate and self.declared_gate(gate)
        return gate if declared and declared.adapter else None

    def declared_gate(self, task: Task) -> Gate | None:
        if task.stage == PULL_REQUEST.id:
            return PULL_REQUEST
        return self.workflow.gate(task.stage) if self.workflow else None

    def stage_of(self, task: Task) -> Stage | None:
        return self.workflow.stage(task.stage) if self.workflow else None

    def choices_of(self, task: Task) -> tuple[str, ...]:
        """The outcomes with which a worker's task can be completed."""
        if task.kind != "work":
            return ()
        stage = self.stage_of(task)
        return stage.options if stage and not task.is_follow_up else ("done",)

    def can_do_without(self, task: Task) -> bool:
        """Whether it may be skipped: work may, but not a decision, such as a reviewer's choice."""
        return task.is_work and not (task.picks or self.is_question or self.choices_of(task)[1:])

    def outcomes_of(self, task: Task) -> tuple[str, ...]:
        """What its agent may answer. With `blocked`, a worker asks for a person."""
        if task.kind == "compare":
            return ("a", "b")
        fixed = {"plan": ("planned",), "judge": VERDICTS, "permit": DECISIONS}.get(task.kind)
        return fixed or tuple(dict.fromkeys([*self.choices_of(task), "blocked"]))

    def proofs(self) -> list[Task]:
        """The latest task of each check and of each judge."""
        tasks = [t for t in self.tasks.values() if t.is_proof and t.outcome != STALE]
        if not self.workflow:
            current = [task for task in tasks if task.round == self.round]
            if not self.same_work or any(task.kind == "judge" for task in current):
                return current
            return current + [t for t in tasks if t.kind == "judge" and self.is_about_tip(t)][-1:]
        latest, own_checks = {}, {(command,) for command in self.settings.verify}
        for task in tasks:  # a `verify` command counts once, whichever stage ran it
            latest["" if task.commands in own_checks else task.stage, task.commands] = task
        return list(latest.values())

    def is_own_check(self, task: Task) -> bool:
        """Whether it is a `verify` command, rather than a workflow's other commands."""
        stage = self.stage_of(task)
        is_in_verify = any(task.commands == (command,) for command in self.settings.verify)
        return task.kind == "check" and (is_in_verify or not (stage and stage.run))

    def last_completed(self) -> Task | None:
        done = (task for task in reversed(self.tasks.values()) if task.result and not task.trial)
        return next(done, None)

    def judges(self) -> list[Task]:
        return [task for task in self.proofs() if task.kind == "judge"]

    def is_about_tip(self, task: Task) -> bool:
        """Whether its result is for the current code.

        A verdict outlasts an update that needed no agent. In place, where there are no commits, the
        task must have begun after the last edit.
        """
        if self.source or not task.result:
            commits = (self.tip, *(self.same_work if task.kind == "judge" else ()))
            return bool(task.result and task.result.commit in commits)
        writers = (
            t
            for t in self.tasks.values()
            if t.kind == "child" or (t.is_work and t.sandbox != "read-only")
        )
        began = task.attempts[-1].started_at if task.attempts else task.completed_at
        return not any(
            each.completed_at and began and each.completed_at > began for each in writers
        )

    def usage(self) -> Usage:
        return sum((e.usage for task in self.tasks.values() for e in task.endings), Usage())

    def has_unpriced_tokens(self) -> bool:
        usages = (ending.usage for task in self.tasks.values() for ending in task.endings)
        return any(usage.tokens and usage.cost is None for usage in usages)

    def pushable_branch(self) -> str | None:
        """None if pushing it would publish the user's uncommitted and untracked files."""
        return self.branch if self.source and not self.source.was_dirty else None

    def work_has_started(self) -> bool:
        workers = (task for task in self.tasks.values() if task.kind == "work" or task.is_candidate)
        return any(task.attempts or task.result for task in workers)
