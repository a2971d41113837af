"""The advice for a run that waits for a decision."""

from msgspec.structs import replace

from kanban.core.messages import say
from kanban.core.model.run import Run
from kanban.core.model.task import Finding, Task
from kanban.core.proof import rulings
from kanban.core.workflow import escalation, pull_request
from kanban.core.workflow.protocol import FAILED
from kanban.core.workflow.transitions import flow_of
from kanban.engine.evidence import proof_lines, run_proof
from kanban.views import actions
from kanban.views.actions import offer
from kanban.views.situation import MOST_SITUATIONS, Advice, Situation, advise

MOST_FINDINGS = 5


def for_requests(requests: list[Task]) -> Advice:
    def describe(request: Task) -> Situation:
        asker = request.depends_on[0]
        allow = offer("approve", f"approve RUN {request.id}", "action.allow", request.id)
        refuse = offer(
            "refuse", f'reject RUN {request.id} --note "..."', "action.refuse", request.id
        )
        return Situation(
            "permission",
            say("situation.permission", task=asker),
            [allow, refuse],
            task_id=request.id,
            detail=request.note,
            name=asker,
            report=request.deferred or "",
        )

    first, *others = map(describe, requests[:MOST_SITUATIONS])
    first.others = others
    reason = say("situation.permission.request", task=first.name, request=first.detail)
    if first.report:
        reason = say("situation.permission.deferred", request=reason, doubt=first.report)
    return advise(first, reason)


def at_gate(run: Run, gate: Task) -> Advice:
    if gate is run.external_gate():
        return advise(_external_gate(run, gate))
    if rulings.CAUSE in gate.causes:
        situation = _rulings(run, gate)
    elif run.declared_gate(gate) or {"visits", "dispatch"}.intersection(gate.causes):
        situation = _workflow_gate(run, gate)
    elif flow_of(run).is_plan_approval(gate):
        approve = actions.decide(run, gate, "approve", "approve RUN", "button.approve")
        reject = actions.decide(run, gate, "reject", "reject RUN", "button.reject")
        steps = [actions.SHOW_PLAN, approve, actions.REPLAN, reject]
        situation = Situation("approval", say("situation.approval"), steps)
    else:
        approve = actions.decide(run, gate, "approve", "approve RUN")
        reject = actions.decide(run, gate, "reject", "reject RUN")
        if escalation.is_about_follow_ups(gate):  # both lead to the same stage
            approve = offer("approve", "approve RUN", "action.route.follow_up", gate.id)
            reject = offer("reject", "reject RUN", "action.skip_follow_ups", gate.id)
        steps = [actions.REVISE, approve, reject]
        if "same_checks" in gate.causes:
            steps.append(actions.CHANGE_CHECKS)
        situation = Situation("escalation", say("situation.escalation"), steps)
        _add_evidence(run, situation)
    situation.hint, situation.causes = gate.asks, gate.causes
    situation.task_id, situation.routes = gate.id, gate.routes
    return advise(situation, reason=gate.asks)


def _rulings(run: Run, gate: Task) -> Situation:
    refusal = (
        "action.refuse_and_end" if gate.routes["rejected"] == FAILED else "action.refuse_and_fix"
    )
    steps = [
        offer("approve_with_note", "approve RUN", "action.accept", gate.id),
        offer("reject", 'reject RUN --note "..."', refusal, gate.id),
        actions.REVISE,
        actions.SHOW_DIFF,
    ]
    proof = run_proof.of(run)
    unaccepted = [each for each in proof.breaches if not each.is_accepted] if proof else []
    lines = list(proof_lines.for_breaches(unaccepted))
    return Situation("gate", say("situation.rulings"), steps, commit=run.tip, breaches=lines)


def _workflow_gate(run: Run, gate: Task) -> Situation:
    title, label = "situation.gate", "button.approve"
    if "visits" in gate.causes:
        title, label = "situation.escalation", "action.route.fix"
    elif "dispatch" in gate.causes:
        title, label = "situation.escalation", "action.start"
    steps = [
        actions.decide(run, gate, "approve_with_note", "approve RUN", label),
        actions.REVISE,
        actions.decide(run, gate, "reject", 'reject RUN --note "..."', "button.reject"),
    ]
    if actions.has_changes(run):
        steps.append(actions.SHOW_DIFF)
    situation = Situation("gate", say(title, name=gate.stage), steps)
    situation.name, situation.commit = gate.stage, run.tip
    if declared := run.declared_gate(gate):
        situation.detail, situation.quotes_detail = declared.prompt, False
    _add_evidence(run, situation)
    if reporter := situation.reporter:
        steps.append(offer("show_task", f"result RUN {reporter}", "action.show_report", reporter))
    return situation


def _add_evidence(run: Run, situation: Situation) -> None:
    """What the tasks that led to the gate said and found."""
    found: list[Finding] = []
    for task in (run.tasks[each] for each in run.led_by):
        if result := task.result:
            if task.kind in ("work", "judge"):
                situation.reporter, situation.report = task.id, result.summary
            found += [each for each in result.findings if each.issue != result.summary]
            found += map(Finding, result.follow_ups)
    situation.findings = found[:MOST_FINDINGS]
    situation.more_findings = len(found[MOST_FINDINGS:])


def _external_gate(run: Run, gate: Task) -> Situation:
    approve = actions.decide(run, gate, "approve_with_note", "approve RUN", "button.overrule")
    overrule = replace(approve, purpose=say("button.overrule.purpose", then=approve.purpose))
    reject = actions.decide(run, gate, "reject", 'reject RUN --note "..."', "button.reject")
    situation = Situation(
        "external",
        say("situation.external", name=gate.stage),
        [actions.ASK_NOW, overrule, reject],
        task_id=gate.id,
        name=gate.stage,
        routes=gate.routes,
        commit=run.tip,
    )
    if pull_request.is_gate(gate):
        stop = offer("reject", "reject RUN", "action.stop_following", gate.id)
        situation.title = say("situation.pull_request")
        situation.actions = [actions.ASK_NOW, actions.REVISE, actions.UPDATE, stop]
        if pull_request.gate_in_error(run):
            situation.actions.insert(1, actions.PUSH_YOURSELF)
        if pull_request.keeps_failing(run):
            situation.title = say("situation.pull_request.failing")
    if poll := gate.poll:
        situation.detail, situation.until = poll.detail, poll.next_at
        situation.causes = (poll.state,)
        situation.hint = say("situation.external.next", at=poll.next_at)
    return situation
