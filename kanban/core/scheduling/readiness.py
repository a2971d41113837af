"""What a run could do next, and when. It decides nothing."""

from datetime import datetime

from kanban.core.model.run import Run
from kanban.core.model.task import Task
from kanban.core.scheduling import threads
from kanban.core.workflow import gates, inbox


def ready(run: Run, most: int | None = None) -> list[Task]:
    """The pending tasks whose dependencies and barrier allow them to start, in the run's order.

    With `most`, a task is left out if that many others that are like it would start before it.
    """
    if run.is_held():
        return []
    found = run.index.unblocked(most) + _ready_despite_failures(run)
    return sorted(found, key=lambda task: run.index.position[task.id])


def count_ready(run: Run) -> int:
    return 0 if run.is_held() else run.index.count_unblocked() + len(_ready_despite_failures(run))


def in_order(run: Run, most: int | None = None) -> list[Task]:
    """The ready tasks: first those that were begun, then the longest remaining chain."""
    tasks = [] if run.stopped or run.archived else ready(run, most)
    return sorted(tasks, key=lambda task: (not (task.carry or threads.own(task)), -task.rank))


def ready_since(run: Run, tasks: list[Task]) -> datetime:
    """When the first of them became ready."""

    def since(task: Task) -> datetime:
        needed = (run.tasks[task_id] for task_id in task.depends_on)
        ends = [each.attempts[-1].ended_at for each in needed if each.attempts]
        ends += [end for batch, end in run.index.last_end.items() if batch != task.batch]
        return max([run.stage_entered_at, *filter(None, ends)])

    return min(map(since, tasks), default=run.stage_entered_at)


def due(run: Run, now: datetime) -> datetime | None:
    """When a lease runs out, a backoff ends, an adapter is to be asked or a child to be told."""
    children = (task for task in run.running() if task.kind == "child" and not run.is_ending(task))
    if any(inbox.news_for(run, task) for task in children):
        return now
    leases = (task.attempts[-1].lease for task in run.running())
    pauses = (task.not_before for task in in_order(run, most=0))  # a new task has none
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


def _ready_despite_failures(run: Run) -> list[Task]:
    """Those for which all that they still wait for is optional, and has failed for good."""
    index = run.index
    if not run.stuck():
        return []
    return [
        task
        for task in index.unfinished.values()
        if task.optional and task.status == "pending" and task.batch == index.open_batch()
        if (unmet := index.waits_for(task)) and unmet.issubset(task.optional)
        if all(_is_doomed(run, each) for each in unmet)
    ]


def _is_doomed(run: Run, task_id: str) -> bool:
    seen, pending = {task_id}, [task_id]
    while pending:
        if (task := run.tasks[pending.pop()]).is_stuck:
            return True
        needed = run.index.waits_for(task).difference(task.optional, seen)
        seen |= needed
        pending += needed
    return False
