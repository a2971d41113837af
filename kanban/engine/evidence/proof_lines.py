"""What a run's tests prove, in the sentences that both the judge and the user are given."""

from collections.abc import Iterator
from typing import Literal

from msgspec.structs import asdict

from kanban.core.messages import Message, say
from kanban.core.model.proof import Breach, Sample
from kanban.core.model.record import Record
from kanban.core.model.run import Run
from kanban.core.model.task import Task
from kanban.engine.evidence import run_proof
from kanban.engine.evidence.run_proof import Decided, Failure, RuledBreach, RunProof
from kanban.locales import english

NAMES_SHOWN = 5

Tone = Literal["ok", "warning", "failed", "note"]


class Line(Record):
    tone: Tone
    message: str
    wording: Message  # of `message`
    failures: list[Failure]  # what the tests say, for breaches that are not accepted


class ProofReport(RunProof, kw_only=True):
    lines: list[Line]  # the other fields, as sentences


def report(run: Run) -> ProofReport | None:
    if not (proof := run_proof.of(run)):
        return None
    lines = [*_results(proof), *for_breaches(proof.breaches), *_earlier(proof), *_limits(proof)]
    return ProofReport(**asdict(proof), lines=lines)


def for_run(run: Run) -> list[Message]:
    """All but the breaches."""
    proof = run_proof.of(run)
    return [line.wording for line in (*_results(proof), *_limits(proof))] if proof else []


def for_breaches(breaches: list[RuledBreach]) -> Iterator[Line]:
    """Breaches of one kind with the same ruling share a line."""
    for group in _alike(breaches):
        first, names = group[0], [each.name for each in group]
        what = say(f"proof.breach.{first.kind}", n=sum(each.count for each in group), name=names)
        wording = say("list.sentences", items=[what, _ruling(first.decided)])
        if first.is_accepted:
            yield _line("warning", wording)
        else:
            failures = [Failure(each.name, each.message) for each in group if each.message]
            yield Line("failed", english(wording), wording, failures)


def breach(found: Breach) -> Message:
    return say(f"proof.breach.{found.kind}", n=found.count, name=found.name)


def excuse(check: Task) -> Message | None:
    """Why it passed although tests failed."""
    if not (run_proof.is_excused(check) and check.result and (proof := check.result.proof)):
        return None
    if old := run_proof.old_failures(proof):
        cause = [proof.obstacle.explanation] if proof.obstacle else []
        return say("list.sentences", items=[say("proof.excuse.old", n=old), *cause])
    return say("proof.excuse.flaky")


def _results(proof: RunProof) -> Iterator[Line]:
    yield from _named("failed", "proof.failed", proof.failed)
    if proof.kept and proof.moved:
        yield _line("ok", say("proof.kept_and_moved", n=proof.kept, moved=proof.moved))
    elif proof.kept:
        yield _line("ok", say("proof.kept", n=proof.kept))
    elif proof.passed and not proof.has_baseline:
        yield _line("ok", say("proof.passed", n=proof.passed))
    yield from _named("ok", "proof.shown" if proof.by_name else "proof.shown.check", proof.shown)
    yield from _named("ok", "proof.fixed", proof.fixed)
    if proof.unshown:
        yield _line("note", say("proof.unshown", n=proof.unshown))
    yield from _named("warning", "proof.flaky", proof.flaky)


def _earlier(proof: RunProof) -> Iterator[Line]:
    for group in _alike(proof.refused_earlier):
        what = say(f"proof.earlier.{group[0].kind}", names=[each.name for each in group])
        yield _line("note", say("list.sentences", items=[what, _ruling(group[0].decided)]))


def _limits(proof: RunProof) -> Iterator[Line]:
    if proof.lacks_evidence:
        yield _line("warning", say("proof.nothing_shown"))
    if proof.coarse:
        yield _line("note", say("proof.coarse", names=proof.coarse))
    if not proof.has_baseline:
        yield _line("note", say("proof.in_place"))


def _alike(breaches: list[RuledBreach]) -> list[list[RuledBreach]]:
    groups: dict[tuple[str, str], list[RuledBreach]] = {}
    for each in breaches:
        groups.setdefault((each.kind, english(_ruling(each.decided))), []).append(each)
    return list(groups.values())


def _ruling(decided: Decided | None) -> Message:
    if not decided:
        return say("proof.ruling.none")
    if decided.origin == "newer_base":
        return say("proof.ruling.newer_base")
    if decided.origin == "own_run":
        return say("proof.ruling.inherited", reason=decided.reason)
    if decided.by:
        return say(f"proof.ruling.{decided.ruling}.person", by=decided.by, reason=decided.reason)
    return say(f"proof.ruling.{decided.ruling}", reason=decided.reason)


def _named(tone: Tone, code: str, sample: Sample) -> Iterator[Line]:
    if sample.count:
        shown = sample.names[:NAMES_SHOWN]
        more = sample.count - len(shown)
        names = say("list.some", shown=shown, more=more) if more else say("list.all", shown=shown)
        yield _line(tone, say(code, n=sample.count, names=names))


def _line(tone: Tone, wording: Message) -> Line:
    return Line(tone, english(wording).strip(), wording, [])
