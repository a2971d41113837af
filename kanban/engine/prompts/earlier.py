"""What a prompt says about a task's earlier attempts, to a thread that has not seen them."""

from collections.abc import Iterator

from kanban.core.model.attempt import INTERRUPTED
from kanban.core.model.run import Run
from kanban.core.model.task import Task
from kanban.engine.prompts.templates import SECTION_CAP, fill, template
from kanban.store import attempt_files
from kanban.store.layout import RunDir
from kanban.system import files


def attempts(directory: RunDir, run: Run, task: Task) -> Iterator[str]:
    previous = task.endings[-1] if task.endings else None
    is_in_place = not run.source and task.sandbox != "read-only"
    if task.carry and not (task.update and task.carry == run.tip):
        yield template("carried")
    elif is_in_place and previous and previous.kind in INTERRUPTED:
        yield template("interrupted")
    if previous and previous.may_be_damaged and previous.edits:
        folder = directory.attempt(task, task.attempts[-2].number)
        yield fill("restarted", patch=folder / attempt_files.PATCH)
    yield _last_failure(directory, run, task)


def _last_failure(directory: RunDir, run: Run, task: Task) -> str:
    failed = [a for a in task.attempts if a.ending and a.ending.kind not in INTERRUPTED]
    if not failed or not (ending := failed[-1].ending) or ending.kind == "conflict":
        return ""
    if ending.kind == "blocked":
        return fill("asked", question=ending.reason)
    folder = directory.attempt(task, failed[-1].number)
    if ending.kind == "invalid" and task.kind != "work":
        answer = files.head(folder / attempt_files.ANSWER, SECTION_CAP)
        return fill("repair", reason=ending.reason, answer=answer)
    names = attempt_files.CHECK_LOG, attempt_files.STDERR
    logs = [files.tail(folder / name, 4000) for name in names]
    reason = "\n\n".join(filter(None, [ending.reason, *logs, f"Its logs: {folder}"]))
    state = "Any edits it made are still in the files. "
    if run.source and not (ending.edits and task.carry == ending.edits):
        state = "Its edits were set aside. " if ending.edits else ""
    return fill("retry", reason=reason, state="" if task.sandbox == "read-only" else state)
