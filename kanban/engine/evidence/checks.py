"""What each of a run's checks came to, with the end of its output."""

from pathlib import Path

from kanban.core.messages import Message
from kanban.core.model.record import Record
from kanban.core.model.run import Run
from kanban.core.model.task import Task
from kanban.engine.evidence import proof_lines, run_proof
from kanban.store import attempt_files
from kanban.store.layout import RunDir
from kanban.system import files


class CheckResult(Record):
    task_id: str
    command: str
    outcome: str
    commit: str | None
    summary: str
    wording: Message | None  # of `summary`
    log: str
    output_tail: str
    failed_tests: int  # not counting those that failed before the run
    failures: list[run_proof.Failure]  # the first few of them
    excuse: Message | None  # why it passed although tests failed


def of(directory: RunDir, run: Run) -> list[CheckResult]:
    results = []
    for task in run.proofs():
        if task.kind == "check" and (result := task.result):
            log = log_of(directory, task)
            results.append(
                CheckResult(
                    task_id=task.id,
                    command=" && ".join(task.commands),
                    outcome=result.outcome,
                    commit=result.commit,
                    summary=result.summary,
                    wording=result.wording,
                    log=str(log),
                    output_tail=files.tail(log, 4000) if directory.contains(log) else "",
                    failed_tests=result.proof.failed if result.proof else 0,
                    failures=run_proof.failures(task),
                    excuse=proof_lines.excuse(task),
                )
            )
    return results


def log_of(directory: RunDir, task: Task) -> Path:
    log = directory.attempt(task) / attempt_files.CHECK_LOG
    return log if log.exists() else log.with_name(attempt_files.SETUP_LOG)
