"""The morning report: what changed, the proof, the cost, and what needs a decision."""

from contextlib import suppress

from kanban.core import status
from kanban.core.errors import KanbanError, Waiting
from kanban.core.model import Record, Run
from kanban.core.replies import Verdict
from kanban.engine import evidence, records
from kanban.store.layout import RunDir
from kanban.workspace.repository import FileStat


class Report(Record):
    plan_summary: str
    verdict: Verdict | None
    tested: bool  # whether the run has checks at all
    checks: list[evidence.CheckResult]
    flags: list[evidence.Flag]
    changes: list[FileStat] | None  # None in place, or if the repository is gone


def report(directory: RunDir, run: Run) -> Report:
    judges = [task for task in run.proofs() if task.kind == "judge" and task.result]
    changes = None
    if run.source and run.tip:
        with suppress(KanbanError):
            changes = records.repository(directory, run).stat(run.source.base, run.tip)
    plans = [task.result.summary for task in run.of_kind("plan") if task.result]
    return Report(
        plans[-1] if plans else "",
        records.verdict(directory, judges[0]) if judges else None,
        bool(run.settings.verify),
        evidence.checks(directory, run),
        evidence.flags(run),
        changes,
    )


def shortfall(run: Run, reason: str) -> KanbanError | None:
    """Why the run is not what was asked for, with its exit code; None if it is."""
    if run.apply_error:
        return KanbanError("not_applied", reason)
    if status.succeeded(run) or run.status == "planned" or (run.workflow and run.hold):
        return None
    if run.status == "waiting":
        return Waiting("run_waiting", reason)
    if status.is_busy(run):
        return KanbanError("run_not_finished", f"The run is {run.status}. {reason}".strip())
    return KanbanError("run_not_passed", reason)
