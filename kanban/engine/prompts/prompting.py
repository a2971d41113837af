"""Filling the templates in `prompts/`."""

import textwrap
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from string import Template

from kanban.config import role_folders
from kanban.core.model.run import Finding, Run, Task
from kanban.core.model.settings import MAX_TASKS
from kanban.core.model.workflow import Workflow
from kanban.core.scheduling.readiness import INTERRUPTED
from kanban.core.text import clip, count, duration
from kanban.engine import evidence
from kanban.store import attempt_files, run_files
from kanban.store.layout import RunDir
from kanban.system import files

SUMMARY_CAP = 4_000  # for each task that this one depends on
CONTEXT_CAP = 40_000  # for any one section that is not the job or the task


@cache
def template(name: str) -> str:
    return (Path(__file__).parent / f"{name}.md").read_text(encoding="utf-8")


def fill(name: str, /, **values: object) -> str:
    return Template(template(name)).substitute(values)


def prompt(directory: RunDir, run: Run, task: Task) -> str:
    work = _stage if run.workflow else _worker
    writers = {"plan": _planner, "work": work, "judge": _judge, "permit": _decider}
    main = writers[task.kind](directory, run, task)
    inputs = sorted(map(str, directory.inputs.iterdir()))
    given = _section("# The user has given these files with the job\n", inputs)
    return "\n".join(
        filter(None, [main, given, _role(directory, run, task), *_history(directory, run, task)])
    )


def brief(directory: RunDir, run: Run, task: Task) -> str:
    """A worker's own part."""
    if run.workflow:
        stage = _workflow(directory).stage(task.stage)
        usual = f"As the team's {task.role}, do the part of this job that `{task.stage}` names."
        return (stage and stage.prompt) or ("" if task.kind == "judge" else usual)
    if task.stage == "work":
        return run_files.plan(directory).prompts().get(task.id, task.name)
    findings = clip("\n\n".join(_findings(directory, run, task)), 4 * CONTEXT_CAP)
    if task.stage == "fix":
        return fill("fix", findings=findings).strip()
    if task.stage == "revise":
        context = f"\nBefore that, this was open:\n\n{findings}" if findings else ""
        return (fill("revise", feedback=task.note) + context).strip()
    return task.note


def unit(directory: RunDir, run: Run, task: Task) -> str:
    """The job of a child run."""
    job_text = run_files.task_text(directory)
    text = fill("unit", unit=task.note, job=job_text) if task.note else f"{job_text}\n"
    return (
        text
        + _section("\nThe user has since said:", evidence.user_feedback(run))
        + _earlier(directory, run, task)
    )


def for_pulling(run: Run, task: Task, workdir: Path) -> str:
    lease, setup = task.attempts[-1].lease, run.source and run.settings.setup
    assert lease
    told = f"\nIts dependencies are not installed. To install them, run there: {setup}\n"
    return fill(
        "pulled", workdir=workdir, setup=told if setup else "", lease=duration(lease.seconds)
    )


def _planner(directory: RunDir, run: Run, task: Task) -> str:
    settings = run.settings
    isolation = "Each works on its own copy, and their edits are merged."
    text = fill(
        "planner",
        job=run_files.task_text(directory),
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
    dependencies = _dependencies(directory, run, task)
    return fill(
        "worker", **_for_work(directory, run, task), task_id=task.id, dependencies=dependencies
    )


def _stage(directory: RunDir, run: Run, task: Task) -> str:
    flow, stage = run.workflow, run.stage_of(task)
    assert flow and stage
    meanings = {
        o: f"the work goes to `{stage.on[o]}`" if o in stage.on else "the work goes on"
        for o in stage.options
    }
    meanings.setdefault("blocked", "it cannot be done without a person. Say exactly what you need")
    units = (
        "- `units`: the job in parts, in the order in which they build on each other. Each is\n"
        "  a run of its own, so write it to stand alone. With none, one run does the whole job.\n"
    )
    return fill(
        "stage",
        **_for_work(directory, run, task),
        role=task.role,
        stage=stage.id,
        outline=", ".join(
            each.id + (f" ({each.role})" if each.role else "") for each in flow.stages
        ),
        earlier=_earlier(directory, run, task),
        outcomes="".join(f"\n  - `{word}`: {meaning}" for word, meaning in meanings.items()),
        units=units if flow.gives_units(stage.id) else "",
    )


def _for_work(directory: RunDir, run: Run, task: Task) -> dict[str, object]:
    place = "The current directory is the user's own, and other workers edit it at the same time."
    if run.source:
        place = (
            "The current directory is your own copy of the project, with all the work that has "
            f"finished so far. Where the job names a path under {run.workspace_path}, use the "
            "same path here."
        )
    if run.workflow and run.source and run.tip != run.source.base:
        place += f" See that work with `git diff {run.source.base[:12]} HEAD`."
    if task.sandbox == "read-only":
        place += " You can read but not write, so put all that you find in your summary."
    contract = (
        _section("\nThese files must exist when you finish:", task.expected_artifacts)
        + _section("\nThese commands must pass when you finish:", task.commands)
        + _section("\nWhen every part is done, the whole must pass:", run.settings.verify)
        + _section("\nThe user has since asked for:", evidence.user_feedback(run, task))
    )
    return {
        "job": run_files.task_text(directory),
        "task": brief(directory, run, task),
        "contract": contract,
        "place": place,
        "outputs": directory.outputs(task),
    }


def _earlier(directory: RunDir, run: Run, task: Task) -> str:
    """The last word of each stage, with the findings of those that led to this task."""
    done = [each for each in run.tasks.values() if each.result and not each.is_decision]
    latest = {each.stage: each.id for each in done}
    told = [t for t in done if t.id in task.depends_on or (t.is_work and latest[t.stage] == t.id)]
    cap, parts = max(2 * CONTEXT_CAP // max(len(told), 1), 400), []
    for each in told:
        report, is_cause = run_files.report(directory, run, each), each.id in task.depends_on
        lines = [f"## {each.id}: {report.outcome}\n", clip(report.summary, cap)]
        if each.kind == "check" and each.outcome == "failed":
            lines += _failure(directory, each)
        elif report.findings:
            title = "\nIt found this, which is yours to deal with:" if is_cause else "\nIt found:"
            lines += [title, clip("\n".join(map(_finding, report.findings)), cap)]
        if each.kind == "work":
            lines += [f"\nWhole report: {directory.attempt(each) / attempt_files.ANSWER}"]
            lines += [f"Outputs: {directory.outputs(each)}"]
        parts.append("\n".join(lines) + "\n")
    return "\n".join(["\n# What earlier stages came to\n", *parts]) if parts else ""


def _workflow(directory: RunDir) -> Workflow:
    flow = run_files.blueprint(directory).workflow
    assert flow
    return flow


def _decider(directory: RunDir, run: Run, task: Task) -> str:
    asker = run.tasks[task.depends_on[0]]
    part = brief(directory, run, asker) if asker.kind == "work" else asker.name
    job_text, part = clip(run_files.task_text(directory), CONTEXT_CAP), clip(part, CONTEXT_CAP)
    return fill("decider", job=job_text, task_id=asker.id, task=part, request=task.note)


def _judge(directory: RunDir, run: Run, task: Task) -> str:
    checks = [t for t in run.proofs() if t.kind == "check" and run.is_about_tip(t)]
    passes = sum(each.outcome == "passed" for each in checks)
    tested = f"{passes:,} of {count(len(checks), 'check')} passed on this very code."
    facts = (
        (tested if checks else "No checks have run, so nothing has tested this work.")
        + _section(
            "\n\nThe user added to the job, and this overrules it:",
            evidence.user_feedback(run, task),
        )
        + _section("\n\nLook closely at these:", [flag.message for flag in evidence.flags(run)])
    )
    in_place = "and no diff, as the work was done in place:"
    return fill(
        "judge",
        job=run_files.task_text(directory),
        input_path=directory.latest_attempt(task) / attempt_files.JUDGE_INPUT,
        diff=f"and the diff (`git diff {run.source.base[:12]} HEAD`):" if run.source else in_place,
        facts=facts.strip(),
    )


def _role(directory: RunDir, run: Run, task: Task) -> str:
    folder = directory.role(task.role or "")
    declared = _workflow(directory).roles if run.workflow else ()
    texts = [role_folders.instructions(folder), *(r.prompt for r in declared if r.id == task.role)]
    texts += [brief(directory, run, task)] if run.workflow and task.kind == "judge" else []
    if not (folder.is_dir() or any(texts)):
        return ""
    skills = _section(
        "\nBefore work that one of these skills covers, read it:", role_folders.skills(folder)
    )
    return fill(
        "role", name=task.role, instructions="\n\n".join(filter(None, texts)), skills=skills
    )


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
        f"## {each.id}: {each.name}\n\n"
        f"{clip(run_files.report(directory, run, each).summary, cap)}\n\n"
        f"Whole report: {directory.attempt(each) / attempt_files.ANSWER}\n"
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
            yield cause.result.summary
            yield from _failure(directory, cause)
        elif cause.kind == "judge" and (verdict := run_files.verdict(directory, cause)):
            yield f"The judge's verdict is {verdict.verdict}. {verdict.summary}"
            yield from map(_finding, verdict.all_findings())
            yield from (f"- Recommended: {each}" for each in verdict.recommended_next_actions)


def _failure(directory: RunDir, check: Task) -> list[str]:
    log = evidence.check_log(directory, check)
    return [f"The end of its output ({log}):", textwrap.indent(files.tail(log, 8000), "    ")]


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
    for each in task.attempts[-2:-1]:
        if each.ending and each.ending.may_be_damaged and each.ending.edits:
            yield fill(
                "restarted", patch=directory.attempt(task, each.number) / attempt_files.PATCH
            )
    failed = [a for a in task.attempts if a.ending and a.ending.kind not in INTERRUPTED]
    if failed and (ending := failed[-1].ending):
        earlier = directory.attempt(task, failed[-1].number)
        if ending.kind == "invalid" and task.kind != "work":
            answer = files.head(earlier / attempt_files.ANSWER, CONTEXT_CAP)
            yield fill("repair", reason=ending.reason, answer=answer)
        elif ending.kind != "conflict":
            logs = [
                files.tail(earlier / name, 4000)
                for name in (attempt_files.CHECK_LOG, attempt_files.STDERR)
            ]
            reason = "\n\n".join(filter(None, [ending.reason, *logs, f"Its logs: {earlier}"]))
            state = "Any edits it made are still in the files."
            if run.source and task.carry != ending.edits:
                state = "Its edits were set aside."
            yield fill("retry", reason=reason, state=state)
    gates = (run.tasks[task_id] for task_id in task.depends_on)
    said = [gate.result.summary for gate in gates if gate.is_decision and gate.result]
    said += [
        gate.result.summary
        for gate in run.of_kind("gate")
        if not run.workflow and _approves_plan(gate, task) and gate.result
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
