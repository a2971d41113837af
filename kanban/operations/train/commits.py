"""Making a run's commits, and putting them on the user's branch exactly once."""

from collections.abc import Sequence
from contextlib import ExitStack
from typing import NamedTuple

from kanban.core.model.events import LandingBegun, RunLanded
from kanban.core.model.source import Landing
from kanban.core.text import headline
from kanban.engine.delivery import commit_messages
from kanban.engine.delivery.hook_sandbox import HookSandbox
from kanban.operations import pull_requests
from kanban.operations.train.members import Head, Member, Target
from kanban.operations.train.request import LandRequest
from kanban.store import journal
from kanban.system import locks
from kanban.workspace import advancing, committing

SCRATCH = "landing"  # in a run's directory


class Committed(NamedTuple):
    """A run's commits, which are on no branch yet."""

    member: Member
    parent: str | None
    commits: list[str]
    tree: str

    def changes(self, paths: set[str]) -> bool:
        git = self.member.git
        return bool(paths & git.changed_paths(self.parent or git.empty_tree(), self.tree))


def commit(
    request: LandRequest, target: Target, member: Member, parent: str | None, tree: str
) -> Committed:
    if request.message:
        pieces = [committing.Piece(tree, request.message)]
    else:
        pieces = commit_messages.pieces(
            member.directory, member.run, parent, tree, request.per_task
        )
    scratch = member.directory / SCRATCH
    scratch.mkdir(exist_ok=True)
    committer = committing.Committer(target.root, scratch, target.branch, request.signoff)
    if request.pr:
        committer = committer._replace(
            # A hook may forbid commits to the base.
            branch=request.branch or pull_requests.name_for(headline(pieces[0].message)),
            sandbox=HookSandbox(member.directory, member.run, scratch) if request.sandbox else None,
        )
    with locks.locked(scratch):  # not the run's own lock, since a hook may take long
        commits = committer.commit(parent, pieces)
    return Committed(member, parent, commits, tree)


def obstacles(target: Target, head: Head, member: Member, tree: str) -> list[str]:
    """The user's uncommitted files that keep `tree` from landing. It is cheaper than a proof."""
    scratch = member.directory / SCRATCH
    return advancing.obstacles(target.root, scratch, target.branch, head.old, tree)


def advance(
    target: Target, head: Head, stacked: Sequence[Committed], proved_by: str | None
) -> list[Landing] | None:
    """None if the branch or one of the runs has changed since they were stacked."""
    members = [each.member for each in stacked]
    with ExitStack() as held:
        for path in sorted(member.directory.path for member in members):
            held.enter_context(locks.locked(path))
        if any(map(_has_changed, members)) or target.head(members[0].git).old != head.old:
            return None
        landings = [_landing(target, head, each, proved_by) for each in stacked]
        for member, landing in zip(members, landings, strict=True):
            journal.record(member.directory, LandingBegun(landing))
        scratch, new = members[0].directory / SCRATCH, stacked[-1].commits[-1]
        try:
            advancing.advance_branch(target.root, scratch, target.branch, head.old, new)
        except advancing.BranchHasMoved:
            return None
        for member, landing in zip(members, landings, strict=True):
            journal.record(member.directory, RunLanded(landing))
    return landings


def _landing(target: Target, head: Head, committed: Committed, proved_by: str | None) -> Landing:
    member, parent, commits, _ = committed
    before = head.old if parent == head.parent else parent
    return Landing(member.tip, target.branch, before, tuple(commits), proved_by, member.source.base)


def _has_changed(member: Member) -> bool:
    now, then = journal.load(member.directory), member.run
    return (now.tip, now.stage, now.landing) != (then.tip, then.stage, then.landing)
