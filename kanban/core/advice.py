"""Why a run is where it is, and the commands that move it on."""

import re
from datetime import datetime
from typing import NamedTuple

from kanban.core import schedule, status
from kanban.core.model import Parking, Run, Task
from kanban.core.text import count, listing


class Step(NamedTuple):
    command: str  # after `kanban`, with `RUN` for the run's id
    purpose: str


class Advice(NamedTuple):
    reason: str = ""
    steps: tuple[Step, ...] = ()


WATCH = Step("status RUN --watch", "follow it")
DIFF = Step("diff RUN", "read the changes")
REVISE = Step('revise RUN "..."', "ask for changes in your own words")
REDO = Step('plan RUN --redo "..."', "plan again, with your feedback")
SHOW_PLAN = Step("plan RUN", "read the plan")

_FAULTS = {
    "rate": "The provider is limiting the rate of requests",
    "usage": "The usage limit is reached",
    "outage": "The provider is down or overloaded",
    "network": "The provider cannot be reached",
    "login": "Codex is not logged in, or its key was refused: run `codex login`",
    "billing": "The account is out of quota: check its plan and billing",
}
_GATE_TARGETS = {
    "work": "start the workers",
    "fix": "allow one more round of fixes",
    "follow-up": "do the follow-ups",
    "check": "go on to the checks and the judge",
    "end": "end the run here",
}


def for_run(run: Run, stalled: bool) -> Advice:
    if stalled:
        return Advice("Nothing is driving this run.", (Step("resume RUN", "carry on"),))
    if run.archived:
        return Advice("It is archived.", (Step("archive RUN --undo", "bring it back"),))
    if run.status == "stopped":
        return Advice("It was stopped. Its work is kept.", (Step("resume RUN", "carry on"),))
    if run.stopped:
        return Advice("It is stopping.", (WATCH,))
    if gate := run.open_gate():
        return _at_gate(gate)
    if run.status == "planned":
        start = Step("auto RUN", "start the workers")
        return Advice("It is planned, and held by --no-auto.", (SHOW_PLAN, start, REDO))
    if run.stage is None:
        return _ended(run)
    if run.parking and run.status in (*status.BUSY, "waiting"):
        return _parked(run.parking)
    if stuck := [task for task in run.current_tasks() if task.is_stuck]:
        return _stuck(stuck)
    return Advice("", (WATCH,))


def for_tasks(run: Run) -> dict[str, str]:
    """Why each task that is neither running nor completed is so."""
    ready = {task.id for task in schedule.ready(run)}
    reasons = {}
    for task in run.tasks.values():
        if task.is_stuck or task.status == "stopped":
            reasons[task.id] = task.endings[-1].reason
        elif task.status == "pending":
            reasons[task.id] = _why_pending(run, task, task.id in ready)
    return reasons


def _why_pending(run: Run, task: Task, is_ready: bool) -> str:
    if task.kind == "gate":
        return "waits for you"
    if run.stopped or run.stage is None:
        return "not started"
    if task.id not in run.current or run.held:
        return "waits for you to start the plan"
    if is_ready:
        return "waits for the provider" if run.parking else "waits for a free slot"
    unmet = [each for each in task.depends_on if run.tasks[each].status != "completed"]
    return f"waits for {listing(unmet, 3)}" if unmet else "waits for the batch before it"


def _at_gate(gate: Task) -> Advice:
    approve = Step("approve RUN", _GATE_TARGETS[gate.routes["approved"]])
    reject = Step("reject RUN", _GATE_TARGETS[gate.routes["rejected"]])
    if gate.routes["approved"] == "work":
        return Advice(gate.note, (SHOW_PLAN, approve, REDO, reject))
    return Advice(gate.note, (REVISE, approve, reject))


def _parked(parking: Parking) -> Advice:
    cause = f"{_FAULTS[parking.fault]}. It said: {parking.reason.rstrip('.')}."
    if parking.until is None:
        return Advice(cause, (Step("resume RUN", "carry on, once that is mended"),))
    resume = Step("resume RUN", "try now")
    return Advice(f"{cause} The run tries again at {_clock(parking.until)}.", (WATCH, resume))


def _clock(moment: datetime) -> str:
    return f"{moment.astimezone():%Y-%m-%d %H:%M %Z}"


def _stuck(stuck: list[Task]) -> Advice:
    task = stuck[0]
    pattern, flags = diagnose(task)
    others = f" Also failed: {listing([each.id for each in stuck[1:]])}." if stuck[1:] else ""
    steps = [
        Step(f"logs RUN {task.id}", "see what happened"),
        Step(f"retry RUN {flags}".strip(), "try again"),
    ]
    if task.kind == "work":
        steps.append(Step(f"mark-completed RUN {task.id}", "accept its last attempt as it is"))
    elif task.kind == "plan":
        steps.append(REDO)
    reason = task.endings[-1].reason.rstrip(".")
    verb = "is blocked" if task.endings[-1].kind == "blocked" else "failed"
    return Advice(f"{task.id} {verb}: {reason}. {pattern}".strip() + others, tuple(steps))


def diagnose(task: Task) -> tuple[str, str]:
    """The pattern in a stuck task's attempts with its usual cure, and the flags for its retry."""
    endings = [ending for ending in task.endings if ending.kind not in ("provider", "stopped")]
    kinds = {ending.kind for ending in endings}
    answer = '--reason "..."'
    if endings[-1].kind == "blocked":
        return "It needs your answer.", answer
    if endings[-1].kind in ("conflict", "unresolved"):
        return "Its edits keep conflicting: say which side should win.", answer
    if endings[-1].kind == "lost":
        return "It keeps being killed: look for a lack of memory, or for what ends it.", ""
    if len(endings) < 2:
        return "", ""
    if kinds == {"timed_out"}:
        flag = "--idle-timeout" if "no output" in endings[-1].reason else "--timeout"
        return "It always times out: give it longer, or split it up.", f"{flag} DURATION"
    if kinds == {"invalid"}:
        return "It never gave a valid answer: check the model, and that Codex is current.", ""
    if kinds == {"unmet"}:
        return "It says it is done but never meets its contract: tell it what is missing.", answer
    if len({re.sub(r"\d+", "", ending.reason) for ending in endings[-2:]}) == 1:
        return "It crashed the same way twice: the cause is likely outside it (kanban doctor).", ""
    return "", ""


def _ended(run: Run) -> Advice:
    if not run.work_has_started():
        rejected = run.outcome == "rejected"
        return Advice("The plan was rejected." if rejected else "The plan has no tasks.", (REDO,))
    has_changes = run.source is not None and run.tip != run.source.base
    unapplied = has_changes and run.applied != run.tip
    steps = [DIFF] if has_changes else []
    if status.succeeded(run):
        steps += [Step("apply RUN", "write them into your working tree")] if unapplied else []
        reason = f"It was not applied. {run.apply_error}" if run.apply_error else ""
        return Advice(reason, (*steps, REVISE))
    steps += [REVISE, Step("apply RUN --force", "take them as they are")] if unapplied else [REVISE]
    if verdict := status.verdict(run):
        return Advice(f"The judge's verdict is {verdict.outcome}.", tuple(steps))
    failed = [t for t in status.this_round(run) if t.result and t.result.outcome == "failed"]
    reason = f"{count(len(failed), 'check')} failed." if failed else "You ended it at a gate."
    return Advice(reason, tuple(steps))
