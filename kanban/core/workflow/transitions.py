"""Moving a run from stage to stage, by the built-in workflow or by the user's."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from kanban.core.model.events import (
    Draft,
    MessagesCameLate,
    PlanReplaced,
    ProofsOutdated,
    SettingsChanged,
    StageEntered,
    TaskCompleted,
    TasksAdded,
    WorkflowEnded,
)
from kanban.core.model.run import Run
from kanban.core.model.task import STALE, Result, Task, TaskSpec
from kanban.core.text import unique_name
from kanban.core.workflow import inbox, pull_request
from kanban.core.workflow.best_of import BestOfFlow, CandidateFlow
from kanban.core.workflow.builtin import BuiltinFlow
from kanban.core.workflow.custom import CustomFlow
from kanban.core.workflow.escalation import is_about_follow_ups
from kanban.core.workflow.protocol import DONE, END, ENDINGS, GOOD, Flow, Step, Visit
from kanban.core.workflow.stack import StackFlow

if TYPE_CHECKING:
    from kanban.core.parsing.plans import Plan


def follow(draft: Draft) -> None:
    """Add the tasks that can be added, and leave each stage whose tasks are all completed."""
    run, flow = draft.run, flow_of(draft.run)
    while run.stage:
        if not run.is_between_stages() and (specs := flow.unfold()):
            draft.emit(TasksAdded(named(run, specs, run.round), are_current=True))
        if run.requests or run.index.unfinished:
            return
        take(draft, _decided(run) if run.is_between_stages() else flow.outcome())


def take(draft: Draft, step: Step) -> None:
    flow = flow_of(draft.run)
    if visit := flow.before(step) or pull_request.before_fix(draft.run, step):
        _visit(draft, visit, step.causes)
    elif _ends_well(step) and (late := inbox.unheard(draft.run)):
        draft.emit(MessagesCameLate())
        enter(draft, flow.stage_to_revise(None), [], late[0].text)
    elif _ends_well(step) and (visit := pull_request.before_end(draft.run, flow)):
        _visit(draft, visit, [])  # no causes: a later fix is about the pull request alone
    elif step.target in ENDINGS:
        draft.emit(WorkflowEnded(ENDINGS[step.target] or step.outcome))
    else:
        enter(draft, step.target, step.causes)


def enter(draft: Draft, stage: str, causes: list[Task], note: str = "") -> None:
    """Start a visit to `stage`, with fresh tasks. `note` is what a person asks of them."""
    visit = flow_of(draft.run).visit(stage, causes)
    for spec in visit.specs:
        spec.note = note or spec.note
    _visit(draft, visit, causes)


def recheck(draft: Draft, change: SettingsChanged, by: str) -> bool:
    """Change the settings and run the checks again. Returns False if no check will run."""
    run, flow = draft.run, flow_of(draft.run)
    outdated = [task for task in flow.outdated_proofs() if task.outcome != STALE]
    failed = [t for t in run.proofs() if t.outcome == "failed" and t.round == run.round]
    draft.emit(change)
    if outdated:
        draft.emit(ProofsOutdated(tuple(task.id for task in outdated)))
    if not (way := flow.way_to_checks(failed)):
        return run.stage is not None
    divert(draft, way, by)
    return True


def divert(draft: Draft, way: Visit | Step, by: str) -> None:
    """Send the run to another stage, and close any gate at which it was waiting."""
    run = draft.run
    if gate := run.open_gate():
        draft.emit(TaskCompleted(gate.id, Result("revised", "", run.tip, by=by)))
    if isinstance(way, Step):
        take(draft, way)
    else:
        _visit(draft, way, [run.tasks[cause] for cause in run.led_by])


def adopt_plan(draft: Draft, plan: "Plan") -> None:
    specs = plan.specs(draft.run.settings, draft.run.team)
    draft.emit(PlanReplaced(plan.batches, plan.judge_required))
    draft.emit(TasksAdded(specs))


def named(run: Run, specs: Sequence[TaskSpec], round: int) -> tuple[TaskSpec, ...]:
    taken = {task_id.casefold() for task_id in run.tasks}
    for spec in specs:
        spec.id, spec.round = unique_name(spec.id, taken), round
    return tuple(specs)


def flow_of(run: Run) -> Flow:
    if run.stack:
        return StackFlow(run)
    if run.workflow:
        return CustomFlow(run, run.workflow)
    if run.best_of:
        return BestOfFlow(run)
    return CandidateFlow(run) if run.is_candidate else BuiltinFlow(run)


def _ends_well(step: Step) -> bool:
    return step.target == DONE or (step.target == END and step.outcome in ("passed", "done"))


def _visit(draft: Draft, visit: Visit, causes: list[Task]) -> None:
    if specs := named(draft.run, visit.specs, visit.round):
        draft.emit(TasksAdded(specs))
    task_ids = (*visit.planned, *(spec.id for spec in specs))
    led_by = tuple(task.id for task in causes)
    draft.emit(StageEntered(visit.stage, visit.round, task_ids, led_by, visit.counts))


def _decided(run: Run) -> Step:
    """Where the tasks between two stages lead. Each has its own routes, and a failure wins."""
    tasks = run.current_tasks()
    task = max(tasks, key=lambda each: each.outcome not in GOOD)
    target = task.routes.get("done" if task.skipped_by else task.outcome) or task.routes["failed"]
    causes = [*(run.tasks[cause] for cause in run.led_by), *tasks]
    is_going_on = task.outcome in GOOD or task.is_follow_up or is_about_follow_ups(task)
    return Step(task.outcome, target, causes, task.then if is_going_on else ())
