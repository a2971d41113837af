"""Whether a run's work is on a branch, whatever the user has done there since."""

import re
from collections.abc import Sequence

from kanban.core.model.run import Run
from kanban.core.model.source import Landing
from kanban.workspace import rebasing
from kanban.workspace.git import MANY_PATHS, Change, Git, literal

Step = tuple[str, str]  # from one commit to another, each by its full id
_REVERTS = "This reverts commit "  # git writes it in English, whatever the locale
# For a merge, it also names the parent that it went back to.
_REVERTED = rf"(?m)^{_REVERTS}([0-9a-f]{{7,}})(?:, reversing\s+changes made to ([0-9a-f]{{7,}}))?"


def work_start(git: Git, run: Run, head: str) -> str:
    """The commit from which the run's work is still to be carried to `head`."""
    assert run.source
    landing = run.landing
    # An update since then has taken what landed into the base.
    if landing and landing.base == run.source.base and is_in_effect(git, landing, head):
        return landing.tip
    return run.source.base


def carry_work(git: Git, start: str, tip: str, head: str, onto: str) -> rebasing.Carried:
    """Merge the work from `start` to `tip` into `onto`, which is `head` or a later commit."""
    merged = git("merge-base", tip, head, ok=(0, 1))
    has_some = merged not in ("", start) and rebasing.contains(git, merged, start)
    if has_some and _is_undone(git, (start, merged), head):
        # Git does not merge a commit twice, so hide the history in which the user merged it.
        onto = git.commit(f"{onto}^{{tree}}", [start], "The new base\n")
    return rebasing.carry(git, start, tip, onto)


def is_in_effect(git: Git, landing: Landing, head: str) -> bool:
    return is_in_history(git, landing, head) and not _is_reverted(git, landing, head)


def is_in_history(git: Git, landing: Landing, head: str) -> bool:
    last = landing.commits[-1] if landing.commits else landing.before
    assert last
    return has_change(git, head, last)


def has_change(git: Git, head: str, commit: str) -> bool:
    """Also if the commit has been rebased or reworded. Git may have pruned one that was undone."""
    code = git.result("merge-base", "--is-ancestor", commit, head, ok=(0, 1, 128))[0]
    return code == 0 or (code == 1 and f"- {commit}" in git("cherry", head, commit))


def has_squash(git: Git, head: str, squashed: str) -> bool:
    """Whether a commit at `head` makes the same change as `squashed`, and was not reverted."""
    marked = git("rev-list", "--cherry-mark", "--left-only", f"{head}...{squashed}").split()
    alike = [each.removeprefix("=") for each in marked if each.startswith("=")]
    reverted = tuple(reverted_commits(git, head, f"^{squashed}")) if alike else ()
    return any(not each.startswith(reverted) for each in alike)


def reverted_commits(git: Git, *revisions: str) -> set[str]:
    """Those that `git revert` has undone, in the history that `revisions` select."""
    options = ("-z", "--no-show-signature", "--format=%H%n%B", "--topo-order")
    found: set[str] = set()
    for entry in git.paths("log", *options, f"--grep=^{_REVERTS}", *revisions, "--"):
        if entry.partition("\n")[0] in found:  # a later commit has reverted the revert
            continue
        for commit, parent in re.findall(_REVERTED, entry):
            found.add(commit)
            if parent:  # all that the merge brought in
                found.update(git("rev-list", "--ignore-missing", commit, f"^{parent}").split())
    return found


def steps_taken(git: Git, head: str, steps: Sequence[Step]) -> set[Step]:
    """The steps whose changed files are all, at `head`, as the step leaves them."""
    changes = dict(zip(steps, git.changes_of_each(steps), strict=True))
    if not (paths := {change.path for each in changes.values() for change in each}):
        return set()
    wanted = map(literal, paths) if len(paths) <= MANY_PATHS else ()
    rows = git.paths("ls-tree", "-r", "-z", "--full-tree", head, "--", *wanted)
    at_head = {path: entry.split() for entry, path in (row.split("\t", 1) for row in rows)}

    def is_made(change: Change) -> bool:
        if change.path not in at_head:
            return change.status == "D"
        mode, _, blob = at_head[change.path]
        return (mode, blob) == (change.modes[1], change.object)

    return {step for step in steps if changes[step] and all(map(is_made, changes[step]))}


def has_moved_files(git: Git, step: Step, head: str) -> bool:
    """Whether files that the step deletes have only been renamed at `head`."""
    options = ("-r", "-z", "--name-status", "--find-renames", "--diff-filter=R")
    renamed = git.paths("diff-tree", *options, step[0], head)[1::3]
    return not git.changed_paths(*step).isdisjoint(renamed)


def _is_reverted(git: Git, landing: Landing, head: str) -> bool:
    if landing.commits:
        return _is_undone(git, (git.parent_of(landing.commits[0]), landing.commits[-1]), head)
    return _is_undone(git, (landing.base, landing.tip), head)  # the user merged it


def _is_undone(git: Git, step: tuple[str | None, str], head: str) -> bool:
    """By `git revert`, or by any commit that put the same files back as they were."""
    parent, last = step
    if last.startswith(tuple(reverted_commits(git, head, f"^{last}"))):
        return True
    if not parent:
        return False
    back = last, parent
    return bool(steps_taken(git, head, [back])) and not has_moved_files(git, back, head)
