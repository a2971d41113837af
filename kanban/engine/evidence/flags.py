"""Warnings about a run's work that are worth a look, though they fail nothing."""

import re
from collections.abc import Sequence

from kanban.core.messages import Message, say
from kanban.core.model.record import Record
from kanban.core.model.run import Run
from kanban.core.model.settings import CHECK_SETTINGS
from kanban.core.scheduling import trials
from kanban.core.text import listing
from kanban.core.workflow import candidates, gates
from kanban.engine.evidence import run_proof
from kanban.locales import english
from kanban.store import run_files
from kanban.store.layout import RunDir


class Flag(Record):
    kind: str
    task_id: str
    detail: str
    message: str
    wording: Message  # of `message`


def of(directory: RunDir, run: Run) -> list[Flag]:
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
    baselines = (t for check in passed for t in trials.of_check(run, check) if t.is_baseline)
    cases = (case for t in baselines for case in run_files.test_results(directory, t).values())
    covered = {case.file for case in cases if case.status != "skipped"}
    return [path for path in paths if path not in covered]


def _was_taken_up(run: Run, follow_up: str) -> bool:
    return any(task.note == follow_up for task in run.tasks.values())
