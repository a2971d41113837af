"""Checking a run's index of tasks against a plain pass over them, for the state machines."""

from kanban.core.scheduling import readiness


def check_index(run):
    current = run.current_tasks()
    assert run.running() == [task for task in run.tasks.values() if task.status == "running"]
    assert run.stuck() == [task for task in current if task.is_stuck]
    unfinished = [task for task in current if not task.result]
    assert list(run.index.unfinished.values()) == unfinished
    free = [
        task.id
        for task in unfinished
        if task.status == "pending" and task.kind != "gate" and task.batch == unfinished[0].batch
        if not any(each.id in task.depends_on for each in unfinished)
    ]
    assert sorted(task.id for task in run.index.unblocked()) == sorted(free)
    assert readiness.count_ready(run) == len(readiness.ready(run))
