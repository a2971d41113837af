"""Where the candidates of a `--best-of` run stand: who is left, and what the cross-tests say."""

from itertools import takewhile
from typing import Literal, NamedTuple

from kanban.core.model.run import Run
from kanban.core.model.task import Candidate, Finding, Task

FEWEST, MOST = 2, 8
SURVIVED, DROPPED = "survived", "dropped"  # a candidate's outcomes

CrossOutcome = Literal["passed", "failed", "unknown"]


class CrossTest(NamedTuple):
    """What one candidate's tests did on another's code."""

    outcome: CrossOutcome
    failed: int = 0
    failures: tuple[Finding, ...] = ()  # the first few


def of(run: Run) -> list[Task]:
    return [task for task in run.of_kind("child") if task.is_candidate]


def work(task: Task) -> Candidate:
    assert task.result and task.result.candidate
    return task.result.candidate


def has_work(task: Task) -> bool:
    return bool(task.result and task.result.candidate)


def contenders(run: Run) -> list[Task]:
    """The survivors. Those with identical files count once."""
    return [task for task in of(run) if task.outcome == SURVIVED and not work(task).same_as]


def loser(comparison: Task) -> str | None:
    """A comparison depends on its two candidates, as A and B."""
    if comparison.outcome not in ("a", "b"):
        return None
    return comparison.depends_on[comparison.outcome == "a"]


def unbeaten(run: Run) -> list[Task]:
    beaten = {loser(each) for each in run.of_kind("compare")}
    return [task for task in contenders(run) if task.id not in beaten]


def next_pairs(run: Run) -> list[tuple[Task, Task]]:
    """One level of the knock-out. With an odd number, one that has been compared most sits out.

    The draw goes by a hash, so that no number, lane or finishing order favours a candidate.
    """
    from hashlib import sha256  # it loads OpenSSL, which listing runs does not need

    compared = [name for each in run.of_kind("compare") for name in each.depends_on]

    def lot(task: Task) -> bytes:
        return sha256(f"{run.run_id} {len(compared)} {work(task).commit}".encode()).digest()

    left = sorted(unbeaten(run), key=lambda task: (compared.count(task.id), lot(task)))
    pairs = zip(left[::2], left[1::2], strict=False)
    return [(one, other) if lot(one) < lot(other) else (other, one) for one, other in pairs]


def chosen(run: Run) -> Task | None:
    """The task that took, or is taking, a candidate's work onto the run's branch."""
    return next((task for task in reversed(run.of_stage("pick")) if task.picks), None)


def set_aside(run: Run) -> set[str]:
    """The tasks from before the latest pick. Their work is no longer on the run's branch."""
    pick = chosen(run)
    return set(takewhile(pick.id.__ne__, run.tasks)) if pick else set()


def cross_test(run: Run, tests_of: Task, code_of: Task) -> CrossTest | None:
    """None if `tests_of` has no tests of its own, or they have yet to run there."""
    if not work(tests_of).checks or tests_of is code_of:
        return None
    mixes = (*work(tests_of).mixes, *work(code_of).mixes)
    pair = tests_of.id, code_of.id
    commit = next((mix.commit for mix in mixes if (mix.tests_of, mix.code_of) == pair), None)
    if not commit:  # they have the same tests or the same code, so its checks already cover this
        return CrossTest("passed")
    trials = [t for t in run.of_kind("trial") if t.is_cross_test and t.own_start == commit]
    if not (results := [task.result for task in trials if task.result]) or trials[len(results) :]:
        return None
    if failed := sum(result.proof.failed for result in results if result.proof):
        return CrossTest("failed", failed, tuple(f for each in results for f in each.findings))
    return CrossTest("passed" if all(each.proof for each in results) else "unknown")
