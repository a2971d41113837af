"""Following a pull request, in any workflow: its gate comes before a good end."""

from kanban.core.messages import say
from kanban.core.model.run import PULL_REQUEST, Run
from kanban.core.model.task import Task, TaskSpec
from kanban.core.workflow import escalation
from kanban.core.workflow.protocol import DONE, GOOD, Flow, Step, Visit

CAUSE = "pull_request"  # of its gate, and of a question about its fixes
LAST_OUTCOMES = ("merged", "closed", "rejected")  # after these it is not followed
MOST_ERRORS = 3  # polls in a row that may fail before a person is needed


def is_gate(task: Task | None) -> bool:
    return task is not None and task.stage == PULL_REQUEST.id


def has_failed(task: Task) -> bool:
    """Whether it is the gate, and found a failed check or a review to act on."""
    return is_gate(task) and task.outcome == "failed"


def gate_in_error(run: Run, times: int = 1) -> Task | None:
    """The open gate, if its last polls have failed, as when a push does."""
    gate = run.external_gate()
    if not (gate and is_gate(gate) and gate.poll) or run.stopped:
        return None
    return gate if gate.poll.errors >= times else None


def keeps_failing(run: Run) -> bool:
    return gate_in_error(run, MOST_ERRORS) is not None


def is_followed(run: Run) -> bool:
    is_open = run.pull_request is not None and run.pull_request.url is not None
    return is_open and not any(gate.outcome in LAST_OUTCOMES for gate in _gates(run))


def is_merged(run: Run) -> bool:
    """Whether all of the run's work was."""
    has_landed = run.landing is not None and run.landing.tip == run.tip
    return has_landed and any(
        gate.outcome == "merged" and run.is_about_tip(gate) for gate in _gates(run)
    )


def before_end(run: Run, flow: Flow) -> Visit | None:
    """The gate, unless the pull request has passed with the run's tip."""
    if not (run.pull_request and is_followed(run)):
        return None
    last = next(filter(is_gate, reversed(_gates(run))), None)
    if last and last.outcome in GOOD and run.is_about_tip(last):
        return None
    fix = flow.stage_to_revise(None) if run.workflow else "fix"
    gate = TaskSpec(
        id="pull-request",
        kind="gate",
        name="Follow the pull request",
        stage=PULL_REQUEST.id,
        question=say("gate.pull_request", url=run.pull_request.url),
        causes=(CAUSE,),
        routes={"failed": fix, **dict.fromkeys((*GOOD, *LAST_OUTCOMES), DONE)},
    )
    return Visit(_stage(run), run.round, [gate])


def before_fix(run: Run, step: Step) -> Visit | None:
    """A question for a person, if the fixes do not get the pull request any further."""
    if not (step.causes and has_failed(step.causes[-1])):
        return None
    *earlier, latest = filter(has_failed, _gates(run))
    reasons = escalation.against_repeating(run.settings, [latest], earlier[-1:])
    reasons += escalation.against_round(run.settings, len(earlier), "gate.spent.pull_request")
    if not reasons:
        return None
    gate = escalation.gate(reasons, _stage(run), approved=step.target, rejected=DONE)
    gate.causes, gate.depends_on = (*gate.causes, CAUSE), (latest.id,)
    return Visit(_stage(run), run.round, [gate])


def _gates(run: Run) -> list[Task]:
    """The pull request's gates, since a person last asked for it to be followed."""
    earlier = run.pull_request.earlier_gates if run.pull_request else 0
    return [gate for gate in run.of_kind("gate")[earlier:] if CAUSE in gate.causes]


def _stage(run: Run) -> str:
    """Where the run is while it waits."""
    return (run.stage or run.last_stage or "") if run.workflow else "gate"
