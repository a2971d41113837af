"""Submodules in a worktree: there to build against, taken from the user's own checkouts."""

import shutil
from pathlib import Path

from kanban.workspace.git import Git, literal

GITLINK = "160000"


def pinned(git: Git) -> dict[str, str]:
    """The commit that the index holds for each submodule's path."""
    rows = (row.split("\t", 1) for row in git.paths("ls-files", "--stage", "-z"))
    return {path: meta.split()[1] for meta, path in rows if meta.startswith(GITLINK)}


def dirty(git: Git) -> list[str]:
    """Those whose files or commit are not what the index holds."""
    if not (paths := pinned(git)):
        return []
    options = ("--name-only", "-z", "--ignore-submodules=none")
    return git.paths("diff-files", *options, "--", *map(literal, paths))


def populate(git: Git, original: Path) -> None:
    """Needs no network, so a commit that was never pushed is found too."""
    for path, commit in pinned(git).items():
        source, target = original / path, git.cwd / path
        if not (source / ".git").exists():
            continue  # the user has not checked it out either
        if not (target / ".git").is_dir():
            shutil.rmtree(target, ignore_errors=True)
            Git(git.cwd)("clone", "--quiet", "--shared", "--no-checkout", str(source), str(target))
        inner = Git(target, target / ".git")
        inner("checkout", "--quiet", "--force", "--detach", commit)
        inner("clean", "-ffdq")
        populate(inner, source)


def edited(git: Git) -> list[str]:
    """Those that are dirty, and those that were never checked out but have files in them."""
    folders = {path: git.cwd / path for path in pinned(git)}
    filled = [
        path for path, at in folders.items() if not (at / ".git").exists() and any(at.glob("*"))
    ]
    return [*dirty(git), *filled]
