"""On a disk that ignores case, a file answers to names that are not its own."""

import os
from collections.abc import Callable
from functools import cache
from pathlib import Path, PurePath
from unicodedata import normalize

from kanban.workspace.git import Git


def checker(root: Path) -> Callable[[str], bool]:
    """A test of whether a file is there under just that name. It lists each folder once."""

    @cache
    def names_in(folder: Path) -> set[str]:
        return {normalize("NFC", name) for name in os.listdir(folder)}

    def is_there(path: str) -> bool:
        place = root / path
        return os.path.lexists(place) and normalize("NFC", place.name) in names_in(place.parent)

    return is_there


def stage_renames(git: Git) -> None:
    """Stage the renames that change only the case of a name, which `git add` does not see."""
    exact = git.configured({"core.ignoreCase": "false"})
    if not (unknown := exact.paths("ls-files", "-z", "--others", "--exclude-standard")):
        return
    tracked = git.paths("ls-files", "-z")
    by_folded_name = {path.casefold(): path for path in tracked}
    known = {str(each) for path in tracked for each in (PurePath(path), *PurePath(path).parents)}

    def is_renamed(old: str, new: str) -> bool:
        """Not if the project has both `Docs/` and `docs/`, which are one folder here."""
        pairs = zip((old, *PurePath(old).parents), (new, *PurePath(new).parents), strict=True)
        return any(str(before) != str(now) and str(now) not in known for before, now in pairs)

    found = ((by_folded_name.get(new.casefold()), new) for new in unknown)
    if renames := {old: new for old, new in found if old and is_renamed(old, new)}:
        exact("update-index", "--force-remove", "-z", "--stdin", data="\0".join(renames))
        exact("update-index", "--add", "-z", "--stdin", data="\0".join(renames.values()))
