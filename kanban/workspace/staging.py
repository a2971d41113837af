"""Reading the user's files into a copy of their index. Neither is changed."""

import os
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from kanban.core.errors import BadInput
from kanban.workspace import excludes, local_files
from kanban.workspace.git import UNTRACKED, Git, GitError

MANY_FILES = 200
MAX_NEW_FILES = 100_000
MAX_NEW_BYTES = 2**30


class LeftOut(NamedTuple):
    repositories: list[str]  # of other projects, inside this one
    secrets: list[str]


@contextmanager
def scratch_index(root: Path, git_dir: Path, exclude_file: Path) -> Iterator[Git]:
    """Git on the user's files with a copy of their index, which spares hashing every file."""
    index = exclude_file.with_name(f".index-{os.urandom(4).hex()}")
    with suppress(FileNotFoundError):
        shutil.copy2(git_dir / "index", index)  # with its time, which git compares files to
    try:
        yield Git(root, git_dir, index=index, config={"core.excludesFile": exclude_file})
    finally:
        index.unlink(missing_ok=True)


def stage(git: Git) -> LeftOut:
    """Add all that is not ignored, except repositories inside and new files that hold secrets."""
    with git.start(*UNTRACKED) as process:
        assert process.stdout
        listed = process.stdout.read(MAX_NEW_FILES * 400).split(b"\0")[:-1]
        process.kill()
    new = [os.fsdecode(path) for path in listed[: MAX_NEW_FILES + 1]]
    links, size = [], 0
    for path in new:
        with suppress(OSError):
            found = os.lstat(f"{git.cwd}/{path}")
            size += found.st_size
            if stat.S_ISLNK(found.st_mode):
                links.append(path)
    if len(new) > MAX_NEW_FILES or size > MAX_NEW_BYTES:
        raise BadInput(
            "workspace_too_large", folder=git.cwd, files=MAX_NEW_FILES, size=MAX_NEW_BYTES >> 30
        )
    _reveal_hidden_edits(git)
    nested = [path for path in new if path.endswith("/")]
    can_be_pushed = (git.cwd / ".git").exists()  # a plain folder's commits stay with the run
    secrets = [path for path in new if can_be_pushed and local_files.is_secret(path)]
    left_out = [*nested, *secrets, *excludes.links_for_folders(git, links)]
    # Many files go into one pack, which takes one sync instead of one for each.
    adding = git.configured({"core.bigFileThreshold": 1}) if len(new) > MANY_FILES else git
    try:
        adding("add", "--all", "--", ".", *(f":(exclude,literal){path}" for path in left_out))
    except GitError as error:
        raise BadInput("snapshot_failed", folder=git.cwd, error=error) from None
    # Many tools keep a repository's linked worktrees inside its checkout.
    own = git.paths("worktree", "list", "--porcelain", "-z") if nested else []
    return LeftOut([path for path in nested if f"worktree {git.cwd / path}" not in own], secrets)


def _reveal_hidden_edits(git: Git) -> None:
    """Git does not look at a file that it was told to skip or to assume unchanged."""
    hidden = ((row[0], row[2:]) for row in git.paths("ls-files", "-v", "-z") if row[0] in "hsS")
    # One that is skipped and absent is outside a sparse checkout, and was not deleted.
    paths = [path for tag, path in hidden if tag == "h" or os.path.lexists(git.cwd / path)]
    for option in ("--no-assume-unchanged", "--no-skip-worktree"):
        git.update_index(paths, option)
