"""What is worth telling someone who is away. A notice never quotes an agent or a log."""

from collections.abc import Callable
from typing import NamedTuple

from kanban.core import status
from kanban.core.messages import Message, say
from kanban.core.model.events import Draft, Noticed
from kanban.core.model.run import Blockage, Notice, NoticeKind, Run
from kanban.core.scheduling.admission import Admission
from kanban.core.workflow import pull_request

_NAMED_PHASES = ("created", "planning", "running", "batches_completed", "judging", "stopped")


class _Phase(NamedTuple):
    kind: NoticeKind
    wording: Message
    key: str | None = None  # changes only with the phase; by default, the sentence itself


def update(draft: Draft, admission: Admission, english: Callable[[Message], str]) -> None:
    """Record a notice if the run has entered another phase."""
    run = draft.run
    kind, wording, key = _phase(run, status.derive(run))
    text = english(wording)
    key = key or text
    if run.archived or (run.notice and run.notice.key == key):
        return
    if kind == "lanes_parked":  # only the first of the runs that a lane holds up tells of it
        lane = admission.parked.get(run.blockage.name if run.blockage else "")
        kind = "lanes_parked" if lane and not lane.is_told else "phase"
        for each in filter(None, map(admission.parked.get, run.team.lanes)):
            each.is_told = True
    number = run.notice.number + 1 if run.notice else 1
    draft.emit(Noticed(Notice(number, kind, key, text, draft.now, wording)))


def _phase(run: Run, run_status: str) -> _Phase:
    if run.stage is None:
        return _ended(run, run_status)
    if not run.stopped and (need := _need(run, run_status)):
        return need
    if run.blockage and run.blockage.kind == "parked" and run.blockage.fault != "manual":
        return _parked(run.blockage)
    wording = say(f"notice.phase.{run_status}" if run_status in _NAMED_PHASES else "notice.waiting")
    if run.workflow and not run.stopped:
        wording = say("notice.at_stage", phase=wording, stage=run.stage)
    return _Phase("phase", wording)


def _ended(run: Run, run_status: str) -> _Phase:
    if run_status == "judged" and (verdict := status.verdict(run)):
        is_unproved = status.conclusion(run) == "unproved"
        how = (
            say("ended.unproved") if is_unproved else say("notice.verdict", verdict=verdict.outcome)
        )
    else:
        how = say("notice.status", status=run_status)
    done = sum(task.is_work and task.result is not None for task in run.tasks.values())
    wording = say("notice.ended_after" if done else "notice.ended", how=how, n=done)
    return _Phase(
        "phase" if run.parent or run.stack else "ended", wording, f"ended {len(run.tasks)}"
    )


def _parked(blockage: Blockage) -> _Phase:
    faults = {"login": "notice.fault.login", "billing": "notice.fault.billing"}
    fault = say(faults.get(blockage.fault, "notice.fault.refused"), fault=blockage.fault)
    code = "notice.parked_until" if blockage.until else "notice.parked"
    wording = say(code, lane=blockage.name, fault=fault, until=blockage.until or "")
    return _Phase("lanes_parked", wording, f"parked {blockage.for_person}")


def _need(run: Run, run_status: str) -> _Phase | None:
    if asked := run.requests_for_person():
        key, wording = asked[-1].id, say("notice.permission")
    elif (gate := run.open_gate()) and gate is not run.external_gate():
        key, wording = gate.id, say("notice.gate", gate=gate.id)
    elif pull_request.keeps_failing(run):
        key, wording = f"failing {run.current[0]}", say("notice.pull_request_failing")
    elif stuck := run.stuck():
        first = min(stuck, key=lambda task: task.attempts[-1].ended_at or run.created_at)
        key, wording = f"stuck {first.attempts[-1].serial}", say("notice.stuck", n=len(stuck))
    elif run.blockage and run.blockage.kind == "budget":
        budget = run.blockage.name
        key = f"budget {getattr(run.settings, budget)}"
        wording = say("notice.sentence", text=say(f"situation.budget.{budget}"))
    elif run.blockage and run.awaits in ("failed", "stopped", "gone"):
        key, wording = f"after {run.awaits}", say("notice.after")
    elif run_status == "planned":
        key, wording = "planned", say("notice.sentence", text=say("situation.halted.held"))
    else:
        return None
    return _Phase("needs_you", wording, key)
