"""Rulings on breaches. A run does not end well until each breach is accepted by name."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import TYPE_CHECKING

from kanban.core.messages import first_few, say
from kanban.core.model.proof import Breach, BreachKind, Ruling
from kanban.core.model.run import Run
from kanban.core.model.task import STALE, Task, TaskSpec
from kanban.core.text import clip

if TYPE_CHECKING:
    from kanban.core.parsing.replies import GivenRuling

CAUSE = "rulings"  # of the gate at which a person rules
REASON_IN_STATE = 600

Standing = dict[tuple[str, BreachKind], tuple[Ruling, Task]]


def breaches(run: Run, known_at: datetime | None = None) -> list[Breach]:
    """The breaches found by checks of the current code that had completed by `known_at`."""
    found = (
        breach
        for check in run.proofs()
        if check.result and check.result.proof and run.is_about_tip(check)
        if not (known_at and check.completed_at and check.completed_at > known_at)
        for breach in check.result.proof.breaches
    )
    return list(dict.fromkeys(found))  # each check finds the same edited helpers


def before_judge(run: Run, judge: Task) -> list[Breach]:
    """The breaches that the judge's latest attempt was given."""
    return breaches(run, judge.attempts[-1].started_at)


def standing(run: Run) -> Standing:
    """The rulings that still hold, by name and kind, each with the judge or gate that made it.

    Any further work makes a ruling void, except a person's refusal: no judge can overrule that.
    """
    done = [task for task in run.tasks.values() if task.result and task.outcome != STALE]
    found: Standing = {}
    by_people: Standing = {}
    for task in sorted(done, key=lambda each: each.completed_at or each.added_at):
        assert task.result
        made = {(ruling.name, ruling.kind): (ruling, task) for ruling in task.result.rulings}
        found = made if task.is_work and task.result.commit else found | made
        by_people |= made if task.kind == "gate" else {}
    return found | {key: made for key, made in by_people.items() if not made[0].accepted}


def unaccepted(run: Run) -> list[Breach]:
    if not (found := breaches(run)):
        return []
    accepted = {key for key, (ruling, _) in standing(run).items() if ruling.accepted}
    accepted |= {(each.name, each.kind) for each in run.stack.rulings} if run.stack else set()
    return [b for b in found if (b.name, b.kind) not in accepted and not came_with_update(run, b)]


def came_with_update(run: Run, breach: Breach) -> bool:
    """Whether the test began to fail on a newer base, so that the job is not to blame.

    If the job made old tests pass, this may be one of them, so it needs a ruling after all.
    """
    if breach.kind == "still_failing" and run.stack:
        return not run.stack.fixes_tests
    if breach.kind != "still_failing" or not run.same_work:
        return False
    results = (task.result for task in run.of_kind("check") if task.outcome == "passed")
    proofs = [r.proof for r in results if r and r.proof and r.commit == run.same_work[0]]
    known = {each.name for proof in proofs for each in proof.breaches}
    return bool(proofs) and breach.name not in known and not any(p.fixed.count for p in proofs)


def match(
    found: Iterable[Breach], given: Sequence["GivenRuling"]
) -> tuple[list[Ruling], list[str]]:
    """The judge's ruling on each breach, and the names of those that it left out.

    A file's name stands for the breaches in it, except those that are named themselves.
    """
    by_name: dict[str, GivenRuling] = {}
    for each in sorted(given, key=lambda each: each.ruling == "refused"):  # a refusal wins
        by_name |= {_plain(name): each for name in each.tests if name and each.reason}
    rulings, left_out = [], []
    for breach in found:
        if said := by_name.get(_plain(breach.name)) or by_name.get(breach.file):
            reason = clip(said.reason, REASON_IN_STATE)
            rulings.append(Ruling(breach.name, breach.kind, said.ruling == "accepted", reason))
        else:
            left_out.append(breach.name)
    return rulings, left_out


def gate(run: Run, stage: str, approved: str, rejected: str) -> TaskSpec | None:
    """Asks a person about what no judge has accepted."""
    if not (open_ones := unaccepted(run)):
        return None
    question = say("gate.rulings", names=first_few([b.name for b in open_ones], 5))
    routes = {"approved": approved, "rejected": rejected}
    name = "Rule on the tests"
    return TaskSpec(
        "rulings", "gate", name, stage, question=question, causes=(CAUSE,), routes=routes
    )


def by_person(run: Run, decided: Task, approved: bool, note: str) -> tuple[Ruling, ...]:
    """The rulings that a person makes by approving or rejecting this gate."""
    if CAUSE not in decided.causes:
        return ()
    reason = clip(note, REASON_IN_STATE)
    return tuple(Ruling(each.name, each.kind, approved, reason) for each in unaccepted(run))


def _plain(name: str) -> str:
    return " ".join(name.strip("` ").split())
