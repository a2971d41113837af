"""Writing a run's changes into the user's working tree: three-way, and all or nothing.

Git only computes the new files. They are then renamed into place, so that even after a crash each
file is whole, old or new, and applying again finishes the job. If the user saves one of them
meanwhile, it all starts again from that save.
"""

import filecmp
import os
import stat
import tempfile
from pathlib import Path

from kanban.core.errors import Refused
from kanban.core.messages import Message, first_few, say
from kanban.core.text import storable
from kanban.system import files
from kanban.workspace import replacing, staging
from kanban.workspace.git import GITLINK, Change, Git, Merge
from kanban.workspace.replacing import Fingerprints
from kanban.workspace.repository import Repository

Commits = tuple[str, str | None, str]  # the run's base, what was applied before, and its tip
MOST_TRIES = 4


class Conflict(Refused):
    def __init__(self, paths: list[str]) -> None:
        problem = say("problem.apply.conflict", names=first_few(paths, 50))
        super().__init__("apply_conflict", problem=problem)


def apply(
    repository: Repository,
    root: Path,
    git_dir: Path,
    exclude_file: Path,
    commits: Commits,
    markers: bool,
) -> tuple[list[str], list[str]]:
    """Returns the paths that changed, and those that conflict, which only `markers` allows."""
    base, applied, tip = commits
    watched = repository.git.changed_paths(base, tip)
    if applied:
        watched |= repository.git.changed_paths(applied, tip)
    for _ in range(MOST_TRIES):
        # Taken before git reads the files, so that any save from here on is noticed.
        before = replacing.fingerprints(root, watched)
        with staging.scratch_index(root, git_dir, exclude_file) as git:
            staging.stage(git)
            mine = stage_files(git, before)
            merged, conflicts, _ = _merge(repository, git, mine, commits)
            if conflicts and not markers:
                raise Conflict(conflicts)
            changes = git.changes(mine, merged)
            watched.update(change.path for change in changes)  # the user may have moved a file
            try:
                if unwatched := watched - before.keys():
                    raise replacing.EditedMeanwhile(min(unwatched))
                write(git, git_dir, (mine, merged), changes, before)
            except replacing.EditedMeanwhile as edited:
                unsteady = edited.path
            else:
                return [storable(change.path) for change in changes], [*map(storable, conflicts)]
    raise _refusal(say("problem.apply.unsteady", unsteady=unsteady))


def stage_files(git: Git, watched: Fingerprints) -> str:
    """The index as a tree, with these files of the user's even if git ignores them."""
    exact = git.configured({"core.ignoreCase": "false"})
    present = [
        path
        for path, fingerprint in watched.items()
        if fingerprint and os.path.realpath((git.cwd / path).parent) == str((git.cwd / path).parent)
    ]
    # On a disk that ignores case, git takes `Button.js` for the `button.js` of its index.
    folded = {path.casefold() for path in present}
    absent = [path for path, found in watched.items() if not found and path.casefold() in folded]
    exact.update_index(absent, "--force-remove")
    exact.update_index(present, "--add", "--replace")
    return git("write-tree")


def _merge(repository: Repository, git: Git, mine: str, commits: Commits) -> Merge:
    base, applied, tip = commits
    ancestor = base
    # After a revision only what is new is brought, so what the user has taken out stays out.
    if applied and applied != tip and not _is_undone(git, base, applied, mine):
        ancestor = applied
    merged = repository.git.merge_trees(ancestor, mine, tip)
    if merged.conflicts and applied and applied != ancestor:  # lines were applied, then edited
        ancestor = git.with_files(base, applied, merged.conflicts)
        return repository.git.merge_trees(ancestor, mine, tip)
    return merged


def write(
    git: Git, git_dir: Path, trees: tuple[str, str], changes: list[Change], before: Fingerprints
) -> None:
    """Make `changes`, which lie between the two trees, in the files. `git` has a scratch index."""
    root, (mine, merged) = git.cwd, trees
    _refuse_obstacles(root, changes)
    same_disk = git_dir if git_dir.stat().st_dev == root.stat().st_dev else root
    folder = Path(tempfile.mkdtemp(prefix=".kanban-apply-", dir=same_disk))
    try:
        line_ends = _own_line_ends(git, mine, changes, folder / "old")
        _prepare_files(git, merged, changes, folder / "new", line_ends)
        try:
            replacing.replace(root, changes, folder / "new", before)
        except OSError as error:
            raise _refusal(
                say("problem.apply.unwritable", filename=error.filename, cause=error.strerror)
            ) from None
    finally:
        files.remove_tree(folder)


def _is_undone(git: Git, base: str, applied: str, mine: str) -> bool:
    """Whether an earlier apply was reverted, as by `git reset --hard`, which leaves new files."""
    written = git.changes(base, applied)
    telling = {c.path for c in written if c.status != "A"} or {c.path for c in written}
    return telling.isdisjoint(git.changed_paths(base, mine))


def _refuse_obstacles(root: Path, changes: list[Change]) -> None:
    leaving = {root / change.path for change in changes if change.status == "D"}
    for change in changes:
        target = root / change.path
        if GITLINK in change.modes:
            raise _refusal(say("problem.apply.submodule", path=change.path))
        if change.status == "D" and not os.path.lexists(target):
            raise _refusal(say("problem.apply.sparse", path=change.path))
        existing = (each for each in reversed(target.parents) if each.is_relative_to(root))
        in_the_way = [p for p in existing if p.is_symlink() or (p.exists() and not p.is_dir())][:1]
        if not in_the_way and target.is_dir() and not target.is_symlink():
            in_the_way = [p for p in target.rglob("*") if p.is_symlink() or not p.is_dir()]
        if staying := [each for each in in_the_way if each not in leaving]:
            raise _refusal(say("problem.apply.in_the_way", path=staying[0]))


def _own_line_ends(git: Git, tree: str, changes: list[Change], folder: Path) -> dict[str, bytes]:
    """The user's line ends, for each file that git would write with different ones.

    It refuses if a git filter would not give one of the files back as it is.
    """
    there = (each.path for each in changes if each.modes[0].startswith("100"))
    paths, line_ends, altered = [path for path in there if (git.cwd / path).is_file()], {}, []
    _check_out(git, tree, paths, folder)
    for path in (p for p in paths if not filecmp.cmp(git.cwd / p, folder / p, shallow=False)):
        yours, gits = (git.cwd / path).read_bytes(), (folder / path).read_bytes()
        if _with_line_end(yours, b"\n") == _with_line_end(gits, b"\n"):
            line_ends[path] = b"\r\n" if 2 * yours.count(b"\r\n") > yours.count(b"\n") else b"\n"
        else:
            altered.append(path)  # `ident` or an encoding does this too, and loses nothing
    rows = git("check-attr", "-z", "--stdin", "filter", data="\0".join(altered)).split("\0")
    for path, name in zip(rows[::3], rows[2::3], strict=False):
        if name not in ("unspecified", "unset"):
            raise _refusal(say("problem.apply.filter", name=name, path=path))
    has_new_rules = any(change.path.endswith(".gitattributes") for change in changes)
    return {} if has_new_rules else line_ends


def _with_line_end(text: bytes, end: bytes) -> bytes:
    return text.replace(b"\r\n", b"\n").replace(b"\n", end)


def _check_out(git: Git, tree: str, paths: list[str], folder: Path) -> None:
    git("read-tree", tree)
    git("checkout-index", f"--prefix={folder}/", "-z", "--stdin", data="\0".join(paths))


def _prepare_files(
    git: Git, tree: str, changes: list[Change], folder: Path, line_ends: dict[str, bytes]
) -> None:
    """The new files, through the user's filters, with the permissions and line ends of the old."""
    _check_out(git, tree, [change.path for change in changes if change.status != "D"], folder)
    for change in changes:
        old, new = git.cwd / change.path, folder / change.path
        if change.status != "M" or new.is_symlink() or old.is_symlink() or not old.exists():
            continue
        if change.path in line_ends and b"\0" not in (text := new.read_bytes()):
            new.write_bytes(_with_line_end(text, line_ends[change.path]))
        mode = stat.S_IMODE(old.stat().st_mode)
        if change.modes[0] != change.modes[1]:
            mode = mode | (mode & 0o444) >> 2 if change.modes[1] == "100755" else mode & ~0o111
        new.chmod(mode)


def _refusal(problem: Message) -> Refused:
    return Refused("apply_conflict", problem=problem)
