"""The commits that a run landed as, and how to undo them now."""

from kanban.core.model.record import Record
from kanban.operations.train import fates
from kanban.operations.train.members import Member
from kanban.operations.train.request import Commit
from kanban.store.layout import RunDir


class LandingReceipt(Record):
    branch: str
    commits: list[Commit]
    undo: str


def of(directory: RunDir) -> LandingReceipt | None:
    """None unless `land` made commits of it."""
    member = Member(directory)
    if not ((landing := member.run.landing) and landing.commits):
        return None
    target = member.target(landing.branch)
    is_latest = target.head(member.git).old == landing.commits[-1]
    can_move_back = is_latest and not member.run.pull_request
    undo = fates.undo(target, [landing]) if can_move_back else fates.revert(target, [landing])
    return LandingReceipt(landing.branch, fates.landed(member, landing, is_new=False).commits, undo)
