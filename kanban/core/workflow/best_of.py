"""`--best-of`: stages in front of the built-in ones, and the workflow of each candidate's run.

candidates -> cross-test -> compare, until one is left -> pick -> check -> judge
"""

from collections.abc import Iterator

from kanban.core.errors import Refused
from kanban.core.model.proof import Trial
from kanban.core.model.run import Run
from kanban.core.model.task import Task, TaskSpec
from kanban.core.text import headline
from kanban.core.workflow import candidates
from kanban.core.workflow.builtin import BuiltinFlow, against_another_round
from kanban.core.workflow.protocol import END, FAILED, Step, Visit


class BestOfFlow(BuiltinFlow):
    def first_stage(self) -> str:
        return "candidates"

    def visit(self, stage: str, causes: list[Task]) -> Visit:
        run = self.run
        if stage == "pick":  # a later choice is proved in a round of its own
            number = run.round + bool(candidates.chosen(run))
            return Visit(stage, number, [_pick(run, causes[0])])
        if make := _MAKERS.get(stage):
            return Visit(stage, run.round, list(make(run)))
        return super().visit(stage, causes)

    def outcome(self) -> Step:
        stage, left = self.run.stage, candidates.unbeaten(self.run)
        if stage == "pick":
            return Step("done", "check", [])
        if stage not in _MAKERS:
            return super().outcome()
        if not left:
            return Step("failed", FAILED, [])
        if not left[1:]:
            return Step("done", "pick", left)
        return Step("done", "cross-test" if stage == "candidates" else "compare", [])

    def can_update(self) -> bool:
        return bool(candidates.chosen(self.run))

    def phase(self) -> str:
        return "judge" if self.run.stage == "compare" else super().phase()

    def require_plan(self) -> None:
        raise Refused("no_plan.candidates", run=self.run.run_id)

    def stage_to_revise(self, asked: str | None) -> str:
        """If no candidate survived, there is nothing to revise, so new ones are made."""
        stage = super().stage_to_revise(asked)
        return stage if candidates.chosen(self.run) else "candidates"


class CandidateFlow(BuiltinFlow):
    """A candidate has no judge or gates. The parent judges the winner and rules on its breaches."""

    def outcome(self) -> Step:
        step = super().outcome()
        if step.target == "judge":
            return Step("done", END, [])
        if against_another_round(self.run, step):
            return step._replace(target="check" if step.target == "follow-up" else END)
        return step

    def before(self, step: Step) -> Visit | None:
        return None


def _candidates(run: Run) -> Iterator[TaskSpec]:
    first = len(candidates.of(run)) + 1
    for n in range(first, first + run.best_of):
        yield TaskSpec(f"candidate-{n}", "child", f"Candidate {n}", "candidates", is_candidate=True)


def _cross_tests(run: Run) -> Iterator[TaskSpec]:
    mixes = (mix for task in candidates.contenders(run) for mix in candidates.work(task).mixes)
    for mix in {mix.commit: mix for mix in mixes}.values():
        for command in candidates.work(run.tasks[mix.tests_of]).checks:
            yield TaskSpec(
                id="cross-test",
                kind="trial",
                name=headline(command),
                stage="cross-test",
                depends_on=(mix.tests_of, mix.code_of),
                commands=(command,),
                trial=Trial("cross", mix.commit),
            )


def _comparisons(run: Run) -> Iterator[TaskSpec]:
    for a, b in candidates.next_pairs(run):
        name = "Compare two candidates"
        yield TaskSpec("compare", "compare", name, "compare", role="judge", depends_on=(a.id, b.id))


def _pick(run: Run, winner: Task) -> TaskSpec:
    return TaskSpec(
        id="pick",
        kind="work",
        name=run.label,  # the subject of its commit
        stage="pick",
        depends_on=(winner.id,),
        sandbox="workspace-write",
        picks=winner.id,
    )


_MAKERS = {"candidates": _candidates, "cross-test": _cross_tests, "compare": _comparisons}
