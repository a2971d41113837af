"""Whether work may land, found out with as few checks as possible."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from itertools import islice
from typing import NamedTuple

from kanban.core import status
from kanban.core.errors import Refused
from kanban.core.messages import first_few
from kanban.core.model.run import Run
from kanban.operations.train import stacks
from kanban.operations.train.commits import Committed
from kanban.operations.train.fates import Unfinished
from kanban.operations.train.members import Head, Member
from kanban.store.index import Index
from kanban.store.layout import RunDir
from kanban.workspace import rebasing

Wait = Callable[[RunDir], Run]  # returns when the run has ended or waits for a person
MOST_TRIES = 12  # to find the uncommitted files that a run needs. Each may be a whole check


class Proof(NamedTuple):
    holds: bool
    by: str | None = None  # the stack's run, if one was needed


class Prover:
    def __init__(self, index: Index, wait: Wait) -> None:
        self._index, self._wait = index, wait

    def together(self, stacked: Sequence[Committed], head: Head) -> tuple[int, Proof]:
        """How many of them can land. If not all, a binary search finds one that breaks the rest."""
        proofs = {0: Proof(True)}

        def fails(n: int) -> bool:
            members = [each.member for each in stacked[:n]]
            proofs[n] = self._prove(members, head.base, stacked[n - 1].tree)
            return not proofs[n].holds

        good = len(stacked)
        if good and fails(good):
            good = bisect_left(range(1, good), True, key=fails)
        return good, proofs[good]

    def alone(self, member: Member, head: Head, carried: rebasing.Carried) -> Proof:
        """If it does not hold, the run needs an update."""
        if member.was_changed_by_user(head.base):
            return Proof(False)
        if not carried.conflicts and carried.tree == member.tree:
            return Proof(True)
        uncommitted, proof = member.uncommitted_files(head.base), Proof(False)
        # An update would change such a run for good, or ask a workflow's judges again.
        if not carried.conflicts and (uncommitted or member.run.workflow):
            proof = self._prove([member], head.base, carried.tree)
        if uncommitted and not proof.holds:
            self._refuse_if_it_needs(uncommitted, member, head, carried.conflicts)
        return proof

    def _refuse_if_it_needs(
        self, files: list[str], member: Member, head: Head, conflicts: list[str]
    ) -> None:
        """Refuse if the work fails only for lack of uncommitted files. A fix would not help."""

        def is_enough(paths: list[str]) -> bool:
            base = member.with_uncommitted_files(head.base, set(paths))
            carried = member.carry(head.base, base)
            if conflicts or carried.conflicts:
                return not carried.conflicts
            return self._prove([member], base, carried.tree).holds

        needed = [path for path in files if path in conflicts]
        if not needed and is_enough(files):
            needed = _fewest(files, is_enough)
        names, run_id = first_few(needed, 20), member.run.run_id
        if needed and conflicts:
            raise Refused("needs_uncommitted", names=names, run=run_id)
        if needed:
            raise Refused("needs_uncommitted.checks", names=names, run=run_id)

    def _prove(self, members: Sequence[Member], base: str, tree: str) -> Proof:
        is_own_tree = len(members) == 1 and tree == members[0].tree
        if is_own_tree or not any(member.run.settings.verify for member in members):
            return Proof(True)
        directory = stacks.start(self._index, members, base, tree)
        if (run := self._wait(directory)).stage:
            raise Unfinished(directory)
        return Proof(status.succeeded(run), run.run_id)


def _fewest(files: list[str], is_enough: Callable[[list[str]], bool]) -> list[str]:
    """Drop groups of files while the rest is enough, and halve a group that cannot be dropped."""
    needed, groups = files, _halves(files)
    for group in islice(groups, MOST_TRIES):  # `groups` grows meanwhile
        rest = sorted(set(needed) - set(group))
        if rest and is_enough(rest):
            needed = rest
        else:
            groups += _halves(group)
    return needed


def _halves(files: list[str]) -> list[list[str]]:
    middle = len(files) // 2
    return [files[:middle], files[middle:]] if middle else []
