"""`tell` and `skip`: changing what a run does while it is under way."""

from kanban.core import commands
from kanban.core.errors import Refused
from kanban.core.model.events import (
    BaseMoved,
    BranchMoved,
    Draft,
    RunArchived,
    RunResumed,
    TaskRetried,
    TaskSkipped,
    UserSaid,
)
from kanban.core.model.run import Run, UserMessage
from kanban.core.model.task import Task
from kanban.core.workflow.transitions import flow_of

MAX_MESSAGES = 200


def tell(draft: Draft, message: UserMessage, moved: BaseMoved | BranchMoved | None = None) -> None:
    """Record the message, and start whoever should act on it. A message never approves a gate.

    Running agents are not touched here: `advance` sees their unread message and interrupts them.
    """
    run = draft.run
    if run.parent and not run.stage:
        raise Refused("child.revise", parent=run.parent.run_id)
    if run.stopped and run.running():
        raise Refused("stopping", run=run.run_id)
    if len(run.messages) >= MAX_MESSAGES:
        raise Refused("too_long.messages", n=MAX_MESSAGES)
    if message.task_id and not run.tasks[message.task_id].takes_messages:
        raise Refused("no_agent", task=message.task_id)
    _take(draft, message, moved)


def pass_on(child: Draft, message: UserMessage) -> None:
    """Give a child run its parent's message, which the parent has already accepted."""
    if child.run.stopped and child.run.running():
        child.emit(UserSaid(message))  # it is being stopped, and acts on it once it is resumed
    else:
        _take(child, message, None)


def _take(draft: Draft, message: UserMessage, moved: BaseMoved | BranchMoved | None) -> None:
    run = draft.run
    if run.archived:
        draft.emit(RunArchived(False))
    if run.stopped:
        draft.emit(RunResumed())
    draft.emit(UserSaid(message))
    for task in run.stuck():
        if message.is_for(task):
            draft.emit(TaskRetried(task.id, automatic=False, reason=""))
    if starts_a_revision(run):
        commands.revise(draft, message.text, message.by, moved)
    elif _starts_a_new_plan(run, message):
        commands.set_plan(draft, None, message.text)


def refuse_passing_gates(run: Run, message: UserMessage) -> None:
    """Refuse a message that would get an MCP client past a gate, the run's own or a child's."""
    if run.open_gate() or not run.stage:
        commands.refuse_passing_gates(run, None)
    if any(task.child_waits and message.is_for(task) for task in run.running()):
        raise Refused("needs_person.gate")


def starts_a_revision(run: Run) -> bool:
    """True for a run at rest, unless it waits to dispatch a stage: a revision would start that."""
    gate = run.open_gate()
    is_at_rest = "dispatch" not in gate.causes if gate else not run.stage
    return is_at_rest and (bool(run.workflow) or run.work_has_started())


def skip(draft: Draft, task_id: str, by: str) -> None:
    """A task that is running is skipped once its agent has been ended."""
    run = draft.run
    commands.refuse_archived(run)
    task = commands.find_task(run, task_id)
    if task.result:
        raise Refused("cannot_skip.over", task=task.id, status=task.status)
    if not run.can_do_without(task):
        raise Refused("cannot_skip", task=task.id)
    for each in _with_dependants(run, task):
        draft.emit(TaskSkipped(each.id, by))


def _with_dependants(run: Run, task: Task) -> list[Task]:
    dependants: dict[str, list[Task]] = {}
    for each in run.tasks.values():
        for needed in set(each.depends_on).difference(each.optional):
            dependants.setdefault(needed, []).append(each)
    found, waiting = {task.id: task}, [task]
    while waiting:
        fresh = [t for t in dependants.get(waiting.pop().id, []) if t.is_work and t.id not in found]
        found |= {each.id: each for each in fresh}
        waiting += fresh
    return [each for each in found.values() if not (each.result or each.skipped_by)]


def _starts_a_new_plan(run: Run, message: UserMessage) -> bool:
    """A plan of the user's own is left as it is, and its workers get the message."""
    if run.workflow or run.work_has_started():
        return False
    if not run.stage:
        return True
    gate = run.open_gate()
    is_shown = flow_of(run).is_plan_approval(gate) if gate else run.is_held() and run.is_in("work")
    planners = run.of_kind("plan")
    return is_shown and bool(planners) and message.is_for(planners[-1])
