"""Reading an attempt's edits out of its worktree."""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from kanban.core.errors import KanbanError
from kanban.core.text import listing, storable
from kanban.system import files
from kanban.workspace import snapshot, submodules
from kanban.workspace.git import Edits, Git, GitError, literal
from kanban.workspace.worktree import Worktree

# Ignored files with these names come from tools. Any other may be work that an ignore rule caught.
GENERATED = re.compile(
    r"(^|/)(\.[^/]*|__pycache__|node_modules|venv|vendor|target|build|dist|out|obj|coverage|htmlcov"
    r"|tmp|logs?|[^/]*\.(egg-info|log|tmp|pyc|o|a|so|class|map|tsbuildinfo|sqlite3?|db))(/|$)"
)
MOST_LOOKED_AT = 2_000
MOST_KEPT = 50
LARGEST_KEPT = 2**20


def save(tree: Worktree, home: Path, since_ns: int, artifacts: list[str]) -> Edits:
    """Store the files as they are. What git cannot hold goes to the attempt's `home`."""
    git, start = tree.git, tree.checkout.commit
    tree.clear_locks()
    if tree.checkout.has_submodules and (dirty := submodules.edited(git)):
        raise KanbanError(
            "submodule_edited", f"edits in the submodule {listing(dirty)} cannot land"
        )
    with suppress(FileNotFoundError):
        if (tree.git_dir / "index").stat().st_mtime_ns >= since_ns:  # the agent has used git
            snapshot.reveal_hidden_edits(git)
            _take_staged_modes(git, start)
    others = ("ls-files", "-z", "--others", "--exclude-standard")
    with git.meanwhile(*others, "--ignored", "--directory") as listing_ignored:
        try:
            stored = _stage(tree)
        except GitError:  # as for a repository inside that has no commit yet
            tree.clear_locks()
            _flatten(git, git.paths(*others), home)
            stored = _stage(tree)
        ignored = listing_ignored()[1].split("\0")[:-1]
    changes = git.changes(start, stored)
    links = [c.path for c in changes if c.modes[1] == submodules.GITLINK and c.status != "M"]
    if _flatten(git, [f"{path}/" for path in links], home):
        return save(tree, home, since_ns, artifacts)

    edits = Edits.of(stored, changes)
    head = files.head(tree.git_dir / "HEAD", 100).strip()
    if head != start and (head := git("rev-parse", "--revs-only", "HEAD")) != start:
        edits.own_commit = head or None
    landing = {change.path for change in changes}
    written = (path for path in _written(git.cwd, ignored, since_ns) if path not in landing)
    kept = [_keep(git.cwd, path, home) for path in islice(written, MOST_KEPT)]
    hidden = [a for a in artifacts if any(f"{a}/".startswith(f"{i.rstrip('/')}/") for i in ignored)]
    hidden = [path for path in hidden if path not in landing and (git.cwd / path).exists()]
    edits.ignored = list(dict.fromkeys([*hidden, *kept]))
    return edits


def _take_staged_modes(git: Git, start: str) -> None:
    """In a repository that disregards the modes on disk, they are set in the index."""
    if git("config", "--type=bool", "--local", "core.fileMode", ok=(0, 1)) == "false":
        for change in git.changes(start, None):
            path, (before, after) = git.cwd / change.path, change.modes
            if (
                before != after
                and "100755" in change.modes
                and not path.is_symlink()
                and path.is_file()
            ):
                path.chmod(0o755 if after == "100755" else 0o644)


def _stage(tree: Worktree) -> str:
    git = tree.git
    listed = ("--pathspec-from-file=-", "--pathspec-file-nul")
    git("add", "--all")
    if adopted := tree.edited_products_of_setup():
        git("add", "--force", *listed, data="\0".join(map(literal, adopted)))
    if copied := tree.checkout.copied:  # an agent can override an ignore rule, but not this
        names = "\0".join(map(literal, copied))
        git("reset", "--quiet", "--no-refresh", *listed, tree.checkout.commit, data=names)
    return git("write-tree")


def _flatten(git: Git, paths: list[str], home: Path) -> bool:
    """Make plain files of repositories inside: git would store only a pointer to each."""
    nested = [p for p in paths if p.endswith("/") and os.path.lexists(git.cwd / p / ".git")]
    for path in nested:
        git("update-index", "--force-remove", "--", path.removesuffix("/"))
        shelf = home / "nested_repositories" / path
        shelf.mkdir(parents=True, exist_ok=True)
        (git.cwd / path / ".git").rename(shelf / "git")
    return bool(nested)


def _written(root: Path, ignored: list[str], since_ns: int) -> Iterator[str]:
    """Ignored files that the attempt wrote, and that do not look generated."""
    waiting = [path.rstrip("/") for path in ignored]
    for _ in range(MOST_LOOKED_AT):
        if not waiting:
            return
        if GENERATED.search(path := waiting.pop()) or (root / path).is_symlink():
            continue
        if (root / path).is_dir():
            waiting += [f"{path}/{name}" for name in os.listdir(root / path)]
        elif (root / path).is_file() and (root / path).stat().st_mtime_ns >= since_ns:
            yield path


def _keep(root: Path, path: str, home: Path) -> str:
    if (root / path).stat().st_size <= LARGEST_KEPT:
        (home / "ignored" / path).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(root / path, home / "ignored" / path)
    return storable(path)


def rescue(tree: Worktree | None, home: Path, error: Exception) -> str:
    """Keep edits that git could not store from being reset away. Returns what to say of it."""
    said = storable(f"Its edits could not be saved: {error}")
    if not (tree and tree.path.exists()):
        return said
    tree.set_aside(home / "worktree")
    return f"{said}. They are in `worktree`, in the attempt's directory"
