"""Files whose names differ only in case, on a disk that ignores case."""

import os
from collections import Counter
from collections.abc import Collection
from functools import cache
from pathlib import Path, PurePath
from unicodedata import normalize

from kanban.workspace.git import UNTRACKED, Git


def aliases(root: Path, paths: Collection[str]) -> set[str]:
    """Of the paths that differ only in case, those that are not spelt as on the disk."""

    @cache
    def names_in(folder: Path) -> set[str]:
        return {normalize("NFC", name) for name in os.listdir(folder)} if folder.is_dir() else set()

    def is_exact(path: str) -> bool:
        parts = _with_parents(path)[:-1]
        return all(normalize("NFC", each.name) in names_in(root / each.parent) for each in parts)

    spellings = Counter(path.casefold() for path in paths)
    return {path for path in paths if spellings[path.casefold()] > 1 and not is_exact(path)}


def stage_renames(git: Git) -> None:
    """Stage the renames that change only the case of a name, which `git add` does not see."""
    exact = git.configured({"core.ignoreCase": "false"})
    if not (unknown := exact.paths(*UNTRACKED)):
        return
    tracked = git.paths("ls-files", "-z")
    by_folded_name = {path.casefold(): path for path in tracked}
    known = {each for path in tracked for each in _with_parents(path)}

    def is_renamed(old: str, new: str) -> bool:
        """Not if the project has both `Docs/` and `docs/`, which are one folder here."""
        pairs = zip(_with_parents(old), _with_parents(new), strict=True)
        return any(before.name != now.name and now not in known for before, now in pairs)

    found = ((by_folded_name.get(new.casefold()), new) for new in unknown)
    renames = {old: new for old, new in found if old and is_renamed(old, new)}
    exact.update_index(renames, "--force-remove")
    exact.update_index(renames.values(), "--add")


def _with_parents(path: str) -> list[PurePath]:
    return [PurePath(path), *PurePath(path).parents]
