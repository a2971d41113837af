"""The candidates of a `--best-of` run, side by side."""

from typing import Literal

from kanban.core import choosing
from kanban.core.messages import Message, quoted, say
from kanban.core.model.attempt import Usage
from kanban.core.model.record import Record
from kanban.core.model.run import Run
from kanban.core.model.task import Task
from kanban.core.workflow import candidates
from kanban.engine.evidence.run_proof import Failure
from kanban.locales import english
from kanban.views.actions import Action, offer

Standing = Literal[
    "pending", "running", "stopped", "failed", "skipped", "dropped", "survived", "lost", "chosen"
]


class CrossTestView(Record):
    """Another candidate's tests, on this one's code."""

    tests_of: str
    outcome: candidates.CrossOutcome
    failed: int
    failures: list[Failure]  # the first few


class CandidateView(Record, kw_only=True):
    task_id: str
    run_id: str | None  # of its own run
    standing: Standing
    reason: str  # why it dropped out, lost or was chosen
    wording: Message | None  # of `reason`
    tokens: int
    cost: float | None
    actions: list[Action]
    # The rest is known once it has ended, if it changed anything.
    commit: str | None = None
    lanes: tuple[str, ...] = ()
    files: int = 0
    added: int = 0
    removed: int = 0
    new_tests: int = 0
    breaches: int = 0
    same_as: str | None = None  # a candidate with identical files, which stood for both
    cross_tests: list[CrossTestView] = []


def of(run: Run) -> list[CandidateView]:
    return [_view(run, task) for task in candidates.of(run)]


def choices(run: Run) -> list[Action]:
    return [_choose(task) for task in candidates.of(run) if not choosing.why_not(run, task)]


def _choose(task: Task) -> Action:
    return offer("choose", f"choose RUN {task.id}", "action.choose", task.id)


def _view(run: Run, task: Task) -> CandidateView:
    usage = sum((ending.usage for ending in task.endings), Usage())
    standing, wording = _standing(run, task)
    view = CandidateView(
        task_id=task.id,
        run_id=task.attempts[-1].child if task.attempts else None,
        standing=standing,
        reason=english(wording),
        wording=wording,
        tokens=usage.tokens,
        cost=usage.cost,
        actions=[] if choosing.why_not(run, task) else [_choose(task)],
    )
    if candidates.has_work(task):
        work = candidates.work(task)
        view.commit, view.lanes, view.same_as = work.commit, work.lanes, work.same_as
        view.files, view.added, view.removed = work.files, work.added, work.removed
        view.new_tests, view.breaches = work.new_tests, work.breaches
        view.actions.append(offer("show_diff", f"diff RUN {task.id}", "action.show_diff", task.id))
        view.actions.append(offer("try", f"try RUN --task {task.id}", "action.try", task.id))
    contenders = candidates.contenders(run)
    for other in contenders if task in contenders else ():
        if found := candidates.cross_test(run, other, task):
            failures = [Failure(each.file, each.issue) for each in found.failures]
            view.cross_tests.append(CrossTestView(other.id, found.outcome, found.failed, failures))
    return view


def _standing(run: Run, task: Task) -> tuple[Standing, Message | None]:
    pick, left = candidates.chosen(run), candidates.unbeaten(run)
    is_judges_choice = [each.id for each in left] == [task.id]
    if pick and pick.picks == task.id:
        if not is_judges_choice:
            return "chosen", say("candidate.yours")
        return "chosen", say("candidate.won" if run.of_kind("compare") else "candidate.only")
    if task.status != "completed":
        return "failed" if task.status == "unknown" else task.status, None
    assert task.result
    if task.outcome == candidates.DROPPED:
        return "dropped", quoted(task.result.summary)
    if same := candidates.work(task).same_as:
        return "lost" if pick else "survived", say("candidate.same", other=same)
    for each in run.of_kind("compare"):
        if each.result and candidates.loser(each) == task.id:
            side, said = each.depends_on.index(task.id), each.result.summary
            winner = each.depends_on[1 - side]
            return "lost", say("candidate.lost", side="AB"[side], winner=winner, said=said)
    return ("lost", say("candidate.replaced")) if pick else ("survived", None)
