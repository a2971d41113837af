"""A commit of the workspace as the user sees it, made without touching their files or index."""

import glob
import os
import re
import shlex
import shutil
import stat
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from kanban.core.errors import BadInput
from kanban.core.messages import first_few
from kanban.core.model.source import Source
from kanban.core.text import clip, storable
from kanban.locales import explain
from kanban.workspace import excludes, local_files, rebasing, sparse, submodules
from kanban.workspace.git import UNTRACKED, Git, GitError, literal

MANY_FILES = 200
MAX_NEW_FILES = 100_000
MAX_NEW_BYTES = 2**30
_HEAD = ("HEAD", "HEAD^{tree}", "--symbolic-full-name", "HEAD")
_SUBJECTS = ("-6", "--no-merges", "--no-commit-header", "--format=%s", "--ignore-missing")


def take(
    workspace: Path, private: Path, exclude_file: Path, copy: Sequence[str], ref: str | None = None
) -> Source:
    """Snapshot the repository around `workspace`, or a plain folder into one at `private`.

    With `ref`, that commit is the base, and the user's uncommitted work plays no part.
    """
    Git(workspace).require_version()
    root, git_dir, common_dir = _discover(workspace) or (workspace, _make_private(private), None)
    git = Git(root, git_dir)
    copied = _untracked_matches(git, workspace, copy)
    rules = excludes.for_run(git, Path(common_dir or git_dir), copied)
    exclude_file.write_bytes(os.fsencode(rules))
    _refuse_missing_filters(git)
    if ref is not None:
        if not common_dir:
            raise BadInput("no_repository", root=root)
        return _at_ref(git.configured({"core.excludesFile": exclude_file}), common_dir, ref, copied)

    with (
        scratch_index(root, git_dir, exclude_file) as scratch,
        git.meanwhile("rev-parse", "--revs-only", *_HEAD) as reading_head,
        git.meanwhile("rev-list", *_SUBJECTS, "HEAD", "--", ok=(0, 128)) as reading_subjects,
    ):
        _refuse_unmerged(scratch)
        if nested := stage(scratch):
            raise BadInput("nested_repositories", root=root, names=first_few(nested, 3))
        pinned, is_sparse = submodules.pinned(scratch), bool(sparse.skipped(scratch))
        if pinned and (dirty := submodules.dirty(scratch, pinned)):
            raise BadInput("dirty_submodule", path=dirty[0])
        tree = scratch("write-tree")
        copied = tuple(dict.fromkeys([*copied, *local_files.find(scratch)]))
        head, head_tree, ref, *_ = [*reading_head()[1].split("\n"), "", ""]
        subjects = _subjects(reading_subjects()[1])

    base = head if tree == head_tree else _commit(git, tree, head)
    return Source(
        git_dir=common_dir,
        root=str(root),
        base=base,
        was_dirty=tree != head_tree,
        has_submodules=bool(pinned),
        copied=copied,
        is_sparse=is_sparse,
        head=head or None,
        branch=ref.removeprefix("refs/heads/") if ref.startswith("refs/heads/") else None,
        subjects=subjects,
    )


def _at_ref(git: Git, common_dir: str, ref: str, copied: Sequence[str]) -> Source:
    """It lands on `ref` if that is a local branch, and otherwise on the current one."""
    commit, branch = rebasing.resolve(git.cwd, ref)
    source = Source(
        git_dir=common_dir,
        root=str(git.cwd),
        base=commit,
        copied=tuple(dict.fromkeys([*copied, *local_files.find(git)])),
        is_sparse=bool(sparse.skipped(git)),
        subjects=_subjects(git("rev-list", *_SUBJECTS, commit, "--")),
    )
    return rebasing.at_commit(source, git, commit, branch or git.current_branch())


def _subjects(listed: str) -> tuple[str, ...]:
    return tuple(clip(storable(line), 100) for line in listed.splitlines()[:6])


def retake(root: Path, git_dir: Path, exclude_file: Path, head: str) -> str:
    """A commit on `head` of the user's files as they are now."""
    with scratch_index(root, git_dir, exclude_file) as scratch:
        _refuse_unmerged(scratch)
        stage(scratch)
        return _commit(scratch, scratch("write-tree"), head)


def _commit(git: Git, tree: str, head: str) -> str:
    git.sync_changes(head or git.empty_tree(), tree)
    return git.commit(
        tree, [head] if head else [], "Snapshot of uncommitted work when the run began\n"
    )


def _refuse_unmerged(git: Git) -> None:
    if unmerged := git.unmerged():
        raise BadInput("unmerged_files", names=first_few(unmerged, 3), root=git.cwd)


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


def stage(git: Git) -> list[str]:
    """Add all that is not ignored, except repositories inside. Returns those of other projects."""
    nested: list[str] = []
    links: list[str] = []
    size = 0
    with git.start(*UNTRACKED) as process:
        assert process.stdout
        listed = process.stdout.read(MAX_NEW_FILES * 400).split(b"\0")[:-1]
        process.kill()
    for path in map(os.fsdecode, listed[: MAX_NEW_FILES + 1]):
        nested += [path] if path.endswith("/") else []
        with suppress(OSError):
            found = os.lstat(f"{git.cwd}/{path}")
            size += found.st_size
            links += [path] if stat.S_ISLNK(found.st_mode) else []
    if len(listed) > MAX_NEW_FILES or size > MAX_NEW_BYTES:
        raise BadInput(
            "workspace_too_large", folder=git.cwd, files=MAX_NEW_FILES, size=MAX_NEW_BYTES >> 30
        )
    _reveal_hidden_edits(git)
    left_out = [*nested, *excludes.links_for_folders(git, links)]
    # Many files go into one pack, which takes one sync instead of one for each.
    adding = git.configured({"core.bigFileThreshold": 1}) if len(listed) > MANY_FILES else git
    try:
        adding("add", "--all", "--", ".", *(f":(exclude,literal){path}" for path in left_out))
    except GitError as error:
        raise BadInput("snapshot_failed", folder=git.cwd, error=error) from None
    # Many tools keep a repository's linked worktrees inside its checkout.
    own = git.paths("worktree", "list", "--porcelain", "-z") if nested else []
    return [path for path in nested if f"worktree {git.cwd / path}" not in own]


def _reveal_hidden_edits(git: Git) -> None:
    """Git does not look at a file that it was told to skip or to assume unchanged."""
    hidden = ((row[0], row[2:]) for row in git.paths("ls-files", "-v", "-z") if row[0] in "hsS")
    # One that is skipped and absent is outside a sparse checkout, and was not deleted.
    paths = [path for tag, path in hidden if tag == "h" or os.path.lexists(git.cwd / path)]
    for option in ("--no-assume-unchanged", "--no-skip-worktree"):
        git.update_index(paths, option)


def _untracked_matches(git: Git, workspace: Path, patterns: Sequence[str]) -> tuple[str, ...]:
    """The untracked paths that `copy` matches now. A pattern would also hide workers' new files."""
    found = []
    for match in (each for pattern in patterns for each in matches(workspace, pattern)):
        path = os.path.relpath(workspace / match, git.cwd)
        if not git("ls-files", "--", literal(path)):
            found.append(path)
        else:
            found += git.paths("ls-files", "-z", "--others", "--directory", "--", literal(path))
    return tuple(storable(path.rstrip("/")) for path in found)


def matches(workspace: Path, pattern: str) -> list[str]:
    found = glob.glob(pattern, root_dir=workspace, recursive=True, include_hidden=True)
    return [path for path in found if ".git" not in path.split("/")]


def repository_of(workspace: Path) -> str | None:
    """What `Source.git_dir` would be."""
    found = _discover(workspace)
    return found[2] if found else None


def own_git_dir(root: Path) -> Path:
    """Where the index is. For a linked worktree that is not the repository's common directory."""
    return Path(Git(root)("rev-parse", "--absolute-git-dir"))


def _discover(workspace: Path) -> tuple[Path, Path, str] | None:
    git = Git(workspace)
    asked = ("--show-toplevel", "--git-dir", "--git-common-dir")
    try:
        root, git_dir, common = git("rev-parse", "--path-format=absolute", *asked).split("\n")
    except GitError as error:
        if "not a git repository (or any" in explain(error):
            return None
        raise BadInput("bad_workspace", workspace=workspace, error=error) from None
    # A folder that its repository ignores, such as one in a home kept in git, is no part of it.
    if workspace != Path(root) and git("check-ignore", str(workspace), ok=(0, 1)):
        return None
    return Path(root), Path(git_dir), common


def _make_private(path: Path) -> Path:
    Git(path.parent)("init", "--quiet", "--bare", "--template=", str(path))
    (path / "info").mkdir(exist_ok=True)
    # Outside a repository, files are bytes: nothing may convert them on the way in or out.
    (path / "info" / "attributes").write_text("* -text -filter -ident -working-tree-encoding\n")
    return path


def _refuse_missing_filters(git: Git) -> None:
    pattern = r"^filter\..*\.(smudge|clean|process)$"
    for entry in git.paths("config", "-z", "--get-regexp", pattern, ok=(0, 1)):
        key, _, command = entry.partition("\n")
        name = key.removeprefix("filter.").rpartition(".")[0]
        with suppress(ValueError, IndexError):
            program = shlex.split(command)[0]
            is_missing = re.fullmatch(r"[\w-]+", program) and not _is_command(program)
            if is_missing and git("ls-files", f":(attr:filter={name})"):
                raise BadInput("filter_missing", name=name, program=program)


def _is_command(word: str) -> bool:
    asking = ["/bin/sh", "-c", f"command -v -- {word}"]  # a filter may start with `if`
    return bool(shutil.which(word)) or not subprocess.run(asking, capture_output=True).returncode
