"""Which runs a `land` is about. Whatever can be refused is refused before any of them lands."""

from contextlib import suppress
from pathlib import Path

from kanban.config import locations
from kanban.core import status
from kanban.core.errors import BadInput, KanbanError, Refused
from kanban.core.messages import say
from kanban.core.model.run import Run
from kanban.core.model.settings import MAX_NOTE
from kanban.core.text import checked_text
from kanban.core.workflow import pull_request
from kanban.operations.train.members import Member
from kanban.operations.train.request import LandRequest
from kanban.store import journal
from kanban.store.index import Index
from kanban.workspace import landed, rebasing


def select(index: Index, request: LandRequest) -> list[Member]:
    if bool(request.runs) == request.all:
        raise BadInput("bad_usage.runs_or_all")
    if request.message is not None:
        checked_text(request.message, say("subject.commit_message"), MAX_NOTE, required=True)
        if request.all or request.runs[1:] or request.per_task:
            raise BadInput("bad_usage.one_message")
    if request.pr and request.branch and (request.all or request.runs[1:]):
        raise BadInput("bad_usage.one_branch")
    if request.all:
        return _ready_in(index, locations.find_workspace(request.workspace))
    found = {directory.id: directory for directory in map(index.find, request.runs)}
    for directory in found.values():
        if not (pull_request.is_followed(run := journal.load(directory)) and request.pr):
            _require_landable(run)
    return _in_order([Member(directory) for directory in found.values()])


def _require_landable(run: Run) -> None:
    if not run.source:
        raise Refused("in_place")
    if run.parent:
        raise Refused("child.land", parent=run.parent.run_id)
    if not run.source.git_dir:
        raise Refused("no_repository.land", root=run.source.root, run=run.run_id)
    if run.stack:
        raise Refused("no_work.stack")
    if pull_request.is_merged(run):
        raise Refused("already_merged")
    if pull_request.is_gate(run.open_gate()):
        raise Refused("not_passed.following", run=run.run_id)
    if not (status.succeeded(run) or (run.is_landing and run.stage)):
        raise Refused("not_passed.land", status=run.status, run=run.run_id)


def _ready_in(index: Index, workspace: Path) -> list[Member]:
    """Oldest first."""
    found = []
    for row in reversed(index.all()):
        place = Path(row.workspace)
        if row.archived or not (place.is_relative_to(workspace) or workspace.is_relative_to(place)):
            continue
        with suppress(KanbanError):
            member = Member(index.directory(row.id))
            _require_landable(member.run)
            if workspace.is_relative_to(member.source.root) and _is_wanted(member):
                found.append(member)
    return found


def _is_wanted(member: Member) -> bool:
    """Work that was applied, pushed, put on another branch or reverted lands only by name."""
    run, landing = member.run, member.run.landing
    if run.archived or run.tip in (member.source.base, run.applied):
        return False
    if run.pull_request and run.pull_request.url:
        return False
    if not (member.source.branch or landing):
        return True  # if it has no branch to land on, that is to be reported
    target = member.target(None)  # refuses if its branch has been deleted
    head = target.head(member.git).base
    if not landing or landing.tip != run.tip:
        was_merged = rebasing.contains(member.git, head, member.tip)
        return not was_merged or member.is_on(head)
    if landing.branch != target.branch or landed.is_in_history(member.git, landing, head):
        return False
    return not member.is_on(head)


def _in_order(members: list[Member]) -> list[Member]:
    """As given, except that a run follows the one that it was submitted `--after`."""
    by_id, ordered = {each.run.run_id: each for each in members}, list[Member]()

    def add(run_id: str | None) -> None:
        if member := by_id.pop(run_id or "", None):
            add(member.run.after)
            ordered.append(member)

    for each in members:
        add(each.run.run_id)
    return ordered
