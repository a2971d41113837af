"""Why a run is where it is, and the actions that move it on."""

import re
from collections.abc import Sequence
from typing import cast

from kanban.core import status
from kanban.core.messages import Message, first_few, say
from kanban.core.model.attempt import STOPPED
from kanban.core.model.run import Blockage, Run
from kanban.core.model.task import Task
from kanban.core.scheduling import readiness
from kanban.core.status import Standing
from kanban.core.text import id_ending, listing
from kanban.locales import english
from kanban.views import actions, obstacle_advice, waits
from kanban.views.actions import Action, offer
from kanban.views.gate_advice import at_gate, for_requests
from kanban.views.situation import MOST_SITUATIONS, Advice, Situation, SituationKind, advise

# The flags that a retry usually needs, by the pattern in a stuck task's attempts.
_RETRY_FLAGS = {
    "conflicts": '--reason "..."',
    "unmet": '--reason "..."',
    "setup": "--setup CMD",
    "slow": "--timeout DURATION",
    "idle": "--idle-timeout DURATION",
}
_BUDGET_FLAGS = {
    "max_tokens": "--max-tokens N",
    "max_cost": "--max-cost DOLLARS",
    "deadline": "--deadline TIME",
}
_PATTERN_OF_ENDING = {
    "blocked": "question",
    "lost": "killed",
    "unlanded": "unlanded",
    "conflict": "conflicts",
    "unresolved": "conflicts",
}


def for_run(run: Run, stalled: bool, standing: Standing | None = None) -> Advice:
    if halted := _halted(run, stalled):
        return halted
    if requests := run.requests_for_person():
        return for_requests(requests)
    if run.asks_permission():
        return advise(_child(next(task for task in run.current_tasks() if task.child_asks)))
    if gate := run.open_gate():
        return at_gate(run, gate)
    if run.stage is None:
        return _ended(run, standing)
    stuck = run.stuck()
    if run.blockage and (run.blockage.for_person or not stuck):
        return advise(_blocked(run.blockage))
    if stuck:
        return _stuck(run, stuck)
    if run.paused:
        return advise(_blocked(Blockage("paused")))
    if situation := _delegated(run):
        return advise(situation)
    steps = [actions.WATCH, actions.TELL]
    if run.source and any(t.kind == "work" and t.sandbox != "read-only" for t in run.running()):
        steps.append(actions.SHOW_DIFF)
    return Advice(None, "", steps)


def for_lost_environment(missing: list[str]) -> Advice:
    hint = say("situation.environment.not_stored")
    if missing:
        hint = say("situation.environment.missing", names=first_few(missing))
    situation = Situation("stalled", say("situation.environment"), [actions.RESUME_IN_SHELL], hint)
    situation.causes = ("environment",)
    situation.detail, situation.quotes_detail = listing(missing), False
    return advise(situation, reason=hint)


def for_damage(problem: Message) -> Advice:
    situation = Situation("damaged", say("situation.damaged"), [actions.REMOVE], problem)
    situation.detail, situation.quotes_detail = english(problem), False
    return advise(situation, reason=problem)


def _halted(run: Run, stalled: bool) -> Advice | None:
    kind: SituationKind
    if stalled:
        kind, steps = "stalled", [actions.RESUME]
    elif run.archived:
        kind, steps = "archived", [actions.UNARCHIVE]
    elif run.stopped and run.status == "stopped":
        return _stopped(run)
    elif run.stopped:
        kind, steps = "stopping", [actions.WATCH]
    elif run.hold == "plan":
        kind, steps = "unstarted", [actions.START]
    elif run.status == "planned":
        kind, steps = "held", [actions.SHOW_PLAN, actions.START, actions.REPLAN]
    else:
        return None
    return advise(Situation(kind, say(f"situation.halted.{kind}"), steps))


def _stopped(run: Run) -> Advice:
    situation = Situation("stopped", say("situation.stopped"), [actions.RESUME, actions.TELL])
    for task in reversed(run.current_tasks()):
        if task.status == "stopped" and task.endings and task.endings[-1].reason != STOPPED:
            situation.detail = f"{task.id}: {task.endings[-1].reason}."
            return Advice(
                situation, f"{english(situation.title)}. {situation.detail}", situation.actions
            )
    situation.hint = say("situation.stopped.kept")
    return advise(situation)


def _delegated(run: Run) -> Situation | None:
    """The situation of a run that waits for a pull worker or a child run."""
    for task in readiness.ready(run):
        if task.role and readiness.is_for_pulling(run, task):
            claim = offer("claim", f"claim --role {task.role} --member NAME", "action.claim")
            title = say("situation.unclaimed", task=task.id, role=task.role)
            steps = [claim, actions.WATCH]
            return Situation("unclaimed", title, steps, task_id=task.id, name=task.role)
    for task in sorted(run.running(), key=lambda each: not each.child_waits):
        if lease := task.attempts[-1].lease:
            member, until = lease.member, lease.until
            title = say("situation.claimed", member=member, task=task.id, until=until)
            steps = [actions.WATCH]
            return Situation("claimed", title, steps, task_id=task.id, name=member, until=until)
        if task.child_budget:
            return _blocked(Blockage("budget", task.child_budget))
        if task.attempts[-1].child:
            return _child(task)
    return None


def _child(task: Task) -> Situation:
    child = task.attempts[-1].child or ""
    title = "situation.child.waits" if task.child_waits else "situation.child.busy"
    return Situation(
        "children",
        say(title, task=task.name if task.note else task.id),
        [offer("show_run", f"status {child}", "action.show_child", child), actions.WATCH],
        causes=("waits",) if task.child_waits else (),
        task_id=task.id,
        name=child,
    )


def _blocked(blockage: Blockage) -> Situation:
    name, until = blockage.name, blockage.until
    cause, detail, hint = str(blockage.kind), "", None
    match blockage.kind:
        case "paused":
            title, steps = say("situation.paused"), [actions.RESUME]
        case "paused_all":
            title, steps = say("situation.paused_all"), [actions.RESUME_ALL]
        case "budget":
            cause, title = name, say(f"situation.budget.{name}")
            steps = [offer("raise", f"resume RUN {_BUDGET_FLAGS[name]}", "action.raise", name)]
        case "backoff" if until:
            title = say("situation.backoff", task=name, at=until)
            steps = [actions.WATCH, actions.TRY_NOW]
        case "after":
            cause = blockage.fault
            title = say(f"situation.after.{cause}", run=id_ending(name))
            steps = _while_awaiting(name, cause)
            if cause not in ("busy", "passed", "gone"):
                hint = say("situation.begins_by_itself")
        case "parked":
            cause, detail = blockage.fault, blockage.detail
            title, steps = say(f"situation.parked.{cause}", lane=name), [actions.TRY_NOW]
            if cause == "manual":
                steps = [offer("unpark", f"lanes unpark {name}", "action.unpark", name)]
            elif cause in ("login", "billing"):
                hint = say("situation.log_in" if cause == "login" else "situation.check_billing")
            if until:
                hint, steps = say("situation.tries_again", at=until), [actions.WATCH, *steps]
        case _:
            title = say("situation.queued", what=waits.awaited(blockage))
            steps = [actions.WATCH, actions.SHOW_QUEUE]
    kind = cast(SituationKind, waits.cause_of(blockage))
    return Situation(kind, title, steps, hint, (cause,), detail=detail, name=name, until=until)


def _while_awaiting(earlier: str, state: str) -> list[Action]:
    show = offer("show_run", f"status {earlier}", "action.show_earlier", earlier)
    if state in ("busy", "passed"):
        return [actions.WATCH, show]
    ways_out = [offer("update", "update RUN", "action.begin_without"), actions.STOP]
    return ways_out if state == "gone" else [show, *ways_out]


def _stuck(run: Run, stuck: list[Task]) -> Advice:
    first, *others = (_stuck_task(run, task) for task in stuck[:MOST_SITUATIONS])
    first.others = others
    question = say("history.quoting", happened=first.title, quote=first.detail)
    advice = advise(first, question if first.kind == "blocked" else None)
    if not others:
        return advice
    also = say("situation.also_failed", tasks=first_few([task.id for task in stuck[1:]]))
    return advice._replace(reason=f"{advice.reason} {english(also)}")


def _stuck_task(run: Run, task: Task) -> Situation:
    ending, pattern = task.endings[-1], _pattern(task)
    is_blocked = task.has_a_question
    show = offer("show_task", f"logs RUN {task.id}", "action.show_failure", task.id)
    steps = actions.for_task(run, task, _RETRY_FLAGS.get(pattern or "", ""))
    situation = Situation(
        "blocked" if is_blocked else "failed",
        say("situation.blocked" if is_blocked else "situation.failed", task=task.id),
        [*steps, show] if is_blocked else [show, *steps],
        hint=say(f"hint.stuck.{pattern}") if pattern else None,
        causes=(pattern,) if pattern else (),
        task_id=task.id,
        detail=ending.reason,
        outcomes=run.choices_of(task),
    )
    if task.kind == "compare":
        situation.actions = [*situation.actions, *_choices(run)]
    if obstacle := ending.obstacle:
        situation.hint = obstacle_advice.hint(run, task, obstacle)
        situation.causes = (obstacle.kind,)
        fix = obstacle_advice.action(run, task, obstacle)
        situation.actions = [show, fix, *steps]
    return situation


def _pattern(task: Task) -> str | None:
    """What its failed attempts have in common, judged only by how they ended."""
    endings = [each for each in task.endings if each.kind not in ("provider", "stopped")]
    last, kinds = endings[-1], {ending.kind for ending in endings}
    if last.cause == "setup":
        return "setup"
    if last.kind in _PATTERN_OF_ENDING or len(endings) < 2:
        return _PATTERN_OF_ENDING.get(last.kind)
    if kinds == {"timed_out"}:
        return last.cause or "slow"
    if kinds in ({"invalid"}, {"unmet"}):
        return last.kind
    earlier, later = (re.sub(r"\d+", "", ending.reason) for ending in endings[-2:])
    return "crash" if earlier == later else None


def _ended(run: Run, standing: Standing | None) -> Advice:
    if run.stack:  # it is the proof for a `land`, which reports on it
        return Advice(None, "", [])
    if not actions.may_have_work(run):
        cause = "rejected" if run.outcome == "rejected" else "empty"
        title = say("ended.plan_rejected" if cause == "rejected" else "ended.plan_empty")
        return advise(Situation("ended", title, [actions.REPLAN], causes=(cause,)))

    if run.best_of and not run.of_kind("work"):
        steps = [actions.NEW_CANDIDATES, *_choices(run)]
        return advise(Situation("ended", say("ended.no_survivor"), steps, causes=("candidates",)))

    steps = [actions.SHOW_DIFF, actions.TRY] if actions.has_changes(run) else []
    if run.parent:
        steps.append(offer("show_run", f"status {run.parent.run_id}", "action.show_parent"))
    steps += actions.on_result(run, standing)
    if not status.succeeded(run):
        return advise(_failure(run))._replace(steps=steps)
    if error := run.apply_error:
        situation = Situation("ended", say("ended.unapplied"), causes=("unapplied",), detail=error)
        return Advice(situation, f"{english(situation.title)}. {error}", steps)
    if run.pull_request and actions.FOLLOW_PR in steps:
        title = say("ended.pull_request")
        situation = Situation("ended", title, causes=("pull_request",))
        situation.detail = run.pull_request.url or ""
        return Advice(situation, f"{english(title)}: {situation.detail}", steps)
    if standing and standing.state == "outdated":
        title = older_base(standing.branch, standing.commits_behind)
        situation = Situation("outdated", title, name=standing.branch or "")
        return advise(situation)._replace(steps=steps)
    return Advice(None, "", steps)


def older_base(branch: str | None, commits_behind: int | None) -> Message:
    if commits_behind:
        return say("situation.outdated.by", branch=branch or "HEAD", n=commits_behind)
    return say("situation.outdated", branch=branch or "HEAD")


def _failure(run: Run) -> Situation:
    failed = [task for task in run.proofs() if task.outcome == "failed"]
    if (verdict := status.verdict(run)) and run.status == "judged":
        cause, title = "verdict", say("ended.verdict", verdict=verdict.outcome)
        if verdict.outcome == "passed":
            title = say("ended.unproved")
    elif run.is_candidate:
        cause, title = "dropped", say("ended.dropped_out")
    elif run.workflow:
        cause, title = "stage", _failed_stage(run, failed)
    elif failed:
        cause, title = "checks", say("ended.checks", n=len(failed))
    else:
        cause, title = "rejected", say("ended.at_gate")
    detail = f"{english(title)}." if cause == "stage" else ""
    return Situation("ended", title, causes=(cause,), detail=detail, quotes_detail=False)


def _failed_stage(run: Run, failed_proofs: list[Task]) -> Message:
    """It names a person's decision, or else a check or judge of this round, or the last task."""
    last = run.last_completed()
    if not last:
        return say("ended.failed")
    if not last.is_decision:
        last = next((task for task in failed_proofs if task.round == run.round), last)
    if last.is_decision and last.outcome == "rejected":
        return say("ended.rejected", gate=last.id)
    return say("ended.stage", task=last.id, outcome=last.outcome)


def _choices(run: Run) -> Sequence[Action]:
    from kanban.views import candidates  # slow to import, and few runs have any

    return candidates.choices(run)
