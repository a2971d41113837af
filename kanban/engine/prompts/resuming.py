"""The prompt for a thread that goes on. It holds only what the thread has not been told."""

from kanban.core.model.run import Run
from kanban.core.model.task import Task
from kanban.core.scheduling import threads
from kanban.core.scheduling.threads import Known
from kanban.engine.prompts import earlier, given, roles, workers
from kanban.engine.prompts.templates import fill, joined, template
from kanban.store.layout import RunDir


def prompt(directory: RunDir, run: Run, task: Task) -> str:
    """Empty if the thread is not known to hold any prompt."""
    if not (known := threads.known(run, task)):
        return ""
    write = _same_task if known[-1][0] is task else _follow_up if run.is_question else _next_task
    files = given.list_of_files(directory, run, task, known)
    return joined(write(directory, run, task, known), files)


def knows_sandbox(run: Run, task: Task) -> bool:
    known = threads.known(run, task)
    return bool(known) and _is_alike(known[-1][0], task) and not run.setting_changes


def _same_task(directory: RunDir, run: Run, task: Task, known: Known) -> str:
    last = known[-1][1]
    retries = (r for r in task.retry_history if not r.automatic and r.at > last.started_at)
    words = [retry.reason for retry in retries if retry.reason]
    parts = [f"<message>\n{text}\n</message>" for text in words]
    # The number tells a message from an earlier one with the same text.
    parts += [
        f'<message number="{run.messages.index(each) + 1}">\n{each.text}\n</message>'
        for each in given.messages(run, task, known)
    ]
    if last.ending and last.ending.kind == "blocked":
        opening = "You asked for the user, who now wants you to go on."
    else:
        opening = "You were interrupted, and any command that was running has been ended."
    if parts:
        opening += " Where the user's words differ from what you were told before, they win."
    is_for_all = any(not each.task_id for each in given.messages(run, task, known))
    if is_for_all and task.is_work and not workers.is_alone(run, task):
        opening += " The other workers get them too, so act only on what concerns your part."
    state = ""
    if task.sandbox != "read-only":
        has_moved = last.start != task.attempts[-1].start
        merged = ", with the work that others have finished meanwhile" if has_moved else ""
        state = f"Your edits are still in the files{merged}. "
    demands = workers.demands(directory, run, task) if task.is_work and run.setting_changes else ""
    return joined(opening, *parts, demands, fill("go_on", state=state))


def _follow_up(directory: RunDir, run: Run, task: Task, known: Known) -> str:
    return fill("follow_up", question=task.note, added=given.feedback(run, task, known))


def _next_task(directory: RunDir, run: Run, task: Task, known: Known) -> str:
    before = known[-1][0]
    if _is_alike(before, task):
        manner = [fill("as_before", outputs=directory.outputs(task))]
    else:
        manner = [workers.manner(directory, run, task), roles.instructions(directory, run, task)]
    return joined(
        template("after_planning" if before.kind == "plan" else "after_working"),
        workers.part(directory, run, task, known),
        *manner,
        *earlier.attempts(directory, run, task),
        given.guidance(run, task),
    )


def _is_alike(one: Task, other: Task) -> bool:
    return (one.kind, one.role, one.sandbox) == (other.kind, other.role, other.sandbox)
