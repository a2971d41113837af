"""Putting a run's directory together under another name, so that it is never seen half made."""

import os
import shutil
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

from kanban.config import locations
from kanban.core.errors import BadInput, KanbanError
from kanban.core.messages import say
from kanban.core.model.events import Draft, RunCreated
from kanban.core.model.settings import Settings
from kanban.core.model.source import Source
from kanban.core.text import checked_text, run_name
from kanban.store import environments, journal
from kanban.store.layout import RunDir
from kanban.system import clock, durable, files, locks, log
from kanban.workspace import snapshot
from kanban.workspace.repository import Repository

Begin = Callable[[RunDir, Draft], None]
STAGING = ".new-"


def new_id(label: str) -> str:
    return run_name(clock.now(), label, int.from_bytes(os.urandom(4)))


def create(runs_dir: Path, created: RunCreated, begin: Begin) -> RunDir:
    return create_all(runs_dir, [created], begin)[0]


def create_all(
    runs_dir: Path, runs: Sequence[RunCreated], begin: Begin, ref: str | None = None
) -> list[RunDir]:
    """Create runs that have the same workspace and settings. None is visible until all exist.

    Unless they have a source or are in place, they start from `ref`, or else from one snapshot.
    """
    first, workspace = runs[0], Path(runs[0].workspace_path)
    _check_settings(first.settings)
    checked_text(f"{workspace} {runs_dir}", say("subject.paths"), 8192)
    is_nested = first.parent or os.environ.get("KANBAN_RUN_ID")
    if workspace.is_relative_to(runs_dir) and not is_nested:
        raise BadInput("bad_workspace.inside_runs", workspace=workspace)
    directories = [RunDir(runs_dir / created.run_id) for created in runs]
    with ExitStack() as held, ExitStack() as undo:
        stagings = [_make_staging(directory, workspace, undo) for directory in directories]
        if not (first.source or first.settings.in_place):
            source = _take_snapshot(workspace, first.settings, ref, *stagings)
            for created in runs:
                created.source = source
        if first.source and first.source.git_dir:
            _clear_ref_locks(runs_dir, Path(first.source.git_dir))
            held.callback(os.close, locks.acquire(runs_dir, shared=True))
            durable.sync([runs_dir])  # so that the stagings' names outlast a power cut
        for staging, created in zip(stagings, runs, strict=True):
            if created.source:
                created.branch = _make_refs(staging, created, created.source, undo)
            with journal.creating(staging, created) as draft:
                begin(staging, draft)
            durable.sync_tree(staging.path)
        for staging, directory in zip(stagings, directories, strict=True):
            staging.path.rename(directory.path)
        undo.pop_all()
    durable.sync([runs_dir, *runs_dir.parents[:2]])  # they may be new too
    return directories


def stagings_in(runs_dir: Path) -> list[Path]:
    """The folders of runs that are being created, or whose creation was killed."""
    return list(runs_dir.glob(f"{STAGING}run_*"))


def _make_staging(directory: RunDir, workspace: Path, undo: ExitStack) -> RunDir:
    staging, runs_dir = directory.beside(STAGING + directory.id), directory.path.parent
    try:
        locations.make_private(runs_dir)
        files.remove_tree(staging.path)  # a child's, left by a crash
        staging.path.mkdir(mode=0o700)
    except OSError as error:
        raise BadInput("bad_runs_dir", runs_dir=runs_dir, cause=error.strerror) from None
    undo.callback(files.remove_tree, staging.path)
    _keep_out_of_git(staging, workspace)
    staging.inputs.mkdir(parents=True)
    staging.inputs.with_name("outputs").mkdir()
    environments.record(staging)
    staging.supervisor_lock.touch()
    (staging / "run_state.lock").touch()
    return staging


def _take_snapshot(
    workspace: Path, settings: Settings, ref: str | None, first: RunDir, *others: RunDir
) -> Source:
    private = first.private_repository
    source = snapshot.take(workspace, private, first.excludes, settings.copy, ref)
    for other in others:
        shutil.copyfile(first.excludes, other.excludes)
        if not source.git_dir:  # git never changes a file in place, so they can be shared
            shutil.copytree(private, other.private_repository, copy_function=os.link)
    return source


def _clear_ref_locks(runs_dir: Path, git_dir: Path) -> None:
    """Those of runs whose creation was killed, since no supervisor will ever clear them.

    Whoever is making a new run's refs holds a shared lock on the runs directory.
    """
    with locks.if_free(runs_dir) as lock:
        if lock is not None:
            for staging in stagings_in(runs_dir):
                Repository(git_dir, staging.name.removeprefix(STAGING), runs_dir).clear_locks()


def _make_refs(staging: RunDir, created: RunCreated, source: Source, undo: ExitStack) -> str | None:
    """Returns the run's branch. A question has none."""
    run_id = created.run_id
    staging.merging.mkdir()
    with suppress(FileNotFoundError):
        shutil.copyfile(Path(source.root, ".gitattributes"), staging.merging / ".gitattributes")
    git_dir = Path(source.git_dir or staging.private_repository)
    repository = Repository(git_dir, run_id, staging.merging)

    @undo.callback
    def delete_refs() -> None:
        with log.logged(f"Removing the refs of {run_id}", KanbanError):
            repository.delete_refs(list(repository.refs()))

    if created.is_question:
        repository.keep("base", source.base)
        return None
    return repository.start_branch(source.base)


def _check_settings(settings: Settings) -> None:
    if settings.apply and settings.in_place:
        raise BadInput("bad_setting.apply_in_place")
    for pattern in settings.copy:
        if pattern.startswith(("/", "~")) or ".." in pattern.split("/") or not Path(pattern).parts:
            raise BadInput("bad_setting.copy", pattern=pattern)


def _keep_out_of_git(staging: RunDir, workspace: Path) -> None:
    """For a runs directory inside the project: no snapshot or `git status` may see the run."""
    tops = [workspace, *(folder for folder in workspace.parents if (folder / ".git").exists())]
    if any(staging.path.is_relative_to(top) for top in tops):
        (staging / ".gitignore").write_text("*\n")
