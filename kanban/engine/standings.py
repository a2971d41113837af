"""Where finished runs' work stands, beside the user's branch as it is now.

It only reads. All the runs of one branch share at most five git processes. More are needed only
for a landed commit that is not in that branch's history, or that seems to have been reverted.
"""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from kanban.core import status
from kanban.core.errors import KanbanError
from kanban.core.model.run import Run
from kanban.core.model.source import Source
from kanban.core.status import Standing, StandingState
from kanban.workspace import landed
from kanban.workspace.git import Git

Objects = dict[str, str | None]  # by revision; None if git does not know it


def of(runs: Iterable[Run]) -> dict[str, Standing]:
    """By id, for those that have one. If git cannot answer, a run's own record is believed."""
    found: dict[str, Standing] = {}
    by_branch: dict[tuple[str, str], list[Run]] = {}
    for run in runs:
        if run.source and (recorded := status.recorded_standing(run)):
            found[run.run_id] = recorded
            if run.source.git_dir:
                by_branch.setdefault((run.source.root, _ref(run.source.branch)), []).append(run)
    for (root, ref), members in by_branch.items():
        with suppress(KanbanError, OSError):
            found |= _on_branch(Git(Path(root)), ref, members)
    return found


def in_full(run: Run) -> Standing | None:
    """With the number of commits by which its branch has moved."""
    standing = of([run]).get(run.run_id)
    if not (run.source and standing and standing.has_moved):
        return standing
    with suppress(KanbanError, OSError):
        revisions = _ref(run.source.branch), f"^{_proved_on(run.source)}"
        git = Git(Path(run.source.root))
        behind = git("rev-list", "--count", "--ignore-missing", *revisions, "--")
        return standing._replace(commits_behind=int(behind))
    return standing


def _on_branch(git: Git, ref: str, runs: list[Run]) -> dict[str, Standing]:
    objects = _look_up(git, [ref, f"{ref}^{{tree}}", *(n for run in runs for n in _needed(run))])
    merged, reverted = set[str](), set[str]()
    head = objects[ref]
    if head and any(objects[_proved_on(run.source)] != head for run in runs if run.source):
        merged, reverted = _merged_and_reverted(git, head, runs, objects)
    return {run.run_id: _standing(git, run, objects, merged, reverted) for run in runs}


def _merged_and_reverted(
    git: Git, head: str, runs: list[Run], objects: Objects
) -> tuple[set[str], set[str]]:
    """The runs' tips and landed commits that `head` has, and the landed ones that it has undone.

    It also has a tip if it has the files that the run changed, as after a squash.
    """
    tips = {each for run in runs for each in (run.tip, _landed_as(run)) if each and objects[each]}
    lines = "".join(f"{each}\n" for each in (*tips, f"^{head}"))
    merged = tips.difference(git("rev-list", "--stdin", data=lines).split())
    earlier = [run for run in runs if run.landing and head not in run.landing.commits]
    reverted = set[str]()
    if earlier:
        since = min(run.created_at for run in earlier)
        reverted = landed.reverted_commits(git, f"--since=@{int(since.timestamp())}", head)
    squashes = [
        (run.source.base, run.tip)
        for run in runs
        if run.source and run.tip and run.tip in tips - merged
    ]
    reverts = [
        (commits[-1], parent)
        for commits in (run.landing.commits for run in earlier if run.landing)
        if commits and commits[-1] in merged and (parent := objects[f"{commits[0]}^"])
    ]
    taken = landed.steps_taken(git, head, [*squashes, *reverts])
    merged.update(tip for _, tip in taken.intersection(squashes))
    for step in taken.intersection(reverts):
        if not landed.has_moved_files(git, step, head):
            reverted.add(step[0])
    return merged, reverted


def _standing(
    git: Git, run: Run, objects: Objects, merged: set[str], reverted: set[str]
) -> Standing:
    assert run.source
    source, ref, landing = run.source, _ref(run.source.branch), run.landing
    head, was_reverted = objects[ref], False
    if landing and landing.tip == run.tip:
        # If its branch has been deleted, it counts only if that was merged into the run's own.
        commit, there = _landed_as(run), objects[_ref(landing.branch)] or head
        was_reset = False  # unless git can still tell
        if commit and objects[commit] and there and commit not in merged:
            was_reset = not landed.has_change(git, there, commit)
        was_reverted = any(last.startswith(tuple(reverted)) for last in landing.commits[-1:])
        if not (was_reset or was_reverted):
            return Standing("landed", landing.branch)
    if run.tip in merged:
        return Standing("landed", source.branch)
    has_moved = bool(head) and head != objects[_proved_on(source)]
    # If the user has only committed what the run began with, the proof is still for their code.
    has_moved = has_moved and objects[f"{ref}^{{tree}}"] != objects[f"{source.base}^{{tree}}"]
    if run.applied == run.tip:
        return Standing("applied", source.branch, has_moved)
    state: StandingState = "outdated" if has_moved else "ready"
    return Standing(state, source.branch, has_moved, was_reverted=was_reverted)


def _needed(run: Run) -> list[str]:
    """The revisions to look up for it."""
    assert run.source and run.tip
    needed = [run.tip, _proved_on(run.source), f"{run.source.base}^{{tree}}"]
    if landing := run.landing:
        needed += [_ref(landing.branch), *(f"{first}^" for first in landing.commits[:1])]
    return [*needed, *filter(None, [_landed_as(run)])]


def _landed_as(run: Run) -> str | None:
    """The commit to look for. A merged pull request has none: it may not have been pulled yet."""
    landing = run.landing
    if not landing or (run.pull_request and not landing.before):
        return None
    return landing.commits[-1] if landing.commits else landing.before


def _look_up(git: Git, revisions: list[str]) -> Objects:
    lines = "".join(f"{each}\n" for each in revisions)
    answers = git("cat-file", "--batch-check=%(objectname)", data=lines).split("\n")
    pairs = zip(revisions, answers, strict=True)
    return {name: None if answer.endswith(" missing") else answer for name, answer in pairs}


def _ref(branch: str | None) -> str:
    return f"refs/heads/{branch}" if branch else "HEAD"


def _proved_on(source: Source) -> str:
    """As `rebasing.head_of`, but as a revision, which takes no process to find."""
    return source.head or (f"{source.base}^" if source.was_dirty else source.base)
