"""The user's messages to a run, and how far each has got."""

from collections.abc import Iterator
from datetime import datetime

from kanban.core.messages import Message, first_few, say
from kanban.core.model.record import Record
from kanban.core.model.run import Run, UserMessage
from kanban.core.model.task import Task
from kanban.core.workflow import inbox
from kanban.locales import english


class MessageView(Record):
    text: str
    by: str
    at: datetime
    task_id: str | None  # if it is not for everyone
    files: tuple[str, ...]  # the names of its attachments
    received_by: list[str]  # tasks
    awaited_by: list[str]  # the tasks that are yet to get it. Later ones may be added
    progress: str  # both, in sentences
    wording: Message  # of `progress`


def of(run: Run) -> list[MessageView]:
    return [_view(run, number, message) for number, message in enumerate(run.messages)]


def _view(run: Run, number: int, message: UserMessage) -> MessageView:
    received = [task.id for task in inbox.receivers(run, number)]
    done = set(received)
    awaiting = [
        task
        for task in run.tasks.values()
        if run.stage and not (task.id in done or task.result or task.skipped_by)
        if message.is_shown_to(task)
    ]
    sentences = [*_effects(run, message), *_deliveries(received, awaiting)]
    wording = say("list.sentences", items=sentences or [say("message.kept")])
    return MessageView(
        text=message.text,
        by=message.by,
        at=message.at,
        task_id=message.task_id,
        files=message.files,
        received_by=received,
        awaited_by=[task.id for task in awaiting],
        progress=english(wording),
        wording=wording,
    )


def _effects(run: Run, message: UserMessage) -> Iterator[Message]:
    """Whether the message started a new plan or a revision: then a task has it as its note."""
    later = (task for task in run.tasks.values() if task.added_at >= message.at)
    if first := next((task for task in later if task.note == message.text), None):
        if first.kind == "plan":
            yield say("message.new_plan")
        elif not run.is_question:
            yield say("message.revision")


def _deliveries(received: list[str], awaiting: list[Task]) -> Iterator[Message]:
    groups = {"message.received": received}
    for task in awaiting:
        groups.setdefault(_how_it_arrives(task), []).append(task.id)
    for code, task_ids in groups.items():
        if task_ids:
            yield say(code, tasks=first_few(task_ids))


def _how_it_arrives(task: Task) -> str:
    if task.status == "running":
        return "message.interrupting" if task.attempts[-1].has_keeper else "message.passing"
    return "message.goes_on" if task.attempts else "message.at_start"
