"""Landing runs on one branch: together where that can be proved, and the rest one at a time.

Each step starts from what is on disk, so a `land` that was killed is finished by the next.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from msgspec.structs import replace

from kanban.core import commands, status
from kanban.core.errors import KanbanError, Refused
from kanban.core.model.events import LandingAsked, RunLanded
from kanban.core.model.run import Run
from kanban.core.model.source import Landing
from kanban.engine import spawn
from kanban.locales import explain
from kanban.operations import control, pull_requests, updating
from kanban.operations.caller import Caller
from kanban.operations.train import commits, fates, stacks
from kanban.operations.train.commits import Committed
from kanban.operations.train.fates import Unfinished
from kanban.operations.train.members import Head, Member, Target
from kanban.operations.train.proofs import Proof, Prover, Wait
from kanban.operations.train.request import Fate, LandRequest
from kanban.store import journal
from kanban.store.layout import RunDir
from kanban.system import locks
from kanban.workspace import checkout_update, landed, rebasing

MOST_ROUNDS = 6  # for a branch that keeps moving
FIX_FOR_HOOK = "The project's commit hook refused this work. Change it so that the hook accepts it."


class Train:
    def __init__(self, caller: Caller, request: LandRequest, target: Target, wait: Wait) -> None:
        self._caller, self._request, self._target, self._wait = caller, request, target, wait
        self._prover = Prover(caller.index, wait)
        self.fates: dict[str, Fate] = {}
        self.landings: list[Landing] = []
        self._landed: list[Run] = []

    def land(self, members: Sequence[Member]) -> None:
        if len(members) > 1 and not self._request.pr:
            groups: dict[object, list[Member]] = {}
            for member in members:
                groups.setdefault(stacks.set_up(member.run), []).append(member)
            for group in groups.values():
                self._land_together(group)
        for member in members:
            if member.run.run_id not in self.fates:
                with self._reporting([member]):
                    self._land_or_fix(member)

    def _land_together(self, members: Sequence[Member]) -> None:
        """Land all that needs no agent. A run that is at fault is left out, and has no fate yet."""
        moves = 0
        while members and moves < MOST_ROUNDS:
            head = self._target.head(members[0].git)
            stacked = self._unobstructed(self._stack(members, head), head)
            in_stack, members = [each.member for each in stacked], []
            with self._reporting(in_stack):
                passing, proof = self._prover.together(stacked, head)
                if passing and not self._advance(head, stacked[:passing], proof):
                    members, moves = in_stack, moves + 1  # the branch has moved, so start again
                else:
                    members = in_stack[passing + 1 :]  # those after the one that broke the stack

    def _stack(self, members: Sequence[Member], head: Head) -> list[Committed]:
        """Commit each on the one before. So a hook refuses before a long proof, not after it."""
        stacked: list[Committed] = []
        for each in members:
            with suppress(KanbanError):  # it is tried again alone, and reported then
                if committed := self._commit_behind(stacked, Member(each.directory), head):
                    stacked.append(committed)
        return stacked

    def _unobstructed(self, stacked: list[Committed], head: Head) -> list[Committed]:
        """Without the runs that change a file which the user is editing."""
        if not stacked:
            return []
        last = stacked[-1]
        if not (edited := set(commits.obstacles(self._target, head, last.member, last.tree))):
            return stacked
        return self._stack([each.member for each in stacked if not each.changes(edited)], head)

    def _commit_behind(
        self, ahead: Sequence[Committed], member: Member, head: Head
    ) -> Committed | None:
        """None if the run cannot join the stack, or need not."""
        if not status.succeeded(member.run) or self._is_done(member, head):
            return None
        follows_one = member.run.after in [each.member.run.run_id for each in ahead]
        if not follows_one and member.lacks_predecessor(head.base):
            return None
        parent = ahead[-1].commits[-1] if ahead else head.parent
        tree, conflicts, _ = member.carry(head.base, parent)
        if conflicts or (ahead and tree == ahead[-1].tree) or member.was_changed_by_user(head.base):
            return None
        return self._commit(member, parent, tree)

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
            if self._request.pr and pull_requests.follow_again(
                self._caller, self._request, directory
            ):
                self.fates[directory.id] = fates.pushed(Member(directory))
                return
            if not status.succeeded(self._wait(directory)):
                raise Unfinished(directory)
            member = Member(directory)
            head = self._target.head(member.git)
            if self._is_done(member, head):
                return
            if member.lacks_predecessor(head.base):
                raise Refused("lands_after", after=member.run.after, run=directory.id)
            carried = member.carry(head.base)
            if not (self._request.pr or carried.conflicts):
                self._refuse_obstacles(member, head, carried.tree)
            proof = self._prover.alone(member, head, carried)
            if not proof.holds or self._checks_for(member.run) != member.run.settings.verify:
                self._update(member, head)
            elif self._advance(head, [self._commit(member, head.parent, carried.tree)], proof):
                return
        raise Refused("branch_moved.again", branch=self._target.branch, run=directory.id)

    def _refuse_obstacles(self, member: Member, head: Head, tree: str) -> None:
        if member.was_changed_by_user(head.base):
            return  # `tree` is not yet what would land
        if edited := commits.obstacles(self._target, head, member, tree):
            raise checkout_update.in_the_way(edited)

    def _update(self, member: Member, head: Head) -> None:
        directory = member.directory
        with locks.locked(directory.path):
            if (run := journal.load(directory)).stage or run.tip != member.tip:
                return  # another command has got there first
            commands.require_updatable(run)
            branch = self._target.branch if head.old else member.source.branch
            onto = rebasing.at_commit(member.source, member.git, head.base, branch)
            if member.uncommitted_files(head.base) and member.was_changed_by_user(head.base):
                onto, _ = member.as_the_user_left_it(head.base)  # its base keeps the snapshot
            settings = replace(run.settings, verify=self._checks_for(run))
            change = commands.settings_change(run, settings, self._caller.name())
            run = journal.record(directory, LandingAsked(), *([change] if change else []))
            run = updating.move_base(self._caller, directory, run, onto)
        spawn.ensure_driver(directory, run)

    def _checks_for(self, run: Run) -> tuple[str, ...]:
        """A run that lands by itself must not break the checks of those that have just landed."""
        alike = (each for each in self._landed if stacks.set_up(each) == stacks.set_up(run))
        theirs = dict.fromkeys(command for each in alike for command in each.settings.verify)
        return (*run.settings.verify, *(c for c in theirs if c not in run.settings.verify))

    def _commit(self, member: Member, parent: str | None, tree: str) -> Committed:
        return commits.commit(self._request, self._target, member, parent, tree)

    def _advance(self, head: Head, stacked: Sequence[Committed], proof: Proof) -> bool:
        """Move the branch, or open the pull request. False if it or a run has changed meanwhile."""
        if self._request.pr:
            return self._open(*stacked)
        landings = commits.advance(self._target, head, stacked, proof.by) or []
        for each, landing in zip(stacked, landings, strict=False):
            self.fates[each.member.run.run_id] = fates.landed(each.member, landing, is_new=True)
            self._landed.append(each.member.run)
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
        """Whether the branch already has all of its work. If so, its fate is recorded."""
        member.finish_recording()
        run, branch = member.run, self._target.branch
        member.require_earlier_landing(head.base)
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

    @contextmanager
    def _reporting(self, members: Sequence[Member]) -> Iterator[None]:
        """An error in the block becomes these runs' fate, and the other runs go on."""
        try:
            yield
        except (KanbanError, Unfinished) as error:
            for member in members:
                fate = fates.not_landed(self._request, self._target, member, error)
                self.fates.setdefault(fate.run_id, fate)
