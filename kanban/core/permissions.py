"""An agent's request to do what its sandbox does not allow. Each is a task, with one answer."""

from kanban.core.errors import Refused
from kanban.core.model.attempt import Ending
from kanban.core.model.events import Draft, RequestDeferred, TaskCompleted, TasksAdded
from kanban.core.model.run import Run
from kanban.core.model.settings import MAX_NOTE
from kanban.core.model.task import Result, Task, TaskSpec
from kanban.core.text import headline, listing
from kanban.core.workflow import transitions

MAX_REQUESTS = 500  # in one run


def ask(draft: Draft, task_id: str, tool: str, subject: str) -> Task:
    run, asker = draft.run, draft.run.tasks[task_id]
    if len(subject) > MAX_NOTE:  # it would be shown cut off, and the hidden part could do anything
        raise Refused("too_long.request", characters=MAX_NOTE)
    if len(run.of_kind("permit")) >= MAX_REQUESTS:
        raise Refused("too_long.requests", requests=MAX_REQUESTS)
    decider = run.team.roles[asker.role or ""].decider
    name = headline(f"{tool}: {subject}")
    spec = TaskSpec("permit", "permit", name, "(permit)", role=decider, depends_on=(task_id,))
    spec.note = f"{tool}: {subject}"
    draft.emit(TasksAdded(transitions.named(run, [spec], run.round)))
    return run.tasks[spec.id]


def is_void(run: Run, request: Task) -> bool:
    """Whether the attempt that asked has ended."""
    asker = run.tasks[request.depends_on[0]]
    return asker.status != "running" or asker.attempts[-1].started_at > request.added_at


def close_void(draft: Draft) -> None:
    for request in draft.run.open_requests():
        if request.status != "running" and is_void(draft.run, request):
            draft.emit(TaskCompleted(request.id, Result("void", "Its attempt ended first.")))


def after_decider(draft: Draft, request: Task, ending: Ending, result: Result | None) -> None:
    """Record the decider's yes or no. Any other answer leaves the request to a person."""
    if result and result.outcome != "defer":
        draft.emit(TaskCompleted(request.id, result))
    else:
        draft.emit(RequestDeferred(request.id, result.summary if result else ending.reason))


def named(run: Run, task_id: str | None) -> Task | None:
    """The request that `approve` or `reject` is about, if any is open."""
    asked = run.requests_for_person()
    if asked[1:] and not task_id:
        ids = listing([each.id for each in asked])
        raise Refused("no_gate.several_requests", ids=ids)
    return next((each for each in asked if (task_id or each.id).lower() == each.id), None)
