"""Reading an attempt's edits out of its worktree."""

import os
from pathlib import Path

from kanban.core.errors import KanbanError
from kanban.core.messages import first_few
from kanban.core.text import storable
from kanban.locales import explain
from kanban.system import files, log
from kanban.workspace import excludes, ignored, letter_case, sizes, sparse, untouched
from kanban.workspace.git import (
    GITLINK,
    IGNORED,
    LINK,
    UNTRACKED,
    Change,
    Edits,
    Git,
    GitError,
    literal,
)
from kanban.workspace.worktree import Worktree


def save(tree: Worktree, attempt_dir: Path, since_ns: int, artifacts: list[str]) -> Edits:
    """Store the files as they are. What git cannot hold goes to `attempt_dir`."""
    git, start = tree.git, tree.checkout.commit
    tree.clear_lock()
    if not tree.index.exists():
        tree.start_index()
        git("read-tree", "--reset", start)
    if tree.checkout.is_sparse:
        sparse.reveal_present(git)
    sizes.limit_edits(tree.path, tree.git_folder.objects())
    with log.logged(f"Reading the index in {tree.path}", GitError):
        _take_what_was_staged(tree, since_ns)
    if tree.checkout.has_submodules and (dirty := tree.submodules.edited()):
        raise KanbanError("submodule_edited", names=first_few(dirty))
    if tree.ignores_case:
        letter_case.stage_renames(git)
    with git.meanwhile(*IGNORED) as listing_ignored:
        try:
            stored = _stage(tree)
        except GitError:  # as for a repository inside that has no commit yet
            tree.clear_lock()
            _flatten(git, git.paths(*UNTRACKED), attempt_dir)
            stored = _stage(tree)
        entries = listing_ignored()[1].split("\0")[:-1]
    changes = git.sync_changes(start, stored)
    # An agent can override an ignore rule, so take the user's own files out again.
    staged = [c.path for c in changes if c.status == "A" and tree.is_copied(c.path)]
    git.update_index(staged, "--force-remove")
    if untouched.unstage(git, changes) or staged:
        stored = git("write-tree")
        changes = git.sync_changes(start, stored)
    if tree.checkout.has_submodules:
        entries += tree.submodules.untracked()

    # Each of these changes the files, which are then read again.
    nested = [f"{c.path}/" for c in changes if c.modes[1] == GITLINK and c.status != "M"]
    if _flatten(git, nested, attempt_dir) or _remove_placeholders(tree.path, changes):
        return save(tree, attempt_dir, since_ns, artifacts)
    if removed := _remove_harmful_links(tree, changes, entries, since_ns, attempt_dir / "ignored"):
        edits = save(tree, attempt_dir, since_ns, artifacts)
        edits.ignored = [*removed, *edits.ignored]
        return edits

    edits = Edits.of(stored, changes)
    with log.logged(f"Reading the commits in {tree.path}", GitError, OSError):
        edits.own_commit = tree.git_folder.fetch_commits(git)
    landing = {change.path for change in changes}
    work = ignored.keep(tree, entries, staged, since_ns, attempt_dir / "ignored")
    hidden = [a for a in artifacts if any(f"{a}/".startswith(f"{i.rstrip('/')}/") for i in entries)]
    hidden = [path for path in hidden if (git.cwd / path).exists()]
    edits.ignored = [path for path in dict.fromkeys([*hidden, *work]) if path not in landing]
    return edits


def save_after_restart(tree: Worktree, attempt_dir: Path, since_ns: int) -> Edits:
    """Store whatever is found. Its index may be as damaged as its files."""
    tree.index.unlink(missing_ok=True)
    return save(tree, attempt_dir, since_ns, [])


def _remove_placeholders(root: Path, changes: list[Change]) -> bool:
    added = (root / change.path for change in changes if change.status == "A")
    placeholders = list(filter(ignored.is_placeholder, added))
    for path in placeholders:
        path.unlink()
    return bool(placeholders)


def _remove_harmful_links(
    tree: Worktree, changes: list[Change], entries: list[str], since_ns: int, folder: Path
) -> list[str]:
    """Move away the attempt's links through which a later command could reach the user's files."""
    root, original = tree.path, tree.checkout.original
    new = [c.path for c in changes if c.modes[1] == LINK and c.modes[0] != LINK]
    new = [path for path in new if (root / path).is_symlink()]
    ignored_links = (path for path in entries if (root / path).is_symlink())
    made = [*new, *(p for p in ignored_links if (root / p).lstat().st_ctime_ns >= since_ns)]
    targets = {path: Path(os.path.realpath(root / path)) for path in made}
    harmful = [
        path
        for path, target in targets.items()
        if target.is_relative_to(original) and not target.is_relative_to(root)
    ]
    harmful = list(dict.fromkeys([*harmful, *excludes.links_for_folders(tree.git, new)]))
    for path in harmful:
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        files.write(folder / f"{path}.link", os.fsencode(os.readlink(root / path)) + b"\n")
        (root / path).unlink()
    return list(map(storable, harmful))


def _take_what_was_staged(tree: Worktree, since_ns: int) -> None:
    """Follow what only the index shows: a forced add, `rm --cached`, a mode or a submodule."""
    git, index = tree.git, tree.git_folder.index
    if not index.is_file() or index.stat().st_mtime_ns < since_ns:
        return
    staged = git.with_index(index).staged_changes(tree.checkout.commit)
    git.update_index((change.path for change in staged if change.status == "D"), "--force-remove")
    git.stage(change for change in staged if change.modes == (GITLINK, GITLINK))
    regular = [c for c in staged if (at := git.cwd / c.path).is_file() and not at.is_symlink()]
    new_modes = [c for c in regular if c.modes[0] != c.modes[1] and "100755" in c.modes]
    # In a repository that disregards the modes on disk, they are set in the index.
    if new_modes and git("config", "--type=bool", "--local", "core.fileMode", ok=(0, 1)) == "false":
        for change in new_modes:
            (git.cwd / change.path).chmod(0o755 if change.modes[1] == "100755" else 0o644)
    git.update_index((c.path for c in regular if c.status == "A"), "--add", "--replace")


def _stage(tree: Worktree) -> str:
    git, adopted = tree.git, tree.edited_products_of_setup()
    sizes.limit_edits(tree.path, [*git.paths(*UNTRACKED, "--modified"), *adopted])
    git("add", "--all")
    if adopted:
        listed = ("--pathspec-from-file=-", "--pathspec-file-nul")
        git("add", "--force", *listed, data="\0".join(map(literal, adopted)))
    return git("write-tree")


def _flatten(git: Git, paths: list[str], attempt_dir: Path) -> bool:
    """Make plain files of repositories inside: git would store only a pointer to each."""
    nested = [p for p in paths if p.endswith("/") and os.path.lexists(git.cwd / p / ".git")]
    for path in nested:
        git("update-index", "--force-remove", "--", path.removesuffix("/"))
        kept = attempt_dir / "nested_repositories" / path
        kept.mkdir(parents=True, exist_ok=True)
        (git.cwd / path / ".git").rename(kept / "git")
    return bool(nested)


def rescue(tree: Worktree | None, attempt_dir: Path, error: Exception) -> str:
    """Keep edits that git could not store from being reset away. Returns what to say of it."""
    said = storable(f"Its edits could not be saved: {explain(error)}")
    if not (tree and tree.path.exists()):
        return said
    tree.set_aside(attempt_dir / "worktree")
    return f"{said}. They are in `worktree`, in the attempt's directory"
