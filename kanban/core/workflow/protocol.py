"""What a workflow tells the engine: the tasks of a stage, and what follows them."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from kanban.core.model.run import Task, TaskSpec

# Targets that no stage can be called, each with the run's outcome if it is not the last task's.
END = "(end)"
DONE = "(done)"
FAILED = "(failed)"
ENDINGS = {END: "", DONE: "done", FAILED: "failed"}

GOOD = ("approved", "passed")  # of a gate, a check or the judge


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


class Flow(Protocol):
    def visit(self, stage: str, causes: list[Task]) -> Visit: ...

    def unfold(self) -> list[TaskSpec]:
        """Tasks that the visit gains now that others are completed."""

    def outcome(self) -> Step: ...

    def before(self, step: Step) -> Visit | None:
        """A gate or a proof that has to come first."""
