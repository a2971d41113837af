"""A commit of the workspace as the user sees it, made without touching their files or index."""

import glob
import os
import re
import shlex
import shutil
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from kanban.core.errors import BadInput
from kanban.core.messages import first_few
from kanban.core.model.source import Source
from kanban.core.text import clip, storable
from kanban.locales import explain
from kanban.workspace import advancing, excludes, local_files, rebasing, sparse, staging, submodules
from kanban.workspace.git import Git, GitError, literal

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
        advancing.between_landings(root, git_dir, Path(common_dir or git_dir)),
        staging.scratch_index(root, git_dir, exclude_file) as scratch,
        git.meanwhile("rev-parse", "--revs-only", *_HEAD) as reading_head,
        git.meanwhile("rev-list", *_SUBJECTS, "HEAD", "--", ok=(0, 128)) as reading_subjects,
    ):
        _refuse_unmerged(scratch)
        nested, secrets = staging.stage(scratch)
        if nested:
            raise BadInput("nested_repositories", root=root, names=first_few(nested, 3))
        pinned, is_sparse = submodules.pinned(scratch), bool(sparse.skipped(scratch))
        if pinned and (dirty := submodules.dirty(scratch, pinned)):
            raise BadInput("dirty_submodule", path=dirty[0])
        tree = scratch("write-tree")
        copied = tuple(
            dict.fromkeys([*copied, *local_files.find(scratch), *map(storable, secrets)])
        )
        head, head_tree, ref, *_ = [*reading_head()[1].split("\n"), "", ""]
        subjects = _subjects(reading_subjects()[1])

    if secrets:
        exclude_file.write_bytes(os.fsencode("\n".join([rules, *excludes.exactly(secrets), ""])))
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
    with staging.scratch_index(root, git_dir, exclude_file) as scratch:
        _refuse_unmerged(scratch)
        staging.stage(scratch)
        return _commit(scratch, scratch("write-tree"), head)


def _commit(git: Git, tree: str, head: str) -> str:
    git.sync_changes(head or git.empty_tree(), tree)
    return git.commit(
        tree, [head] if head else [], "Snapshot of uncommitted work when the run began\n"
    )


def _refuse_unmerged(git: Git) -> None:
    if unmerged := git.unmerged():
        raise BadInput("unmerged_files", names=first_few(unmerged, 3), root=git.cwd)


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
