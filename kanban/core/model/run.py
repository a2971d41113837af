"""The state of a run: what `run_state.json` holds. Only events change it."""

from datetime import datetime
from typing import Any, Literal

from msgspec import Struct, field, json

from kanban.core.messages import Message, quoted, say
from kanban.core.model.proof import Proof, Ruling, Trial
from kanban.core.model.settings import Sandbox, Settings
from kanban.core.model.team import Team
from kanban.core.model.workflow import VERDICTS, Gate, Policies, Stage, Workflow

FORMAT = 1
_USUAL_POLICIES = Policies()
DECISIONS = ("allow", "reject", "defer")  # of a decider
STALE = "stale"  # the outcome of a check or a judge from before the checks' settings changed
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
TaskStatus = Literal["pending", "running", "completed", "failed", "unknown", "stopped", "skipped"]
TaskKind = Literal["plan", "work", "check", "judge", "gate", "child", "permit", "trial", "compare"]
ExecutorName = Literal["local", "pull", "child", "gate"]
NoticeKind = Literal["phase", "needs_you", "ended", "lanes_parked"]
EndKind = Literal[
    "ok",
    "failed",  # the process or its turn failed
    "timed_out",
    "unmet",  # it ended well, but an artifact or the task's own check says otherwise
    "invalid",  # its plan, report or verdict cannot be used
    "blocked",  # it says that it needs a person
    "provider",
    "lost",
    "conflict",
    "unresolved",  # it was to resolve a conflict, and left markers
    "unlanded",  # it did its work, and git could not put that on the branch
    "needs_setting",  # a command met an obstacle, which no change to the code would remove
    "stopped",
    "told",  # it was interrupted, to be given a message of the user's
    "no_thread",  # the thread that it was to go on with is gone, or too long for its model
]
INTERRUPTED: tuple[EndKind, ...] = ("provider", "lost", "stopped", "told", "no_thread")
ObstacleKind = Literal["network", "port", "loopback", "socket", "write", "mount", "start", "pipe"]
EndCause = Literal["setup", "idle"]  # where its kind does not tell the fix
HeldStage = Literal["plan", "work"]  # the stage that does not start until a person says so
AfterState = Literal["busy", "passed", "waiting", "failed", "stopped", "gone"]
ProviderFault = Literal["rate", "usage", "outage", "network", "login", "billing"]


class Record(Struct, rename="camel"):
    """JSON keys are camelCase everywhere."""


class Usage(Record):
    """Cached tokens are a part of the input, and reasoning tokens a part of the output."""

    input_tokens: int = 0
    cached_input_tokens: int = 0
    output_tokens: int = 0
    cost: float | None = None  # in US dollars, where the agent reports it or the lane has prices

    def __add__(self, other: "Usage") -> "Usage":
        costs = [cost for cost in (self.cost, other.cost) if cost is not None]
        return Usage(
            self.input_tokens + other.input_tokens,
            self.cached_input_tokens + other.cached_input_tokens,
            self.output_tokens + other.output_tokens,
            round(sum(costs), 9) if costs else None,
        )

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens


class ProviderError(Record):
    fault: ProviderFault
    resets_at: datetime | None = None


class Finding(Record):
    issue: str
    severity: str = ""
    file: str = ""
    line: int | None = None


class Obstacle(Record):
    """Why a command cannot pass with the run's settings."""

    kind: ObstacleKind
    subject: str = ""  # a port or a path


class Confinement(Struct, frozen=True):
    """The sandbox that a check ran in, and what was opened in it."""

    kind: str  # namespaces, rules or none
    network: bool
    expose: tuple[str, ...]


class SettingChange(Record):
    name: str
    before: Any  # as JSON has it
    after: Any
    by: str

    @property
    def wording(self) -> Message:
        before, after = (json.encode(each).decode() for each in (self.before, self.after))
        return say("setting.changed", by=self.by, name=self.name, before=before, after=after)


class Ending(Record):
    """How an attempt ended."""

    kind: EndKind
    reason: str = ""
    exit_code: int | None = None
    seconds: float = 0
    thread_id: str | None = None
    usage: Usage = field(default_factory=Usage)
    provider_error: ProviderError | None = None
    edits: str | None = None  # the commit that holds edits which did not land
    conflicts: tuple[str, ...] = ()
    cause: EndCause | None = None
    obstacle: Obstacle | None = None
    was_resolving: bool = False  # its worktree began with conflicts
    left: str | None = None  # the tree that its worktree was left holding, where that is known
    may_be_damaged: bool = False  # its edits were found after a reboot
    has_prompt: bool = False  # its thread is known to hold its prompt


class Lease(Record):
    """A pull worker's hold on an attempt."""

    member: str
    digest: str  # of the worker's secret, which is stored nowhere
    seconds: float
    until: datetime


class Attempt(Record):
    number: int  # counts all attempts in one directory, so it goes on across a judge's rounds
    serial: int  # counts the run's attempts
    slot: int
    lane: str | None
    agent: str | None
    model: str | None
    resumes: str | None  # the thread that it goes on with
    started_at: datetime
    start: str | None  # the run's tip when it began, or its task's `own_start`
    carried: str | None  # earlier edits, merged into its worktree
    ended_at: datetime | None = None
    ending: Ending | None = None
    lease: Lease | None = None
    child: str | None = None  # the run that does it
    messages: int = 0  # how many the user had sent when it began, or was last passed some

    @property
    def executor(self) -> ExecutorName:
        return "pull" if self.lease else "child" if self.child else "local"

    @property
    def has_keeper(self) -> bool:
        return self.executor == "local"


class Mix(Record):
    """A commit with one candidate's tests and another's code."""

    tests_of: str
    code_of: str
    commit: str


class Candidate(Record, kw_only=True):
    """The work of one of a `--best-of` run's candidates."""

    commit: str  # all of it, on the run's starting commit
    tree: str
    lanes: tuple[str, ...]  # its workers'
    files: int
    added: int  # lines
    removed: int
    new_tests: int = 0
    breaches: int = 0
    checks: tuple[str, ...] = ()  # those that run its tests; none if it changed no test
    check_seconds: float = 0
    same_as: str | None = None  # an earlier survivor with identical files
    mixes: tuple[Mix, ...] = ()  # with each earlier survivor


class Result(Record):
    """What a completed task came to. Long texts are clipped here and whole in its directory."""

    outcome: str
    summary: str = ""
    commit: str | None = None  # the commit that it landed, checked, judged or decided on
    changed_files: int | None = None  # unknown in place
    deleted_tests: tuple[str, ...] = ()
    deleted_artifacts: tuple[str, ...] = ()  # that other tasks had to produce
    ignored: tuple[str, ...] = ()  # files that it wrote, and that git ignores
    rewritten: tuple[str, ...] = ()  # tracked files that a `run` stage changed. They do not land
    sandbox: Confinement | None = None  # a check's
    proof: Proof | None = None  # a `verify` check's
    rulings: tuple[Ruling, ...] = ()  # a judge's, or a person's at a gate
    findings: tuple[Finding, ...] = ()
    follow_ups: tuple[str, ...] = ()
    units: tuple[str, ...] = ()  # for a stage that runs children
    by: str | None = None  # the person or the adapter, when it was not an agent
    candidate: Candidate | None = None


class Poll(Record):
    """The last answer of an adapter that left its gate open."""

    state: str  # pending, mismatch or error
    detail: str
    at: datetime
    next_at: datetime
    repeats: int
    errors: int = 0  # in a row. Unlike `repeats`, it counts on when a person asks for a poll


class Retry(Record):
    at: datetime
    automatic: bool
    reason: str


class Source(Record):
    """Where an isolated run's commits are kept."""

    git_dir: str | None  # None for a plain folder: the repository is in the run directory
    root: str  # the top of the user's working tree
    base: str  # the commit or the snapshot that the run started from, or was last updated to
    was_dirty: bool = False  # whether its history has a commit of the user's uncommitted work
    has_submodules: bool = False
    copied: tuple[str, ...] = ()  # from `root`: what `copy` matched, and agents' instructions
    is_sparse: bool = False
    head: str | None = None  # the user's commit under `base`. Earlier releases did not store it
    branch: str | None = None  # the user's, which the run is updated from and lands on
    subjects: tuple[str, ...] = ()  # of the project's recent commits, as examples of its style


class Update(Record):
    """A new base that conflicts with the run's work. The run moves there once that is resolved."""

    source: Source
    start: str  # a commit of its files, into which git can merge the run's tip


class TaskSpec(Record):
    """What is fixed about a task when it is added."""

    id: str
    kind: TaskKind
    name: str
    stage: str
    round: int = 0
    role: str | None = None
    batch: str | None = None
    depends_on: tuple[str, ...] = ()
    optional: tuple[str, ...] = ()  # those of `depends_on` that it can do without, if they fail
    lanes: tuple[str, ...] = ()  # if the user narrowed its role's
    rank: int = 1  # the length of the longest chain that starts here
    sandbox: Sandbox = "read-only"
    expected_artifacts: tuple[str, ...] = ()
    commands: tuple[str, ...] = ()  # always the user's own: a check, or a task's `verify`
    note: str = ""  # a person's words, a follow-up, or a gate's own prompt
    causes: tuple[str, ...] = ()  # a gate's: codes for what it asks
    routes: dict[str, str] = {}  # for a task between two stages: outcome -> stage
    then: tuple[str, ...] = ()  # a gate's: the gates that come after it
    is_one_of_several: bool = False  # a judge's, in a workflow with more than one judge stage
    instead_of_agent: tuple[str, ...] = ()  # for `doctor`: a program to run in the agent's sandbox

    question: Message | None = None  # a gate's, unless the user wrote it
    trial: Trial | None = None
    update: Update | None = None
    is_candidate: bool = False
    picks: str | None = None  # the candidate whose work it lands, in place of an agent's

    @property
    def is_cross_test(self) -> bool:
        """Unlike other trials, it belongs to a stage and waits for a slot."""
        return self.trial is not None and self.trial.code == "cross"

    @property
    def is_follow_up(self) -> bool:
        """In a user's workflow, where it is done between two stages."""
        return self.kind == "work" and bool(self.routes)

    @property
    def own_start(self) -> str | None:
        """The commit that its attempts start from, if that is not the run's tip."""
        return self.trial.commit if self.trial else self.update.start if self.update else None

    @property
    def asks(self) -> Message:
        """What a gate asks. Earlier releases stored that as an English `note`."""
        return self.question or quoted(self.note)

    @property
    def shares_directory(self) -> bool:
        """Each planner, and each judge that cannot run beside another, uses the same one."""
        return self.kind in ("plan", "judge") and not self.is_one_of_several


class Task(TaskSpec, kw_only=True):
    added_at: datetime
    status: TaskStatus = "pending"
    attempts: list[Attempt] = []
    retry_count: int = 0
    retry_history: list[Retry] = []
    # Failures counted against each bound, since a person last stepped in.
    spent: dict[str, int] = {}
    carry: str | None = None  # edits that the next attempt starts with
    result: Result | None = None
    missed: tuple[str, ...] = ()  # the optional dependencies that its last attempt did without
    original_status: TaskStatus | None = None  # when a person marked it completed
    completed_at: datetime | None = None
    not_before: datetime | None = None  # the end of its backoff
    poll: Poll | None = None
    deferred: str | None = None  # for a permission request: why its decider left it to a person
    skipped_by: str | None = None  # the person. It may still be running, until its agent is gone
    child_waits: bool = False  # its child run does not go on without a person
    child_asks: bool = False  # an agent of that run, or of one below, asks for a permission
    child_budget: str = ""  # the setting of which a candidate has spent its share

    @property
    def outcome(self) -> str:
        return self.result.outcome if self.result else ""

    @property
    def is_decision(self) -> bool:
        """Whether it is a gate that a person has answered."""
        return self.kind == "gate" and self.outcome in ("approved", "rejected", "revised")

    @property
    def is_proof(self) -> bool:
        return self.kind in ("check", "judge")

    @property
    def is_work(self) -> bool:
        return self.kind in ("work", "child")

    @property
    def takes_messages(self) -> bool:
        return (self.is_work and not self.picks) or self.kind in ("plan", "judge", "compare")

    @property
    def is_left_out(self) -> bool:
        """Whether it is a part of the job that the user has dropped."""
        return self.skipped_by is not None and self.is_work and not self.is_candidate

    @property
    def endings(self) -> list[Ending]:
        return [attempt.ending for attempt in self.attempts if attempt.ending]

    @property
    def is_stuck(self) -> bool:
        return self.status in ("failed", "unknown")

    @property
    def has_a_question(self) -> bool:
        return self.is_stuck and self.endings[-1].kind == "blocked"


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


class Landing(Record):
    """The commits that a person's `land` made of the run's work."""

    tip: str  # the run's, at the time
    branch: str
    before: str | None  # where that branch was. None if it is new, or if GitHub merged the work
    commits: tuple[str, ...]
    proved_by: str | None = None  # the run that proved it with others, or on a newer base
    base: str | None = None  # the run's, at the time


class Stack(Record):
    """What a run that `land` has made is to prove."""

    runs: tuple[str, ...]
    trees: tuple[str, str]  # without their work, and with it
    rulings: tuple[Ruling, ...]  # the breaches that were accepted in those runs
    fixes_tests: bool  # one of them made an old test pass
    kept: str | None = None  # their code with the original tests, if both have changed


class PullRequest(Record):
    """The one that `land --pr` opened. It is recorded before its branch is first pushed."""

    remote: str
    branch: str
    base_remote: str
    base: str  # the branch that it is to be merged into
    head: str  # of `branch`, when the run last pushed it or took it in
    signoff: bool = False
    url: str | None = None
    reviews: tuple[str, ...] = ()  # the ids of those that have been acted on
    earlier_gates: int = 0  # how many gates the run had when it was last told to follow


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


class Run(Record, kw_only=True):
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
    awaits: AfterState | None = None  # until this one has begun: how that run was last seen
    branch: str | None = None
    tip: str | None = None

    same_work: tuple[str, ...] = ()  # earlier tips: since then, no agent has changed anything
    stage: str | None = "plan"  # None once the workflow has ended
    stage_entered_at: datetime
    last_stage: str | None = None  # where it ended
    outcome: str | None = None  # of the last stage, once it has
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
    requests: tuple[str, ...] = ()  # for permission, that have no answer yet
    messages: tuple[UserMessage, ...] = ()
    revised_for: int = 0  # how many of them there were when one last came too late for every agent
    attempt_count: int = 0
    has_worktrees: bool = False
    applied: str | None = None  # the tip that was last written into the workspace
    apply_error: str | None = None
    landing: Landing | None = None  # the latest
    pull_request: PullRequest | None = None
    landing_begun: Landing | None = None  # recorded before the branch moves, which it may not have
    is_landing: bool = False  # it had passed, and `land` sent it back to work

    batches: tuple[Batch, ...] = ()
    tasks: dict[str, Task] = field(default_factory=dict)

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
        return [task for task in self.tasks.values() if task.kind == kind]

    def current_tasks(self) -> list[Task]:
        return [self.tasks[task_id] for task_id in self.current]

    def running(self) -> list[Task]:
        return [task for task in self.tasks.values() if task.status == "running"]

    def under_way(self) -> list[Task]:
        """The tasks that an executor has: those that are running, and a gate that is polled."""
        gate = self.external_gate()
        return [*self.running(), gate] if gate else self.running()

    def is_ending(self, task: Task) -> bool:
        """Whether a person has asked for its attempt to end."""
        return self.stopped or task.skipped_by is not None

    def stuck(self) -> list[Task]:
        return [task for task in self.current_tasks() if task.is_stuck]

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
        return bool(self.requests_for_person()) or any(t.child_asks for t in self.current_tasks())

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
        for task in tasks:  # one of the run's own checks is the same at whichever stage it ran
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


STOPPED = "It was stopped"  # the reason of an attempt that had no trouble in stopping
