"""Choosing which tasks start."""

from collections import Counter
from itertools import count

from kanban.core import parking, workflow
from kanban.core.events import AttemptStarted, Draft
from kanban.core.model import Run, Task

DEFAULT_LANE = "codex"


def decide(draft: Draft) -> None:
    """Do all that the state allows: move through the workflow, then start what is ready."""
    run = draft.run
    if run.stopped or run.archived:
        return
    parking.lift_if_probed(draft)
    workflow.follow(draft)

    running = run.running()
    used = Counter(pool for task in running for pool in pools(run, task))
    slots = {task.attempts[-1].slot for task in running}
    for task in sorted(ready(run), key=lambda task: (task.carry is None, -task.rank)):
        if len(slots) >= run.settings.max_parallel:
            break
        lane = DEFAULT_LANE if task.role else None
        needs = pools(run, task)
        if any(used[pool] >= size for pool, size in needs.items()):
            continue
        if lane and not parking.admits(run, draft.now):
            continue
        slot = next(slot for slot in count() if slot not in slots)
        draft.emit(AttemptStarted(task.id, _next_number(run, task), slot, lane))
        used.update(needs.keys())
        slots.add(slot)


def ready(run: Run) -> list[Task]:
    """The pending tasks whose dependencies and barrier allow them to start."""
    unfinished = [task for task in run.current_tasks() if task.status != "completed"]
    if not unfinished or (run.hold and run.hold == run.stage):
        return []
    open_batch = unfinished[0].batch  # tasks are kept in the order of their batches
    waited_on = {task.id for task in unfinished}
    return [
        task
        for task in unfinished
        if task.status == "pending"
        and task.kind != "gate"
        and task.batch == open_batch
        and waited_on.isdisjoint(task.depends_on)
    ]


def pools(run: Run, task: Task) -> dict[str, int]:
    """The counters that an attempt of `task` holds, with their sizes."""
    sizes = {}
    for batch in run.batches:
        if batch.id == task.batch and batch.max_parallel:
            sizes[f"batch {batch.id}"] = batch.max_parallel
    if task.kind == "check":
        sizes["checks"] = 1  # they may share ports and databases, or build on one another
    if task.spent.get("conflicts"):
        sizes["conflicts"] = 1  # two resolvers side by side would only conflict again
    return sizes


def _next_number(run: Run, task: Task) -> int:
    sharing = run.of_kind(task.kind) if task.kind in ("plan", "judge") else [task]
    return 1 + sum(len(each.attempts) for each in sharing)
