"""Whether work may land, found out with as few checks as possible."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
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

Wait = Callable[[RunDir], Run]  # returns when the run is at rest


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
        """No worker can make up for files that the user has not committed."""
        run_id = member.run.run_id
        base = member.with_uncommitted_files(head.base)
        with_them = member.carry(head.base, base)
        edited = [path for path in files if path in conflicts]
        if edited or (conflicts and not with_them.conflicts):
            raise Refused("needs_uncommitted", names=first_few(edited or files, 20), run=run_id)
        if not with_them.conflicts and self._prove([member], base, with_them.tree).holds:
            raise Refused("needs_uncommitted.checks", names=first_few(files, 20), run=run_id)

    def _prove(self, members: Sequence[Member], base: str, tree: str) -> Proof:
        is_own_tree = len(members) == 1 and tree == members[0].tree
        if is_own_tree or not any(member.run.settings.verify for member in members):
            return Proof(True)
        directory = stacks.start(self._index, members, base, tree)
        if (run := self._wait(directory)).stage:
            raise Unfinished(directory)
        return Proof(status.succeeded(run), run.run_id)
