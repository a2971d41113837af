"""What a run's tests prove, in the sentences that both the judge and the user are given."""

from collections.abc import Iterator

from kanban.core.messages import Message, say
from kanban.core.model.proof import Breach, Proof, Ruling, Sample
from kanban.core.model.run import Run, Task
from kanban.core.proof import rulings
from kanban.core.workflow.escalation import TEST

NAMES_SHOWN = 5


def checks(run: Run) -> list[tuple[Task, Proof]]:
    """Those of the current code."""
    current = (task for task in run.proofs() if run.is_about_tip(task))
    return [(task, task.result.proof) for task in current if task.result and task.result.proof]


def for_run(run: Run) -> list[Message]:
    """All but the breaches."""
    found = checks(run)
    return [*_failures(found), *_evidence(found), *_limits(found)]


def for_breaches(run: Run) -> list[Message]:
    standing = rulings.standing(run)
    return [
        say("list.sentences", items=[breach(each), _ruling(standing.get((each.name, each.kind)))])
        for each in rulings.breaches(run)
    ]


def breach(found: Breach) -> Message:
    return say(f"proof.breach.{found.kind}", n=found.count, name=found.name)


def _ruling(made: tuple[Ruling, Task] | None) -> Message:
    if not made:
        return say("proof.ruling.none")
    ruling, task = made
    word, by = "accepted" if ruling.accepted else "refused", task.result and task.result.by
    code = f"proof.ruling.{word}" if task.kind == "judge" else f"proof.ruling.{word}.person"
    return say(code, by=by, reason=ruling.reason)


def _failures(found: list[tuple[Task, Proof]]) -> Iterator[Message]:
    for task, proof in found:
        if proof.failed and task.result:
            names = tuple(each.file for each in task.result.findings if each.severity == TEST)
            yield from _named("proof.failed", [Sample(proof.failed, names)])


def _evidence(found: list[tuple[Task, Proof]]) -> Iterator[Message]:
    proofs = [proof for task, proof in found if task.outcome == "passed"]
    counts = {
        "proof.kept": sum(each.kept for each in proofs),
        "proof.passed": sum(each.passed for each in proofs if not each.has_baseline),
        "proof.moved": sum(each.moved for each in proofs),
    }
    yield from (say(code, n=number) for code, number in counts.items() if number)
    yield from _named("proof.shown", [each.shown for each in proofs if each.by_name])
    if not any(each.by_name for each in proofs):  # beside a suite, it would be a linter's
        yield from _named("proof.shown.check", [each.shown for each in proofs])
    yield from _named("proof.fixed", [each.fixed for each in proofs])
    if unshown := sum(each.unshown for each in proofs):
        yield say("proof.unshown", n=unshown)
    yield from _named("proof.flaky", [proof.flaky for _, proof in found])


def _limits(found: list[tuple[Task, Proof]]) -> Iterator[Message]:
    proofs = [proof for _, proof in found]
    suites = [each for each in proofs if each.by_name] or proofs
    has_evidence = any(e.shown.count for e in suites) or any(e.fixed.count for e in proofs)
    all_passed = all(task.outcome == "passed" for task, _ in found)
    if all_passed and any(each.changes_code for each in proofs) and not has_evidence:
        yield say("proof.nothing_shown")
    coarse = [task.name for task, proof in found if not proof.by_name]
    yield from _named("proof.coarse", [Sample(len(coarse), tuple(coarse))])
    if not all(each.has_baseline for each in proofs):
        yield say("proof.in_place")


def _named(code: str, samples: list[Sample]) -> Iterator[Message]:
    if total := sum(each.count for each in samples):
        shown = [name for each in samples for name in each.names][:NAMES_SHOWN]
        more = total - len(shown)
        names = say("list.some", shown=shown, more=more) if more else say("list.all", shown=shown)
        yield say(code, n=total, names=names)
