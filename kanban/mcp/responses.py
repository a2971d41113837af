"""The engine's views, cut down to what fits a model's context."""

from collections.abc import Iterable

from msgspec.structs import asdict, replace

from kanban.core.model.record import Record
from kanban.core.model.task import Finding
from kanban.core.text import clip
from kanban.engine.evidence.checks import CheckResult
from kanban.engine.evidence.proof_lines import ProofReport
from kanban.engine.evidence.run_proof import Failure
from kanban.locales import english
from kanban.operations import delivery, submit
from kanban.store import journal
from kanban.store.layout import RunDir
from kanban.views import overview as overviews
from kanban.views import report, run_summary, run_view
from kanban.views.candidates import CandidateView

MOST_ROWS = 25
MOST_TEXT = 20_000


class RunBrief(Record):
    run_id: str
    label: str
    status: str
    verdict: str | None
    passed: bool
    busy: bool
    needs_person: bool
    reason: str
    stage: str | None
    completed: int
    total: int
    branch: str | None
    standing: str | None


class TaskBrief(Record, omit_defaults=True):
    id: str
    status: str
    name: str
    outcome: str | None = None
    detail: str = ""


class Status(RunBrief):
    next: list[run_summary.Next]
    tasks: list[TaskBrief]
    tasks_left_out: int
    last_message: str  # which tasks have received the latest `tell`, and which have not


class Named(Record):
    run_id: str
    label: str


class Submitted(Status):
    """The status is of the first of `runs`."""

    runs: list[Named]
    warnings: list[str]


class Applied(Record):
    changed_file_count: int
    warnings: list[str]


class Check(Record):
    command: str
    outcome: str
    summary: str
    output: str
    failing_tests: list[str]  # the first few, each with its message


class Proof(Record):
    lines: list[str]
    breach_messages: list[str]  # what the first few of the unaccepted tests say
    kept: int
    shown: int
    failed: int
    flaky: int
    unaccepted: int  # tests that were not kept, and that no one has accepted
    coarse: bool  # some check goes only by its exit code


class CandidateBrief(Record):
    task_id: str
    standing: str
    reason: str
    lanes: tuple[str, ...]
    added: int
    removed: int
    tokens: int
    fails_tests_of: list[str]


class Result(RunBrief):
    summary: str
    findings: list[Finding]
    proof: Proof | None
    checks: list[Check]
    candidates: list[CandidateBrief]
    sandboxes: list[str]
    tested: bool
    flags: list[str]
    changed_files: list[str]
    changed_file_count: int
    tokens: int
    publish: list[str]


class Row(Record):
    run: str
    label: str
    group: str
    note: str


class Overview(Record):
    counts: dict[str, int]  # by group, with the runs that are left out
    runs: list[Row]
    tokens: int
    cost: float | None
    next: list[run_summary.Next]


class Page(Record, omit_defaults=True):
    text: str
    next_offset: int | None  # to ask for the rest
    note: str = ""


def brief(run: run_summary.RunSummary, longest_reason: int = 1500) -> RunBrief:
    fields = {name: getattr(run, name) for name in RunBrief.__struct_fields__}
    return replace(RunBrief(**fields), reason=clip(run.reason, longest_reason))


def status(directory: RunDir) -> Status:
    view = run_view.view(directory)
    tasks = [task for task in view.all_tasks() if task.kind != "trial"]
    shown = [
        TaskBrief(t.id, t.status, t.name, t.outcome, clip(t.reason or t.summary, 200))
        for t in run_view.most_urgent(tasks, MOST_ROWS)
    ]
    head = brief(view)
    if view.situation and view.situation.kind == "blocked":
        head.reason = view.reason  # the whole question is needed to answer it
    if any(task.kind == "permit" and not task.outcome for task in tasks):
        head.reason, shown = view.reason, shown[-5:]  # show the whole request
    return Status(
        **asdict(head),
        next=view.next,
        tasks=shown,
        tasks_left_out=len(tasks) - len(shown),
        last_message=view.messages[-1].progress if view.messages else "",
    )


def submitted(made: submit.Submitted) -> Submitted:
    runs = [Named(each.id, journal.load(each).label) for each in made.directories]
    return Submitted(**asdict(status(made.directories[0])), runs=runs, warnings=made.warnings)


def overview(found: overviews.Overview) -> Overview:
    rows = [
        Row(each.run.short_id, clip(each.run.label, 80), group.kind, clip(each.note, 250))
        for group in found.groups
        for each in group.entries
    ]
    counts = {str(group.kind): len(group.entries) for group in found.groups}
    return Overview(counts, rows[: 2 * MOST_ROWS], found.tokens, found.cost, found.next[:MOST_ROWS])


def applied(changes: delivery.Applied) -> Applied:
    view = run_view.view(changes.directory)
    return Applied(len(changes.paths), run_view.warnings_after_apply(view))


def result(directory: RunDir) -> Result:
    run = journal.load(directory)
    view, found = run_view.view(directory, run), report.report(directory, run)
    verdict, changes = found.verdict, found.changes or []
    last = next(filter(None, reversed(found.reports.values())), "")
    findings = (
        verdict.all_findings() if verdict else [f for t in view.tasks[-1:] for f in t.findings]
    )
    notes = [flag.message for flag in found.flags] + (verdict.residual_risk if verdict else [])
    return Result(
        **asdict(brief(view)),
        summary=clip(verdict.summary if verdict else last, MOST_TEXT if found.answer else 2000),
        findings=[
            Finding(clip(f.issue, 300), clip(f.severity, 20), clip(f.file, 200), f.line)
            for f in findings[:MOST_ROWS]
        ],
        proof=_proof(found.proof) if found.proof else None,
        checks=[_check(each) for each in found.checks[:10]],
        candidates=list(map(_candidate, view.candidates[-MOST_ROWS:])),
        sandboxes=[clip(used.message, 500) for used in found.sandboxes],
        tested=found.tested,
        flags=[clip(note, 300) for note in notes[:MOST_ROWS]],
        changed_files=[clip(each.path, 200) for each in changes[: 2 * MOST_ROWS]],
        changed_file_count=len(changes),
        tokens=view.tokens,
        publish=found.publish,
    )


def _proof(proof: ProofReport) -> Proof:
    return Proof(
        lines=[clip(line.message, 400) for line in proof.lines[:MOST_ROWS]],
        breach_messages=_failures([each for line in proof.lines for each in line.failures]),
        kept=proof.kept,
        shown=proof.shown.count,
        failed=proof.failed.count,
        flaky=proof.flaky.count,
        unaccepted=proof.unaccepted,
        coarse=bool(proof.coarse),
    )


def _candidate(view: CandidateView) -> CandidateBrief:
    return CandidateBrief(
        task_id=view.task_id,
        standing=view.standing,
        reason=clip(view.reason, 300),
        lanes=view.lanes,
        added=view.added,
        removed=view.removed,
        tokens=view.tokens,
        fails_tests_of=[test.tests_of for test in view.cross_tests if test.failed],
    )


def _check(check: CheckResult) -> Check:
    return Check(
        command=clip(check.command, 200),
        outcome=check.outcome,
        summary=english(check.excuse) or clip(check.summary, 500),
        output="" if check.outcome == "passed" or check.failures else check.output_tail[-800:],
        failing_tests=_failures(check.failures),
    )


def _failures(failures: list[Failure]) -> list[str]:
    return [clip(f"{each.name}: {each.message}", 250) for each in failures[:5]]


def page(lines: Iterable[bytes], offset: int) -> Page:
    """Whole lines, from the line `offset`."""
    kept, size = [], 0
    for number, line in enumerate(lines):
        if number >= offset:
            kept.append(clip(line.decode(errors="replace").removesuffix("\n"), 2000))
            if (size := size + len(kept[-1]) + 1) > MOST_TEXT:
                return Page("\n".join(kept[:-1]), number)
    return Page("\n".join(kept), None)
