"""What the gate of a pull request does with its adapter's answer.

GitHub is asked before anything is pushed, so that nothing goes to a merged or closed pull request.
"""

import subprocess
from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from kanban.core.errors import Refused
from kanban.core.model.events import Event, PullRequestChanged, RunLanded, TaskCompleted
from kanban.core.model.run import Run
from kanban.core.model.source import Landing, PullRequest
from kanban.core.model.task import Result, Task
from kanban.core.parsing.replies import Signal
from kanban.core.text import clip, listing
from kanban.core.workflow import transitions
from kanban.engine import transactions
from kanban.engine.delivery.hook_sandbox import HookSandbox
from kanban.engine.delivery.pushing import PullBranch
from kanban.store import journal
from kanban.store.index import short_id
from kanban.store.layout import RunDir
from kanban.system import locks, posix


class Answer(NamedTuple):
    result: Result
    events: Sequence[Event] = ()  # recorded with the result, or not at all


def question(directory: RunDir, pull: PullRequest) -> dict[str, object]:
    """What the adapter is asked about, in place of the run's own branch and commit."""
    given = {"pr": pull.url, "follow": True, "actedOn": pull.reviews}
    return {
        "shortId": short_id(directory),
        "branch": pull.branch,
        "commit": pull.head,
        "includesUncommitted": False,
        "input": given,
    }


def answer(directory: RunDir, run: Run, gate: Task, signal: Signal, result: Result) -> Answer:
    """`result` is the adapter's, and is about the pull request's head."""
    assert run.pull_request and run.source and run.tip
    pull, result = run.pull_request, replace(result, commit=run.tip)
    has_tip = PullBranch(directory, run, pull).has_tip(pull.head)
    if signal.outcome == "closed":
        return Answer(replace(result, outcome="closed"))
    if signal.outcome == "merged" and not has_tip:
        summary = f"{pull.url} was merged without the run's latest work."
        return Answer(replace(result, outcome="merged", summary=summary))
    if signal.outcome == "merged":
        landing = Landing(
            run.tip, pull.base, before=None, commits=(pull.head,), base=run.source.base
        )
        return Answer(replace(result, outcome="merged"), [RunLanded(landing)])
    if signal.commit != pull.head or not has_tip or pull.described != run.tip:
        sandbox = HookSandbox(directory, run, directory.latest_attempt(gate))
        return Answer(Result("pending", _catch_up(directory, run, gate, pull, sandbox)))
    acted_on = replace(pull, reviews=(*pull.reviews, *signal.acted_on))
    return Answer(result, [PullRequestChanged(acted_on)] if signal.acted_on else [])


def push_for_person(directory: RunDir, gate: Task, is_sandboxed: bool) -> None:
    """In a person's own process, which has their terminal and their credentials."""
    with locks.locked(folder := directory.latest_attempt(gate)):
        run = journal.load(directory)
        if run.current == (gate.id,) and run.pull_request:
            sandbox = HookSandbox(directory, run, folder) if is_sandboxed else None
            _catch_up(directory, run, gate, run.pull_request, sandbox)


def _catch_up(
    directory: RunDir, run: Run, gate: Task, pull: PullRequest, sandbox: HookSandbox | None
) -> str:
    """Take in what others have pushed, or else push the run's work. Returns what it waits for."""
    branch = PullBranch(directory, run, pull)
    if not (head := branch.fetch()):
        raise Refused("pull_request_branch_gone", remote=pull.remote, branch=pull.branch)
    if branch.is_new_to_run(head):
        _take_in(directory, gate, branch, head)
        return ""
    if not branch.has_tip(head):
        head = branch.push_tip(head, sandbox)
    if head != pull.head:
        branch.keep(head)
        _record(directory, pull, head=head)
    if pull.described != run.tip:
        _describe(directory)
        _record(directory, pull, described=run.tip)
    return f"Pushed {head[:10]}. {pull.url} waits for its checks."


def _record(directory: RunDir, pull: PullRequest, **changes: str | None) -> None:
    with journal.transaction(directory) as draft:
        if (latest := draft.run.pull_request) and latest.url == pull.url:
            draft.emit(PullRequestChanged(replace(latest, **changes)))


def _describe(directory: RunDir) -> None:
    argv = posix.python_module("kanban.operations.pull_description", str(directory.path))
    done = subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, errors="replace")
    if done.returncode:
        raise Refused("gh_failed.description", said=done.stderr.strip())


def _take_in(directory: RunDir, gate: Task, branch: PullBranch, head: str) -> None:
    """The gate closes, and opens again once the run has been proved with their commits."""
    source = branch.source_at(head)
    commits = listing(branch.subjects(head), 5) or "they removed commits"
    note = clip(f"Keep the changes that others have pushed to the pull request: {commits}", 1000)
    with locks.locked(directory.path):
        run = journal.load(directory)
        if run.stopped or run.current != (gate.id,) or not run.pull_request:
            return
        moved, conflict = branch.merge_into_run(head, source)
        with transactions.transaction(directory) as draft:
            draft.emit(TaskCompleted(gate.id, Result("revised", note, run.tip, by="GitHub")))
            draft.emit(moved)
            if not conflict:
                branch.keep(head)
                draft.emit(PullRequestChanged(replace(run.pull_request, head=head)))
            way = transitions.flow_of(draft.run).after_update(conflict)
            transitions.divert(draft, way, "GitHub")
