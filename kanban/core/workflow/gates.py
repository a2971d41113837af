"""The gates of a user's workflow: which one is due, and when an approval still counts."""

from datetime import datetime, timedelta
from itertools import takewhile

from kanban.core.messages import say
from kanban.core.model.events import Draft, GatePolled, TaskCompleted
from kanban.core.model.run import Run
from kanban.core.model.task import Poll, Result, Task, TaskSpec
from kanban.core.model.workflow import Gate, Workflow
from kanban.core.workflow import escalation, pull_request
from kanban.core.workflow.protocol import DONE, ENDINGS, FAILED, GOOD, Step

LONGEST_INTERVAL = 10  # times the gate's own
# An adapter cannot use these as outcomes: they mean a person's decision, or none.
RESERVED = ("rejected", "revised", "pending", "error", "mismatch")


def before(run: Run, workflow: Workflow, step: Step) -> TaskSpec | None:
    if step.gates and (gate := workflow.gate(step.gates[0])):
        spec = _declared(gate, step.target)
        spec.then = step.gates[1:]
        return spec
    if step.target == DONE and (outdated := _outdated(run)):
        spec = _declared(outdated, DONE)
        spec.causes, spec.question = ("stale",), say("gate.stale", question=spec.asks)
        return spec
    if step.target in ENDINGS:
        return None

    if not _has_escalated(step.causes) and (reasons := _against_visit(run, workflow, step)):
        return escalation.gate(reasons, step.target, approved=step.target, rejected=FAILED)
    is_manual = workflow.group(step.target)[0].dispatch == "manual"
    if is_manual and _passed(step.causes, "dispatch") != step.target:
        return TaskSpec(
            id="dispatch",
            kind="gate",
            name="Start the stage",
            stage=step.target,
            question=say("gate.dispatch", stage=step.target),
            causes=("dispatch",),
            routes={"approved": step.target, "rejected": FAILED},
        )
    return None


def _against_visit(run: Run, workflow: Workflow, step: Step) -> escalation.Reasons:
    counts, reasons = counts_after(run, step.causes), escalation.Reasons()
    if counts.get(step.target) and not any(task.is_decision for task in step.causes):
        faulting = [task for task in step.causes if _sends_back(run, workflow, task, step.target)]
        before = filter(None, (_previous(run, task) for task in faulting))
        reasons += escalation.against_repeating(run.settings, faulting, list(before))
    usual = max(run.settings.max_rounds + 1, *(each.max_visits or 0 for each in workflow.stages))
    for stage in workflow.group(step.target):
        if (visits := counts.get(stage.id, 0)) >= (stage.max_visits or usual):
            return [*reasons, ("visits", say("gate.visits", stage=stage.id, n=visits))]
    return reasons


def _sends_back(run: Run, workflow: Workflow, task: Task, target: str) -> bool:
    """Whether the task's findings send the work back to `target`, or are only remarks."""
    if task.kind == "gate":
        return task.outcome not in GOOD
    stage, order = run.stage_of(task), [each.id for each in workflow.stages]
    if not stage or stage.is_bad(task.outcome):
        return task.outcome not in GOOD
    return stage.route(task.outcome) == target and order.index(target) <= order.index(stage.id)


def _previous(run: Run, task: Task) -> Task | None:
    """The last task that did the same thing, unless a person has sent the work back since."""
    found = None
    for each in takewhile(lambda each: each is not task, run.tasks.values()):
        if each.is_decision and each.outcome != "approved":
            found = None
        elif (each.stage, each.kind, each.commands) == (task.stage, task.kind, task.commands):
            found = found if each.is_follow_up else each
    return found


def _has_escalated(causes: list[Task]) -> bool:
    return any(_passed(causes, cause) for cause in ("visits", "same_findings", "same_checks"))


def counts_after(run: Run, causes: list[Task]) -> dict[str, int]:
    """Each stage's visits so far. A rejection resets them, and an approval allows one more."""
    if any(task.kind == "gate" and task.outcome in ("rejected", "revised") for task in causes):
        return {}
    if any(map(pull_request.has_failed, causes)):  # those rounds have a bound of their own
        return {}
    granted = 1 if _passed(causes, "visits") else 0
    return {stage: visits - granted for stage, visits in run.visits.items()}


def is_stale(run: Run, gate: Task) -> bool:
    """Whether it approved an earlier commit than the run's. A checkpoint never goes stale."""
    declared = run.declared_gate(gate)
    has_passed = declared and not declared.checkpoint and gate.outcome in GOOD
    return bool(has_passed and not run.is_about_tip(gate))


def next_poll(run: Run) -> datetime | None:
    if not (gate := run.external_gate()) or run.stopped or run.archived or run.hold or run.awaits:
        return None
    return gate.poll.next_at if gate.poll else run.stage_entered_at


def observe(draft: Draft, gate: Task, result: Result) -> None:
    """An adapter's answer. Only a verdict on the run's own commit decides the gate."""
    run, state, detail = draft.run, result.outcome, result.summary
    if state != "error" and result.commit != run.tip and (result.commit or state != "pending"):
        theirs, ours = (result.commit or "no commit")[:10], (run.tip or "")[:10]
        state, detail = "mismatch", f"Its answer is about {theirs}, and the run is at {ours}."
        detail += f" {result.summary}" if result.outcome == "pending" else ""
    if state not in ("pending", "error", "mismatch"):
        draft.emit(TaskCompleted(gate.id, result))
        return
    declared, last = run.declared_gate(gate), gate.poll
    assert declared
    repeats = last.repeats + 1 if last and last.state == state else 0
    seconds = declared.interval_seconds * min(1.5 ** min(repeats, 10), LONGEST_INTERVAL)
    next_at = draft.now + timedelta(seconds=seconds)
    errors = (last.errors if last else 0) + 1 if state == "error" else 0
    draft.emit(GatePolled(gate.id, Poll(state, detail, draft.now, next_at, repeats, errors)))


def _declared(gate: Gate, target: str) -> TaskSpec:
    back = gate.on.get("failed") or gate.on.get("rejected") or FAILED
    routes = {"rejected": back, "failed": back, **gate.on, "approved": target, "passed": target}
    spec = TaskSpec(gate.id, "gate", gate.name or gate.id, gate.id, note=gate.prompt, routes=routes)
    if not gate.prompt:
        code = "gate.adapter" if gate.adapter else "gate.person"
        spec.question = say(code, gate=gate.id, adapter=gate.adapter or "")
    return spec


def _passed(causes: list[Task], cause: str) -> str | None:
    """The stage that a gate with this cause has just approved, if one has."""
    approved = (t.stage for t in reversed(causes) if cause in t.causes and t.outcome == "approved")
    return next(approved, None)


def _outdated(run: Run) -> Gate | None:
    """A gate that has not passed the run's tip: any adapter's, or the last a person decided."""
    latest: dict[str, tuple[Gate, Task]] = {}
    for task in run.of_kind("gate"):
        if (gate := run.declared_gate(task)) and not gate.checkpoint:
            latest[gate.id if gate.adapter else ""] = gate, task
    in_turn = sorted(latest.values(), key=lambda each: not each[0].adapter)
    return next((gate for gate, t in in_turn if t.outcome not in GOOD or is_stale(run, t)), None)
