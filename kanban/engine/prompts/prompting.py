"""The whole prompt of each kind of task, as a new thread gets it."""

from pathlib import Path

from kanban.core.model.run import Run
from kanban.core.model.settings import MAX_TASKS
from kanban.core.model.task import Task
from kanban.core.text import clip, duration
from kanban.engine.evidence.feedback import user_feedback
from kanban.engine.prompts import comparing, earlier, given, judging, roles, upstream, workers
from kanban.engine.prompts.templates import SECTION_CAP, fill, joined, section
from kanban.store import run_files
from kanban.store.layout import RunDir
from kanban.system import files


def prompt(directory: RunDir, run: Run, task: Task) -> str:
    writers = {
        "plan": _planner,
        "work": workers.prompt,
        "judge": judging.prompt,
        "permit": _decider,
        "compare": comparing.prompt,
    }
    write = _answerer if run.is_question and task.is_work else writers[task.kind]
    return joined(
        write(directory, run, task),
        given.list_of_files(directory, run, task),
        roles.instructions(directory, run, task),
        *earlier.attempts(directory, run, task),
        given.guidance(run, task),
    )


def unit(directory: RunDir, run: Run, task: Task) -> str:
    """The job of a child run. The user's messages are passed to it as messages."""
    job, passed = run_files.task_text(directory), {m.text for m in run.messages if m.is_for(task)}
    said = user_feedback(run)
    if task.is_candidate:
        said = [*user_feedback(run, task), task.note]
    feedback = [text for text in dict.fromkeys(said) if text and text not in passed]
    added = section("\nThe user has since said:", feedback)
    if task.is_candidate:
        return f"{job}\n{added}"
    return (
        (fill("unit", unit=task.note, job=job) if task.note else f"{job}\n")
        + added
        + upstream.section(directory, run, task)
    )


def for_pulling(run: Run, task: Task, workdir: Path) -> str:
    lease, setup = task.attempts[-1].lease, ""
    assert lease
    commands = filter(None, [run.settings.install, run.settings.setup])
    if run.source and (command := " && ".join(commands)):
        setup = f"\nIts dependencies are not installed. To install them, run there: {command}\n"
    return fill("pulled", workdir=workdir, setup=setup, lease=duration(lease.seconds))


def _answerer(directory: RunDir, run: Run, task: Task) -> str:
    question, context = run_files.task_text(directory), ""
    if task.note:
        if before := [each for each in run.of_kind("work") if each.status == "completed"]:
            answer = clip(run_files.report(directory, run, before[-1]).summary, SECTION_CAP)
            context = (
                f"\nIt follows this question:\n\n{question}\n\nThe last answer was:\n\n{answer}\n"
            )
        question = task.note
    return fill("answer", question=question, earlier=context + given.feedback(run, task))


def _planner(directory: RunDir, run: Run, task: Task) -> str:
    settings = run.settings
    isolation = "Each works on its own copy, and their edits are merged."
    text = fill(
        "planner",
        job=run_files.task_text(directory),
        added=given.feedback(run, task),
        max_parallel=settings.max_parallel,
        max_tasks=MAX_TASKS,
        roles="".join(
            f"\n    - `{name}` ({run.team.sandbox_of(name, settings)}): "
            + (run.team.roles[name].description or "does any kind of work")
            for name in run.team.worker_roles()
        ),
        isolation=isolation if run.source else "They all edit the same folder, unprotected.",
        checks=section("\n   The finished work must pass these commands:", settings.verify, "   "),
    )
    if not task.note:
        return text
    earlier_plan = files.head(directory.plan, SECTION_CAP) or "(none)"
    return f"{text}\n{fill('replan', feedback=task.note, plan=earlier_plan)}"


def _decider(directory: RunDir, run: Run, task: Task) -> str:
    asker = run.tasks[task.depends_on[0]]
    part = workers.brief(directory, run, asker) if asker.kind == "work" else asker.name
    job = clip(run_files.task_text(directory), SECTION_CAP)
    return fill(
        "decider", job=job, task_id=asker.id, task=clip(part, SECTION_CAP), request=task.note
    )
