"""All that differs between the built-in workflow and a user's own."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from kanban.core.model.source import Update
from kanban.core.model.task import Task, TaskSpec

# Targets that no stage can be called, each with the run's outcome if it is not the last task's.
END = "(end)"
DONE = "(done)"
FAILED = "(failed)"
ENDINGS = {END: "", DONE: "done", FAILED: "failed"}
GOOD = ("approved", "passed")  # of a gate, a check or the judge
RESOLVING = "Resolve the conflicts with the newer base"  # the name of an update's task


class Step(NamedTuple):
    """What a visit came to."""

    outcome: str
    target: str
    causes: list[Task]  # the tasks that account for it
    gates: tuple[str, ...] = ()  # the declared gates that are still to be passed on the way


class Visit(NamedTuple):
    stage: str
    round: int
    specs: Sequence[TaskSpec] = ()  # their ids are made unique when they are added
    planned: tuple[str, ...] = ()  # tasks that exist already
    counts: dict[str, int] | None = None  # of each stage's visits, if they change


class ReportForm(NamedTuple):
    """What a worker's report may hold, besides its outcome and its summary."""

    follow_ups: bool = True
    findings: bool = False
    units: bool = False


class Flow(Protocol):
    def first_stage(self) -> str: ...

    def visit(self, stage: str, causes: list[Task]) -> Visit: ...

    def unfold(self) -> list[TaskSpec]:
        """Tasks that the visit gains now that others are completed."""

    def outcome(self) -> Step: ...

    def before(self, step: Step) -> Visit | None:
        """A gate, a proof or follow-ups that have to come first."""

    def outdated_proofs(self) -> list[Task]:
        """The checks and judges that would no longer count if the checks' settings changed now."""

    def way_to_checks(self, failed: list[Task]) -> Visit | Step | None:
        """Where to go after such a change. None if the run will reach its checks by itself.

        `failed` are the proofs that had failed in this round.
        """

    def can_update(self) -> bool:
        """Whether `update` can be used, given that the run has ended or waits at a gate."""

    def after_update(self, conflict: Update | None) -> Visit | Step:
        """Where to go to prove the work again. With a conflict, a worker resolves it first."""

    def phase(self) -> str:
        """`plan`, `check` or `judge`, which have statuses of their own, or any other word."""

    def has_begun(self) -> bool: ...

    def require_plan(self) -> None:
        """Refuses unless the run follows a plan."""

    def is_plan_approval(self, gate: Task) -> bool: ...

    def stage_to_revise(self, asked: str | None) -> str: ...

    def revision_gate(self, stage: str) -> TaskSpec | None:
        """A gate to hold the user's words, where no worker's task is made for them."""

    def upstream(self, task: Task) -> list[Task]:
        """The tasks whose results its worker is told."""

    def report_form(self, task: Task) -> ReportForm: ...

    def best_outcome(self, task: Task) -> str:
        """For a simulation: the outcome that leads to a good end soonest."""
