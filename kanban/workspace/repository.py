"""A run's commits and refs: landing work on its branch, keeping what did not land, and diffs."""

import os
import re
import shutil
from collections import Counter
from collections.abc import Generator, Sequence
from contextlib import suppress
from copy import copy
from functools import lru_cache, partial
from itertools import count
from pathlib import Path
from typing import NamedTuple

from kanban.core.model.record import Record
from kanban.core.text import storable
from kanban.system import durable, files
from kanban.workspace.git import EMAIL, MANY_PATHS, Git, GitError, literal

_DIFF = ("diff-tree", "-r", "--find-renames", "--no-ext-diff", "--no-textconv")


class FileStat(Record):
    path: str
    added: int | None  # None for a binary file
    removed: int | None
    renamed_from: str | None = None


class Merged(NamedTuple):
    commit: str  # the new tip; with conflicts, the edits as they were
    conflicts: list[str]


class Repository:
    def __init__(self, git_dir: Path, run_id: str, cwd: Path) -> None:
        """Merge drivers run in `cwd` and may write there, so it is never the user's checkout."""
        self.git_dir = git_dir
        self.git = Git(cwd, git_dir)
        self._run_id = run_id

    def writing_to(self, objects: Path) -> "Repository":
        """For commits that are only to be looked at. No ref may be pointed at one."""
        other = copy(self)
        other.git = self.git.writing_to(objects)
        return other

    def start_branch(self, base: str) -> str:
        # Git cannot have branches under `kanban/` beside one that is called `kanban`.
        with self.git.meanwhile("rev-parse", "--revs-only", "refs/heads/kanban") as looking:
            self.keep("base", base)
            blocked = looking()[1]
        return self.move_branch(f"kanban{'-' if blocked else '/'}{self._run_id}", base, base)

    def merge_edits(self, tree: str, start: str, tip: str, message: str) -> Merged:
        """One commit on `tip` with the edits that made `tree` out of `start`. No ref moves."""
        edits = self.git.commit(tree, [start], message)
        if start == tip:
            return Merged(edits, [])
        merged, conflicts, _ = self.git.merge(tip, edits)
        if conflicts:
            return Merged(edits, [storable(path) for path in conflicts])
        self.git.sync_changes(tip, merged)
        return Merged(self.git.commit(merged, [tip], message), [])

    def move_branch(self, branch: str, tip: str, commit: str) -> str:
        """Point the branch at `commit`, and return its name."""
        name, head = self.free_branch(branch, tip)
        self._update_ref(f"refs/heads/{name}", commit, head)
        return name

    def free_branch(self, branch: str, tip: str) -> tuple[str, str]:
        """The name of a branch that the run may move, and the commit that it is at, if any.

        A branch that the user has checked out or committed to is theirs now, so the run goes on
        under a new name. A commit of ours beyond `tip` was never recorded, and is replaced.
        """
        stem = branch[: len("kanban/")] + self._run_id
        first = branch if self._is_ours(f"refs/heads/{branch}") else stem  # not in a copied run
        for name in (first if n == 1 else f"{stem}-{n}" for n in count(1)):
            ref = f"refs/heads/{name}"
            if self._is_untouched(ref, tip):
                return name, tip
            fields = "--format=%(objectname)%00%(committeremail)%00%(worktreepath)"
            found = self.git("for-each-ref", fields, ref) or "\0\0"
            head, committer, checked_out = found.split("\0")
            if not checked_out and (head in ("", tip) or committer == f"<{EMAIL}>"):
                return name, head
        raise AssertionError

    def catch_up(self, branch: str, tip: str) -> None:
        """Move the branch to `tip`, if that is a merge which `update` has only recorded so far."""
        ref, merge = f"refs/heads/{branch}", f"refs/kanban/{self._run_id}/merge"
        if self._is_untouched(ref, tip) or self.git.commit_at(merge) != tip:
            return
        name, head = self.free_branch(branch, self.git("rev-parse", f"{tip}^"))
        if name == branch and head != tip:
            self._update_ref(ref, tip, head)

    def commits_added_to(self, branch: str, tip: str) -> str | None:
        """The branch's head, if the user has committed on top of the run's work."""
        head = self.git(
            "for-each-ref", "--format=%(objectname)", f"--contains={tip}", f"refs/heads/{branch}"
        )
        return head if head and head != tip else None

    def keep(self, name: str, commit: str) -> None:
        self._update_ref(f"refs/kanban/{self._run_id}/{name}", commit)

    def leftover_markers(self, tree: str, start: str, carried: str) -> list[str]:
        """Files with more conflict markers than the two sides of the merge had of their own."""
        if not (conflicts := self.git.merge(start, carried).conflicts):
            return []
        changed = [change.path for change in self.git.changes(start, tree)]
        searches = {
            r"^(<{7,}|>{7,}|\|{7,})( |$)": changed if len(changed) <= MANY_PATHS else [],
            r"^={7}.?$": conflicts[:MANY_PATHS],  # elsewhere, this underlines a heading
        }
        found: set[str] = set()
        for pattern, paths in searches.items():
            before = self._count(pattern, start, paths) + self._count(pattern, carried, paths)
            found |= set(self._count(pattern, tree, paths) - before)
        return sorted(map(storable, found))

    def stat(self, old: str, new: str) -> list[FileStat]:
        if self.git.objects:  # temporary commits are not worth caching
            return _stat(self.git, old, new)
        return _cached_stat(self.git_dir, self.git.cwd, old, new)

    def diff(
        self, old: str, new: str, paths: Sequence[str] = (), binary: bool = False
    ) -> Generator[bytes, None, None]:
        """The patch, line by line. With `binary`, `git apply` can restore every file from it."""
        options = ("--patch", *(["--binary"] if binary else []), old, new)
        with self.git.start(*_DIFF, *options, "--", *map(_exactly, paths)) as process:
            assert process.stdout and process.stderr
            yield from iter(partial(process.stdout.readline, 2**20), b"")
            stderr = process.stderr.read()
        if process.returncode:
            raise GitError("diff", stderr)

    def write_diff(self, old: str, new: str, path: Path, binary: bool) -> None:
        self.git(*_DIFF, "--patch", *(["--binary"] if binary else []), f"--output={path}", old, new)
        durable.sync([path, path.parent])

    def is_merged(self, tip: str) -> bool:
        """Whether a ref of the user's own holds the run's work."""
        names = self.git("for-each-ref", "--format=%(refname)", f"--contains={tip}", ok=(0, 129))
        return any(not self._is_ours(name) for name in names.split())

    def refs(self) -> dict[str, bool]:
        """The run's refs, each with whether the user has it checked out or has committed to it."""
        fields = "--format=%(refname)%00%(worktreepath)%00%(committeremail)%00%(objectname)"
        branches = (f"refs/heads/kanban{mark}{self._run_id}*" for mark in "/-")
        patterns = (f"refs/kanban/{self._run_id}/", *branches)
        rows = [row.split("\0") for row in self.git("for-each-ref", fields, *patterns).splitlines()]
        base = next((sha for name, _, _, sha in rows if name.endswith(f"{self._run_id}/base")), "")
        return {
            name: name.startswith("refs/heads/")
            and bool(checked_out or (committer != f"<{EMAIL}>" and sha != base))
            for name, checked_out, committer, sha in rows
            if self._is_ours(name)
        }

    def clear_locks(self) -> None:
        """A crash can leave one on a ref of the run's, and it would stop the user's `git gc`."""
        own = (f"kanban/{self._run_id}/**/*.lock", f"heads/kanban/{self._run_id}*.lock")
        for pattern in (*own, f"heads/kanban-{self._run_id}*.lock"):
            for path in (self.git_dir / "refs").glob(pattern):
                path.unlink(missing_ok=True)

    def forget_worktrees(self, folder: Path) -> None:
        """Remove git's records of the linked worktrees that version 0.1.0 made in `folder`.

        `git worktree prune` would also drop the user's own on a disk that is not mounted.
        """
        for record in self.git_dir.glob("worktrees/*/gitdir"):
            with suppress(OSError):
                worktree = record.parent / os.fsdecode(record.read_bytes().strip())
                if worktree.resolve().is_relative_to(folder):
                    shutil.rmtree(record.parent)

    def delete_refs(self, names: Sequence[str]) -> None:
        self.git("update-ref", "--stdin", data="".join(f"delete {name}\n" for name in names))

    def _is_untouched(self, ref: str, tip: str) -> bool:
        """Whether git's files show that the branch is at `tip`, and that no worktree has it.

        This saves a process for each task. If the ref is packed or in a reftable, it says no.
        """
        loose = self.git_dir / ref
        if not loose.is_file() or files.head(loose, 100).strip() != tip:
            return False
        heads = (self.git_dir / "HEAD", *self.git_dir.glob("worktrees/*/HEAD"))
        return not any(head.is_symlink() or ref in files.head(head, 4096) for head in heads)

    def _update_ref(self, ref: str, *commits: str) -> None:
        try:
            self.git("update-ref", ref, *commits)
        except GitError:
            # Only we write this ref and git has waited for its lock, so its holder was killed.
            (self.git_dir / f"{ref}.lock").unlink(missing_ok=True)
            self.git("update-ref", ref, *commits)
        folders = durable.folders_between(self.git_dir / "refs", self.git_dir / ref)
        durable.sync([*folders, self.git_dir / "reftable"])

    def _is_ours(self, ref: str) -> bool:
        run_id = re.escape(self._run_id)
        return bool(
            re.fullmatch(rf"refs/(kanban/{run_id}/.*|heads/kanban[/-]{run_id}(-\d+)?)", ref)
        )

    def _count(self, pattern: str, tree: str, paths: list[str]) -> Counter[str]:
        options = ("--count", "-z", "-E", "--no-color", "-e", pattern, tree, "--")
        output = self.git("grep", *options, *map(literal, paths), ok=(0, 1))
        rows = re.findall(r"[0-9a-f]+(?:\^{tree})?:([^\0]*)\0(\d+)", output)
        return Counter({path: int(number) for path, number in rows})


def _exactly(path: str) -> str:
    """A pathspec for just this file, even if it is now a folder or its name is not UTF-8."""
    escaped = re.sub(r"([\\*?\[])", r"\\\1", path[:-1]).replace("\ufffd", "?")
    last = "?" if path[-1] == "\ufffd" else f"[\\{path[-1]}]" if path[-1].isascii() else path[-1]
    return f":(glob){escaped}{last}"


@lru_cache(maxsize=4)  # a long diff is asked for a page at a time
def _cached_stat(git_dir: Path, cwd: Path, old: str, new: str) -> list[FileStat]:
    return _stat(Git(cwd, git_dir), old, new)


def _stat(git: Git, old: str, new: str) -> list[FileStat]:
    fields = iter(git(*_DIFF, "--numstat", "-z", old, new).split("\0")[:-1])
    stats = []
    for field in fields:
        added, removed, path = field.split("\t", 2)
        source, path = (None, path) if path else (storable(next(fields)), next(fields))
        plus, minus = (None if number == "-" else int(number) for number in (added, removed))
        stats.append(FileStat(storable(path), plus, minus, source))
    return stats
