"""Translatable titles for the tasks that the engine adds. A user's own names are kept."""

from kanban.core.messages import Message, say
from kanban.core.model.run import Run
from kanban.core.model.task import Task, TaskSpec
from kanban.core.proof import rulings
from kanban.core.workflow import pull_request


def of(run: Run, task: Task) -> Message | None:
    if pull_request.is_gate(task):
        return say("task.pull_request")
    if task.kind == "gate" and not run.declared_gate(task):
        if rulings.CAUSE in task.causes:
            return say("task.rulings")
        if task.causes:
            return say("task.dispatch" if "dispatch" in task.causes else "task.escalation")
        return say("task.approval" if task.routes else "task.revise")
    if task.picks:
        return say("task.pick", candidate=task.picks)
    if task.kind == "compare":
        return say("task.compare", a=task.depends_on[0], b=task.depends_on[1])
    if task.trial or run.workflow or task.kind == "permit":
        return of_trial(task)
    if task.stage == "fix":
        causes = [run.tasks[each] for each in task.depends_on]
        if any(not r.accepted for each in causes if each.result for r in each.result.rulings):
            return say("task.fix_refused")
        if any(map(pull_request.has_failed, causes)):
            return say("task.fix_pull_request")
        after_checks = any(each.kind == "check" for each in causes)
        return say("task.fix_checks" if after_checks else "task.fix_findings")
    code = {"plan": "task.plan", "judge": "task.judge", "revise": "task.revise"}.get(task.stage)
    return say(code) if code else None


def of_trial(task: TaskSpec) -> Message | None:
    if task.is_cross_test:
        return say("task.trial.cross", tests=task.depends_on[0], code=task.depends_on[1])
    return say(f"task.trial.{task.trial.code}") if task.trial else None
