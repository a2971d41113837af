"""The journal in plain words."""

from collections.abc import Iterator
from datetime import datetime

from kanban.core.messages import Message, first_few, say
from kanban.core.model import events
from kanban.core.model.record import Record
from kanban.core.model.task import TaskSpec
from kanban.core.text import headline
from kanban.locales import english
from kanban.store import journal
from kanban.store.layout import RunDir
from kanban.views import titles, waits


class Moment(Record):
    at: datetime
    text: str
    wording: Message


class Timeline:
    def __init__(self, directory: RunDir) -> None:
        self._directory = directory
        self._offset = 0
        self._pushed = ""  # the head of its pull request
        self._stages: set[str] = set()  # of the user's workflow
        self._with_own_outcomes: set[str] = set()  # tasks whose outcomes are the user's words
        self._trials: dict[str, Message] = {}  # their titles

    def read(self) -> Iterator[Moment]:
        """All that is new since the last call."""
        for entry, offset in journal.entries(self._directory, self._offset):
            self._offset = offset
            for wording in filter(None, map(self._describe, entry.events)):
                yield Moment(entry.at, english(wording), wording)

    def _describe(self, event: events.Event) -> Message | None:
        match event:
            case events.RunCreated(run_id=run_id, label=label, workflow=workflow):
                self._stages = {stage.id for stage in workflow.stages} if workflow else set()
                return say("history.created", run=run_id, label=label)
            case events.TasksAdded(tasks=tasks) if tasks:
                workers = (t.id for t in tasks if t.kind == "work" and t.stage in self._stages)
                self._with_own_outcomes.update(workers)
                self._trials |= {t.id: title for t in tasks if (title := titles.of_trial(t))}
                return _added(tasks)
            case events.AttemptStarted(task_id=task) if task in self._trials:
                return say("history.quoting", happened=_started(event), quote=self._trials[task])
            case events.TaskCompleted(task_id=task, result=result):
                is_own = task in self._with_own_outcomes
                outcome = result.outcome if is_own else say("history.outcome", word=result.outcome)
                code = "history.completed_by" if result.by else "history.completed"
                completed = say(code, task=task, outcome=outcome, by=result.by or "")
                if result.wording:
                    return say("history.quoting", happened=completed, quote=result.wording)
                return _quoting(completed, result.summary)
            case events.PullRequestChanged(pull_request=pull) if (
                pull.url and pull.head != self._pushed
            ):
                self._pushed = pull.head
                return say("history.pull_request", url=pull.url, commit=pull.head[:10])
        return _describe(event)


def _describe(event: events.Event) -> Message | None:
    match event:
        case events.RequestDeferred(task_id=task, reason=reason):
            return _quoting(say("history.deferred", task=task), reason)
        case events.GatePolled(task_id=task, poll=poll) if not poll.repeats:
            return _quoting(say("history.polled", task=task, state=poll.state), poll.detail, 300)
        case events.ChildSeen(task_id=task, waits=needs_you):
            return say("history.child_waits" if needs_you else "history.child_goes_on", task=task)
        case events.AttemptStarted():
            return _started(event)
        case events.AttemptEnded(task_id=task, ending=ending) if ending.kind == "told":
            return say("history.interrupted", task=task)
        case events.AttemptEnded(task_id=task, ending=ending) if ending.kind == "no_thread":
            return _quoting(say("history.new_thread", task=task), ending.reason, 300)
        case events.AttemptEnded(task_id=task, ending=ending) if ending.kind == "blocked":
            return _quoting(say("situation.blocked", task=task), ending.reason, 300)
        case events.AttemptEnded(task_id=task, ending=ending) if ending.kind != "ok":
            ended = say("history.attempt_ended", task=task, kind=ending.kind, took=ending.seconds)
            return _quoting(ended, ending.reason, 300)
        case events.TaskRetried(task_id=task, automatic=automatic):
            return say("history.retried" if automatic else "history.retried_by_you", task=task)
        case events.TaskHalted(task_id=task, status=status):
            return say("history.stopped" if status == "stopped" else "history.stuck", task=task)
        case events.BaseMoved(source=source):
            return say("history.base_moved", commit=(source.head or source.base)[:10])
        case events.BranchMoved(tip=tip):
            return say("history.branch_moved", commit=tip[:10])
        case events.BlockageChanged(blockage=blockage) if blockage and blockage.kind != "pool":
            code = "history.waiting_until" if blockage.until else "history.waiting"
            return say(code, what=waits.awaited(blockage), until=blockage.until or "")
        case events.UserSaid(message=message):
            return _quoting(say("history.told", by=message.by), message.text, 300)
        case events.TaskSkipped(task_id=task, by=by):
            return say("history.skipped", task=task, by=by)
        case events.RunPaused():
            return say("history.paused")
        case events.WorkflowEnded(outcome=outcome):
            return say("history.ended", outcome=outcome)
        case events.RunStopped(reason=reason):
            return _quoting(say("history.asked_to_stop"), reason)
        case events.RunResumed():
            return say("history.resumed")
        case events.HoldChanged(hold=hold):
            return say("history.released_for_planning" if hold else "history.released")
        case events.RunArchived(archived=archived):
            return say("history.archived" if archived else "history.unarchived")
        case events.RunRenamed(label=label):
            return say("history.renamed", label=label)
        case events.SettingsChanged(changes=changes) if changes:
            return say("list.all", shown=[change.wording for change in changes])
        case events.ProofsOutdated(task_ids=tasks):
            return say("history.outdated", tasks=first_few(tasks))
        case events.SettingsChanged():  # as earlier releases recorded it
            return say("history.settings_changed")
        case events.RunApplied(tip=tip):
            return say("history.applied", commit=tip[:10])
        case events.RunLanded(landing=landing):
            return say("history.landed", branch=landing.branch)
        case events.ApplyFailed(reason=reason):
            return say("history.not_applied", reason=reason)
    return None


def _added(tasks: tuple[TaskSpec, ...]) -> Message | None:
    first = tasks[0]
    if first.kind == "gate" and (first.question or first.note):
        return say("history.gate", gate=first.id, question=first.asks)
    if first.kind == "permit":
        return say("history.asks", task=first.depends_on[0], request=first.id, tool=first.name)
    if first.kind in ("work", "child"):
        return say("history.added", n=len(tasks), tasks=first_few([task.id for task in tasks]))
    return None


def _started(event: events.AttemptStarted) -> Message:
    started = say("history.started", task=event.task_id)
    if event.lease:
        started = say("history.started_by", task=event.task_id, member=event.lease.member)
    elif event.child:
        started = say("history.started_as", task=event.task_id, child=event.child)
    if event.lane:
        started = say("history.on_lane", started=started, lane=event.lane)
    if event.number > 1:
        started = say("history.in_attempt", started=started, number=f"{event.number:02}")
    return started


def _quoting(happened: Message, text: str, limit: int = 200) -> Message:
    quote = headline(text, limit).rstrip(": ")
    return say("history.quoting", happened=happened, quote=quote) if quote else happened
