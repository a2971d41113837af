"""Which executor has a task. Each is imported when needed, as most runs use only `local`."""

from importlib import import_module

from kanban.core.model.attempt import Attempt
from kanban.core.model.task import Task
from kanban.engine.executors.protocol import Executor

_MODULES = {
    "local": "local",
    "pull": "pull",
    "child": "child_run",
    "gate": "external_gate",
    "pick": "pick",
}


def executor_of(task: Task, attempt: Attempt | None = None) -> Executor:
    """By default, that of its latest attempt."""
    if task.picks:
        name = "pick"
    elif task.kind == "gate":  # it has no attempts
        name = "gate"
    else:
        name = (attempt or task.attempts[-1]).executor
    executor: Executor = import_module(f"{__package__}.{_MODULES[name]}").EXECUTOR
    return executor
