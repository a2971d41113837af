"""Carrying a run's own work over to another base. No ref, index or file of the user's changes."""

from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from kanban.core.errors import BadInput
from kanban.core.model.source import Source
from kanban.workspace import changelogs
from kanban.workspace.git import EMAIL, Git


class Carried(NamedTuple):
    tree: str  # with markers where there are conflicts
    conflicts: list[str]
    start: str  # a commit of the new base's files. Merging the tip into it gives the same result


def carry(git: Git, base: str, tip: str, onto: str) -> Carried:
    """Only what lies between `base` and `tip` goes along, even if `onto` does not have `base`."""
    start = onto
    if not contains(git, onto, base):
        start = git.commit(f"{onto}^{{tree}}", [onto, base], "The new base\n")
    merged = git.merge(start, tip)
    if merged.conflicts and (tree := changelogs.merge(git, start, tip, merged.conflicts)):
        return Carried(tree, [], start)
    return Carried(merged.tree, merged.conflicts, start)


def contains(git: Git, commit: str, ancestor: str) -> bool:
    return not git.result("merge-base", "--is-ancestor", ancestor, commit, ok=(0, 1))[0]


def have_same_files(git: Git, first: str, second: str) -> bool:
    return len(set(git("rev-parse", f"{first}^{{tree}}", f"{second}^{{tree}}").split())) == 1


def head_of(git: Git, source: Source) -> str | None:
    """The user's own commit under the base. None if their repository had no commit yet."""
    if source.head or not source.was_dirty:
        return source.head or source.base
    return git.parent_of(source.base)


def uncommitted_files(git: Git, source: Source) -> list[str]:
    """Those in which the base differs from the user's own commit."""
    if (head := head_of(git, source)) is None:
        return git.paths("ls-tree", "-r", "-z", "--name-only", source.base)
    return [change.path for change in git.changes(head, source.base)]


def resolve(root: Path, ref: str) -> tuple[str, str | None]:
    """The commit that the user means by `ref`, and its branch's name if it is a local one."""
    git, verify = Git(root), ("rev-parse", "--verify", "--quiet")
    if not git.result("show-ref", "--verify", "--quiet", f"refs/heads/{ref}", ok=(0, 1))[0]:
        ref = f"refs/heads/{ref}"  # git would prefer a tag of the same name
    if not (commit := git(*verify, "--end-of-options", f"{ref}^{{commit}}", ok=(0, 1, 128))):
        raise BadInput("ref_not_found", ref=ref, root=root)
    name = git(*verify, "--symbolic-full-name", "--end-of-options", ref, ok=(0, 1, 128))
    return commit, name.removeprefix("refs/heads/") if name.startswith("refs/heads/") else None


def at_commit(source: Source, git: Git, commit: str, branch: str | None) -> Source:
    """`source`, with one of the user's commits as its base."""
    has_submodules = bool(git("ls-tree", commit, "--", ".gitmodules")) or source.has_submodules
    return replace(source, base=commit, head=commit, branch=branch, has_submodules=has_submodules)


def as_the_user_left_it(
    git: Git, source: Source, branch: str, tip: str, onto: str
) -> tuple[Source, str]:
    """The run's base and tip, if the user has added to its branch, merged into it or rebased it."""
    fields = "--format=%(objectname) %(committeremail)"
    head, _, committer = git("for-each-ref", fields, f"refs/heads/{branch}").partition(" ")
    if head in ("", tip) or committer == f"<{EMAIL}>" or contains(git, tip, head):
        return source, tip  # they have added nothing
    git.sync_commits(tip, head)
    old, new = head_of(git, source), git("merge-base", head, onto, ok=(0, 1))
    has_base = contains(git, head, source.base)
    if not new or contains(git, onto, head):  # it is unrelated to `onto`, or merged into it
        return source, head if has_base else tip
    if has_base and contains(git, source.base, new):  # they have only added commits
        new = old or new
    # What is left of the snapshot is not the run's work, nor did the run delete what they took out.
    tree, theirs = with_snapshot(git, source.base, old, new), git.changed_paths(tip, head)
    if has_base:
        taken_out = theirs - git.changed_paths(new, head)
    else:  # their rebase may have dropped it, also from files that the run has changed
        taken_out = theirs & git.changed_paths(head, git.merge_trees(new, head, tree).tree)
    tree = git.with_files(tree, new, taken_out)
    if has_base and have_same_files(git, tree, source.base):
        return source, head
    if have_same_files(git, tree, new):
        return replace(source, base=new, head=new), head
    git.sync_changes(new, tree)
    base = git.commit(tree, [new], "Uncommitted work\n")
    tip = git.commit(f"{head}^{{tree}}", [head, base], "Follow the branch\n")
    return replace(source, base=base, head=new), tip


def with_snapshot(git: Git, snapshot: str, old: str | None, new: str) -> str:
    """The tree of `new` with the uncommitted work that `snapshot` added to `old`.

    Where the two conflict, the user has since committed that file, so the file of `new` is used.
    """
    empty = git.empty_tree()
    merged = carry(git, old, snapshot, new) if old else git.merge_trees(empty, new, snapshot)
    return git.with_files(merged.tree, new, merged.conflicts)
