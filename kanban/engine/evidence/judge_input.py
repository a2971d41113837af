"""`judge_input.json`: all that is known about the work, for the judge to read."""

from pathlib import Path
from typing import Any

from kanban.core.model.run import Run
from kanban.core.model.task import STALE, Task
from kanban.core.workflow import candidates
from kanban.engine.evidence import checks, flags, proof_lines
from kanban.engine.evidence.feedback import user_feedback
from kanban.store import run_files
from kanban.store.layout import RunDir
from kanban.system import files

INLINE_DIFF = 200_000
INLINE_FILES = 2_000


def write(directory: RunDir, run: Run, path: Path) -> None:
    prompts = run_files.plan(directory).prompts if directory.plan.exists() else {}
    set_aside = candidates.set_aside(run)
    tasks = [task for task in run.tasks.values() if task.id not in set_aside]
    judged = (task for task in tasks if task.kind == "judge" and task.outcome not in ("", STALE))
    earlier = (run_files.verdict(directory, task) for task in judged)
    document: dict[str, Any] = {
        "runId": run.run_id,
        "job": run_files.task_text(directory),
        "revisions": user_feedback(run),
        "flags": flags.of(directory, run),
        "proof": proof_lines.report(run),
        "checks": checks.of(directory, run),
        "tasks": [
            _task(directory, run, t, prompts)
            for t in tasks
            if t.is_work and t.status == "completed"
        ],
        "earlierVerdicts": list(earlier),
    }
    if run.source and run.tip:
        repository, diff = run_files.repository(directory, run), path.with_name("changes.diff")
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


def _task(directory: RunDir, run: Run, task: Task, prompts: dict[str, str]) -> dict[str, Any]:
    return {
        "id": task.id,
        "name": task.name,
        "prompt": prompts.get(task.id, task.note),
        "status": task.status,
        "report": run_files.report(directory, run, task).summary,
        "guidance": [r.reason for r in task.retry_history if r.reason and not r.automatic],
        "expectedArtifacts": task.expected_artifacts,
        "commit": task.result and task.result.commit,
        "retryCount": task.retry_count,
        "manualCompletion": task.original_status is not None,
        "originalStatus": task.original_status,
        "directory": str(directory.attempt(task)),
        "outputs": str(directory.outputs(task)),
    }
