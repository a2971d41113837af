"""Where finished runs' work stands, beside the user's branch as it is now.

It only reads, with three git processes for all the runs of one branch, and more only for a landed
commit that is not in that branch's history.
"""

import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from kanban.core import status
from kanban.core.errors import KanbanError
from kanban.core.model.run import Run
from kanban.core.model.source import Source
from kanban.core.status import Standing
from kanban.workspace import landed
from kanban.workspace.git import Git

Objects = dict[str, str | None]  # by revision; None if git does not know it
_REVERTS = "This reverts commit "  # git writes it in English, whatever the locale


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
    head = objects[ref]
    tips = {each for run in runs for each in (run.tip, _landed_as(run)) if each and objects[each]}
    merged = set[str]()
    if head and any(objects[_proved_on(run.source)] != head for run in runs if run.source):
        lines = "".join(f"{each}\n" for each in (*tips, f"^{head}"))
        merged = tips.difference(git("rev-list", "--stdin", data=lines).split())
    reverted = _reverted(git, head, runs) if head else set()
    return {run.run_id: _standing(git, run, objects, merged, reverted) for run in runs}


def _reverted(git: Git, head: str, runs: list[Run]) -> set[str]:
    """The commits that `git revert` has undone since the first of the landed runs was made."""
    earlier = (run for run in runs if run.landing and head not in run.landing.commits)
    if not (first := min((run.created_at for run in earlier), default=None)):
        return set()
    wanted = (f"--since=@{int(first.timestamp())}", f"--grep=^{_REVERTS}", "--topo-order")
    found: set[str] = set()
    for entry in git.paths("log", "-z", "--no-show-signature", "--format=%H%n%B", *wanted, head):
        if entry.partition("\n")[0] not in found:  # a later commit may have reverted the revert
            found.update(re.findall(rf"^{_REVERTS}([0-9a-f]{{40,}})", entry, re.MULTILINE))
    return found


def _standing(
    git: Git, run: Run, objects: Objects, merged: set[str], reverted: set[str]
) -> Standing:
    assert run.source
    source, ref, landing = run.source, _ref(run.source.branch), run.landing
    if landing and landing.tip == run.tip:
        commit, there = _landed_as(run), objects[_ref(landing.branch)]
        was_reset = False  # unless git can still tell
        if commit and objects[commit] and there and commit not in merged:
            was_reset = not landed.has_change(git, there, commit)
        if not was_reset and reverted.isdisjoint(landing.commits[-1:]):
            return Standing("landed", landing.branch)
    head, files = objects[ref], objects[f"{ref}^{{tree}}"]
    has_moved = bool(head) and head != objects[_proved_on(source)]
    if run.tip in merged or (has_moved and files == objects[f"{run.tip}^{{tree}}"]):
        return Standing("landed", source.branch)
    # If the user has only committed what the run began with, the proof is still for their code.
    has_moved = has_moved and files != objects[f"{source.base}^{{tree}}"]
    if run.applied == run.tip:
        return Standing("applied", source.branch, has_moved)
    return Standing("outdated" if has_moved else "ready", source.branch, has_moved)


def _needed(run: Run) -> list[str]:
    assert run.source and run.tip
    trees = [f"{commit}^{{tree}}" for commit in (run.tip, run.source.base)]
    landed_on = [_ref(run.landing.branch)] if run.landing else []
    return [run.tip, _proved_on(run.source), *trees, *landed_on, *filter(None, [_landed_as(run)])]


def _landed_as(run: Run) -> str | None:
    """The commit to look for. A merged pull request has none: it may not have been pulled yet."""
    if not ((landing := run.landing) and landing.before):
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
