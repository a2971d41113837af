"""Taking another candidate of a `--best-of` run than the judges did."""

from kanban.core import commands
from kanban.core.errors import Refused
from kanban.core.model.events import Draft, RunResumed, TaskCompleted, TaskSkipped
from kanban.core.model.run import Run
from kanban.core.model.task import Result, Task
from kanban.core.workflow import candidates, transitions


def choose(draft: Draft, task_id: str, by: str) -> None:
    """Replace the work on the run's branch with this candidate's, and prove it again."""
    run = draft.run
    task = commands.find_task(run, task_id)
    if refusal := why_not(run, task):
        raise refusal
    if run.stopped:
        draft.emit(RunResumed())
    if gate := run.open_gate():
        draft.emit(TaskCompleted(gate.id, Result("revised", "", run.tip, by=by)))
    for unfinished in (each for each in run.current_tasks() if not each.result):
        draft.emit(TaskSkipped(unfinished.id, by))
    transitions.enter(draft, "pick", [task])


def why_not(run: Run, task: Task) -> Refused | None:
    if run.archived:
        return Refused("archived", run=run.run_id)
    if not task.is_candidate:
        return Refused("cannot_choose.no_candidate", task=task.id)
    is_deciding = run.stage in ("cross-test", "compare") and not run.running()
    if run.stage and not (run.open_gate() or is_deciding):
        return Refused("cannot_choose.not_at_rest", status=run.status, run=run.run_id)
    if not candidates.has_work(task):
        return Refused("cannot_choose.no_work", task=task.id)
    if (pick := candidates.chosen(run)) and pick.picks == task.id:
        return Refused("cannot_choose.already", task=task.id)
    if run.landing or (run.source and run.source.base != task.attempts[-1].start):
        return Refused("cannot_choose.moved", run=run.run_id, task=task.id)
    return None
