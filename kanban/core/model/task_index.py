"""A run's tasks by kind and by state, so that a decision need not pass over all of them.

It is a cache, which is never stored: `events.apply` keeps it up to date.
"""

from bisect import bisect_left, insort
from collections import OrderedDict, defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime

from kanban.core.model.attempt import Attempt
from kanban.core.model.task import Task, TaskKind

# A sorted list of tasks, each given as its priority (the lowest first) and its position in the run.
_Queue = list[tuple[int, int]]


class TaskIndex:
    def __init__(self, tasks: dict[str, Task], current: Sequence[str]) -> None:
        self._tasks = list(tasks.values())
        self.position = {task_id: number for number, task_id in enumerate(tasks)}
        self.by_kind = defaultdict[TaskKind, list[Task]](list)
        self.by_stage = defaultdict[str, list[Task]](list)
        self.last_in_slot: dict[int, Attempt] = {}  # of the agents that have ended there
        self._running: _Queue = []

        # These are about the current visit only.
        self.unfinished = OrderedDict((id, tasks[id]) for id in current if not tasks[id].result)
        self.last_end: dict[str | None, datetime] = {}  # of an attempt, in each batch
        self._current = set(current)
        self._stuck: _Queue = []
        self._waits_for: dict[str, set[str]] = {}  # its unfinished dependencies
        self._dependants = defaultdict[str, list[Task]](list)
        # Pending tasks that wait for no other, by batch. Each queue holds tasks that are alike.
        self._unblocked = defaultdict[str | None, dict[object, _Queue]](dict)

        self._filed: dict[str, tuple[_Queue, tuple[int, int]]] = {}
        for task in self.unfinished.values():
            self._waits_for[task.id] = {id for id in task.depends_on if id in self.unfinished}
            for needed in self._waits_for[task.id]:
                self._dependants[needed].append(task)
        for task in self._tasks:
            self.by_kind[task.kind].append(task)
            self.by_stage[task.stage].append(task)
            self.update(task)

    def update(self, task: Task) -> None:
        """Call it after each change to a task."""
        self._file(task)
        for attempt in task.attempts:
            self._note_end(task, attempt)
        if task.result and self.unfinished.pop(task.id, None):
            for dependant in self._dependants[task.id]:
                self._waits_for[dependant.id].remove(task.id)
                self._file(dependant)

    def running(self) -> list[Task]:
        return self._tasks_in(self._running)

    def stuck(self) -> list[Task]:
        return self._tasks_in(self._stuck)

    def open_batch(self) -> str | None:
        """Tasks are kept in the order of their batches."""
        return next((task.batch for task in self.unfinished.values()), None)

    def waits_for(self, task: Task) -> set[str]:
        return self._waits_for[task.id]

    def unblocked(self, most: int | None = None) -> list[Task]:
        """The open batch's pending tasks that wait for no other.

        Of those that are alike and have never been tried, only the `most` of the highest rank.
        """
        queues = self._unblocked[self.open_batch()].items()
        return self._tasks_in(
            each for key, queue in queues for each in (queue if key == "tried" else queue[:most])
        )

    def count_unblocked(self) -> int:
        return sum(map(len, self._unblocked[self.open_batch()].values()))

    def _file(self, task: Task) -> None:
        if task.id in self._filed:
            old_queue, old_entry = self._filed.pop(task.id)
            del old_queue[bisect_left(old_queue, old_entry)]
        if (queue := self._queue_for(task)) is not None:
            entry = -task.rank if task.status == "pending" else 0, self.position[task.id]
            insort(queue, entry)
            self._filed[task.id] = queue, entry

    def _note_end(self, task: Task, attempt: Attempt) -> None:
        if not (end := attempt.ended_at):
            return
        if task.id in self._current:
            self.last_end[task.batch] = max(end, self.last_end.get(task.batch, end))
        is_latest = attempt.serial >= self.last_in_slot.get(attempt.slot, attempt).serial
        if is_latest and attempt.agent and task.kind != "permit":  # a decider only borrows a slot
            self.last_in_slot[attempt.slot] = attempt

    def _queue_for(self, task: Task) -> _Queue | None:
        if task.status == "running":
            return self._running
        if task.id not in self.unfinished:
            return None
        if task.is_stuck:
            return self._stuck
        if task.status != "pending" or task.kind == "gate" or self._waits_for[task.id]:
            return None
        key = "tried" if task.attempts or task.carry else (task.stage, task.role, task.lanes)
        return self._unblocked[task.batch].setdefault(key, [])

    def _tasks_in(self, queue: Iterable[tuple[int, int]]) -> list[Task]:
        return [self._tasks[position] for _, position in queue]
