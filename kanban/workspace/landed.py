"""Whether commits that `land` made are still on a branch, whatever the user has done since."""

from kanban.core.model.run import Run
from kanban.core.model.source import Landing
from kanban.workspace.git import Git


def work_start(git: Git, run: Run, head: str) -> str:
    """The commit from which the run's work is still to be carried to `head`."""
    assert run.source
    landing = run.landing
    # An update since then has taken what landed into the base.
    if landing and landing.base == run.source.base and is_in_effect(git, landing, head):
        return landing.tip
    return run.source.base


def is_in_effect(git: Git, landing: Landing, head: str) -> bool:
    return is_in_history(git, landing, head) and not is_reverted(git, landing, head)


def is_in_history(git: Git, landing: Landing, head: str) -> bool:
    last = landing.commits[-1] if landing.commits else landing.before
    assert last
    return has_change(git, head, last)


def has_change(git: Git, head: str, commit: str) -> bool:
    """Also if the commit has been rebased or reworded. Git may have pruned one that was undone."""
    code = git.result("merge-base", "--is-ancestor", commit, head, ok=(0, 1, 128))[0]
    return code == 0 or (code == 1 and f"- {commit}" in git("cherry", head, commit))


def is_reverted(git: Git, landing: Landing, head: str) -> bool:
    """By `git revert`, or by any commit that put the same files back as they were."""
    if not (landing.commits and is_in_history(git, landing, head)):
        return False
    last = landing.commits[-1]
    if git("rev-list", "-1", f"--grep=reverts commit {last[:7]}", f"{last}..{head}"):
        return True
    if not (parent := git("rev-parse", f"{landing.commits[0]}^@")):
        return False
    changed = {change.path for change in git.changes(parent, last)}
    return changed.isdisjoint(change.path for change in git.changes(parent, head))
