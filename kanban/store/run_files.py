"""The texts and commits of a run, which its state only points to."""

import os
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from msgspec.structs import replace

from kanban.core.errors import KanbanError, Refused
from kanban.core.messages import say
from kanban.core.model.proof import Cases, Details
from kanban.core.model.record import Record
from kanban.core.model.run import Run
from kanban.core.model.task import Task
from kanban.core.model.team import Team
from kanban.core.model.workflow import Workflow
from kanban.core.parsing import replies
from kanban.core.parsing.plans import Plan
from kanban.core.workflow.transitions import flow_of
from kanban.store import attempt_files
from kanban.store.layout import RunDir
from kanban.system import files, mounts
from kanban.workspace.repository import Repository

MANUAL_RESULT = "manual_result.md"
VERDICT = "verdict.json"
ACCOUNT = "account.md"  # what a candidate's workers reported
PROVED = "proved.json"  # what its tests prove, in sentences

Shape = TypeVar("Shape")


class FrozenWorkflow(Record):
    """What `workflow.json` holds: a workflow with its prompts, and all that its children need."""

    workflow: Workflow | None  # None for the built-in one
    team: Team
    children: dict[str, "FrozenWorkflow"] = {}  # by stage

    def outline(self) -> Workflow | None:
        """For the run's state, which holds no prompts."""
        if not (flow := self.workflow):
            return None
        stages = tuple(replace(stage, prompt="") for stage in flow.stages)
        return replace(flow, stages=stages, roles=(), providers=())

    def settings(self) -> dict[str, Any]:
        """Those that the workflow sets."""
        if not (flow := self.workflow):
            return {}
        attempts = flow.policies.retry.max_attempts
        given = {
            "priority": flow.priority,
            "key": flow.key or None,
            "max_retries": attempts and attempts - 1,
        }
        return {name: value for name, value in given.items() if value is not None}


def task_text(directory: RunDir) -> str:
    return directory.task_text.read_text(encoding="utf-8").strip()


def current_plan(directory: RunDir, run: Run) -> Plan:
    flow_of(run).require_plan()
    if not directory.plan.exists() or run.stage == "plan":
        raise Refused("no_plan", status=run.status)
    return plan(directory)


def plan(directory: RunDir) -> Plan:
    return _document(directory.plan, Plan)


def frozen_workflow(directory: RunDir) -> FrozenWorkflow:
    return _document(directory.frozen_workflow, FrozenWorkflow)


def _document(path: Path, shape: type[Shape]) -> Shape:
    try:
        found: Shape = _decoded(path, shape, path.stat().st_ctime_ns)  # type: ignore[arg-type]
    except (OSError, msgspec.DecodeError) as error:
        problem = say("problem.unreadable", path=path, error=error)
        raise KanbanError(f"{path.stem}_unreadable", problem) from None
    return found


@lru_cache(maxsize=4)
def _decoded(path: Path, shape: type, version: int) -> Any:
    return msgspec.json.decode(path.read_bytes(), type=shape)


def answer(directory: RunDir, task: Task, number: int | None = None) -> str:
    return files.head(directory.attempt(task, number) / attempt_files.ANSWER, replies.MAX_REPLY)


def report(directory: RunDir, run: Run, task: Task) -> replies.Report:
    """A completed task's whole account, which the state holds only in part."""
    assert task.result
    if task.original_status:
        said = files.head(directory.attempt(task) / MANUAL_RESULT, replies.MAX_REPLY)
        return replies.Report(task.outcome, said.strip())
    if task.kind == "work" and not task.skipped_by:
        return replies.read_report(answer(directory, task), run.outcomes_of(task))
    if task.kind == "judge" and (given := verdict(directory, task)):
        return replies.Report(task.outcome, given.summary, findings=given.all_findings())
    findings = list(task.result.findings)
    if task.kind == "gate" and findings:
        with suppress(KanbanError):  # the file is not synced, so a power cut may have emptied it
            findings = signal(directory.latest_attempt(task)).findings
    return replies.Report(task.outcome, task.result.summary, findings=findings)


def signal(gate_dir: Path) -> replies.Signal:
    return replies.read_signal(files.head(gate_dir / attempt_files.GATE_ANSWER, 2**20))


def verdict(directory: RunDir, judge: Task) -> replies.Verdict | None:
    return files.read_json(directory.attempt(judge) / VERDICT, replies.Verdict)


def test_results(directory: RunDir, task: Task) -> Cases:
    """Of a check or a trial."""
    return files.read_json(directory.attempt(task) / attempt_files.TESTS, Cases) or {}


def proof_details(directory: RunDir, check: Task) -> Details:
    return files.read_json(directory.attempt(check) / attempt_files.PROOF, Details) or Details()


def repository(directory: RunDir, run: Run) -> Repository:
    if not run.source:
        raise Refused("in_place")
    git_dir = Path(run.source.git_dir or directory.private_repository)
    if run.source.git_dir and mounts.real(git_dir) != git_dir:
        raise Refused("repository_missing.covered")
    if not git_dir.is_dir():
        raise Refused("repository_missing", git_dir=git_dir)
    return Repository(git_dir, run.run_id, directory.merging)


def workspace_folder(run: Run) -> str:
    """Where the workspace is in its repository. That is `.` unless it is a subfolder."""
    assert run.source
    return os.path.relpath(run.workspace_path, run.source.root)
