"""One piece of a run's work, and what it came to."""

from datetime import datetime
from typing import Literal

from msgspec import Struct

from kanban.core.messages import Message, quoted
from kanban.core.model.attempt import Attempt, Ending
from kanban.core.model.proof import Proof, Ruling, Trial
from kanban.core.model.record import Record
from kanban.core.model.settings import Sandbox
from kanban.core.model.source import Update

STALE = "stale"  # the outcome of a check or a judge from before the checks' settings changed
TaskStatus = Literal["pending", "running", "completed", "failed", "unknown", "stopped", "skipped"]
TaskKind = Literal["plan", "work", "check", "judge", "gate", "child", "permit", "trial", "compare"]


class Finding(Record):
    issue: str
    severity: str = ""
    file: str = ""
    line: int | None = None


class Confinement(Struct, frozen=True):
    """The sandbox that a check ran in, and what was opened in it."""

    kind: str  # namespaces, rules or none
    network: bool
    expose: tuple[str, ...]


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
    wording: Message | None = None  # of `summary`, for a check or a trial


class Poll(Record):
    """The last answer of an adapter that left its gate open."""

    state: str  # pending, mismatch or error
    detail: str
    at: datetime
    next_at: datetime
    repeats: int
    errors: int = 0  # in a row. Unlike `repeats`, a poll that a person asks for does not reset it


class Retry(Record):
    at: datetime
    automatic: bool
    reason: str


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
    def is_baseline(self) -> bool:
        """The trial on the starting commit. Unlike others, it belongs to no one check."""
        return self.trial is not None and self.trial.code == "base"

    @property
    def is_cross_test(self) -> bool:
        """A trial between two candidates. Unlike others, it is in a stage and needs a slot."""
        return self.trial is not None and self.trial.code == "cross"

    @property
    def is_follow_up(self) -> bool:
        """Whether it is a follow-up in a user's workflow, which runs between two stages."""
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
        """Planners share one attempt directory. So do judges, unless several can run at once."""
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
    skipped_by: str | None = None  # who skipped it. It counts as running until its agent has exited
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
