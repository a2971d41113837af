"""Dividing a run's finished work among its tasks, on a base that may be newer than theirs.

Each task's commit is replayed. Then each file takes its final form in the last task that changes
it, which folds in the fixes and the resolved conflicts.
"""

from collections.abc import Sequence

from kanban.workspace import rebasing
from kanban.workspace.git import Git


class Inseparable(Exception):
    def __init__(self, paths: list[str]) -> None:
        self.paths = paths


def split(
    git: Git, parent: str | None, final: str, commits: Sequence[str], fixes: Sequence[str]
) -> dict[str, str]:
    """The tree after each of `commits` that still changes something. The last is `final`."""
    start = git.tree_of(parent) if parent else git.empty_tree()
    replayed, owners = _replay(git, start, commits)
    for fix in fixes:  # a file that only a fix changes goes with the rest of that fix
        paths = git.changed_paths(f"{fix}^", fix)
        first = min((owners[path] for path in paths if path in owners), default=len(commits) - 1)
        owners = dict.fromkeys(paths, first) | owners
    trees, previous = {}, start
    for number, (commit, tree) in enumerate(zip(commits, replayed, strict=True)):
        finished = {path for path, owner in owners.items() if owner <= number}
        tree = final if commit == commits[-1] else git.with_files(tree, final, finished)
        if git.changes(previous, tree):
            trees[commit] = previous = tree
    return trees


def _replay(git: Git, tree: str, commits: Sequence[str]) -> tuple[list[str], dict[str, int]]:
    """The tree after each commit, and for each path the number of the last that changes it."""
    trees, owners, conflicted = [], dict[str, int](), set[str]()
    for number, commit in enumerate(commits):
        carried = rebasing.carry(git, f"{commit}^", commit, git.commit(tree, [], "So far\n"))
        paths = {*carried.conflicts, *git.changed_paths(tree, carried.tree)}
        if shared := paths & conflicted:  # only the result of both is known
            raise Inseparable(sorted(shared))
        conflicted.update(carried.conflicts)
        owners |= dict.fromkeys(paths, number)
        trees.append(tree := carried.tree)
    return trees, owners
