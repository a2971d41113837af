"""What the judge is given, and the warnings that the judge and the user both see."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from kanban.core.messages import Message, say
from kanban.core.model.record import Record
from kanban.core.model.run import Run
from kanban.core.model.settings import CHECK_SETTINGS
from kanban.core.model.task import STALE, Task
from kanban.core.scheduling import trials
from kanban.core.text import listing
from kanban.core.workflow import candidates, gates
from kanban.core.workflow.transitions import flow_of
from kanban.engine import proof_lines, run_proof
from kanban.locales import english
from kanban.store import attempt_files, run_files
from kanban.store.layout import RunDir
from kanban.system import files

INLINE_DIFF = 200_000
INLINE_FILES = 2_000


class Flag(Record):
    kind: str
    task_id: str
    detail: str
    message: str
    wording: Message  # of `message`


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


def flags(directory: RunDir, run: Run) -> list[Flag]:
    found = []
    # In a user's workflow a stage often changes nothing, so flag that only if none did.
    stages_may_idle = run.stage or not run.source or run.tip != run.source.base
    last_words = {t.stage: t.id for t in run.tasks.values() if run.declared_gate(t)}
    commands = {t.id for t in run.proofs() if t.outcome == "passed"}
    set_aside = candidates.set_aside(run)
    for task in run.tasks.values():
        if not (result := task.result) or task.id in set_aside:
            continue
        details, may_idle = {}, stages_may_idle and run.stage_of(task)
        if result.changed_files == 0 and task.sandbox != "read-only" and not may_idle:
            details["no_changes"] = ""
        is_stale = task.id in commands and bool(run.source) and not run.is_about_tip(task)
        is_stale |= last_words.get(task.stage) == task.id and gates.is_stale(run, task)
        if is_stale and not run.stage:
            details["stale"] = (result.commit or "")[:10]
        if (gate := run.declared_gate(task)) and gate.adapter and task.outcome == "approved":
            details["overruled"] = result.by or ""
        if task.sandbox == "read-only" and task.endings and (aside := task.endings[-1].edits):
            details["not_landed"] = aside[:10]
        if deleted := _not_covered_by_proof(directory, run, result.deleted_tests):
            details["deleted_tests"] = listing(deleted)
        if result.deleted_artifacts:
            details["deleted_artifacts"] = listing(result.deleted_artifacts)
        if result.ignored:
            details["ignored"] = listing(result.ignored)
        if result.rewritten and task.id in commands:
            details["rewritten"] = listing(result.rewritten)
        if task.is_left_out:
            details["skipped"] = task.name
        if task.missed:
            details["missed"] = listing(task.missed)
        if task.original_status and task.kind != "check":
            details["manual"] = ""
        if conflicts := {path: None for ending in task.endings for path in ending.conflicts}:
            details["conflict"] = listing(conflicts)
        if task.update:
            details["update"] = ""
        if undone := [text for text in result.follow_ups if not _was_taken_up(run, text)]:
            details["follow_ups"] = "; ".join(undone)
        found += [_flag(kind, task.id, detail) for kind, detail in details.items()]
    allowed = [each for each in run.of_kind("permit") if each.outcome == "approved"]
    for asker in dict.fromkeys(each.depends_on[0] for each in allowed):
        detail = listing([each.name for each in allowed if each.depends_on[0] == asker], 3)
        found.append(_flag("permitted", asker, detail))
    for change in run.setting_changes:
        if change.name in CHECK_SETTINGS:
            found.append(Flag("setting", "", change.name, english(change.wording), change.wording))
    if run.branch and re.search(rf"{re.escape(run.run_id)}-\d+$", run.branch):
        found.append(_flag("branch", "", run.branch))
    return found


def _flag(kind: str, task_id: str, detail: str) -> Flag:
    wording = say(f"flag.{kind}", task=task_id, detail=detail)
    return Flag(kind, task_id, detail, english(wording).strip(), wording)


def _not_covered_by_proof(directory: RunDir, run: Run, paths: Sequence[str]) -> list[str]:
    """The deleted test files that no baseline ran. The proof accounts for all the others."""
    if not paths:
        return []
    passed = (check for check, _ in run_proof.checks(run) if check.outcome == "passed")
    baselines = (t for check in passed for t in trials.of_check(run, check) if not t.depends_on)
    cases = (case for t in baselines for case in run_files.test_results(directory, t).values())
    covered = {case.file for case in cases if case.status != "skipped"}
    return [path for path in paths if path not in covered]


def _was_taken_up(run: Run, follow_up: str) -> bool:
    return any(task.note == follow_up for task in run.tasks.values())


def user_feedback(run: Run, besides: Task | None = None) -> list[str]:
    """What the user has added to the job, oldest first, less what `besides` is told directly."""
    flow, said = flow_of(run), []
    for gate in run.of_kind("gate"):
        is_told_directly = besides and gate.id in besides.depends_on
        is_about_an_old_plan = flow.is_plan_approval(gate) and gate.outcome != "approved"
        if gate.is_decision and gate.result and not (is_told_directly or is_about_an_old_plan):
            said.append((gate.completed_at or gate.added_at, gate.result.summary))
    revisions = [t for t in run.of_stage("revise") if t.kind == "work" and not t.is_follow_up]
    said += [(task.added_at, task.note) for task in (*revisions, *candidates.of(run))]
    pick = candidates.chosen(run)
    relevant = (besides and besides.id, pick and pick.picks)
    for message in run.messages:
        addressee = run.tasks.get(message.task_id or "")
        if addressee and addressee.is_candidate and addressee.id not in relevant:
            continue
        if not (besides and addressee) or addressee is besides or besides.note == message.text:
            said.append((message.at, message.text))
        elif besides.kind == "judge" or addressee.result:
            said.append((message.at, f"For {message.task_id}: {message.text}"))
    # Words that were said again keep their later place, as they overrule what came between.
    newest_first = dict.fromkeys(text for _, text in sorted(said, reverse=True))
    return [text for text in reversed(newest_first) if text and text != (besides and besides.note)]


def checks(directory: RunDir, run: Run) -> list[CheckResult]:
    results = []
    for task in run.proofs():
        if task.kind == "check" and (result := task.result):
            log = check_log(directory, task)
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


def check_log(directory: RunDir, task: Task) -> Path:
    log = directory.attempt(task) / attempt_files.CHECK_LOG
    return log if log.exists() else log.with_name(attempt_files.SETUP_LOG)


def write_judge_input(directory: RunDir, run: Run, path: Path) -> None:
    prompts = run_files.plan(directory).prompts if directory.plan.exists() else {}
    set_aside = candidates.set_aside(run)
    tasks = [task for task in run.tasks.values() if task.id not in set_aside]
    judged = (task for task in tasks if task.kind == "judge" and task.outcome not in ("", STALE))
    earlier = (run_files.verdict(directory, task) for task in judged)
    document: dict[str, Any] = {
        "runId": run.run_id,
        "job": run_files.task_text(directory),
        "revisions": user_feedback(run),
        "flags": flags(directory, run),
        "proof": proof_lines.report(run),
        "checks": checks(directory, run),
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
