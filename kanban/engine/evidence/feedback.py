"""What the user has added to the job since it was submitted."""

from kanban.core.model.run import Run
from kanban.core.model.task import Task
from kanban.core.workflow import candidates
from kanban.core.workflow.transitions import flow_of


def user_feedback(run: Run, besides: Task | None = None) -> list[str]:
    """What the user has added to the job, oldest first, less what `besides` is told directly."""
    flow, said = flow_of(run), []
    for gate in run.of_kind("gate"):
        is_told_directly = besides and gate.id in besides.depends_on
        is_about_an_old_plan = flow.is_plan_approval(gate) and gate.outcome != "approved"
        if gate.is_decision and gate.result and not (is_told_directly or is_about_an_old_plan):
            said.append((gate.completed_at or gate.added_at, gate.result.summary))
    revisions = [t for t in run.of_stage("revise") if t.kind == "work" and not t.is_follow_up]
    said += [(task.added_at, task.note) for task in (*revisions, *candidates.of(run))]
    pick = candidates.chosen(run)
    relevant = (besides and besides.id, pick and pick.picks)
    for message in run.messages:
        addressee = run.tasks.get(message.task_id or "")
        if addressee and addressee.is_candidate and addressee.id not in relevant:
            continue
        if not (besides and addressee) or addressee is besides or besides.note == message.text:
            said.append((message.at, message.text))
        elif besides.kind == "judge" or addressee.result:
            said.append((message.at, f"For {message.task_id}: {message.text}"))
    # Words that were said again keep their later place, as they overrule what came between.
    newest_first = dict.fromkeys(text for _, text in sorted(said, reverse=True))
    return [text for text in reversed(newest_first) if text and text != (besides and besides.note)]
