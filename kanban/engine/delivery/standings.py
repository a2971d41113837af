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
from kanban.core.model.source import Landing, Source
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
            branch = _Branch(Git(Path(root)), ref, members)
            found |= {run.run_id: branch.standing(run) for run in members}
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


class _Branch:
    """What git says about the runs that land on one branch."""

    def __init__(self, git: Git, ref: str, runs: list[Run]) -> None:
        needed = (revision for run in runs for revision in _needed(run))
        self._git, self._objects = git, _look_up(git, [ref, f"{ref}^{{tree}}", *needed])
        self._head, self._tree = self._objects[ref], self._objects[f"{ref}^{{tree}}"]
        self._merged: set[str] = set()  # the runs' tips and landed commits whose work it has
        self._reverted: set[str] = set()
        if self._head and any(self._has_moved_since(run.source) for run in runs if run.source):
            self._read_history(self._head, runs)
            self._compare_files(self._head, runs)

    def standing(self, run: Run) -> Standing:
        assert run.source and run.tip
        source = run.source
        landing = run.landing if run.landing and run.landing.tip == run.tip else None
        last = landing.commits[-1] if landing and landing.commits else run.tip
        was_reverted = self._is_reverted(last)
        if landing and not (was_reverted or self._was_reset(run, landing)):
            return Standing("landed", landing.branch)
        if run.tip in self._merged:
            return Standing("landed", source.branch)
        # If the user has only committed what the run began with, the proof is still for their code.
        has_same_files = self._tree == self._objects[f"{source.base}^{{tree}}"]
        has_moved = self._has_moved_since(source) and not has_same_files
        if run.applied == run.tip:
            return Standing("applied", source.branch, has_moved)
        state: StandingState = "outdated" if has_moved else "ready"
        return Standing(state, source.branch, has_moved, was_reverted=was_reverted)

    def _is_reverted(self, commit: str) -> bool:
        return commit.startswith(tuple(self._reverted))  # a message may give an id in short

    def _has_moved_since(self, source: Source) -> bool:
        return bool(self._head) and self._head != self._objects[_proved_on(source)]

    def _was_reset(self, run: Run, landing: Landing) -> bool:
        """False if git can no longer tell."""
        commit = _landed_as(run)
        # If that branch has been deleted, the work may have been merged into the run's own.
        head = self._objects[_ref(landing.branch)] or self._head
        if not (head and commit and self._objects[commit]) or commit in self._merged:
            return False
        return not landed.has_change(self._git, head, commit)

    def _read_history(self, head: str, runs: list[Run]) -> None:
        """Find merges, and what `git revert` has undone."""
        wanted = (each for run in runs for each in (run.tip, _landed_as(run)))
        commits = {each for each in wanted if each and self._objects[each]}
        lines = "".join(f"{each}\n" for each in (*commits, f"^{head}"))
        self._merged = commits.difference(self._git("rev-list", "--stdin", data=lines).split())
        taken = (run for run in runs if run.landing or run.tip in self._merged)
        if earlier := [run for run in taken if head != (_landed_as(run) or run.tip)]:
            since = int(min(run.created_at for run in earlier).timestamp())
            self._reverted = landed.reverted_commits(self._git, f"--since=@{since}", head)
        self._merged -= {run.tip for run in runs if run.tip and self._is_reverted(run.tip)}

    def _compare_files(self, head: str, runs: list[Run]) -> None:
        """Find squashes and reverts that were made by hand."""
        squashes, reverts = [], []
        for run in runs:
            assert run.source and run.tip
            if self._objects[run.tip] and run.tip not in self._merged:
                squashes.append((run.source.base, run.tip))
            if back := self._way_back(run):
                reverts.append(back)
        taken = landed.steps_taken(self._git, head, [*squashes, *reverts])
        self._merged.update(tip for _, tip in taken.intersection(squashes))
        for last, parent in taken.intersection(reverts):
            if not landed.has_moved_files(self._git, (last, parent), head):
                self._reverted.add(last)
                self._merged.discard(last)

    def _way_back(self, run: Run) -> landed.Step | None:
        """The step that would take its work off the branch, if that is in the branch's history."""
        assert run.source and run.tip
        landing = run.landing if _landed_as(run) in self._merged else None
        if landing and landing.commits:
            parent = self._objects[f"{landing.commits[0]}^"]
            return (landing.commits[-1], parent) if parent else None
        was_squashed = landing and landing.tip == run.tip and self._objects[run.tip]
        return (run.tip, run.source.base) if was_squashed or run.tip in self._merged else None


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
