"""What a task waits for."""

from typing import NamedTuple

from kanban.core.messages import Message, first_few, say
from kanban.core.model.run import Blockage, Run
from kanban.core.model.task import Task
from kanban.core.scheduling import readiness, trials
from kanban.core.text import id_ending
from kanban.locales import english
from kanban.store import attempt_files
from kanban.store.layout import RunDir

_SHARED_POOLS = ("lane", "role", "workflow", "key", "member")
_CAUSES = {"paused_all": "paused", "key": "queued", "pool": "queued", "probe": "queued"}


class Wait(NamedTuple):
    cause: str
    reason: str
    wording: Message | None = None  # None where `reason` is quoted from an attempt or an adapter


def for_tasks(run: Run) -> dict[str, Wait]:
    """What holds up each task that is pending, stuck or stopped."""
    ready = {task.id for task in readiness.ready(run)}
    current, external_gate = set(run.current), run.external_gate()
    waits = {}
    for task in run.tasks.values():
        if task.is_stuck or task.status == "stopped":
            waits[task.id] = Wait(task.endings[-1].kind, task.endings[-1].reason)
        elif task is external_gate and task.poll:
            waits[task.id] = Wait("external", task.poll.detail)
        elif task.status == "running" and task.child_waits:
            waits[task.id] = Wait("you", english(say("wait.child")), say("wait.child"))
        elif task.status == "pending":
            cause, wording = _why_pending(run, task, task.id in current, task.id in ready)
            waits[task.id] = Wait(cause, english(wording), wording)
    return waits


def for_trials(directory: RunDir, run: Run, task: Task) -> Wait | None:
    """For a check whose status is `running` while it only waits for its trials."""
    if task.status != "running" or not trials.is_waiting(run, task):
        return None
    has_run = (directory.latest_attempt(task) / attempt_files.OBSERVATION).exists()
    if not (has_run or trials.holds_back(run, task)):
        return None
    awaited = [each.id for each in trials.of_check(run, task) if not each.result]
    wording = say("wait.trials", tasks=first_few(awaited))
    return Wait("trials", english(wording), wording)


def cause_of(blockage: Blockage | None) -> str:
    return _CAUSES.get(blockage.kind, blockage.kind) if blockage else "queued"


def awaited(blockage: Blockage | None) -> Message:
    """The words that follow "waits for"."""
    if not blockage:
        return say("awaited.own_slot")
    if blockage.kind == "after":
        return say("awaited.after", name=id_ending(blockage.name))
    if blockage.kind != "pool":
        return say(f"awaited.{blockage.kind}", name=blockage.name)
    scope, _, name = blockage.name.partition(" ")  # a pool's id, such as `lane main`
    if scope == "global" or scope in _SHARED_POOLS:
        return say(f"awaited.pool.{scope}", name=name)
    return say("awaited.own_slot")


def _why_pending(run: Run, task: Task, is_current: bool, is_ready: bool) -> tuple[str, Message]:
    if task.kind == "gate" and task is run.external_gate():
        return "external", say("wait.adapter")
    if task.kind in ("gate", "permit"):
        return "you", say("wait.you")
    if run.stopped or run.stage is None:
        return "unstarted", say("wait.not_running" if task.attempts else "wait.not_started")
    if task.trial and not task.is_cross_test:
        return "trials", say("wait.needed")
    if is_ready and not run.blockage and readiness.is_for_pulling(run, task):
        return "unclaimed", say("wait.pull_worker", role=task.role)
    if is_ready:
        return cause_of(run.blockage), say("wait.for", what=awaited(run.blockage))
    if run.hold or not is_current:
        return "start", say("wait.start")
    if unmet := [each for each in task.depends_on if not run.tasks[each].result]:
        return "tasks", say("wait.tasks", tasks=first_few(unmet, 3))
    return "batch", say("wait.batch")
