"""What the user has said and given besides the job, less what a thread has had already."""

from pathlib import Path

from kanban.core.model.run import Run, UserMessage
from kanban.core.model.task import Task
from kanban.core.scheduling.threads import Known
from kanban.engine.evidence.feedback import user_feedback
from kanban.engine.prompts.templates import SECTION_CAP, fill, section
from kanban.store.layout import RunDir


def messages(run: Run, task: Task, known: Known = ()) -> list[UserMessage]:
    return [
        message
        for number, message in enumerate(run.messages)
        if message.is_shown_to(task)
        if not any(a.messages > number and message.is_shown_to(each) for each, a in known)
    ]


def feedback(run: Run, task: Task, known: Known = ()) -> str:
    had = {each.note for each, _ in known}
    had |= {m.text for each, a in known for m in run.messages[: a.messages] if m.is_shown_to(each)}
    had -= {message.text for message in messages(run, task, known)}  # the user has said it again
    said = [text for text in user_feedback(run, task) if text not in had]
    if not said:
        return ""
    older = []
    if task.note and task.stage in ("plan", "revise", "answer"):  # its note is the user's too
        newer = {message.text for message in run.messages if message.at > task.added_at}
        older, said = [t for t in said if t not in newer], [t for t in said if t in newer]
    return (
        section("\nBefore that, the user had said this. It holds unless later words differ:", older)
        + section("\nThe user has since said this, oldest first. Where it differs, it wins:", said)
        + section("\nSome of that may answer:", _questions(run, task, known))
    )


def _questions(run: Run, task: Task, known: Known) -> list[str]:
    """Those that other agents have put to the user. An answer means little without them."""
    told_elsewhere = {task.id, *(each.id for each, _ in known)}
    others = (each for each in run.tasks.values() if each.id not in told_elsewhere)
    return [f"{t.id} asked: {e.reason}" for t in others for e in t.endings if e.kind == "blocked"]


def guidance(run: Run, task: Task) -> str:
    """What the user said at the gates that led to this task, and when retrying it."""
    gates = (run.tasks[task_id] for task_id in task.depends_on)
    said = [gate.result.summary for gate in gates if gate.is_decision and gate.result]
    said += [retry.reason for retry in task.retry_history if not retry.automatic]
    told_elsewhere = {"", task.note, *(message.text for message in run.messages)}
    text = "\n\n".join(each for each in said if each not in told_elsewhere)
    return fill("guidance", text=text[-SECTION_CAP:]) if text else ""


def files(directory: RunDir, run: Run, task: Task, known: Known = ()) -> list[Path]:
    if task.kind == "permit":
        return []
    with_job = [] if known else sorted(directory.inputs.iterdir())
    names = (name for message in messages(run, task, known) for name in message.files)
    return with_job + [directory.attachments / name for name in names]


def list_of_files(directory: RunDir, run: Run, task: Task, known: Known = ()) -> str:
    paths = files(directory, run, task, known)
    return section("# The user has given these files\n", list(map(str, paths)))
