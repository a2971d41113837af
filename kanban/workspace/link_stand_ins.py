"""Putting a folder in the place of a link, for as long as an agent that cannot bear the link runs.

The folder holds a link to each entry of the link's target. The link itself waits in the worktree's
scratch folder, so that a later keeper can put it back too.
"""

import os
from collections.abc import Iterable
from pathlib import Path
from urllib.parse import quote, unquote

from kanban.system import files
from kanban.workspace.worktree import Worktree


def put_in(tree: Worktree, paths: Iterable[Path]) -> None:
    for link in filter(Path.is_symlink, paths):
        if not link.parent.resolve().is_relative_to(tree.path.resolve()):
            continue
        name, target = str(link.relative_to(tree.path)), os.readlink(link)
        entries = os.listdir(link) if link.is_dir() else []
        _store(tree).mkdir(parents=True, exist_ok=True)
        link.rename(_store(tree) / quote(name, safe=""))
        link.mkdir()
        for entry in set(entries) - {".git", ".gitignore"}:
            (link / entry).symlink_to(os.path.join("..", target, entry))
        # The agent's git then shows no change. It refuses only if the link is not tracked.
        (link / ".gitignore").write_text("*\n")
        if (index := tree.git_folder.index).resolve() == index:  # `setup` may have made it a link
            tree.git.with_index(index)("update-index", "--skip-worktree", "--", name, ok=(0, 128))


def take_out(tree: Worktree) -> None:
    for name in replaced(tree):
        path = tree.path / name
        if path.parent.is_dir() and path.parent.resolve().is_relative_to(tree.path.resolve()):
            files.discard(path)
            (_store(tree) / quote(name, safe="")).rename(path)
    files.discard(_store(tree))


def replaced(tree: Worktree) -> list[str]:
    """The links that have a stand-in now, by their paths in the worktree."""
    return [unquote(path.name) for path in _store(tree).glob("*")]


def _store(tree: Worktree) -> Path:
    return tree.scratch / "links"
