"""A run that is to land, and the branch that it is to land on."""

from collections.abc import Collection
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from kanban.core.errors import BadInput, Refused
from kanban.core.model.events import RunLanded
from kanban.core.model.source import Source
from kanban.store import journal, run_files
from kanban.store.layout import RunDir
from kanban.workspace import landed, rebasing
from kanban.workspace.git import Git


class Head(NamedTuple):
    """Where a branch is at one moment."""

    old: str | None  # None if it does not exist yet
    parent: str | None  # of the next commit. None in a repository with no commits
    base: str  # `parent`, or else a commit with no files


class Target(NamedTuple):
    """The branch to land on."""

    root: Path
    branch: str
    starts_from: str  # a ref, if the branch is new

    def head(self, git: Git) -> Head:
        users = Git(self.root)  # HEAD is that of their worktree
        old = users.commit_at(f"refs/heads/{self.branch}")
        parent = old or users.commit_at(self.starts_from)
        return Head(old, parent, parent or git.commit(git("mktree"), [], "No commits yet\n"))


class Member:
    """A run that is to land, as it was when this object was made."""

    def __init__(self, directory: RunDir) -> None:
        self.directory, self.run = directory, journal.load(directory)
        self.repository = run_files.repository(directory, self.run)
        assert self.run.source and self.run.tip
        self.source, self.tip, self.git = self.run.source, self.run.tip, self.repository.git

    @cached_property
    def tree(self) -> str:
        return self.git.tree_of(self.tip)

    def target(self, asked: str | None) -> Target:
        """The branch that `--branch` asked for, or else the one that the run started from."""
        root = Path(self.source.root)
        if not root.is_dir():
            raise Refused("folder_missing.workspace", root=root)
        current = Git(root).current_branch()
        own = self.source.branch or current
        is_there = own == current or self.git.commit_at(f"refs/heads/{own}")
        if asked is not None:
            if Git(root)("check-ref-format", "--branch", asked, ok=(0, 128)) != asked or not asked:
                raise BadInput("bad_usage.branch_name", name=asked)
            return Target(root, asked, f"refs/heads/{own}" if own and is_there else "HEAD")
        if not own:
            raise Refused("no_branch", run=self.run.run_id)
        if not is_there:
            raise Refused("no_branch.gone", branch=own, run=self.run.run_id)
        return Target(root, own, f"refs/heads/{own}")

    def finish_recording(self) -> None:
        """Record the landing, if a `land` was killed after it had moved the branch."""
        if begun := self.run.landing_begun:
            head = self.git.commit_at(f"refs/heads/{begun.branch}")
            if head and landed.is_in_history(self.git, begun, head):
                self.run = journal.record(self.directory, RunLanded(begun))

    def start(self, head: str) -> str:
        return landed.work_start(self.git, self.run, head)

    def carry(self, head: str, onto: str | None = None) -> rebasing.Carried:
        """Merge the work that `head` lacks into `head`, or into the later commit `onto`."""
        carried = landed.carry_work(self.git, self.start(head), self.tip, head, onto or head)
        self.git.sync_changes(onto or head, carried.tree)
        return carried

    def is_on(self, head: str) -> bool:
        """Whether all its work is there, by `land` or by the user's own hand."""
        tree, conflicts, _ = self.carry(head)
        if conflicts:  # they may have squashed it, and then edited the same lines
            squashed = self.git.commit(self.tree, [self.start(head)], "The run's work\n")
            return landed.has_squash(self.git, head, squashed)
        return tree == self.git.tree_of(head)

    def lacks_predecessor(self, head: str) -> bool:
        """Whether it was submitted `--after` a run whose work is not there."""
        if not self.run.after:
            return False
        directory = self.directory.beside(self.run.after)
        return directory.path.exists() and not Member(directory).is_on(head)

    def require_earlier_landing(self, head: str) -> None:
        """Refuse if the user has undone a landing that an update has since made part of the base.

        That work is no longer in the run's diff, so landing again would leave it out.
        """
        landing, base = self.run.landing, self.source.base
        if not (landing and landing.commits and landed.is_in_effect(self.git, landing, base)):
            return
        if not landed.is_in_effect(self.git, landing, head):
            commits = " ".join(commit[:12] for commit in landing.commits)
            raise Refused("landing_undone", commits=commits, run=self.run.run_id)

    def as_the_user_left_it(self, head: str) -> tuple[Source, str]:
        assert self.run.branch
        return rebasing.as_the_user_left_it(self.git, self.source, self.run.branch, self.tip, head)

    def was_changed_by_user(self, head: str) -> bool:
        """Whether they have committed to its branch. That has not been proved."""
        return self.as_the_user_left_it(head)[1] != self.tip

    def uncommitted_files(self, head: str) -> list[str]:
        """Those in its base that the user has still not committed."""
        if not (files := rebasing.uncommitted_files(self.git, self.source)):
            return []
        old = rebasing.head_of(self.git, self.source) or self.git.empty_tree()
        committed = self.git.changed_paths(old, head)
        return [path for path in files if path not in committed]

    def with_uncommitted_files(self, head: str, paths: Collection[str]) -> str:
        """A commit on `head` that has these files of its snapshot."""
        old = rebasing.head_of(self.git, self.source)
        snapshot = rebasing.with_snapshot(self.git, self.source.base, old, head)
        tree = self.git.with_files(head, snapshot, paths)
        self.git.sync_changes(head, tree)
        return self.git.commit(tree, [head], "Uncommitted work\n")
