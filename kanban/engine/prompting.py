"""Filling the templates in `prompts/`."""

import textwrap
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from string import Template

from kanban.core.model import Finding, Run, Task
from kanban.core.schedule import INTERRUPTED
from kanban.core.settings import MAX_TASKS
from kanban.core.text import clip, count
from kanban.engine import evidence, records
from kanban.runners import job
from kanban.store import role_folders
from kanban.store.layout import RunDir
from kanban.system import files

JUDGE_INPUT = "judge_input.json"
SUMMARY_CAP = 4_000  # for each task that this one depends on
CONTEXT_CAP = 40_000  # for any one section that is not the job or the task


@cache
def template(name: str) -> str:
    return (Path(__file__).parent / "prompts" / f"{name}.md").read_text(encoding="utf-8")


def fill(name: str, /, **values: object) -> str:
    return Template(template(name)).substitute(values)


def prompt(directory: RunDir, run: Run, task: Task) -> str:
    main = {"plan": _planner, "work": _worker, "judge": _judge}[task.kind](directory, run, task)
    inputs = sorted(map(str, directory.inputs.iterdir()))
    given = _section("# The user has given these files with the job\n", inputs)
    return "\n".join(
        filter(None, [main, given, _role(directory, task), *_history(directory, run, task)])
    )


def brief(directory: RunDir, run: Run, task: Task) -> str:
    """A worker's own part."""
    if task.stage == "work":
        return records.plan(directory).prompts().get(task.id, task.name)
    findings = clip("\n\n".join(_findings(directory, run, task)), 4 * CONTEXT_CAP)
    if task.stage == "fix":
        return fill("fix", findings=findings).strip()
    if task.stage == "revise":
        context = f"\nBefore that, this was open:\n\n{findings}" if findings else ""
        return (fill("revise", feedback=task.note) + context).strip()
    return task.note


def _planner(directory: RunDir, run: Run, task: Task) -> str:
    settings = run.settings
    isolation = "Each works on its own copy, and their edits are merged."
    text = fill(
        "planner",
        job=records.task_text(directory),
        max_parallel=settings.max_parallel,
        max_tasks=MAX_TASKS,
        roles="".join(
            f"\n    - `{name}` ({run.team.sandbox_of(name, settings)}): "
            + (run.team.roles[name].description or "does any kind of work")
            for name in run.team.worker_roles()
        ),
        isolation=isolation if run.source else "They all edit the same folder, unprotected.",
        checks=_section("\n   The finished work must pass these commands:", settings.verify, "   "),
    )
    if not task.note:
        return text
    seen = files.head(directory.plan, CONTEXT_CAP) or "(none)"
    return f"{text}\n{fill('replan', feedback=task.note, plan=seen)}"


def _worker(directory: RunDir, run: Run, task: Task) -> str:
    place = "The current directory is the user's own, and other workers edit it at the same time."
    if run.source:
        place = (
            "The current directory is your own copy of the project, with all the work that has "
            f"finished so far. Where the job names a path under {run.workspace_path}, use the "
            "same path here."
        )
    if task.sandbox == "read-only":
        place += " You can read but not write, so put all that you find in your summary."
    contract = (
        _section("\nThese files must exist when you finish:", task.expected_artifacts)
        + _section("\nThese commands must pass when you finish:", task.commands)
        + _section("\nWhen every part is done, the whole must pass:", run.settings.verify)
        + _section("\nThe user has since asked for:", _earlier_revisions(run, task))
    )
    return fill(
        "worker",
        job=records.task_text(directory),
        task_id=task.id,
        task=brief(directory, run, task),
        contract=contract,
        dependencies=_dependencies(directory, run, task),
        place=place,
        outputs=directory.outputs(task),
    )


def _judge(directory: RunDir, run: Run, task: Task) -> str:
    tested = f"{count(len(run.settings.verify), 'check')} passed on this very code."
    facts = (
        (tested if run.settings.verify else "No checks were set, so nothing has tested this work.")
        + _section(
            "\n\nThe user added to the job, and this overrules it:", _earlier_revisions(run, task)
        )
        + _section("\n\nLook closely at these:", [flag.message for flag in evidence.flags(run)])
    )
    in_place = "and no diff, as the work was done in place:"
    return fill(
        "judge",
        job=records.task_text(directory),
        input_path=directory.home(task) / JUDGE_INPUT,
        diff=f"and the diff (`git diff {run.source.base[:12]} HEAD`):" if run.source else in_place,
        facts=facts.strip(),
    )


def _role(directory: RunDir, task: Task) -> str:
    if not task.role or not (folder := directory.role(task.role)).is_dir():
        return ""
    skills = _section(
        "\nBefore work that one of these skills covers, read it:", role_folders.skills(folder)
    )
    return fill(
        "role", name=task.role, instructions=role_folders.instructions(folder), skills=skills
    )


def _earlier_revisions(run: Run, task: Task) -> list[str]:
    return [each.note for each in run.tasks.values() if each.stage == "revise" and each is not task]


def _dependencies(directory: RunDir, run: Run, task: Task) -> str:
    order = [batch.id for batch in run.batches]
    before = order[order.index(task.batch) - 1] if task.batch in order[1:] else ""
    needed = [t for t in run.of_kind("work") if t.id in task.depends_on or t.batch == before]
    missing = [
        f"## {each.id}: {each.name}\n\nThis is MISSING. It did not finish: "
        f"{each.endings[-1].reason if each.endings else 'it never started'}. Do your part without "
        "it, and say in your summary that it is missing.\n"
        for each in needed
        if not each.result
    ]
    needed = [each for each in needed if each.result]
    cap = min(SUMMARY_CAP, max(CONTEXT_CAP // max(len(needed), 1), 200))
    parts = [
        f"## {each.id}: {each.name}\n\n{clip(records.summary(directory, each), cap)}\n\n"
        f"Whole report: {directory.attempt(each) / job.ANSWER}\n"
        f"Outputs: {directory.outputs(each)}\n"
        for each in needed[: CONTEXT_CAP // 400]
    ]
    return (
        "\n".join(["\n# What your part builds on\n", *missing[:100], *parts])
        if parts or missing
        else ""
    )


def _findings(directory: RunDir, run: Run, task: Task) -> Iterator[str]:
    for cause in (run.tasks[task_id] for task_id in task.depends_on):
        if cause.kind == "check" and cause.result:
            log = evidence.check_log(directory, cause)
            yield f"{cause.result.summary} The end of its output ({log}):"
            yield textwrap.indent(files.tail(log, 8000), "    ")
        elif cause.kind == "judge" and (verdict := records.verdict(directory, cause)):
            yield f"The judge's verdict is {verdict.verdict}. {verdict.summary}"
            yield from map(_finding, verdict.all_findings())
            yield from (f"- Recommended: {each}" for each in verdict.recommended_next_actions)


def _finding(finding: Finding) -> str:
    place = f"{finding.file}:{finding.line}" if finding.line else finding.file
    return " ".join(
        filter(None, ["-", finding.severity and f"[{finding.severity}]", place, finding.issue])
    )


def _history(directory: RunDir, run: Run, task: Task) -> Iterator[str]:
    """What earlier attempts came to, and what the user has said about them."""
    if task.carry:
        yield template("carried")
    elif task.attempts[-1].resumes or (
        not run.source and task.endings and task.endings[-1].kind in INTERRUPTED
    ):
        yield template("interrupted")
    failed = [a for a in task.attempts if a.ending and a.ending.kind not in INTERRUPTED]
    if failed and (ending := failed[-1].ending):
        earlier = directory.attempt(task, failed[-1].number)
        if ending.kind == "invalid" and task.kind != "work":
            answer = files.head(earlier / job.ANSWER, CONTEXT_CAP)
            yield fill("repair", reason=ending.reason, answer=answer)
        elif ending.kind != "conflict":
            logs = [files.tail(earlier / name, 4000) for name in (job.CHECK_LOG, job.STDERR)]
            reason = "\n\n".join(filter(None, [ending.reason, *logs, f"Its logs: {earlier}"]))
            state = "Any edits it made are still in the files."
            if run.source and task.carry != ending.edits:
                state = "Its edits were set aside."
            yield fill("retry", reason=reason, state=state)
    gates = (run.tasks[task_id] for task_id in task.depends_on)
    said = [gate.result.summary for gate in gates if gate.kind == "gate" and gate.result]
    said += [
        gate.result.summary
        for gate in run.of_kind("gate")
        if _approves_plan(gate, task) and gate.result
    ]
    said += [retry.reason for retry in task.retry_history if not retry.automatic]
    if text := "\n\n".join(filter(None, said)):
        yield fill("guidance", text=text[-CONTEXT_CAP:])


def _approves_plan(gate: Task, task: Task) -> bool:
    approved = gate.result is not None and gate.result.outcome == "approved"
    return approved and gate.routes["approved"] == task.stage == "work"


def _section(title: str, items: list[str] | tuple[str, ...], indent: str = "") -> str:
    lines = "".join(f"\n{indent}- {item}" for item in items)
    return f"{title}{clip(lines, CONTEXT_CAP)}\n" if items else ""
