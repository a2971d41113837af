"""Plan, work, check, judge, fix: which stage follows which outcome, and the tasks of each."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, NamedTuple

from msgspec.structs import replace

from kanban.core import escalation
from kanban.core.events import Draft, PlanReplaced, StageEntered, TasksAdded, WorkflowEnded
from kanban.core.model import Run, Task, TaskSpec
from kanban.core.text import claim_name, headline

if TYPE_CHECKING:
    from kanban.core.plan import Plan

END = "end"
GATE = "gate"

# A stage's tasks are made from the tasks that led to it. Ids are made unique by `_visit`.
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


def follow(draft: Draft) -> None:
    """Leave each stage whose tasks are all completed."""
    run = draft.run
    while run.stage and all(task.status == "completed" for task in run.current_tasks()):
        outcome, causes = _outcome(run)
        if run.stage == GATE:
            target, gate = causes[-1].routes[outcome], None
        else:
            target = STAGES[run.stage].on[outcome]
            if target == "fix" and not run.settings.max_rounds:
                target = END
            gate = escalation.gate_before(run, target, outcome, causes)

        if gate:
            _visit(draft, GATE, run.round, [gate])
        elif target == END:
            draft.emit(WorkflowEnded(outcome))
        else:
            enter(draft, target, causes)


def enter(draft: Draft, stage: str, causes: list[Task], note: str = "") -> None:
    """Start a visit to `stage`, with fresh tasks. `note` is what a person asks of them."""
    run = draft.run
    specs = [replace(spec, note=note or spec.note) for spec in STAGES[stage].make(run, causes)]
    _visit(draft, stage, run.round + STAGES[stage].is_round, specs)


def adopt_plan(draft: Draft, plan: "Plan") -> None:
    specs = plan.specs(draft.run.settings, draft.run.team)
    draft.emit(PlanReplaced(plan.batches, plan.judge_required))
    draft.emit(TasksAdded(specs))


def _visit(draft: Draft, stage: str, round: int, specs: list[TaskSpec]) -> None:
    taken = {task_id.casefold() for task_id in draft.run.tasks}
    for spec in specs:
        spec.id, spec.round = claim_name(spec.id, taken), round
    if specs:
        draft.emit(TasksAdded(tuple(specs)))
    planned = draft.run.of_kind("work") if stage == "work" else []
    draft.emit(StageEntered(stage, round, tuple(task.id for task in [*planned, *specs])))


def _outcome(run: Run) -> tuple[str, list[Task]]:
    """What the current stage came to, and the tasks that account for it."""
    done = [(task, task.result) for task in run.current_tasks() if task.result]
    if run.stage == "plan":
        return "planned" if run.of_kind("work") else "empty", []
    if run.stage == GATE:
        gate, decision = done[0]
        return decision.outcome, [*(run.tasks[cause] for cause in gate.depends_on), gate]
    if run.stage == "judge" and done:
        return done[0][1].outcome, [done[0][0]]
    if failed := [task for task, result in done if result.outcome == "failed"]:
        return "failed", failed
    proposers = [task for task, result in done if result.follow_ups]
    return ("follow-ups", proposers) if proposers and run.settings.max_rounds else ("done", [])
