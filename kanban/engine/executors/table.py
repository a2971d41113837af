"""Which executor has a task."""

from kanban.core.model.attempt import Attempt, ExecutorName
from kanban.core.model.task import Task
from kanban.engine.executors.child_run import ChildRun
from kanban.engine.executors.external_gate import ExternalGate
from kanban.engine.executors.local import Local
from kanban.engine.executors.pick import Pick
from kanban.engine.executors.protocol import Executor
from kanban.engine.executors.pull import Pull

EXECUTORS: dict[ExecutorName, Executor] = {
    "local": Local(),
    "pull": Pull(),
    "child": ChildRun(),
    "gate": ExternalGate(),
}


def executor_of(task: Task, attempt: Attempt | None = None) -> Executor:
    """By default, that of its latest attempt. A gate has no attempts."""
    if task.picks:
        return Pick()
    return EXECUTORS["gate" if task.kind == "gate" else (attempt or task.attempts[-1]).executor]
