"""A comparison, cut down to what a run's state and a judge's prompt have room for."""

from collections.abc import Callable, Sequence

from msgspec.structs import replace

from kanban.core.model.proof import MOST_NAMES, Breach, Proof, Sample
from kanban.core.proof.comparison import FAILS_DIFFERENTLY, Comparison
from kanban.core.proof.names import without_parameters
from kanban.core.text import clip

MOST_BREACHES = 30
MESSAGE_IN_STATE = 400

# The names under which breaches can be ruled on together, from the finest.
_GROUPINGS: tuple[Callable[[Breach], str], ...] = (
    lambda breach: breach.name,
    lambda breach: without_parameters(breach.name),
    lambda breach: breach.file or _parent(without_parameters(breach.name)),
    lambda breach: _parent(breach.file or _parent(without_parameters(breach.name))),
    lambda breach: "",  # the check's own
)


def summarise(compared: Comparison, command: str, changes_code: bool | None) -> Proof:
    """`changes_code` is None for a run in place."""
    final = compared.final
    proof = Proof(
        by_name=final.has_tests or compared.base.has_tests,
        has_baseline=changes_code is not None,
        changes_code=bool(changes_code),
        passed=sum(map(final.passes, final.cases)),
        failed=len(compared.failing),
        flaky=_sample(compared.flaky),
    )
    if compared.has_failed:
        return proof
    return replace(
        proof,
        kept=len(compared.kept),
        moved=len(compared.moves),
        shown=_sample(compared.shown),
        unshown=len(set(compared.new).difference(compared.shown)),
        fixed=_sample(compared.fixed),
        breaches=_grouped(compared.breaches, command),
    )


def _sample(names: Sequence[str]) -> Sample:
    return Sample(len(names), tuple(names[:MOST_NAMES]))


def _grouped(breaches: list[Breach], command: str) -> tuple[Breach, ...]:
    groups: dict[tuple[str, str], list[Breach]] = {}
    for name_of in _GROUPINGS:
        groups = {}
        for breach in breaches:
            groups.setdefault((name_of(breach) or command, breach.kind), []).append(breach)
        if len(groups) <= MOST_BREACHES:
            break
    return tuple(_as_one(name, members) for (name, _), members in groups.items())


def _as_one(name: str, members: list[Breach]) -> Breach:
    first = max(members, key=lambda each: each.message.startswith(FAILS_DIFFERENTLY))
    return Breach(
        name=name if len(members) > 1 else first.name,
        kind=first.kind,
        count=len(members),
        file=first.file if all(each.file == first.file for each in members) else "",
        message=clip(first.message, MESSAGE_IN_STATE),
        failed_before=all(each.failed_before for each in members),
    )


def _parent(name: str) -> str:
    """The folder of a path, or the module or package of a test."""
    return name[: max(name.rfind("/"), name.rfind("::"), name.rfind(" > "), 0)]
