"""For each obstacle that a command can meet: what to say, and the setting that removes it."""

import shlex
from typing import Any

from msgspec.structs import replace

from kanban.core.messages import Message, say
from kanban.core.model.attempt import Obstacle
from kanban.core.model.run import Run
from kanban.core.model.settings import VARIABLE
from kanban.core.model.task import Task
from kanban.views.actions import Action, offer


def hint(run: Run, task: Task, obstacle: Obstacle) -> Message:
    sentences = [obstacle.explanation]
    if task.kind == "check" and run.stage_of(task) and obstacle.kind != "pipe":
        sentences.append(say("obstacle.in_stage", stage=task.stage))
    return say("list.sentences", items=sentences)


def action(run: Run, task: Task, obstacle: Obstacle) -> Action:
    settings: dict[str, Any]
    if obstacle.kind == "pipe":
        return offer("change_checks", "retry RUN --verify CMD", "action.change_checks", task.id)
    if obstacle.kind in ("network", "port", "loopback"):
        code, flags, settings = "action.open_network", ["--network"], {"network": True}
    elif obstacle.kind in ("socket", "secret", "variable", "write") and obstacle.subject:
        code, added = "action.expose", [obstacle.subject]
        if obstacle.kind == "variable":
            code = "action.pass_variable"
            added = [VARIABLE + name for name in obstacle.subject.split(", ")]
        settings = {"expose": [*run.settings.expose, *added]}  # the flag replaces the list
        flags = [word for each in settings["expose"] for word in ("--expose", each)]
    else:
        code, flags, settings = "action.no_sandbox", ["--no-sandbox"], {"sandbox": False}
    offered = offer("change_checks", f"retry RUN {shlex.join(flags)}", code, task.id)
    return replace(offered, settings=settings)
