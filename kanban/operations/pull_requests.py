"""Opening a pull request for a run, which then follows it."""

import re
from collections.abc import Sequence
from pathlib import Path

import msgspec
from msgspec.structs import replace

from kanban.core import commands
from kanban.core.errors import Refused
from kanban.core.model.events import LandingAsked, PullRequestChanged
from kanban.core.model.run import Run
from kanban.core.model.source import PullRequest
from kanban.core.text import headline, unique_name
from kanban.core.workflow import pull_request
from kanban.engine import spawn
from kanban.engine.delivery import commit_messages
from kanban.engine.delivery.hook_sandbox import HookSandbox
from kanban.engine.delivery.pushing import PullBranch
from kanban.engine.executors import pull_request_gate
from kanban.operations import changes, gh, pull_description, updating
from kanban.operations.caller import Caller, Restart
from kanban.operations.train.request import LandRequest
from kanban.store import journal, run_files
from kanban.store.layout import RunDir
from kanban.system import locks
from kanban.workspace import rebasing, remotes
from kanban.workspace.git import Git

LONGEST_NAME = 50


class _Found(msgspec.Struct, rename="camel"):
    url: str
    state: str
    head_ref_oid: str
    is_cross_repository: bool
    head_repository_owner: dict[str, str] | None


_FIELDS = ",".join(_Found.__struct_encode_fields__)


def follow_again(caller: Caller, request: LandRequest, directory: RunDir) -> bool:
    """False if the run needs a new pull request: it has none, or that cannot take its work."""
    run = journal.load(directory)
    if (gate := pull_request.gate_in_error(run)) and _state(run) == "OPEN":
        pull_request_gate.push_for_person(directory, gate, request.sandbox)
    with locks.locked(directory.path):
        run = journal.load(directory)
        if not ((pull := run.pull_request) and pull.url):
            return False
        if not (run.stage and pull_request.is_followed(run)):
            state = _state(run)
            has_tip = PullBranch(directory, run, pull).has_tip(pull.head)
            if state == "CLOSED" or (state == "MERGED" and not has_tip):
                return False
        run = _follow(caller, directory, pull)
    spawn.ensure_driver(directory, run)
    return True


def open_pull_request(
    caller: Caller,
    request: LandRequest,
    directory: RunDir,
    run: Run,
    commits: Sequence[str],
    base: str,
) -> bool:
    """Push `commits` to a new branch and open its pull request. After a kill, call it again.

    False if the run has changed since they were made.
    """
    assert run.source
    git = run_files.repository(directory, run).git
    parent = git.parent_of(commits[0]) or commits[0]
    title = _title(directory, run, git, commits)
    remote, base_remote = remotes.for_pull_request(Path(run.source.root), base)
    name = request.branch or name_for(title)
    pull = PullRequest(remote, name, base_remote, base, commits[-1], request.signoff)
    with locks.locked(directory.path):
        now = journal.load(directory)
        if now.stage or (now.tip, now.pull_request) != (run.tip, run.pull_request):
            return False
        if earlier := _already_pushed(directory, run, git):
            pull = earlier
        else:
            pull = _push(request, directory, run, pull, parent)
        branch = PullBranch(directory, run, pull)
        url = _find(run, pull, branch) or _create(directory, run, pull, branch, title)
        if not branch.has_tip(commits[-1]):  # a fix must start from the files that were pushed
            onto = rebasing.at_commit(run.source, git, parent, base)
            updating.move_base(caller, directory, journal.record(directory, LandingAsked()), onto)
        run = _follow(caller, directory, replace(pull, url=url, described=run.tip))
    spawn.ensure_driver(directory, run)
    return True


def name_for(title: str) -> str:
    words = "-".join(re.findall(r"[^\W_]+", title.lower().replace("'", "")))
    if len(words) > LONGEST_NAME:
        words = words[: LONGEST_NAME + 1].rsplit("-", 1)[0]
    return words or "change"


def _follow(caller: Caller, directory: RunDir, pull: PullRequest) -> Run:
    """As with `resume`, the run gets the caller's environment, which has the credentials."""
    with changes.transaction(caller, directory, Restart.RESUME) as draft:
        commands.follow_pull_request(draft, pull)
    return draft.run


def _already_pushed(directory: RunDir, run: Run, git: Git) -> PullRequest | None:
    """What an earlier call pushed, before it failed or was killed."""
    if not (pull := run.pull_request) or pull.url:
        return None
    head = PullBranch(directory, run, pull).fetch()
    return pull if head and rebasing.contains(git, head, pull.head) else None


def _push(
    request: LandRequest, directory: RunDir, run: Run, pull: PullRequest, parent: str
) -> PullRequest:
    branch = PullBranch(directory, run, pull)
    branch.require_published(parent)
    taken = branch.remote.branches(pull.branch)
    if not request.branch:
        git = run_files.repository(directory, run).git
        taken += git("for-each-ref", "--format=%(refname:lstrip=2)", "refs/heads/").split()
        folders = {each.split("/")[0].casefold() for each in taken}
        pull = replace(pull, branch=unique_name(pull.branch, folders))
    elif pull.branch in taken:
        raise Refused("branch_exists.remote", branch=pull.branch, remote=pull.remote)
    _with_branch(run, pull.branch)  # so that nothing is pushed unless `gh` works
    branch.keep(pull.head)
    journal.record(directory, PullRequestChanged(pull))
    sandbox = HookSandbox(directory, run, directory.path) if request.sandbox else None
    PullBranch(directory, run, pull).create(parent, sandbox)
    return pull


def _title(directory: RunDir, run: Run, git: Git, commits: Sequence[str]) -> str:
    """With a commit for each task, it is the subject that a single commit would have had."""
    subject = git("log", "-1", "--no-show-signature", "--format=%s", commits[0])
    return headline(commit_messages.for_run(directory, run) if commits[1:] else subject, 250)


def _state(run: Run) -> str:
    assert run.pull_request and run.pull_request.url
    asked = ["pr", "view", run.pull_request.url, "--json", _FIELDS]
    return msgspec.json.decode(gh.call(asked, Path(run.workspace_path)), type=_Found).state


def _with_branch(run: Run, name: str) -> list[_Found]:
    asked = ["pr", "list", f"--head={name}", "--state=all", "--json", _FIELDS]
    return msgspec.json.decode(gh.call(asked, Path(run.workspace_path)), type=list[_Found])


def _find(run: Run, pull: PullRequest, branch: PullBranch) -> str | None:
    """An earlier pull request, or one from a stranger's fork, can have a branch of that name."""
    head = branch.fetch()
    for found in _with_branch(run, pull.branch):
        owner = (found.head_repository_owner or {}).get("login", "").lower()
        is_ours = not found.is_cross_repository or owner == branch.remote.owner.lower()
        if is_ours and found.head_ref_oid == head:
            return found.url
    return None


def _create(directory: RunDir, run: Run, pull: PullRequest, branch: PullBranch, title: str) -> str:
    owner = branch.remote.owner
    is_fork = owner.lower() != branch.base_remote.owner.lower()
    head = f"{owner}:{pull.branch}" if is_fork else pull.branch
    options = [f"--base={pull.base}", f"--head={head}", f"--title={title}", "--body-file=-"]
    body = pull_description.text(directory, run)
    return gh.call(["pr", "create", *options], Path(run.workspace_path), body).decode().split()[-1]
