"""The built-in workflow: plan, work, check, judge, fix."""

from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import NamedTuple

from kanban.core.errors import BadInput, Refused
from kanban.core.messages import say
from kanban.core.model.run import Run
from kanban.core.model.source import Update
from kanban.core.model.task import Task, TaskSpec
from kanban.core.proof import rulings
from kanban.core.text import headline
from kanban.core.workflow import escalation, pull_request
from kanban.core.workflow.protocol import (
    DONE,
    END,
    FAILED,
    RESOLVING,
    Flow,
    ReportForm,
    Step,
    Visit,
)

# A stage's tasks are made from the tasks that led to it.
Maker = Callable[[Run, list[Task]], Iterator[TaskSpec]]


class BuiltinStage(NamedTuple):
    make: Maker
    on: dict[str, str]
    is_round: bool = False  # entering it starts a new round


def _planner(run: Run, causes: list[Task]) -> Iterator[TaskSpec]:
    yield TaskSpec("planner", "plan", "Plan the job", "plan", role="planner")


def _nothing(run: Run, causes: list[Task]) -> Iterator[TaskSpec]:
    """A plan's tasks are added with the plan, so that it can be read before it is approved."""
    yield from ()


def _checks(run: Run, causes: list[Task]) -> Iterator[TaskSpec]:
    for command in run.settings.verify:
        yield TaskSpec("check", "check", headline(command), "check", commands=(command,))


def _judge(run: Run, causes: list[Task]) -> Iterator[TaskSpec]:
    still_holds = any(judge.outcome == "passed" for judge in run.judges())  # after an update
    if run.judge_required and not (still_holds and not rulings.unaccepted(run)):
        yield TaskSpec("judge", "judge", "Judge the result", "judge", role="judge")


def _worker(run: Run, stage: str, name: str, causes: list[Task], note: str = "") -> TaskSpec:
    return TaskSpec(
        stage,
        "work",
        name,
        stage,
        role="worker",
        depends_on=tuple(task.id for task in causes),
        sandbox=run.team.sandbox_of("worker", run.settings),
        note=note,
    )


def _fix(run: Run, causes: list[Task]) -> Iterator[TaskSpec]:
    checks_failed = any(task.kind == "check" for task in causes)
    name = "Make the checks pass" if checks_failed else "Fix the judge's findings"
    if any(map(pull_request.has_failed, causes)):
        name = "Fix the pull request's findings"
    yield _worker(run, "fix", name, causes)


def _follow_ups(run: Run, causes: list[Task]) -> Iterator[TaskSpec]:
    gates = [task for task in causes if task.kind == "gate"]
    for text, proposer in escalation.proposals(causes).items():
        yield _worker(run, "follow-up", headline(text), [proposer, *gates], note=text)


def _revision(run: Run, causes: list[Task]) -> Iterator[TaskSpec]:
    yield _worker(run, "revise", "Revise the work", causes)


def _answer(run: Run, causes: list[Task]) -> Iterator[TaskSpec]:
    yield TaskSpec("answer", "work", "Answer the question", "answer", role="worker")


_AFTER_WORK = {"done": "check", "follow-ups": "follow-up"}
STAGES = {
    "plan": BuiltinStage(_planner, {"planned": "work", "empty": END}),
    "work": BuiltinStage(_nothing, _AFTER_WORK),
    "check": BuiltinStage(_checks, {"done": "judge", "failed": "fix"}),
    "judge": BuiltinStage(
        _judge, {"passed": END, "done": END, "partial": "fix", "failed": "fix", "blocked": "fix"}
    ),
    "fix": BuiltinStage(_fix, _AFTER_WORK, is_round=True),
    "follow-up": BuiltinStage(_follow_ups, _AFTER_WORK, is_round=True),
    "revise": BuiltinStage(_revision, _AFTER_WORK, is_round=True),
    "answer": BuiltinStage(_answer, {"done": DONE}),
    "update": BuiltinStage(_nothing, _AFTER_WORK, is_round=True),
}


class BuiltinFlow(Flow):
    def __init__(self, run: Run) -> None:
        self.run = run

    def first_stage(self) -> str:
        return "answer" if self.run.is_question else "plan"

    def visit(self, stage: str, causes: list[Task]) -> Visit:
        run, found = self.run, STAGES[stage]
        planned = tuple(task.id for task in run.of_kind("work")) if stage == "work" else ()
        return Visit(stage, run.round + found.is_round, list(found.make(run, causes)), planned)

    def unfold(self) -> list[TaskSpec]:
        return []

    def outcome(self) -> Step:
        outcome, causes = _outcome(self.run)
        target = STAGES[self.run.stage or ""].on[outcome]
        is_final = target == "fix" and not self.run.settings.max_rounds
        return Step(outcome, END if is_final else target, causes)

    def before(self, step: Step) -> Visit | None:
        if self.run.is_between_stages():
            return None
        gate = _gate_before(self.run, step)
        return Visit("gate", self.run.round, [gate]) if gate else None

    def outdated_proofs(self) -> list[Task]:
        run = self.run
        # The judge was told what the checks came to. A fixer still needs an earlier one's findings.
        return [*run.of_kind("check"), *run.judges()]

    def way_to_checks(self, failed: list[Task]) -> Visit | None:
        run, stage = self.run, self.run.stage or self.run.last_stage
        is_after_proof = stage == "gate" and (
            any(run.tasks[each].is_proof for each in run.led_by)
            or not {rulings.CAUSE, pull_request.CAUSE}.isdisjoint(run.of_kind("gate")[-1].causes)
        )
        return self.visit("check", []) if stage in ("check", "judge") or is_after_proof else None

    def can_update(self) -> bool:
        return self.run.work_has_started() and not self.run.is_question

    def after_update(self, conflict: Update | None) -> Visit:
        resolver = _worker(self.run, "update", RESOLVING, [])
        resolver.update = conflict
        return self.visit("update", [])._replace(specs=[resolver] if conflict else [])

    def phase(self) -> str:
        return self.run.stage or ""

    def has_begun(self) -> bool:
        return self.run.attempt_count > 0

    def require_plan(self) -> None:
        if self.run.is_question:
            raise Refused("no_plan.question")

    def is_plan_approval(self, gate: Task) -> bool:
        return gate.routes.get("approved") == "work"

    def stage_to_revise(self, asked: str | None) -> str:
        if not self.run.work_has_started():
            raise Refused("no_work", run=self.run.run_id)
        if asked:
            raise BadInput("bad_usage.stage")
        return "answer" if self.run.is_question else "revise"

    def revision_gate(self, stage: str) -> TaskSpec | None:
        return None

    def upstream(self, task: Task) -> list[Task]:
        """The workers that the task depends on, and those of the batch before its own."""
        run, ids = self.run, set(task.depends_on)
        for earlier, batch in pairwise(run.batches):
            if batch.id == task.batch:
                ids |= {each.id for each in run.of_kind("work") if each.batch == earlier.id}
        found = (run.tasks[task_id] for task_id in sorted(ids, key=run.index.position.__getitem__))
        return [each for each in found if each.kind == "work"]

    def report_form(self, task: Task) -> ReportForm:
        return ReportForm(follow_ups=not self.run.is_question)

    def best_outcome(self, task: Task) -> str:
        return "done" if task.kind == "work" else "passed"


def _gate_before(run: Run, step: Step) -> TaskSpec | None:
    if step.target == "work" and run.settings.plan_approval:
        question = say("gate.approval", n=len(run.of_kind("work")))
        routes = {"approved": step.target, "rejected": END}
        return TaskSpec(
            "approval", "gate", "Approve the plan", "gate", question=question, routes=routes
        )
    if step.target == END and step.outcome in ("passed", "done"):
        return rulings.gate(run, "gate", DONE, "fix" if run.settings.max_rounds else FAILED)
    wide = _wide_fixes(run)
    if not (reasons := wide + against_another_round(run, step)):
        return None
    # Follow-ups are only proposals: without them, the work can still be checked and judged.
    rejected = "check" if step.target == "follow-up" and not wide else END
    gate = escalation.gate(reasons, "gate", approved=step.target, rejected=rejected)
    gate.depends_on = tuple(task.id for task in step.causes)
    return gate


def _wide_fixes(run: Run) -> escalation.Reasons:
    if run.stage not in ("fix", "follow-up"):
        return []
    changed = {t.id: t.result.changed_files or 0 for t in run.current_tasks() if t.result}
    return [
        ("wide", say("gate.wide", task=task_id, n=files))
        for task_id, files in changed.items()
        if files >= run.settings.escalate_files
    ]


def against_another_round(run: Run, step: Step) -> escalation.Reasons:
    settings, rounds = run.settings, run.round - run.revised_at_round
    if step.target == "follow-up":
        return escalation.against_follow_ups(settings, step.causes, rounds)
    if step.target != "fix":
        return []
    reasons = []
    if step.outcome == "blocked":
        reasons.append(("undecided", say("gate.undecided")))
    if rounds:
        before = [task for task in run.tasks.values() if task.round == run.round - 1]
        reasons += escalation.against_repeating(settings, step.causes, before)
    return reasons + escalation.against_round(settings, rounds, "gate.spent.not_passed")


def _outcome(run: Run) -> tuple[str, list[Task]]:
    """What the current stage came to, and the tasks that account for it."""
    done = [(task, task.result) for task in run.current_tasks() if task.result]
    if run.stage == "plan":
        return "planned" if run.of_kind("work") else "empty", []
    if run.stage == "judge" and done:
        return done[0][1].outcome, [done[0][0]]
    if failed := [task for task, result in done if result.outcome == "failed"]:
        return "failed", failed
    proposers = [task for task, result in done if result.follow_ups]
    return ("follow-ups", proposers) if proposers and run.settings.max_rounds else ("done", [])
