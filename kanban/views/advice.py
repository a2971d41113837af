"""Why a run is where it is, and the commands that move it on."""

import re
from datetime import datetime
from typing import Literal, NamedTuple

from kanban.core import status
from kanban.core.model.run import STOPPED, Blockage, Record, Run, Task
from kanban.core.scheduling import readiness
from kanban.core.text import count, listing
from kanban.core.workflow.protocol import DONE, END, FAILED

SituationKind = Literal[
    "damaged",
    "stalled",
    "archived",
    "stopping",
    "stopped",
    "unstarted",
    "held",
    "approval",
    "escalation",
    "gate",
    "permission",
    "external",
    "unclaimed",
    "claimed",
    "children",
    "backoff",
    "paused",
    "parked",
    "budget",
    "queued",
    "blocked",
    "failed",
    "ended",
]


class Situation(Record, omit_defaults=True):
    """The reason as data, for an interface that words it in another language."""

    kind: SituationKind
    causes: tuple[str, ...] = ()
    task_id: str | None = None
    detail: str = ""  # in the words of an agent or a provider
    name: str = ""  # of a lane, pool or key
    until: datetime | None = None
    routes: dict[str, str] = {}  # a gate's
    commit: str | None = None  # that a gate is about
    reporter: str | None = None  # the last task to report before a gate
    report: str = ""  # the start of what it said
    outcomes: tuple[str, ...] = ()  # that a stuck task can be marked completed with
    others: list["Situation"] = []  # the rest of the tasks that are stuck


class Suggestion(NamedTuple):
    command: str  # after `kanban`, with `RUN` for the run's id
    purpose: str


class Advice(NamedTuple):
    situation: Situation | None
    reason: str
    steps: tuple[Suggestion, ...]


class Wait(NamedTuple):
    cause: str
    reason: str


MOST_SITUATIONS = 10

WATCH = Suggestion("status RUN --watch", "follow it")

RESUME = Suggestion("resume RUN", "carry on")
DIFF = Suggestion("diff RUN", "read the changes")
REVISE = Suggestion('revise RUN "..."', "ask for changes in your own words")
REDO = Suggestion('plan RUN --redo "..."', "plan again, with your feedback")
SHOW_PLAN = Suggestion("plan RUN", "read the plan")
START = Suggestion("auto RUN", "start it")

_PLAIN: dict[SituationKind, tuple[str, tuple[Suggestion, ...]]] = {
    "stalled": ("Nothing is driving this run.", (RESUME,)),
    "archived": ("It is archived.", (Suggestion("archive RUN --undo", "bring it back"),)),
    "stopped": ("It was stopped. Its work is kept.", (RESUME,)),
    "stopping": ("It is stopping.", (WATCH,)),
    "unstarted": ("It was created without being started.", (START,)),
    "held": ("It is planned, and held until you start it.", (SHOW_PLAN, START, REDO)),
}
_FAULTS = {
    "rate": "The provider limits the rate of requests on the lane {}",
    "usage": "The usage limit of the lane {} is reached",
    "outage": "The provider of the lane {} is down or overloaded",
    "network": "The provider of the lane {} cannot be reached",
    "login": "The lane {} is not logged in, or its key was refused",
    "billing": "The account of the lane {} is out of quota",
    "manual": "The lane {} is parked by hand",
}
_BUDGETS = {
    "max_tokens": ("Its budget of tokens is spent.", "--max-tokens N"),
    "max_cost": ("Its budget of money is spent.", "--max-cost DOLLARS"),
    "deadline": ("Its deadline has passed.", "--deadline TIME"),
}
_WAITS = {
    "paused": "you to resume the run",
    "paused_all": "you to resume everything",
    "budget": "you to raise {}",
    "key": "another run to finish with the key {}",
    "pool": "a free slot of the {}",
    "parked": "the parked lane {}",
    "probe": "a first attempt to get through on the lane {}",
    "backoff": "the pause before {} is tried again",
}
_SITUATIONS: dict[str, SituationKind] = {
    "paused": "paused",
    "paused_all": "paused",
    "budget": "budget",
    "parked": "parked",
    "backoff": "backoff",
}
_SITUATIONS |= dict.fromkeys(("key", "pool", "probe"), "queued")
_GATE_TARGETS = {
    "work": "start the workers",
    "fix": "allow one more round of fixes",
    "follow-up": "do the follow-ups",
    "check": "go on to the checks and the judge",
    END: "end the run here",
}
_ENDS = {DONE: "complete the run", FAILED: "end the run as failed"}
_ANSWER = '--reason "..."'
# The pattern in a stuck task's attempts: its usual cure, and the flags for its retry.
_CURES = {
    "question": ("It needs your answer.", _ANSWER),
    "conflicts": ("Its edits keep conflicting: say which side should win.", _ANSWER),
    "unlanded": ("Its work is kept: mend that, and mark-completed lands it.", ""),
    "setup": ("The set-up command has to work before any agent starts.", "--setup CMD"),
    "killed": ("It keeps being killed: look for a lack of memory, or for what ends it.", ""),
    "slow": ("It always times out: give it longer, or split it up.", "--timeout DURATION"),
    "idle": ("It always falls silent: see what it waits for.", "--idle-timeout DURATION"),
    "invalid": (
        "It never gave a valid answer: check the model, and that the agent is current.",
        "",
    ),
    "unmet": ("It says it is done but never meets its contract: tell it what is missing.", _ANSWER),
    "crash": ("It crashed the same way twice: try kanban doctor.", ""),
}


def for_run(run: Run, stalled: bool) -> Advice:
    if kind := _plain_situation(run, stalled):
        (text, steps), trouble = _PLAIN[kind], ""
        for task in run.current_tasks() if kind == "stopped" else ():
            if task.status == "stopped" and task.endings and task.endings[-1].reason != STOPPED:
                trouble = f"{task.id}: {task.endings[-1].reason}."
                text = f"{STOPPED}. {trouble}"
        return Advice(Situation(kind, detail=trouble), text, steps)
    if asked := run.requests_for_person():
        return _asked(asked)
    if run.asks_permission():
        return _child(next(task for task in run.current_tasks() if task.child_asks))
    if gate := run.open_gate():
        return _at_own_gate(run, gate) if run.workflow else _at_gate(gate)
    if run.stage is None:
        return _ended(run)
    stuck = run.stuck()
    if run.blockage and (run.blockage.for_person or not stuck):
        return _blocked(run.blockage)
    if stuck:
        return _stuck(run, stuck)
    if run.paused:
        return _blocked(Blockage("paused"))
    return _elsewhere(run) or Advice(None, "", (WATCH,))


def for_lost_environment(missing: list[str]) -> Advice:
    names = listing(missing)
    reason = "It needs the environment that it was submitted with, which is not stored"
    reason += f": nothing that is running has the same {names}." if names else "."
    resume = Suggestion("resume RUN", "in the project's shell, to give it that shell's variables")
    return Advice(Situation("stalled", ("environment",), detail=names), reason, (resume,))


def for_tasks(run: Run) -> dict[str, Wait]:
    """Why each task that is neither running nor completed is so."""
    ready = {task.id for task in readiness.ready(run)}
    current = set(run.current)
    waits = {}
    for task in run.tasks.values():
        if task.is_stuck or task.status == "stopped":
            waits[task.id] = Wait(task.endings[-1].kind, task.endings[-1].reason)
        elif task.status == "pending":
            waits[task.id] = _why_pending(run, task, task.id in current, task.id in ready)
    return waits


def _plain_situation(run: Run, stalled: bool) -> SituationKind | None:
    if stalled:
        return "stalled"
    if run.archived:
        return "archived"
    if run.stopped:
        return "stopped" if run.status == "stopped" else "stopping"
    if run.hold == "plan":
        return "unstarted"
    return "held" if run.status == "planned" else None


def _why_pending(run: Run, task: Task, is_current: bool, is_ready: bool) -> Wait:
    if task.kind == "permit":
        return Wait("you", "waits for you")
    if task.kind == "gate":
        if task is run.external_gate():
            return Wait("external", task.poll.detail if task.poll else "waits for its adapter")
        return Wait("you", "waits for you")
    if run.stopped or run.stage is None:
        return Wait("unstarted", "not running" if task.attempts else "not started")
    if is_ready and not run.blockage and readiness.is_for_pulling(run, task):
        return Wait("unclaimed", f"waits for a pull worker in the role {task.role}")
    if is_ready:
        cause = _SITUATIONS[run.blockage.kind] if run.blockage else "queued"
        return Wait(cause, f"waits for {waiting_for(run.blockage)}")
    if run.hold or not is_current:
        return Wait("start", "waits for you to start it")
    if unmet := [each for each in task.depends_on if run.tasks[each].status != "completed"]:
        return Wait("tasks", f"waits for {listing(unmet, 3)}")
    return Wait("batch", "waits for the batch before it")


def _asked(requests: list[Task]) -> Advice:
    def situation(request: Task) -> Situation:
        asker, doubt = request.depends_on[0], request.deferred or ""
        return Situation("permission", (), request.id, request.note, asker, report=doubt)

    first, found = requests[0], situation(requests[0])
    found.others = list(map(situation, requests[1:MOST_SITUATIONS]))
    doubt = f"\nIts decider left it to you: {first.deferred}" if first.deferred else ""
    steps = (
        Suggestion(f"approve RUN {first.id}", "allow it, this once"),
        Suggestion(f'reject RUN {first.id} --note "..."', "refuse it, and say what to do instead"),
    )
    return Advice(found, f"{first.depends_on[0]} asks to use {first.note}{doubt}", steps)


def _at_gate(gate: Task) -> Advice:
    approve = Suggestion("approve RUN", _GATE_TARGETS[gate.routes["approved"]])
    reject = Suggestion("reject RUN", _GATE_TARGETS[gate.routes["rejected"]])
    if gate.routes["approved"] == "work":
        situation = Situation("approval", task_id=gate.id, routes=gate.routes)
        return Advice(situation, gate.note, (SHOW_PLAN, approve, REDO, reject))
    situation = Situation("escalation", gate.causes, gate.id, routes=gate.routes)
    return Advice(situation, gate.note, (REVISE, approve, reject))


def _at_own_gate(run: Run, gate: Task) -> Advice:
    def step(command: str, decision: str) -> Suggestion:
        target = gate.routes[decision]
        onward = f"go on to the gate {gate.then[0]}" if gate.then and decision == "approved" else ""
        return Suggestion(command, onward or _ENDS.get(target) or f"go to the stage {target}")

    approve, reject = step("approve RUN", "approved"), step('reject RUN --note "..."', "rejected")
    asked = declared.prompt if (declared := run.declared_gate(gate)) else ""
    situation = Situation(
        "gate", gate.causes, gate.id, asked, gate.stage, routes=gate.routes, commit=run.tip
    )
    if gate is not run.external_gate():
        led_by = (run.tasks[each] for each in reversed(run.led_by))
        told = next((t for t in led_by if t.kind in ("work", "judge") and t.result), None)
        if told and told.result:
            situation.reporter, situation.report = told.id, told.result.summary
        read = [Suggestion(f"logs RUN {told.id}", "read its whole report")] if told else []
        has_changes = run.source and run.tip != run.source.base
        return Advice(
            situation, gate.note, (approve, REVISE, reject, *[DIFF] * bool(has_changes), *read)
        )
    poll, reason = gate.poll, f"The gate {gate.stage} waits for its adapter."
    situation.kind, situation.detail, situation.causes = "external", "", ()
    if poll:
        situation.detail, situation.until, situation.causes = (
            poll.detail,
            poll.next_at,
            (poll.state,),
        )
        reason += f" {poll.detail.rstrip('.')}." * bool(poll.detail)
        reason += f" It asks again at {poll.next_at.astimezone():%H:%M:%S}."
    by_hand = Suggestion("approve RUN", f"overrule it, and {approve.purpose}")
    return Advice(situation, reason, (Suggestion("resume RUN", "ask now"), by_hand, reject))


def _elsewhere(run: Run) -> Advice | None:
    """For work that others do: pull workers and child runs."""
    for task in readiness.ready(run):
        if readiness.is_for_pulling(run, task):
            situation = Situation("unclaimed", task_id=task.id, name=task.role or "")
            claim = Suggestion(
                f"claim --role {task.role} --member NAME", "take the role's next task"
            )
            reason = f"{task.id} waits for a pull worker in the role {task.role}."
            return Advice(situation, reason, (claim, WATCH))
    for task in sorted(run.running(), key=lambda each: not each.child_waits):
        if lease := task.attempts[-1].lease:
            situation = Situation("claimed", task_id=task.id, name=lease.member, until=lease.until)
            until = f"{lease.until.astimezone():%Y-%m-%d %H:%M:%S}"
            return Advice(situation, f"{lease.member} has {task.id} until {until}.", (WATCH,))
        if task.attempts[-1].child:
            return _child(task)
    return None


def _child(task: Task) -> Advice:
    child, causes = task.attempts[-1].child or "", ("waits",) if task.child_waits else ()
    doing = "needs you" if task.child_waits else "is under way"
    steps = Suggestion(f"status {child}", "see the child"), WATCH
    situation = Situation("children", causes, task.id, name=child)
    return Advice(situation, f"The child run of {task.id} {doing}.", steps)


def waiting_for(blockage: Blockage | None) -> str:
    if not blockage:
        return "a free slot in its run"
    is_global = (blockage.kind, blockage.name) == ("pool", "global")
    return _WAITS[blockage.kind].format("global limit" if is_global else blockage.name)


def _blocked(blockage: Blockage) -> Advice:
    kind, name, until = blockage.kind, blockage.name, blockage.until
    causes = (blockage.fault or (name if kind == "budget" else kind),)
    detail = blockage.detail if kind == "parked" else ""
    situation = Situation(_SITUATIONS[kind], causes, detail=detail, until=until, name=name)
    if kind == "paused":
        return Advice(situation, "It is paused.", (RESUME,))
    if kind == "paused_all":
        return Advice(situation, "Everything is paused.", (Suggestion("resume --all", "carry on"),))
    if kind == "budget":
        reason, flag = _BUDGETS[name]
        return Advice(
            situation, reason, (Suggestion(f"resume RUN {flag}", "raise it, and carry on"),)
        )
    if kind == "backoff" and until:
        reason = f"{name} is tried again at {until.astimezone():%Y-%m-%d %H:%M:%S}."
        return Advice(situation, reason, (WATCH, Suggestion("resume RUN", "try it now")))
    if kind != "parked":
        return Advice(
            situation,
            f"It waits for {waiting_for(blockage)}.",
            (WATCH, Suggestion("queue", "see what is ahead")),
        )
    cause = _FAULTS[blockage.fault].format(name) + (f": {detail.rstrip('.')}." if detail else ".")
    retry = (
        Suggestion(f"lanes unpark {name}", "use it again")
        if blockage.fault == "manual"
        else Suggestion("resume RUN", "try it now")
    )
    if until is None:
        return Advice(situation, cause, (retry,))
    return Advice(
        situation,
        f"{cause} The run tries again at {until.astimezone():%Y-%m-%d %H:%M %Z}.",
        (WATCH, retry),
    )


def _stuck(run: Run, stuck: list[Task]) -> Advice:
    task, ending = stuck[0], stuck[0].endings[-1]
    pattern = _pattern(task)
    cure, flags = _CURES[pattern] if pattern else ("", "")
    steps = [
        Suggestion(f"logs RUN {task.id}", "see what happened"),
        Suggestion(f"retry RUN {flags}".strip(), "try again"),
    ]
    if task.kind == "work":
        choice = " --outcome WORD" if run.choices_of(task)[1:] else ""
        steps.append(
            Suggestion(f"mark-completed RUN {task.id}{choice}", "accept its last attempt as it is")
        )
    elif task.kind == "plan":
        steps.append(REDO)
    is_blocked = ending.kind == "blocked"
    said = ending.reason if ending.reason.endswith((".", "?", "!")) else f"{ending.reason}."
    others = f" Also failed: {listing([each.id for each in stuck[1:]])}." if stuck[1:] else ""
    reason = f"{task.id} {'is blocked' if is_blocked else 'failed'}: {said} {cure}".strip() + others
    situation = _stuck_situation(run, task)
    situation.others = [_stuck_situation(run, each) for each in stuck[1:MOST_SITUATIONS]]
    return Advice(situation, reason, tuple(steps))


def _stuck_situation(run: Run, task: Task) -> Situation:
    ending, pattern = task.endings[-1], _pattern(task)
    kind: SituationKind = "blocked" if ending.kind == "blocked" else "failed"
    return Situation(
        kind, (pattern,) if pattern else (), task.id, ending.reason, outcomes=run.choices_of(task)
    )


def _pattern(task: Task) -> str | None:
    endings = [each for each in task.endings if each.kind not in ("provider", "stopped")]
    last, kinds = endings[-1], {ending.kind for ending in endings}
    by_last = {"blocked": "question", "lost": "killed", "unlanded": "unlanded"}
    by_last |= dict.fromkeys(("conflict", "unresolved"), "conflicts")
    if last.cause == "setup":
        return "setup"
    if last.kind in by_last or len(endings) < 2:
        return by_last.get(last.kind)
    if kinds == {"timed_out"}:
        return last.cause or "slow"
    if kinds in ({"invalid"}, {"unmet"}):
        return last.kind
    return "crash" if len({re.sub(r"\d+", "", e.reason) for e in endings[-2:]}) == 1 else None


def _ended(run: Run) -> Advice:
    def ended(cause: str, reason: str, *steps: Suggestion, detail: str = "") -> Advice:
        return Advice(Situation("ended", (cause,), detail=detail), reason, steps)

    if not (run.workflow or run.work_has_started()):
        if run.outcome == "rejected":
            return ended("rejected", "The plan was rejected.", REDO)
        return ended("empty", "The plan has no tasks.", REDO)
    has_changes = run.source is not None and run.tip != run.source.base
    unapplied = has_changes and run.applied != run.tip and not run.parent
    steps = [DIFF] if has_changes else []
    onward = Suggestion(f"status {run.parent.run_id}", "see its parent") if run.parent else REVISE
    if status.succeeded(run):
        steps += [Suggestion("apply RUN", "write them into your working tree")] if unapplied else []
        if error := run.apply_error:
            return ended("unapplied", f"It was not applied. {error}", *steps, REVISE, detail=error)
        return Advice(None, "", (*steps, onward))
    steps.append(onward)
    if unapplied:
        steps.append(Suggestion("apply RUN --force", "take them as they are"))
    if (verdict := status.verdict(run)) and run.status == "judged":
        return ended("verdict", f"The judge's verdict is {verdict.outcome}.", *steps)
    if run.workflow:
        last = next((task for task in reversed(run.tasks.values()) if task.result), None)
        bad = next(
            (task for task in run.proofs() if task.outcome == "failed" and task.round == run.round),
            None,
        )
        last = bad if bad and last and not last.is_decision else last
        said = f"It has failed: {last.id} came to `{last.outcome}`." if last else "It has failed."
        return ended("stage", said, *steps, detail=said)
    if failed := [task for task in run.proofs() if task.outcome == "failed"]:
        return ended("checks", f"{count(len(failed), 'check')} failed.", *steps)
    return ended("rejected", "You ended it at a gate.", *steps)
