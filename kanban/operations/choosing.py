"""Choosing among the candidates of a `--best-of` run."""

from typing import Annotated

from kanban.core import choosing, commands
from kanban.operations import changes
from kanban.operations.arguments import Arg, OfRun
from kanban.operations.caller import Caller
from kanban.store.layout import RunDir


class Choice(OfRun):
    task: Annotated[
        str, Arg("Its task's id, or its number.", "CANDIDATE", positional=True, http="taskId")
    ]


def choose(caller: Caller, request: Choice) -> RunDir:
    """Take another candidate of a --best-of run. It is checked and judged."""
    directory, by = caller.index.find(request.run), caller.person()
    task_id = f"candidate-{request.task}" if request.task.isdecimal() else request.task
    with changes.changing(caller, directory) as draft:
        if not caller.may("gates"):
            commands.refuse_passing_gates(draft.run, None)
        choosing.choose(draft, task_id, by)
    return directory
