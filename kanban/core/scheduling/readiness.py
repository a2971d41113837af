"""What a run could do next, and when. It decides nothing."""

from collections.abc import Iterable
from datetime import datetime

from kanban.core.model.run import Run
from kanban.core.model.task import Task
from kanban.core.scheduling import threads
from kanban.core.workflow import gates, inbox


def ready(run: Run) -> list[Task]:
    """The pending tasks whose dependencies and barrier allow them to start."""
    unfinished = [task for task in run.current_tasks() if not task.result]
    if not unfinished or run.is_held():
        return []
    open_batch = unfinished[0].batch  # tasks are kept in the order of their batches
    waited_on = {task.id for task in unfinished}
    return [
        task
        for task in unfinished
        if task.status == "pending"
        and task.kind != "gate"
        and task.batch == open_batch
        and (waited_on.isdisjoint(task.depends_on) or _can_do_without(run, task, waited_on))
    ]


def in_order(run: Run) -> list[Task]:
    """The ready tasks: first those that were begun, then the longest remaining chain."""
    tasks = [] if run.stopped or run.archived else ready(run)
    return sorted(tasks, key=lambda task: (not (task.carry or threads.own(task)), -task.rank))


def ready_since(run: Run, tasks: list[Task]) -> datetime:
    """When the first of them became ready."""

    def since(needed: Iterable[Task]) -> datetime:
        ends = (each.attempts[-1].ended_at for each in needed if each.attempts)
        return max([run.stage_entered_at, *filter(None, ends)])

    own = min((since(map(run.tasks.__getitem__, t.depends_on)) for t in tasks), default=since([]))
    batch = tasks[0].batch if tasks else None
    return max(own, since(each for each in run.current_tasks() if batch and each.batch != batch))


def due(run: Run, now: datetime) -> datetime | None:
    """When a lease runs out, a backoff ends, an adapter is to be asked or a child to be told."""
    children = (task for task in run.running() if task.kind == "child" and not run.is_ending(task))
    if any(inbox.news_for(run, task) for task in children):
        return now
    leases = (task.attempts[-1].lease for task in run.running())
    pauses = (t.not_before for t in in_order(run)) if run.policies.retry.backoff_seconds else ()
    times = [lease.until for lease in leases if lease] + [t for t in pauses if t and t > now]
    return min(filter(None, [*times, gates.next_poll(run)]), default=None)


def launches(run: Run) -> bool:
    """Whether it may start a program. A run that only pull workers serve needs no process."""
    flow = run.workflow
    commands = flow and any(s.run or s.workflow for s in flow.stages)
    adapters = flow and any(gate.adapter for gate in flow.gates)
    agents = any(lane.agent for lane in run.team.lanes.values())
    return bool(agents or run.settings.verify or commands or adapters)


def lanes_of(run: Run, task: Task) -> tuple[str, ...]:
    if not task.role:
        return ()
    role, first = run.team.roles[task.role], task.attempts[0].lane if task.attempts else None
    return (first,) if role.pin_retries and first else task.lanes or role.lanes


def is_for_pulling(run: Run, task: Task) -> bool:
    return any(not run.team.lanes[lane].agent for lane in lanes_of(run, task))


def spent_budget(run: Run, now: datetime) -> str | None:
    """The name of the setting whose limit is reached."""
    settings = run.settings
    if settings.deadline and now >= settings.deadline:
        return "deadline"
    if not (settings.max_tokens or settings.max_cost):
        return None
    usage = run.usage()
    if settings.max_tokens and usage.tokens >= settings.max_tokens:
        return "max_tokens"
    return "max_cost" if settings.max_cost and (usage.cost or 0) >= settings.max_cost else None


def _can_do_without(run: Run, task: Task, waited_on: set[str]) -> bool:
    """Whether all that it still waits for is optional, and has failed for good."""
    unmet = waited_on.intersection(task.depends_on)
    return unmet.issubset(task.optional) and all(_is_doomed(run, each, waited_on) for each in unmet)


def _is_doomed(run: Run, task_id: str, waited_on: set[str]) -> bool:
    seen, pending = {task_id}, [task_id]
    while pending:
        if (task := run.tasks[pending.pop()]).is_stuck:
            return True
        needed = waited_on.intersection(task.depends_on).difference(task.optional, seen)
        seen |= needed
        pending += needed
    return False
