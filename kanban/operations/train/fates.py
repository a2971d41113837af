"""What `land` reports for each run, with the commands to go on or to undo it."""

import shlex
from collections.abc import Sequence
from itertools import pairwise

from kanban.core import status
from kanban.core.errors import KanbanError, Waiting
from kanban.core.messages import quoted, say
from kanban.core.model.source import Landing
from kanban.core.text import storable
from kanban.locales import explain
from kanban.operations.train.members import Member, Target
from kanban.operations.train.request import Commit, Fate, LandRequest
from kanban.store import journal
from kanban.store.index import shorten_ids
from kanban.store.layout import RunDir
from kanban.views import run_summary, run_view
from kanban.workspace import advancing
from kanban.workspace.git import Git

HOOK_ERRORS = ("hook_refused", "hook_rewrote")


class Unfinished(Exception):
    """A run that `land` depends on has ended without passing, or waits for a person."""

    def __init__(self, directory: RunDir) -> None:
        self.directory = directory


def landed(member: Member, landing: Landing, is_new: bool) -> Fate:
    run, commits = member.run, []
    if landing.commits:
        listing = ("rev-list", "--no-walk=unsorted", "--no-commit-header", "--format=%H %s")
        rows = member.git(*listing, "--ignore-missing", *landing.commits).split("\n")
        commits = [Commit(*storable(row).split(" ", 1)) for row in rows if row]
    return Fate(
        run.run_id,
        run.label,
        "landed" if is_new else "already_landed",
        landing.branch,
        commits,
        landing.proved_by,
    )


def pushed(member: Member) -> Fate:
    run, pull = member.run, member.run.pull_request
    assert pull
    watch = run_summary.command(member.directory, "status RUN --watch")
    return Fate(run.run_id, run.label, "pull_request", pull.branch, url=pull.url, next=[watch])


def not_landed(
    request: LandRequest, target: Target, member: Member, error: KanbanError | Unfinished
) -> Fate:
    fate = Fate(member.run.run_id, member.run.label, "not_landed", target.branch)
    again = run_summary.command(member.directory, f"land RUN {_flags(request)}".strip())
    if isinstance(error, Unfinished):
        run = journal.load(error.directory)
        view = run_view.view(error.directory, run)
        fate.next = [*(step.command for step in view.next if " apply " not in step.command), again]
        said = quoted(view.reason) if view.reason else say("notice.status", status=run.status)
        if status.needs_person(run) or run.asks_permission():
            fate.fate, error = "waiting", Waiting("run_waiting", said)
        else:
            error = KanbanError("run_not_passed", said)
    elif error.code in HOOK_ERRORS:
        fate.next = [again if request.fix else f"{again} --fix"]
        if request.pr and request.sandbox:  # the sandbox may be what the hook fails on
            fate.next.append(f"{again} --no-sandbox")
    shorten_ids(error, member.directory.path.parent)
    fate.code, fate.reason, fate.wording = error.code, storable(explain(error)), error.wording
    return fate


def undo(target: Target, landings: Sequence[Landing]) -> str:
    """If someone else's commit came in between, the branch cannot simply be moved back."""
    if all(first.commits[-1] == second.before for first, second in pairwise(landings)):
        old, new = landings[0].before, landings[-1].commits[-1]
        return advancing.undo_command(target.root, target.branch, old, new)
    return revert(target, landings)


def revert(target: Target, landings: Sequence[Landing]) -> str:
    commits = [commit[:12] for landing in landings for commit in landing.commits]
    command = shlex.join(["git", "revert", "--no-edit", *reversed(commits)])
    if Git(target.root).current_branch() == target.branch:
        return command
    return f"git switch {shlex.quote(target.branch)} && {command}"


def _flags(request: LandRequest) -> str:
    flags = {
        "--signoff": request.signoff,
        "--per-task": request.per_task,
        "--fix": request.fix,
        "--pr": request.pr,
        "--no-sandbox": not request.sandbox,
        f"--branch={request.branch}": request.branch,
        f"--message={request.message}": request.message,
    }
    return shlex.join(flag for flag, value in flags.items() if value)
