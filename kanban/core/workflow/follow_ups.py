"""Follow-ups in a user's workflow. They are done after the visit in which they were proposed."""

from kanban.core.model.run import Run
from kanban.core.model.task import Task, TaskSpec
from kanban.core.text import headline
from kanban.core.workflow import escalation
from kanban.core.workflow.protocol import FAILED, Step


def before(run: Run, step: Step) -> list[TaskSpec]:
    """The follow-ups that are due, or a gate that asks about them. Both lead on as `step` does."""
    proposers = [task for task in step.causes if _has_open_proposals(run, task)]
    if not proposers or step.target == FAILED or not run.settings.max_rounds:
        return []
    last = step.causes[-1]
    approval = [last] if escalation.is_about_follow_ups(last) else []
    rounds = max(_generation(run, task) for task in proposers)
    if not approval and (reasons := escalation.against_follow_ups(run.settings, proposers, rounds)):
        gate = escalation.gate(reasons, proposers[0].stage, step.target, step.target)
        gate.then = step.gates
        return [gate]
    return [
        TaskSpec(
            id="follow-up",
            kind="work",
            name=headline(text),
            stage=proposer.stage,
            role=proposer.role,
            depends_on=tuple(dict.fromkeys(t.id for t in (proposer, *proposers, *approval))),
            lanes=proposer.lanes,
            sandbox=proposer.sandbox,
            note=text,
            routes={"done": step.target},
            then=step.gates,
        )
        for text, proposer in escalation.proposals(proposers).items()
    ]


def _has_open_proposals(run: Run, proposer: Task) -> bool:
    if not (proposer.result and proposer.result.follow_ups):
        return False
    later = (task for task in run.tasks.values() if proposer.id in task.depends_on)
    return not any(
        task.is_follow_up or (escalation.is_about_follow_ups(task) and task.outcome != "approved")
        for task in later
    )


def _generation(run: Run, task: Task) -> int:
    """How many follow-ups, each proposed by the one before, lead up to and with this task."""
    return 1 + _generation(run, run.tasks[task.depends_on[0]]) if task.is_follow_up else 0
