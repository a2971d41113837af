"""What earlier tasks came to, as it is told to a task that follows them."""

import textwrap
from collections.abc import Iterable

from kanban.core.model.run import Run
from kanban.core.model.task import Finding, Task
from kanban.core.text import clip
from kanban.core.workflow import pull_request
from kanban.core.workflow.transitions import flow_of
from kanban.engine.evidence import checks
from kanban.engine.prompts import tests
from kanban.engine.prompts.templates import SECTION_CAP, fill
from kanban.store import attempt_files, run_files
from kanban.store.layout import RunDir
from kanban.system import files

MOST_TASKS = 100
SUMMARY_CAP = 8_000
OUTPUT_CAP = 8_000


def section(directory: RunDir, run: Run, task: Task) -> str:
    text = accounts(directory, run, task, flow_of(run).upstream(task))
    return f"\n# What your part builds on\n\n{text}" if text else ""


def accounts(directory: RunDir, run: Run, reader: Task, tasks: list[Task]) -> str:
    """The more tasks there are, the less is told of each. Those that are missing come first."""
    told = sorted(tasks, key=lambda each: each.result is not None)[:MOST_TASKS]
    cap = max(SECTION_CAP // max(len(told), 1), 400)
    return "\n".join(_account(directory, run, reader, each, cap) for each in told)


def pull_request_findings(directory: RunDir, run: Run) -> str:
    """For the judge. The latest come first, in case there are too many."""
    gates = filter(pull_request.has_failed, reversed(run.of_kind("gate")))
    found = [each for gate in gates for each in run_files.report(directory, run, gate).findings]
    listed = clip(_listed(found), SECTION_CAP)
    return fill("pull_request", findings=listed) if found else ""


def _account(directory: RunDir, run: Run, reader: Task, task: Task, cap: int) -> str:
    if task.status != "completed":
        reason = task.endings[-1].reason if task.endings else "it never started"
        reason = "the user dropped it" if task.skipped_by else reason
        return (
            f"## {task.id}: {task.name}\n\nThis is MISSING. It did not finish: {reason}. Do your "
            "part without it, and say in your summary that it is missing.\n"
        )
    report = run_files.report(directory, run, task)
    title = report.outcome if task.name == task.stage else f"{task.name} ({report.outcome})"
    lines = [f"## {task.id}: {title}\n", clip(report.summary, min(cap, SUMMARY_CAP))]
    if failing := tests.failing(directory, task):
        lines.append(failing)
    elif task.kind == "check" and task.outcome == "failed":
        log = checks.log_of(directory, task)
        output = textwrap.indent(files.tail(log, OUTPUT_CAP), "    ")
        lines += [f"The end of its output ({log}):", output]
    elif report.findings:
        is_readers = task.id in reader.depends_on
        lines.append("\nIt found this, which is yours to fix:" if is_readers else "\nIt found:")
        lines.append(clip(_listed(report.findings), 4 * cap))
    if task.kind == "judge" and (verdict := run_files.verdict(directory, task)):
        advice = (f"- Recommended: {each}" for each in verdict.recommended_next_actions)
        lines.append(clip("\n".join(advice), cap))
    if task.kind == "work":
        lines.append(f"\nWhole report: {directory.attempt(task) / attempt_files.ANSWER}")
        lines.append(f"Outputs: {directory.outputs(task)}")
    return "\n".join(lines) + "\n"


def _listed(findings: Iterable[Finding]) -> str:
    return "\n".join(f"- {finding(each)}" for each in findings)


def finding(found: Finding) -> str:
    severity = f"[{found.severity}]" if found.severity else ""
    place = f"{found.file}:{found.line}" if found.line else found.file
    return " ".join(filter(None, [severity, place, found.issue]))
