"""The built-in workflow: plan, work, check, judge, fix."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from kanban.core.model.run import Run, Task, TaskSpec
from kanban.core.text import headline
from kanban.core.workflow import escalation
from kanban.core.workflow.protocol import END, Step, Visit

# A stage's tasks are made from the tasks that led to it.
Maker = Callable[[Run, list[Task]], Iterator[TaskSpec]]


class Stage(NamedTuple):
    make: Maker
    on: dict[str, str]
    is_round: bool = False  # entering it starts a new round


def _planner(run: Run, causes: list[Task]) -> Iterator[TaskSpec]:
    yield TaskSpec("planner", "plan", "Plan the job", "plan", role="planner")


def _nothing(run: Run, causes: list[Task]) -> Iterator[TaskSpec]:
    """A plan's tasks are added with the plan, so that it can be read before it is approved."""
    yield from ()


def _checks(run: Run, causes: list[Task]) -> Iterator[TaskSpec]:
    for command in run.settings.verify:
        yield TaskSpec("check", "check", headline(command), "check", commands=(command,))


def _judge(run: Run, causes: list[Task]) -> Iterator[TaskSpec]:
    if run.judge_required:
        yield TaskSpec("judge", "judge", "Judge the result", "judge", role="judge")


def _worker(run: Run, stage: str, name: str, causes: list[Task], note: str = "") -> TaskSpec:
    return TaskSpec(
        stage,
        "work",
        name,
        stage,
        role="worker",
        depends_on=tuple(task.id for task in causes),
        sandbox=run.team.sandbox_of("worker", run.settings),
        note=note,
    )


def _fix(run: Run, causes: list[Task]) -> Iterator[TaskSpec]:
    checks_failed = any(task.kind == "check" for task in causes)
    name = "Make the checks pass" if checks_failed else "Fix the judge's findings"
    yield _worker(run, "fix", name, causes)


def _follow_ups(run: Run, causes: list[Task]) -> Iterator[TaskSpec]:
    gates = [task for task in causes if task.kind == "gate"]
    proposals = {text: task for task in causes if task.result for text in task.result.follow_ups}
    for text, proposer in proposals.items():
        yield _worker(run, "follow-up", headline(text), [proposer, *gates], note=text)


def _revision(run: Run, causes: list[Task]) -> Iterator[TaskSpec]:
    yield _worker(run, "revise", "Revise the work", causes)


_AFTER_WORK = {"done": "check", "follow-ups": "follow-up"}
STAGES = {
    "plan": Stage(_planner, {"planned": "work", "empty": END}),
    "work": Stage(_nothing, _AFTER_WORK),
    "check": Stage(_checks, {"done": "judge", "failed": "fix"}),
    "judge": Stage(
        _judge, {"passed": END, "done": END, "partial": "fix", "failed": "fix", "blocked": "fix"}
    ),
    "fix": Stage(_fix, _AFTER_WORK, is_round=True),
    "follow-up": Stage(_follow_ups, _AFTER_WORK, is_round=True),
    "revise": Stage(_revision, _AFTER_WORK, is_round=True),
}


class Pipeline:
    def __init__(self, run: Run) -> None:
        self.run = run

    def visit(self, stage: str, causes: list[Task]) -> Visit:
        run, found = self.run, STAGES[stage]
        planned = tuple(task.id for task in run.of_kind("work")) if stage == "work" else ()
        return Visit(stage, run.round + found.is_round, list(found.make(run, causes)), planned)

    def unfold(self) -> list[TaskSpec]:
        return []

    def outcome(self) -> Step:
        outcome, causes = _outcome(self.run)
        target = STAGES[self.run.stage or ""].on[outcome]
        is_final = target == "fix" and not self.run.settings.max_rounds
        return Step(outcome, END if is_final else target, causes)

    def before(self, step: Step) -> Visit | None:
        if self.run.is_between_stages():
            return None
        gate = escalation.gate_before(self.run, step.target, step.outcome, step.causes)
        return Visit("gate", self.run.round, [gate]) if gate else None


def _outcome(run: Run) -> tuple[str, list[Task]]:
    """What the current stage came to, and the tasks that account for it."""
    done = [(task, task.result) for task in run.current_tasks() if task.result]
    if run.stage == "plan":
        return "planned" if run.of_kind("work") else "empty", []
    if run.stage == "judge" and done:
        return done[0][1].outcome, [done[0][0]]
    if failed := [task for task, result in done if result.outcome == "failed"]:
        return "failed", failed
    proposers = [task for task, result in done if result.follow_ups]
    return ("follow-ups", proposers) if proposers and run.settings.max_rounds else ("done", [])
