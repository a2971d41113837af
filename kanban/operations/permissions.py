"""Putting an agent's request for permission to its run, and waiting for the answer."""

import json  # orjson puts no spaces in, and a person must read this to allow it
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from kanban.core import permissions
from kanban.core.errors import KanbanError
from kanban.core.text import storable
from kanban.core.workflow.protocol import GOOD
from kanban.locales import explain
from kanban.operations import wait
from kanban.store import attempt_files, journal
from kanban.store.layout import RunDir
from kanban.system import locks, posix


class Answer(NamedTuple):
    is_allowed: bool
    reason: str


def ask(directory: RunDir, task_id: str, tool: str, given: Mapping[str, Any]) -> Answer:
    """Called from inside the attempt, so it starts no process: that would end with the attempt."""
    try:
        task = journal.load(directory).tasks[task_id]
        mark = directory.latest_attempt(task) / attempt_files.ASKING
        mark.touch()
        # One request at a time, for as long as a person takes. The attempt's timeouts pause.
        with locks.locked(mark, math.inf):
            with journal.transaction(directory) as draft:
                asked = permissions.ask(draft, task_id, storable(tool), describe(given)).id
            posix.wake(directory.wake_pipe)
            while not (result := journal.load(directory).tasks[asked].result):
                wait.wait_for(directory, is_over=lambda run: bool(run.tasks[asked].result))
    except KanbanError as error:
        return Answer(False, explain(error))
    return Answer(result.outcome in GOOD, result.summary or "The request was refused.")


def describe(given: Mapping[str, Any]) -> str:
    """Never cut short, as an approval covers all of it. The agent's description is left out."""
    if isinstance(command := given.get("command"), str):
        return storable(command)
    return storable("\n".join(_argument(name, value) for name, value in given.items()))


def _argument(name: str, value: Any) -> str:
    """A text's lines are indented, so that none can pass for another argument."""
    name = name if name.isidentifier() else json.dumps(name)
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return f"{name}:\n{text}".replace("\n", "\n    ") if "\n" in text else f"{name}: {text}"
