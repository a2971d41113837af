"""Landing runs on one branch: together where that can be proved, and the rest one at a time.

Each step starts from what is on disk, so a `land` that was killed is finished by the next.
"""

from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import NamedTuple

from msgspec.structs import replace

from kanban.core import commands, status
from kanban.core.errors import KanbanError, Refused
from kanban.core.messages import first_few
from kanban.core.model.events import LandingAsked, RunLanded
from kanban.core.model.run import Landing, Run
from kanban.engine import spawn
from kanban.locales import explain
from kanban.operations import control, pull_requests, updating
from kanban.operations.caller import Caller
from kanban.operations.train import commits, fates, stacks
from kanban.operations.train.commits import Committed
from kanban.operations.train.fates import Unfinished
from kanban.operations.train.members import Head, Member, Target
from kanban.operations.train.request import Fate, LandRequest
from kanban.store import journal
from kanban.store.layout import RunDir
from kanban.system import locks
from kanban.workspace import landed, rebasing

MOST_ROUNDS = 6  # for a branch that keeps moving
FIX_FOR_HOOK = "The project's commit hook refused this work. Change it so that the hook accepts it."

Wait = Callable[[RunDir], Run]  # returns when the run is at rest


class Proof(NamedTuple):
    holds: bool
    by: str | None = None  # the stack's run, if one was needed


class Train:
    def __init__(self, caller: Caller, request: LandRequest, target: Target, wait: Wait) -> None:
        self._caller, self._request, self._target, self._wait = caller, request, target, wait
        self.fates: dict[str, Fate] = {}
        self.landings: list[Landing] = []

    def land(self, members: Sequence[Member]) -> None:
        groups: dict[object, list[Member]] = {}
        for member in members:
            groups.setdefault(stacks.set_up(member.run), []).append(member)
        for group in groups.values() if members[1:] and not self._request.pr else ():
            self._land_together(group)
        for member in members:
            if member.run.run_id not in self.fates:
                with self._reporting([member]):
                    self._land_or_fix(member)

    def _land_together(self, rest: Sequence[Member]) -> None:
        """Land all that needs no agent. A run that is at fault is left out, and has no fate yet."""
        rounds = 0
        while rest and rounds < MOST_ROUNDS:
            head = self._target.head(rest[0].git)
            stacked = self._stack(rest, head)
            rest = []
            with self._reporting([each.member for each in stacked]):
                good, proof = self._longest_proved(stacked, head)
                if good and not self._advance(head, stacked[:good], proof):
                    rest, rounds = [each.member for each in stacked], rounds + 1
                else:
                    rest = [each.member for each in stacked[good + 1 :]]

    def _stack(self, members: Sequence[Member], head: Head) -> list[Committed]:
        """Commit each on the one before. Hooks thus have their say before a long proof."""
        stacked: list[Committed] = []
        for member in (Member(each.directory) for each in members):
            if not status.succeeded(member.run) or self._is_done(member, head):
                continue
            ahead = [each.member.run.run_id for each in stacked]
            if member.run.after not in ahead and self._lacks_predecessor(member, head):
                continue
            parent = stacked[-1].commits[-1] if stacked else head.parent
            tree, conflicts, _ = member.carry(head.base, parent)
            adds_nothing = bool(stacked) and tree == stacked[-1].tree
            if not (conflicts or adds_nothing or member.was_changed_by_user(head.base)):
                with suppress(Refused):  # it is tried again alone, and reported then
                    stacked.append(self._commit(member, parent, tree))
        return stacked

    def _longest_proved(self, stacked: Sequence[Committed], head: Head) -> tuple[int, Proof]:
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

    def _land_or_fix(self, member: Member) -> None:
        try:
            self._land_alone(member.directory)
        except Refused as error:
            if not (self._request.fix and error.code in fates.HOOK_ERRORS):
                raise
            journal.record(member.directory, LandingAsked())
            feedback = f"{FIX_FOR_HOOK}\n\n{explain(error)}"
            control.revise(self._caller, control.Revision(member.run.run_id, feedback))
            self._land_alone(member.directory)

    def _land_alone(self, directory: RunDir) -> None:
        for _ in range(MOST_ROUNDS):
            if self._request.pr and pull_requests.follow_again(self._caller, directory):
                self.fates[directory.id] = fates.pushed(Member(directory))
                return
            if not status.succeeded(self._wait(directory)):
                raise Unfinished(directory)
            member = Member(directory)
            head = self._target.head(member.git)
            if self._is_done(member, head):
                return
            if self._lacks_predecessor(member, head):
                raise Refused("lands_after", after=member.run.after, run=directory.id)
            carried = member.carry(head.base)
            if not (proof := self._prove_alone(member, head, carried)).holds:
                self._update(member, head)
            elif self._advance(head, [self._commit(member, head.parent, carried.tree)], proof):
                return
        raise Refused("branch_moved.again", branch=self._target.branch, run=directory.id)

    def _prove_alone(self, member: Member, head: Head, carried: rebasing.Carried) -> Proof:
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
        directory = stacks.start(self._caller.index, members, base, tree)
        if (run := self._wait(directory)).stage:
            raise Unfinished(directory)
        return Proof(status.succeeded(run), run.run_id)

    def _update(self, member: Member, head: Head) -> None:
        directory = member.directory
        with locks.locked(directory.path):
            if (run := journal.load(directory)).stage or run.tip != member.tip:
                return  # another command has got there first
            commands.require_updatable(run)
            branch = self._target.branch if head.old else member.source.branch
            onto = rebasing.at_commit(member.source, member.git, head.base, branch)
            if member.uncommitted_files(head.base) and member.was_changed_by_user(head.base):
                onto = member.source  # only follow them. It may still need its snapshot
            run = journal.record(directory, LandingAsked())
            run = updating.move_base(self._caller, directory, run, onto)
        spawn.ensure_driver(directory, run)

    def _commit(self, member: Member, parent: str | None, tree: str) -> Committed:
        return commits.commit(self._request, self._target, member, parent, tree)

    def _advance(self, head: Head, stacked: Sequence[Committed], proof: Proof) -> bool:
        if self._request.pr:
            return self._open(*stacked)
        landings = commits.advance(self._target, head, stacked, proof.by) or []
        for each, landing in zip(stacked, landings, strict=False):
            self.fates[each.member.run.run_id] = fates.landed(each.member, landing, is_new=True)
        self.landings += landings
        return bool(landings)

    def _open(self, committed: Committed) -> bool:
        member, base = committed.member, self._target.branch
        if is_open := pull_requests.open_pull_request(
            self._caller, self._request, member.directory, member.run, committed.commits, base
        ):
            self.fates[member.run.run_id] = fates.pushed(Member(member.directory))
        return is_open

    def _is_done(self, member: Member, head: Head) -> bool:
        """Whether the branch has all of its work. If so, it has its fate."""
        member.finish_recording()
        run, branch = member.run, self._target.branch
        if not member.is_on(head.base):
            return False
        if not run.landing and rebasing.have_same_files(member.git, member.source.base, member.tip):
            self.fates[run.run_id] = Fate(run.run_id, run.label, "no_changes", branch)
            return True
        landing = run.landing
        if not (landing and landed.is_in_history(member.git, landing, head.base)):
            landing = Landing(member.tip, branch, head.base, ())
        landing = replace(landing, tip=member.tip, base=member.source.base)
        if landing != run.landing or run.is_landing:
            journal.record(member.directory, RunLanded(landing))
        self.fates[run.run_id] = fates.landed(member, landing, is_new=False)
        return True

    def _lacks_predecessor(self, member: Member, head: Head) -> bool:
        if not member.run.after:
            return False
        directory = member.directory.beside(member.run.after)
        return directory.path.exists() and not Member(directory).is_on(head.base)

    @contextmanager
    def _reporting(self, members: Sequence[Member]) -> Iterator[None]:
        """What goes wrong in the block is these runs' fate, and holds up no others."""
        try:
            yield
        except (KanbanError, Unfinished) as error:
            for member in members:
                fate = fates.not_landed(self._request, self._target, member, error)
                self.fates.setdefault(fate.run_id, fate)
