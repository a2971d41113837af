"""What the judge is given, and the warnings that the judge and the user both see."""

from pathlib import Path
from typing import Any

from kanban.core import status
from kanban.core.model import Record, Run, Task
from kanban.core.text import listing
from kanban.engine import records
from kanban.runners import job
from kanban.store.layout import RunDir
from kanban.system import files

INLINE_DIFF = 200_000
INLINE_FILES = 2_000

_FLAGS = {
    "no_changes": "changed nothing",
    "deleted_tests": "deleted test files:",
    "deleted_artifacts": "deleted what another task had to produce:",
    "ignored": "wrote files that git ignores, so they are only in its attempt's directory:",
    "missed": "went ahead without, and lacks the work of:",
    "manual": "failed, and was marked completed by hand",
    "conflict": "resolved a merge conflict in",
    "follow_ups": "proposed follow-ups that were not done:",
}


class Flag(Record):
    kind: str
    task_id: str
    detail: str
    message: str


class CheckResult(Record):
    task_id: str
    command: str
    outcome: str
    commit: str | None
    summary: str
    log: str
    output_tail: str


def flags(run: Run) -> list[Flag]:
    found = []
    for task in run.of_kind("work"):
        if not (result := task.result):
            continue
        details = {}
        if result.changed_files == 0 and task.sandbox != "read-only":
            details["no_changes"] = ""
        if result.deleted_tests:
            details["deleted_tests"] = listing(result.deleted_tests)
        if result.deleted_artifacts:
            details["deleted_artifacts"] = listing(result.deleted_artifacts)
        if result.ignored:
            details["ignored"] = listing(result.ignored)
        if task.missed:
            details["missed"] = listing(task.missed)
        if task.original_status:
            details["manual"] = ""
        if conflicts := {path: None for ending in task.endings for path in ending.conflicts}:
            details["conflict"] = listing(conflicts)
        if undone := [text for text in result.follow_ups if not _was_taken_up(run, text)]:
            details["follow_ups"] = "; ".join(undone)
        for kind, detail in details.items():
            found.append(Flag(kind, task.id, detail, f"{task.id} {_FLAGS[kind]} {detail}".strip()))
    return found


def _was_taken_up(run: Run, follow_up: str) -> bool:
    return any(task.note == follow_up for task in run.tasks.values())


def checks(directory: RunDir, run: Run) -> list[CheckResult]:
    results = []
    for task in status.this_round(run):
        if task.kind == "check" and (result := task.result):
            log = check_log(directory, task)
            output = files.tail(log, 4000) if directory.holds(log) else ""
            said = (result.outcome, result.commit, result.summary)
            results.append(CheckResult(task.id, task.commands[0], *said, str(log), output))
    return results


def check_log(directory: RunDir, task: Task) -> Path:
    log = directory.attempt(task) / job.CHECK_LOG
    return log if log.exists() else log.with_name(job.SETUP_LOG)


def write_judge_input(directory: RunDir, run: Run, path: Path) -> None:
    prompts = records.plan(directory).prompts()
    earlier = (records.verdict(directory, task) for task in run.of_kind("judge") if task.result)
    document: dict[str, Any] = {
        "runId": run.run_id,
        "job": records.task_text(directory),
        "revisions": [task.note for task in run.tasks.values() if task.stage == "revise"],
        "flags": flags(run),
        "checks": checks(directory, run),
        "tasks": [_task(directory, task, prompts) for task in run.of_kind("work")],
        "earlierVerdicts": list(earlier),
    }
    if run.source and run.tip:
        repository, diff = records.repository(directory, run), path.with_name("changes.diff")
        repository.write_diff(run.source.base, run.tip, diff, binary=False)
        document |= {
            "baseCommit": run.source.base,
            "commit": run.tip,
            "changedFiles": repository.stat(run.source.base, run.tip)[:INLINE_FILES],
            "diffPath": str(diff),
            "diffIsWhole": diff.stat().st_size <= INLINE_DIFF,
            "diff": files.head(diff, INLINE_DIFF),
        }
    files.write_json(path, document)


def _task(directory: RunDir, task: Task, prompts: dict[str, str]) -> dict[str, Any]:
    return {
        "id": task.id,
        "name": task.name,
        "prompt": prompts.get(task.id, task.note),
        "status": task.status,
        "report": records.summary(directory, task),
        "guidance": [r.reason for r in task.retry_history if r.reason and not r.automatic],
        "expectedArtifacts": task.expected_artifacts,
        "commit": task.result and task.result.commit,
        "retryCount": task.retry_count,
        "manualCompletion": task.original_status is not None,
        "originalStatus": task.original_status,
        "directory": str(directory.attempt(task)),
        "outputs": str(directory.outputs(task)),
    }
