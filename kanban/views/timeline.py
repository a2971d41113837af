"""The journal in plain words."""

from collections.abc import Iterator
from datetime import datetime

from kanban.core.model import events
from kanban.core.model.run import Record
from kanban.core.text import count, duration, headline, listing
from kanban.store import journal
from kanban.store.layout import RunDir
from kanban.views import advice


class Moment(Record):
    at: datetime
    text: str


class Timeline:
    def __init__(self, directory: RunDir) -> None:
        self._directory = directory
        self._offset = 0

    def read(self) -> Iterator[Moment]:
        """All that is new since the last call."""
        for entry, offset in journal.entries(self._directory, self._offset):
            self._offset = offset
            yield from (Moment(entry.at, text) for text in map(describe, entry.events) if text)


def describe(event: events.Event) -> str | None:
    match event:
        case events.RunCreated(run_id=run_id, label=label):
            return f"created {run_id}: {label}"
        case events.TasksAdded(tasks=tasks) if tasks and tasks[0].kind == "gate":
            return f"at the gate {tasks[0].id}: {tasks[0].note}" if tasks[0].note else None
        case events.TasksAdded(tasks=tasks) if tasks and tasks[0].kind in ("work", "child"):
            return f"added {count(len(tasks), 'task')}: {listing([task.id for task in tasks])}"
        case events.TasksAdded(tasks=tasks) if tasks and tasks[0].kind == "permit":
            return f"{tasks[0].depends_on[0]} asks, as {tasks[0].id}, to use {tasks[0].name}"
        case events.RequestDeferred(task_id=task_id, reason=reason):
            return f"{task_id} is left to you: {headline(reason, 200)}"
        case events.GatePolled(task_id=task_id, poll=poll) if not poll.repeats:
            return f"{task_id} stays open ({poll.state}): {headline(poll.detail, 300)}".rstrip(": ")
        case events.ChildSeen(task_id=task_id, waits=waits):
            return f"the child run of {task_id} {'needs you' if waits else 'goes on'}"
        case events.AttemptStarted(
            task_id=task_id, number=number, lane=lane, lease=lease, child=child
        ):
            return (
                f"{task_id} started"
                + (f" by {lease.member}" if lease else f" as {child}" if child else "")
                + (f" on {lane}" if lane else "")
                + (f" (attempt-{number:02})" if number > 1 else "")
            )
        case events.AttemptEnded(task_id=task_id, ending=ending) if ending.kind != "ok":
            said = f"after {duration(ending.seconds)}: {headline(ending.reason, 300)}"
            return f"{task_id} ended as {ending.kind} {said}"
        case events.TaskCompleted(task_id=task_id, result=result):
            by = f" by {result.by}" if result.by else ""
            return f"{task_id} {result.outcome}{by}: {headline(result.summary, 200)}".rstrip(": ")
        case events.TaskRetried(task_id=task_id, automatic=automatic):
            return f"{task_id} will be retried" + ("" if automatic else ", as you asked")
        case events.TaskHalted(task_id=task_id, status=status):
            return f"{task_id} {'was stopped' if status == 'stopped' else 'needs you'}"
        case events.BranchMoved(tip=tip):
            return f"branch moved to {tip[:10]}"
        case events.BlockageChanged(blockage=blockage) if blockage and blockage.kind != "pool":
            until = f" until {blockage.until.astimezone():%Y-%m-%d %H:%M}" if blockage.until else ""
            return f"waiting for {advice.waiting_for(blockage)}{until}"
        case events.RunPaused():
            return "paused"
        case events.WorkflowEnded(outcome=outcome):
            return f"ended: {outcome}"
        case events.RunStopped(reason=reason):
            return f"asked to stop: {headline(reason, 200)}".rstrip(": ")
        case events.RunResumed():
            return "resumed"
        case events.HoldChanged(hold=hold):
            return "released for planning" if hold else "released"
        case events.RunArchived(archived=archived):
            return "archived" if archived else "brought back from the archive"
        case events.RunRenamed(label=label):
            return f"renamed to {label}"
        case events.SettingsChanged():
            return "settings changed"
        case events.RunApplied(tip=tip):
            return f"applied {tip[:10]} to the working tree"
        case events.ApplyFailed(reason=reason):
            return f"not applied: {reason}"
    return None
