"""Checking what an attempt did against its task's contract."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from msgspec.structs import replace

from kanban.agents import AGENTS
from kanban.agents.protocol import Digest
from kanban.core import lifecycle, status
from kanban.core.errors import BadInput, KanbanError
from kanban.core.messages import first_few
from kanban.core.model.attempt import STOPPED, Ending, EndKind, Usage
from kanban.core.model.events import BaseMoved, BranchMoved, Draft
from kanban.core.model.proof import Ruling
from kanban.core.model.run import Run
from kanban.core.model.settings import MAX_NOTE
from kanban.core.model.task import Finding, Result, Task, TaskSpec
from kanban.core.model.workflow import COMPLETE, MAX_UNITS, Stage
from kanban.core.parsing import plans, replies
from kanban.core.proof import rulings
from kanban.core.scheduling import threads, trials
from kanban.core.scheduling.admission import Admission
from kanban.core.text import clip, listing, storable
from kanban.core.workflow import transitions
from kanban.core.workflow.transitions import flow_of
from kanban.engine.executors.table import executor_of
from kanban.engine.results import candidate, failures, landing, proving
from kanban.locales import explain
from kanban.runners import attempt_spec
from kanban.runners.attempt_spec import Exit, Observation
from kanban.store import journal, run_files
from kanban.store.layout import RunDir
from kanban.system import files, log
from kanban.workspace.git import GitError

MAX_FOLLOW_UPS = 20

Done = TypeVar("Done")


@dataclass
class Settlement:
    task_id: str
    ending: Ending
    result: Result | None = None
    moved: BranchMoved | BaseMoved | None = None
    plan: plans.Plan | None = None
    awaits: Sequence[TaskSpec] = ()  # trials: the check is settled again when they are over

    def record(self, draft: Draft, admission: Admission) -> None:
        if self.awaits:
            trials.add(draft, self.awaits)
            return
        attempt = draft.run.tasks[self.task_id].attempts[-1]
        backoff = draft.run.team.lanes[attempt.lane].backoff_minutes if attempt.lane else ()
        admission.observe(attempt, self.ending, draft.now, backoff)
        if self.moved:
            draft.emit(self.moved)
        if self.plan:
            transitions.adopt_plan(draft, self.plan)
        lifecycle.end_attempt(draft, self.task_id, self.ending, self.result)

    def fail(self, kind: EndKind, reason: str) -> None:
        limit = MAX_NOTE if kind == "blocked" else 2000  # a question is shown whole
        self.ending.kind, self.ending.reason = kind, clip(storable(reason), limit)


def settle(directory: RunDir, run: Run, task: Task) -> Settlement:
    """Work out how the attempt ended. It can be repeated, and a git error fails only this task."""
    seen = attempt_spec.observation(directory.latest_attempt(task))
    digest, exit, edits = seen.digest or Digest(), seen.exit or Exit(None), seen.edits
    # A thread is still there if its agent was ended before it had named it.
    resumed = None if seen.is_new_thread else task.attempts[-1].resumes
    thread_id = digest.thread_id or resumed
    usage = _own_usage(run, task, resumed and thread_id, digest.usage)
    ending = Ending("ok", "", exit.code, exit.seconds, thread_id, usage)
    ending.was_resolving, ending.may_be_damaged = seen.was_resolving, seen.may_be_damaged
    ending.has_prompt = digest.has_prompt
    ending.left = edits.tree if edits and not task.commands else None
    settlement = Settlement(task.id, ending)
    try:
        if trouble := failures.classify(directory, run, task, seen):
            settlement.fail(trouble.kind, failures.masked(trouble.reason, run, task))
            ending.cause, ending.obstacle = trouble.cause, trouble.obstacle
            ending.provider_error = digest.provider_error if trouble.kind == "provider" else None
        else:
            contract = _candidate if task.is_candidate else _CONTRACTS[task.kind]
            _twice(contract, settlement, directory, run, task, seen)
    except BadInput as error:
        settlement.fail("invalid", explain(error))
    except KanbanError as error:
        settlement.fail("unlanded", f"Its work could not be landed: {explain(error)}")
    has_landed = settlement.result is not None and _may_land(task)
    if edits and (edits.own_commit or not has_landed):
        try:
            ending.edits = _twice(landing.set_aside, directory, run, task, edits, has_landed)
        except KanbanError as error:
            ending.reason += (
                f" Its edits are at most in the git tree {edits.tree}: {explain(error)}"
            )
            ending.kind = "failed" if ending.kind == "unlanded" else ending.kind
    return settlement


def read_answer(run: Run, task: Task, text: str) -> None:
    """Raises if the answer would make the attempt invalid."""
    if task.kind == "plan":
        _read_plan(run, task, text)
    elif task.kind == "work":
        _read_report(run, task, text)
    elif task.kind == "compare":
        replies.read_report(text, run.outcomes_of(task))
    else:
        _read_verdict(run, task, text)


def _read_plan(run: Run, task: Task, text: str) -> plans.Plan:
    made = plans.from_planner(text)
    made.specs(run.settings, run.team)  # refuses an unknown role
    return made


def _read_report(run: Run, task: Task, text: str) -> replies.Report:
    report = replies.read_report(text, run.outcomes_of(task))
    form = flow_of(run).report_form(task)
    report.follow_ups = report.follow_ups if form.follow_ups else []
    report.findings = report.findings if form.findings else []
    report.units = report.units if form.units else []
    if len(report.units) > MAX_UNITS or any(len(unit) > MAX_NOTE for unit in report.units):
        raise BadInput("invalid_report.units", units=MAX_UNITS, characters=MAX_NOTE)
    return report


def _read_verdict(run: Run, task: Task, text: str) -> tuple[replies.Verdict, list[Ruling]]:
    """A pass that leaves out a ruling gets one repair. After that, the user rules."""
    verdict = replies.read_verdict(text)
    ruled, left_out = rulings.match(rulings.before_judge(run, task), verdict.rulings)
    if verdict.verdict != "passed":
        return verdict, ruled
    if not all(each.accepted for each in ruled):
        verdict.verdict = "partial"
    elif left_out and not task.spent.get("repairs"):
        raise BadInput("invalid_verdict.rulings", names=first_few(left_out, 30))
    return verdict, ruled


def _may_land(task: Task) -> bool:
    """Pull workers have no sandbox, so their edits on a read-only task are kept aside."""
    return task.sandbox != "read-only" or executor_of(task).has_sandbox


def _own_usage(run: Run, task: Task, resumed: str | None, usage: Usage) -> Usage:
    """What this attempt added to its thread, at the lane's prices if it has any."""
    attempt, usage = task.attempts[-1], replace(usage)
    if not (attempt.lane and attempt.agent):
        return usage
    earlier = threads.earlier_attempts(run, resumed)
    before = sum((each.ending.usage for _, each in earlier if each.ending), Usage())
    for name in AGENTS[attempt.agent].cumulative:
        if total := getattr(usage, name):
            setattr(usage, name, max(total - (getattr(before, name) or 0), 0))
    if usage.tokens and (prices := run.team.lanes[attempt.lane].prices):
        cached = prices.input if prices.cached_input is None else prices.cached_input
        fresh = usage.input_tokens - usage.cached_input_tokens
        cost = fresh * prices.input + usage.cached_input_tokens * cached
        usage.cost = (cost + usage.output_tokens * prices.output) / 1e6
    return usage


def _twice(act: Callable[..., Done], *arguments: object) -> Done:
    """Try once more, in case git was killed."""
    with log.logged("A first try at landing", GitError):
        return act(*arguments)
    return act(*arguments)


def _plan(
    settlement: Settlement, directory: RunDir, run: Run, task: Task, seen: Observation
) -> None:
    made = _read_plan(run, task, run_files.answer(directory, task))
    if made.question and not made.entries():
        settlement.fail("blocked", made.question)
    else:
        files.write_json(directory.plan, made)
        settlement.plan, settlement.result = made, Result("planned", clip(made.summary, 1000))


def _work(
    settlement: Settlement, directory: RunDir, run: Run, task: Task, seen: Observation
) -> None:
    report = _read_report(run, task, run_files.answer(directory, task))
    if report.outcome == "blocked" and "blocked" not in run.choices_of(task):
        return settlement.fail("blocked", report.summary or "It gave no reason")
    if seen.missing:
        return settlement.fail("unmet", f"Expected artifacts are missing: {listing(seen.missing)}")
    if obstructed := failures.obstruction(directory, run, task, seen):
        settlement.ending.obstacle = obstructed.obstacle
        return settlement.fail(obstructed.kind, obstructed.reason)
    if seen.failed:
        reason = failures.describe_failed_command(directory, run, task, seen)
        return settlement.fail("unmet", reason)

    if seen.edits and _may_land(task):
        landed = landing.land(directory, run, task, seen.edits, report.summary)
    else:
        landed = landing.Landed(landing.result_of(run, report.summary, None))
    if isinstance(landed, landing.Conflicted):
        settlement.fail("unresolved" if landed.has_markers else "conflict", landed.reason)
        settlement.ending.conflicts = tuple(landed.paths[:50])
    else:
        if task.sandbox == "read-only":  # it could not write to its outputs itself
            files.write(directory.outputs(task) / "report.md", f"{report.summary}\n")
        follow_ups = tuple(clip(text, 4000) for text in report.follow_ups[:MAX_FOLLOW_UPS])
        settlement.result = replace(
            landed.result,
            outcome=report.outcome,
            follow_ups=follow_ups,
            findings=replies.clipped(report.findings),
            units=tuple(report.units),
        )
        settlement.moved = landed.moved
    return None


def _check(
    settlement: Settlement, directory: RunDir, run: Run, task: Task, seen: Observation
) -> None:
    if not run.is_own_check(task):
        settlement.result = proving.by_exit_code(directory, run, task)
    elif run.stopped and not all(each.result for each in trials.of_check(run, task)):
        settlement.fail("stopped", STOPPED)
    elif not isinstance(concluded := proving.conclude(directory, run, task), Result):
        settlement.awaits = concluded
    elif concluded.outcome == "failed" and (
        met := failures.obstruction(directory, run, task, seen)
    ):
        settlement.fail(met.kind, met.reason)
        settlement.ending.obstacle = met.obstacle
    else:
        settlement.result = concluded


def _trial(
    settlement: Settlement, directory: RunDir, run: Run, task: Task, seen: Observation
) -> None:
    settlement.result = proving.result_of_trial(directory, run, task)


def _judge(
    settlement: Settlement, directory: RunDir, run: Run, task: Task, seen: Observation
) -> None:
    verdict, ruled = _read_verdict(run, task, run_files.answer(directory, task))
    verdict.skipped = [each.id for each in run.tasks.values() if each.is_left_out]
    files.write_json(directory.latest_attempt(task) / run_files.VERDICT, verdict)
    findings = verdict.all_findings()
    if not findings and verdict.verdict != "passed":
        findings = [Finding(verdict.summary)]
    summary, commit = clip(verdict.summary, 1000), task.attempts[-1].start
    settlement.result = Result(
        verdict.verdict, summary, commit, rulings=tuple(ruled), findings=replies.clipped(findings)
    )


def _child(
    settlement: Settlement, directory: RunDir, run: Run, task: Task, seen: Observation
) -> None:
    """Land a child's work if it ended well. Otherwise the work stays on the child's branch."""
    child, stage = journal.load(directory.child(task)), run.stage_of(task)
    assert stage
    results = (each.result for each in reversed(child.tasks.values()) if not each.trial)
    last = next((result for result in results if result and result.summary), None)
    summary = f"Its run {child.run_id} is {child.status}. {last.summary if last else ''}".strip()
    has_succeeded = status.succeeded(child)
    if has_succeeded and child.source and child.tip:
        landed = landing.land_commit(directory, run, task, child.source.base, child.tip, summary)
    else:
        landed = landing.Landed(landing.result_of(run, summary, None))
    if isinstance(landed, landing.Conflicted):
        return settlement.fail("conflict", landed.reason)
    findings = last.findings if last and not has_succeeded else ()
    outcome = _outcome_of_child(child, stage)
    settlement.result = replace(landed.result, outcome=outcome, findings=findings)
    settlement.moved = landed.moved
    return None


def _outcome_of_child(child: Run, stage: Stage) -> str:
    """The id of the stage at which the child ended, if the parent's stage has a route for it."""
    has_succeeded = status.succeeded(child)
    if child.workflow:
        end = child.workflow.group(child.last_stage or "")[-1]
        is_as_declared = not end.on and has_succeeded == (end.result == "completed")
        if is_as_declared and end.id in stage.on:
            return end.id
    return COMPLETE if has_succeeded else "failed"


def _candidate(
    settlement: Settlement, directory: RunDir, run: Run, task: Task, seen: Observation
) -> None:
    settlement.result = candidate.conclude(directory, run, task)


def _compare(
    settlement: Settlement, directory: RunDir, run: Run, task: Task, seen: Observation
) -> None:
    report = replies.read_report(run_files.answer(directory, task), run.outcomes_of(task))
    settlement.result = Result(report.outcome, clip(report.summary, 1000))


def _permit(
    settlement: Settlement, directory: RunDir, run: Run, task: Task, seen: Observation
) -> None:
    report = replies.read_report(run_files.answer(directory, task), run.outcomes_of(task))
    word = {"allow": "approved", "reject": "rejected"}.get(report.outcome, report.outcome)
    settlement.result = Result(word, clip(report.summary, 1000), by=f"role {task.role}")


_CONTRACTS = {
    "plan": _plan,
    "work": _work,
    "check": _check,
    "trial": _trial,
    "judge": _judge,
    "child": _child,
    "compare": _compare,
    "permit": _permit,
}
