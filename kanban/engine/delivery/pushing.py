"""Keeping a pull request's branch and its run in step. Each function can be repeated."""

from pathlib import Path

from msgspec.structs import replace

from kanban.core.errors import Refused
from kanban.core.messages import first_few
from kanban.core.model.events import BaseMoved
from kanban.core.model.run import Run
from kanban.core.model.source import PullRequest, Source, Update
from kanban.core.text import storable
from kanban.engine.delivery import commit_messages
from kanban.store import run_files
from kanban.store.layout import RunDir
from kanban.workspace import committing, push_hook, rebasing
from kanban.workspace.remotes import Remote


class PullBranch:
    """The branch on the remote. It has commits of its own, and never the run's."""

    def __init__(self, directory: RunDir, run: Run, pull: PullRequest) -> None:
        assert run.source and run.tip
        self._directory, self._run, self._pull = directory, run, pull
        self._source, self._tip, self._root = run.source, run.tip, Path(run.source.root)
        self._base = run.source.head or run.source.base
        self._repository = run_files.repository(directory, run)
        self._git = self._repository.git
        self.remote = Remote(self._root, pull.remote, for_pushing=True)
        self.base_remote = Remote(self._root, pull.base_remote)

    def fetch(self) -> str | None:
        return self.remote.fetch(self._pull.branch, self._ref("fetched"))

    def fetch_base(self) -> str:
        pull = self._pull
        if head := self.base_remote.fetch(pull.base, self._ref("base")):
            return head
        raise Refused("unpublished.branch", remote=pull.base_remote, branch=pull.base)

    def require_published(self, commit: str) -> str:
        """Refuse if the user's own commits would be pushed too. Returns the remote's base."""
        published = self.fetch_base()
        if n := int(self._git("rev-list", "--count", commit, f"^{published}")):
            raise Refused("unpublished", n=n, remote=self._pull.base_remote, branch=self._pull.base)
        return published

    def has_tip(self, head: str) -> bool:
        """Whether `head` has the run's files, on the run's base."""
        is_on_base = rebasing.contains(self._git, head, self._base)
        return is_on_base and rebasing.have_same_files(self._git, head, self._tip)

    def is_new_to_run(self, head: str) -> bool:
        """Whether someone else has pushed it, and the run has not taken it in."""
        git, known = self._git, self._pull.head
        if head == known or self.has_tip(head):  # the latter is ours, if a kill came after a push
            return False
        # After a conflict, a worker has merged it.
        starts = (task.update.start for task in self._run.tasks.values() if task.update)
        return not any(
            rebasing.have_same_files(git, start, head)
            and rebasing.contains(git, start, known)
            and rebasing.contains(git, self._tip, start)
            for start in starts
        )

    def push_tip(self, head: str, sandbox: committing.Sandbox | None) -> str:
        """Add one commit to `head`, which is a merge if the run has a newer base. Returns it."""
        git, run, pull, base = self._git, self._run, self._pull, self._base
        if names := rebasing.uncommitted_files(git, self._source):
            raise Refused("unpublished.files", names=first_few(names), run=run.run_id)
        shared = git("merge-base", head, self.require_published(base))
        if not rebasing.contains(git, base, shared):  # the push would undo what lies between
            raise Refused("base_too_old", run=run.run_id)
        merged = None if rebasing.contains(git, head, base) else base
        message = f"Merge branch '{pull.base}' into {pull.branch}"
        if not merged:
            message = commit_messages.for_latest_work(self._directory, run)
        piece = committing.Piece(git.tree_of(self._tip), message)
        committer = self._committer(sandbox)
        (commit,) = committer.commit(head, [piece], merged)
        push_hook.push(committer, self.remote, head, commit, is_new=False)
        return commit

    def create(self, parent: str, sandbox: committing.Sandbox | None) -> None:
        """Push the pull request's first commits, which follow `parent`."""
        push_hook.push(self._committer(sandbox), self.remote, parent, self._pull.head, is_new=True)

    def keep(self, head: str) -> None:
        self._repository.keep("pull-request/head", head)

    def source_at(self, head: str) -> Source:
        """The run's, with another base if others have merged or rebased the branch."""
        git, published = self._git, self.fetch_base()
        before, now = (git("merge-base", each, published) for each in (self._pull.head, head))
        if rebasing.contains(git, now, before) and rebasing.contains(git, self._base, now):
            return self._source
        return replace(self._source, base=now, head=now)

    def merge_into_run(self, head: str, source: Source) -> tuple[BaseMoved, Update | None]:
        """Call it under the run's lock."""
        git, run, known = self._git, self._run, self._pull.head
        assert run.branch
        # With `known` in the run's history, git merges only what has changed since.
        tip = git.commit(f"{self._tip}^{{tree}}", [self._tip, known], "The pull request\n")
        carried = rebasing.carry(git, known, tip, head)
        if carried.conflicts:
            self._repository.keep("update", carried.start)
            source, conflict = self._source, Update(source, carried.start)
        else:
            git.sync_changes(tip, carried.tree)
            tip = git.commit(carried.tree, [tip, head], f"Merge {self._pull.branch}\n")
            conflict = None
        branch = self._repository.move_branch(run.branch, self._tip, tip)
        return BaseMoved(source, branch, tip), conflict

    def subjects(self, head: str) -> list[str]:
        """Of the commits that others have added."""
        asked = ("--format=%h %s", "--first-parent", head, f"^{self._pull.head}")
        return storable(self._git("log", "--no-show-signature", *asked)).splitlines()

    def _committer(self, sandbox: committing.Sandbox | None) -> committing.Committer:
        scratch, pull = self._directory / "pushing", self._pull
        return committing.Committer(self._root, scratch, pull.branch, pull.signoff, sandbox)

    def _ref(self, name: str) -> str:
        return f"refs/kanban/{self._run.run_id}/pull-request/{name}"
