"""What the checks of a run's current code prove together, and how each breach was ruled on."""

from collections.abc import Iterable
from typing import Literal

from msgspec.structs import asdict

from kanban.core.model.proof import MOST_NAMES, Breach, BreachKind, Proof, Ruling, Sample
from kanban.core.model.record import Record
from kanban.core.model.run import Run
from kanban.core.model.task import Task
from kanban.core.proof import rulings
from kanban.core.workflow.escalation import TEST


class Failure(Record):
    name: str  # of a test
    message: str


class Decided(Record):
    ruling: Literal["accepted", "refused"]
    reason: str
    task_id: str | None = None  # of the judge or the gate
    by: str | None = None  # the person; None for a judge
    # It needs no ruling here if it came with an update, or was accepted in a run of this stack.
    origin: Literal["this_run", "newer_base", "own_run"] = "this_run"


class RuledBreach(Record):
    name: str
    kind: BreachKind
    count: int = 1
    file: str = ""
    message: str = ""
    failed_before: bool = False
    decided: Decided | None = None

    @property
    def is_accepted(self) -> bool:
        return bool(self.decided and self.decided.ruling == "accepted")


class RunProof(Record, kw_only=True):
    """The counts are those of `Proof`. A check that failed gives only `failed` and `flaky`."""

    passed: int
    kept: int
    moved: int
    unshown: int
    failed: Sample
    shown: Sample
    fixed: Sample
    flaky: Sample
    breaches: list[RuledBreach]
    unaccepted: int  # the tests of those breaches that no one has accepted
    refused_earlier: list[RuledBreach]  # the last few that sent the work back
    coarse: list[str]  # the checks that gave no results for single tests
    by_name: bool  # some check gave them. If none did, `shown` names checks
    has_baseline: bool
    lacks_evidence: bool  # code changed, and no test shows it


def checks(run: Run) -> list[tuple[Task, Proof]]:
    """The checks of the current code, with their proofs."""
    current = (task for task in run.proofs() if run.is_about_tip(task))
    return [(task, task.result.proof) for task in current if task.result and task.result.proof]


def of(run: Run) -> RunProof | None:
    """None until a `verify` command has run on the current code."""
    if not (found := checks(run)):
        return None
    passed = [proof for task, proof in found if task.outcome == "passed"]
    by_name = any(proof.by_name for _, proof in found)
    # Beside a suite, a check that fails only with the new tests would be a linter.
    shown = _joined(each.shown for each in passed if each.by_name == by_name)
    fixed = _joined(each.fixed for each in passed)
    changes_code = len(passed) == len(found) and any(each.changes_code for each in passed)
    standing = rulings.standing(run)
    breaches = [_ruled(run, b, standing.get((b.name, b.kind))) for b in rulings.breaches(run)]
    return RunProof(
        passed=sum(each.passed for each in passed),
        kept=sum(each.kept for each in passed),
        moved=sum(each.moved for each in passed),
        unshown=sum(each.unshown for each in passed),
        failed=_joined(
            Sample(proof.failed, tuple(each.name for each in failures(task)))
            for task, proof in found
        ),
        shown=shown,
        fixed=fixed,
        flaky=_joined(proof.flaky for _, proof in found),
        breaches=breaches,
        unaccepted=sum(each.count for each in breaches if not each.is_accepted),
        refused_earlier=_refused_earlier(run, [task.id for _, task in standing.values()]),
        coarse=[task.name for task, proof in found if not proof.by_name],
        by_name=by_name,
        has_baseline=all(proof.has_baseline for _, proof in found),
        lacks_evidence=changes_code and not (shown.count or fixed.count),
    )


def failures(check: Task) -> list[Failure]:
    """The first few of the tests that made it fail."""
    findings = check.result.findings if check.result else ()
    return [Failure(each.file, each.issue) for each in findings if each.severity == TEST]


def old_failures(proof: Proof) -> int:
    return sum(each.count for each in proof.breaches if each.kind == "still_failing")


def is_excused(check: Task) -> bool:
    """Whether it passed only because its failures are old or flaky."""
    proof = check.result.proof if check.result and check.outcome == "passed" else None
    return bool(proof and (proof.flaky.count or old_failures(proof)))


def _ruled(run: Run, breach: Breach, made: tuple[Ruling, Task] | None) -> RuledBreach:
    if not made and rulings.came_with_update(run, breach):
        return RuledBreach(**asdict(breach), decided=Decided("accepted", "", origin="newer_base"))
    for ruling in run.stack.rulings if run.stack else ():
        if (ruling.name, ruling.kind) == (breach.name, breach.kind):
            return RuledBreach(
                **asdict(breach), decided=Decided("accepted", ruling.reason, origin="own_run")
            )
    return RuledBreach(**asdict(breach), decided=_decided(*made) if made else None)


def _decided(ruling: Ruling, task: Task) -> Decided:
    by = task.result.by if task.result else None
    return Decided("accepted" if ruling.accepted else "refused", ruling.reason, task.id, by)


def _refused_earlier(run: Run, standing_ids: list[str]) -> list[RuledBreach]:
    found = {
        ruling.name: RuledBreach(ruling.name, ruling.kind, decided=_decided(ruling, task))
        for task in run.tasks.values()
        if task.result and task.id not in standing_ids
        for ruling in task.result.rulings
        if not ruling.accepted
    }
    return list(found.values())[-MOST_NAMES:]


def _joined(samples: Iterable[Sample]) -> Sample:
    parts = list(samples)
    names = [name for each in parts for name in each.names]
    return Sample(sum(each.count for each in parts), tuple(names[:MOST_NAMES]))
