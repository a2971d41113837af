"""What is worth telling someone who is away. It holds no word of an agent's, and no log."""

from kanban.core import status
from kanban.core.model.events import Draft, Noticed
from kanban.core.model.run import Notice, NoticeKind, Run
from kanban.core.scheduling.admission import Admission
from kanban.core.text import count

_PHASES = {
    "created": "It has not started.",
    "planning": "It is being planned.",
    "running": "It is being worked on.",
    "batches_completed": "It is being checked.",
    "judging": "It is being judged.",
    "stopped": "It was stopped.",
}
_FAULTS = {"login": "is not logged in", "billing": "is out of quota"}


def update(draft: Draft, admission: Admission) -> None:
    """Record a notice if the run has entered another phase."""
    run = draft.run
    run_status = status.derive(run)
    kind, key, text = _phase(run, run_status)
    if run.archived or (run.notice and run.notice.key == key):
        return
    if kind == "lanes_parked":  # one notice for all the runs that it holds up
        lane = admission.parked.get(run.blockage.name if run.blockage else "")
        kind = "lanes_parked" if lane and not lane.is_told else "phase"
        for each in filter(None, map(admission.parked.get, run.team.lanes)):
            each.is_told = True
    number = run.notice.number + 1 if run.notice else 1
    draft.emit(Noticed(Notice(number, kind, key, text, draft.now)))


def _phase(run: Run, run_status: str) -> tuple[NoticeKind, str, str]:
    """Its kind, a key that changes only with the phase, and a sentence."""
    if run.stage is None:
        done = sum(task.is_work and task.result is not None for task in run.tasks.values())
        verdict = status.verdict(run) if run_status == "judged" else None
        how = f"The verdict is {verdict.outcome}" if verdict else f"It ended as {run_status}"
        after = f", after {count(done, 'task')}" if done else ""
        kind: NoticeKind = "phase" if run.parent else "ended"
        return kind, f"ended {len(run.tasks)}", f"{how}{after}."
    blockage = run.blockage
    if not run.stopped and (need := _need(run, run_status)):
        return "needs_you", *need
    if blockage and blockage.kind == "parked" and blockage.fault != "manual":
        cause = _FAULTS.get(blockage.fault, f"was refused by its provider ({blockage.fault})")
        until = blockage.until and f"It tries again at {blockage.until.astimezone():%H:%M %Z}."
        text = f"Every lane for it is parked: {blockage.name} {cause}. {until or 'It needs you.'}"
        return "lanes_parked", f"parked {blockage.for_person}", text
    stage = f" It is at the stage {run.stage}." if run.workflow and not run.stopped else ""
    text = _PHASES.get(run_status, "It is waiting.") + stage
    return "phase", text, text


def _need(run: Run, run_status: str) -> tuple[str, str] | None:
    if asked := run.requests_for_person():
        return asked[-1].id, "An agent asks for a permission."
    if (gate := run.open_gate()) and gate is not run.external_gate():
        return gate.id, f"It waits for your decision at the gate {gate.id}."
    if stuck := run.stuck():
        first = min(stuck, key=lambda task: task.attempts[-1].ended_at or run.created_at)
        text = f"{count(len(stuck), 'task')} cannot go on without you."
        return f"stuck {first.attempts[-1].serial}", text
    if run.blockage and run.blockage.kind == "budget":
        limit = getattr(run.settings, run.blockage.name)
        return f"budget {limit}", f"It has reached its {run.blockage.name}."
    if run_status == "planned":
        return "planned", "It is planned, and held until you start it."
    return None
