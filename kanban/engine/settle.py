"""Holding what a keeper saw against the task's contract."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import TypeVar

from msgspec.structs import replace

from kanban.agents import AGENTS
from kanban.agents.protocol import Digest
from kanban.core import advice, lifecycle, plan, replies, status, workflow
from kanban.core.admission import Admission
from kanban.core.definition import COMPLETE, MAX_UNITS
from kanban.core.errors import BadInput, KanbanError
from kanban.core.escalation import CHECK
from kanban.core.events import BranchMoved, Draft
from kanban.core.model import Ending, EndKind, Finding, Result, Run, Task, Usage
from kanban.core.settings import MAX_NOTE
from kanban.core.text import clip, duration, listing, storable
from kanban.engine import landing, records
from kanban.runners import job
from kanban.runners.job import Exit, FailedCommand, Outcome
from kanban.store import journal, tables
from kanban.store.layout import RunDir
from kanban.system import files
from kanban.workspace.git import GitError

MAX_FOLLOW_UPS = 20
MIN_SECRET = 8

Done = TypeVar("Done")


@dataclass
class Settlement:
    task_id: str
    ending: Ending
    result: Result | None = None
    moved: BranchMoved | None = None
    plan: "plan.Plan | None" = None

    def record(self, draft: Draft, admission: Admission) -> None:
        attempt = draft.run.tasks[self.task_id].attempts[-1]
        backoff = draft.run.team.lanes[attempt.lane].backoff_minutes if attempt.lane else ()
        admission.observe(attempt, self.ending, draft.now, backoff)
        if self.moved:
            draft.emit(self.moved)
        if self.plan:
            workflow.adopt_plan(draft, self.plan)
        lifecycle.end_attempt(draft, self.task_id, self.ending, self.result)

    def fail(self, kind: EndKind, reason: str) -> None:
        self.ending.kind, self.ending.reason = kind, clip(storable(reason), 2000)


def settle(directory: RunDir, run: Run, task: Task, outcome: Outcome) -> Settlement:
    """Safe to repeat until it is recorded. Git's failure holds up this task, and never the run."""
    digest, exit, edits = outcome.digest or Digest(), outcome.exit or Exit(None), outcome.edits
    ending = Ending(
        "ok", "", exit.code, exit.seconds, digest.thread_id, _own_usage(run, task, digest.usage)
    )
    ending.was_resolving = outcome.was_resolving
    ending.left = edits.tree if edits and not task.commands else None
    settlement = Settlement(task.id, ending)
    try:
        if trouble := _trouble(directory, run, task, outcome):
            settlement.fail(trouble[0], _masked(trouble[1], _lane_environment(run, task)))
            ending.provider_error = digest.provider_error if trouble[0] == "provider" else None
        else:
            _twice(_CONTRACTS[task.kind], settlement, directory, run, task, outcome)
    except BadInput as error:
        settlement.fail("invalid", error.message)
    except KanbanError as error:
        settlement.fail("unlanded", f"Its work could not be landed: {error.message}")
    has_landed = settlement.result is not None and _may_land(task)
    if edits and (edits.own_commit or not has_landed):
        try:
            ending.edits = _twice(landing.set_aside, directory, run, task, edits, has_landed)
        except KanbanError as error:
            ending.reason += f" Its edits are at most in the git tree {edits.tree}: {error.message}"
            ending.kind = "failed" if ending.kind == "unlanded" else ending.kind
    return settlement


def read_answer(run: Run, task: Task, text: str) -> None:
    """Raises if the answer would make the attempt invalid."""
    {"plan": _read_plan, "work": _read_report}.get(
        task.kind, lambda *_: replies.read_verdict(text)
    )(run, task, text)


def _read_plan(run: Run, task: Task, text: str) -> plan.Plan:
    made = plan.from_planner(text)
    made.specs(run.settings, run.team)  # refuses an unknown role
    return made


def _read_report(run: Run, task: Task, text: str) -> replies.Report:
    report = replies.read_report(text, run.outcomes_of(task))
    stage = run.stage_of(task)
    if not (run.workflow and run.workflow.gives_units(task.stage)):
        report.units = []
    elif len(report.units) > MAX_UNITS or any(len(unit) > MAX_NOTE for unit in report.units):
        limit = f"{MAX_UNITS} `units`, of {MAX_NOTE:,} characters each"
        raise BadInput("invalid_report", f"The report cannot be used: the limit is {limit}.")
    report.follow_ups = [] if stage else report.follow_ups
    return report


def _may_land(task: Task) -> bool:
    """No sandbox holds a pull worker to a read-only task, so this does."""
    return task.sandbox != "read-only" or not task.attempts[-1].lease


def _own_usage(run: Run, task: Task, usage: Usage) -> Usage:
    """What this attempt added to its thread, at the lane's prices if it has any."""
    attempt, usage = task.attempts[-1], replace(usage)
    if not (attempt.lane and attempt.agent):
        return usage
    earlier = [e.usage for e in task.endings if attempt.resumes and e.thread_id == attempt.resumes]
    before = sum(earlier, Usage())
    for name in AGENTS[attempt.agent].cumulative:
        if total := getattr(usage, name):
            setattr(usage, name, max(total - (getattr(before, name) or 0), 0))
    if usage.tokens and (prices := run.team.lanes[attempt.lane].prices):
        cached = prices.input if prices.cached_input is None else prices.cached_input
        fresh = usage.input_tokens - usage.cached_input_tokens
        cost = fresh * prices.input + usage.cached_input_tokens * cached
        usage.cost = (cost + usage.output_tokens * prices.output) / 1e6
    return usage


def _lane_environment(run: Run, task: Task) -> dict[str, str]:
    name = task.attempts[-1].lane
    with suppress(KanbanError):
        return tables.lane_environment(name) if name and run.team.lanes[name].has_env else {}
    return {}


def _masked(text: str, secrets: dict[str, str]) -> str:
    """A provider may quote the key that it refuses."""
    for name, value in secrets.items():
        text = text.replace(value, f"${name}") if len(value) >= MIN_SECRET else text
    return text


def _twice(act: Callable[..., Done], *arguments: object) -> Done:
    """A git that was killed is no reason to give up."""
    with suppress(GitError):
        return act(*arguments)
    return act(*arguments)


def _trouble(
    directory: RunDir, run: Run, task: Task, outcome: Outcome
) -> tuple[EndKind, str] | None:
    """What went wrong before there was an answer to read."""
    digest, exit, failed = outcome.digest or Digest(), outcome.exit, outcome.failed
    causes = {each.cause for each in (exit, failed and failed.exit) if each}
    if "stopped" in causes:
        return "stopped", outcome.error or advice.STOPPED
    if outcome.error or not exit:
        return "failed", outcome.error
    # 137 is how a shell reports that a command was killed, as for a lack of memory.
    if "lost" in causes and (lease := task.attempts[-1].lease):
        return "lost", f"{lease.member} let its lease run out"
    if "lost" in causes or (task.kind == "check" and exit.code == 137 and exit.cause == "exited"):
        return "lost", outcome.lost or "It was killed before it finished"
    if task.kind == "check":
        return None
    if failed and not outcome.agent_started:
        return "failed", _account(directory, run, task, failed, with_output=True)
    if exit.cause == "timeout":
        return "timed_out", f"It reached its time limit of {duration(exit.seconds)}"
    if exit.cause == "idle":
        idle = duration(run.settings.idle_timeout)
        return "timed_out", f"It gave no output and used no CPU for {idle}"
    if digest.provider_error and task.attempts[-1].lease:
        return "provider", digest.error
    if digest.provider_error:
        agent, fault = AGENTS[task.attempts[-1].agent or ""], digest.provider_error.fault
        names = listing(_lane_environment(run, task))
        account = f", with the lane's own {names}" if names else ""
        cure = {
            "login": f"To mend it, {agent.how_to_log_in}{account}. ",
            "billing": "Check its plan and billing. ",
        }
        return "provider", f"{digest.error.rstrip('.')}. {cure.get(fault, '')}".strip()
    if task.attempts[-1].resumes and not digest.thread_id and not digest.turn_completed:
        return "lost", "Its thread could not be resumed"
    if digest.error:
        return "failed", digest.error
    if exit.code:
        said = _last_lines(files.tail(directory.home(task) / job.STDERR, 2000), 3)
        return "failed", f"The agent exited with code {exit.code}" + (f": {said}" if said else "")
    if not digest.turn_completed:
        return "failed", "The agent exited without completing its turn"
    return None


def _plan(
    settlement: Settlement, directory: RunDir, run: Run, task: Task, outcome: Outcome
) -> None:
    made = settlement.plan = _read_plan(run, task, records.answer(directory, task))
    files.write_json(directory.plan, made)
    settlement.result = Result("planned", clip(made.summary, 1000))


def _work(
    settlement: Settlement, directory: RunDir, run: Run, task: Task, outcome: Outcome
) -> None:
    report, stage = _read_report(run, task, records.answer(directory, task)), run.stage_of(task)
    if report.outcome == "blocked" and "blocked" not in run.choices_of(task):
        return settlement.fail("blocked", report.summary or "It gave no reason")
    if outcome.missing:
        return settlement.fail(
            "unmet", f"Expected artifacts are missing: {listing(outcome.missing)}"
        )
    if outcome.failed:
        return settlement.fail(
            "unmet", _account(directory, run, task, outcome.failed, with_output=True)
        )

    landed: landing.Landed | landing.Conflicted = landing.Landed(
        landing.result_of(run, report.summary, None)
    )
    if outcome.edits and _may_land(task):
        landed = landing.land(directory, run, task, outcome.edits, report.summary)
    if isinstance(landed, landing.Conflicted):
        settlement.fail("unresolved" if landed.has_markers else "conflict", landed.reason)
        settlement.ending.conflicts = tuple(landed.paths[:50])
    else:
        if task.sandbox == "read-only":  # it could not write to its outputs itself
            files.write(directory.outputs(task) / "report.md", f"{report.summary}\n")
        follow_ups = tuple(clip(text, 4000) for text in report.follow_ups[:MAX_FOLLOW_UPS])
        settlement.result = replace(landed.result, outcome=report.outcome, follow_ups=follow_ups)
        if stage:
            settlement.result.findings = replies.clipped(report.findings)
            settlement.result.units = tuple(report.units)
        settlement.moved = landed.moved
    return None


def _check(
    settlement: Settlement, directory: RunDir, run: Run, task: Task, outcome: Outcome
) -> None:
    commit = task.attempts[-1].start
    if not (failed := outcome.failed):
        settlement.result = Result("passed", "", commit)
        return
    output = files.tail(directory.home(task) / failed.log, 1000)
    finding = Finding(storable(output), CHECK, clip(failed.command, 200))
    account = _account(directory, run, task, failed, with_output=False)
    settlement.result = Result("failed", f"{account}.", commit, findings=(finding,))


def _judge(
    settlement: Settlement, directory: RunDir, run: Run, task: Task, outcome: Outcome
) -> None:
    verdict = replies.read_verdict(records.answer(directory, task))
    files.write_json(directory.home(task) / records.VERDICT, verdict)
    findings = verdict.all_findings() or [Finding(verdict.summary)] * (verdict.verdict != "passed")
    summary, commit = clip(verdict.summary, 1000), task.attempts[-1].start
    settlement.result = Result(verdict.verdict, summary, commit, findings=replies.clipped(findings))


def _child(
    settlement: Settlement, directory: RunDir, run: Run, task: Task, outcome: Outcome
) -> None:
    """Only a child that ended well lands its work. Another's stays on its own branch."""
    child, stage = journal.load(directory.beside(task.attempts[-1].child or "")), run.stage_of(task)
    assert stage
    last = next(
        (
            each.result
            for each in reversed(child.tasks.values())
            if each.result and each.result.summary
        ),
        None,
    )
    summary = f"Its run {child.run_id} is {child.status}. {last.summary if last else ''}".strip()
    landed: landing.Landed | landing.Conflicted = landing.Landed(
        landing.result_of(run, summary, None)
    )
    if (has_succeeded := status.succeeded(child)) and child.source and child.tip:
        landed = landing.land_commit(directory, run, task, child.source.base, child.tip, summary)
    if isinstance(landed, landing.Conflicted):
        return settlement.fail("conflict", landed.reason)
    end = child.workflow.group(child.last_stage or "")[-1] if child.workflow else None
    is_as_declared = end and has_succeeded == (end.result == "completed") and not end.on
    word = end.id if end and is_as_declared and end.id in stage.on else None
    findings = last.findings if last and not has_succeeded else ()
    word = word or (COMPLETE if has_succeeded else "failed")
    settlement.result = replace(landed.result, outcome=word, findings=findings)
    settlement.moved = landed.moved
    return None


def _permit(
    settlement: Settlement, directory: RunDir, run: Run, task: Task, outcome: Outcome
) -> None:
    report = replies.read_report(records.answer(directory, task), run.outcomes_of(task))
    word = {"allow": "approved", "reject": "rejected"}.get(report.outcome, report.outcome)
    settlement.result = Result(word, clip(report.summary, 1000), by=f"role {task.role}")


_CONTRACTS = {
    "plan": _plan,
    "work": _work,
    "check": _check,
    "judge": _judge,
    "child": _child,
    "permit": _permit,
}


def _account(
    directory: RunDir, run: Run, task: Task, failed: FailedCommand, with_output: bool
) -> str:
    what = "The set-up" if failed.log == job.SETUP_LOG else "The check"
    how = f"exited with code {failed.exit.code}"
    if failed.exit.cause == "timeout":
        how = f"reached its time limit of {duration(run.settings.verify_timeout)}"
    output = files.tail(directory.home(task) / failed.log, 2000).rpartition(f"$ {failed.command}\n")
    said = _last_lines(output[2], 3) if with_output else ""
    return f"{what} `{clip(failed.command, 200)}` {how}" + (f": {said}" if said else "")


def _last_lines(text: str, most: int) -> str:
    return " | ".join([line.strip() for line in text.split("\n") if line.strip()][-most:])
