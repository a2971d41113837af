"""Putting a run's directory together under another name, so that it is never seen half made."""

import os
import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from kanban.config import locations
from kanban.core.errors import BadInput, KanbanError
from kanban.core.messages import say
from kanban.core.model.events import Draft, RunCreated
from kanban.core.model.settings import Settings
from kanban.core.text import checked_text, run_name
from kanban.store import environments, journal
from kanban.store.layout import RunDir
from kanban.system import clock, durable, files, log
from kanban.workspace import snapshot
from kanban.workspace.repository import Repository


def new_id(label: str) -> str:
    return run_name(clock.now(), label, int.from_bytes(os.urandom(4)))


def create(runs_dir: Path, created: RunCreated, begin: Callable[[RunDir, Draft], None]) -> RunDir:
    """Unless `created` has a source or is in place, the run starts from a snapshot."""
    workspace, settings = Path(created.workspace_path), created.settings
    _check_settings(settings)
    checked_text(f"{workspace} {runs_dir}", say("subject.paths"), 8192)
    is_nested = created.parent or os.environ.get("KANBAN_RUN_ID")
    if workspace.is_relative_to(runs_dir) and not is_nested:
        raise BadInput("bad_workspace.inside_runs", workspace=workspace)
    directory = RunDir(runs_dir / created.run_id)
    staging = directory.beside(f".new-{directory.id}")
    try:
        locations.make_private(runs_dir)
        files.remove_tree(staging.path)  # a child's, left by a crash
        staging.path.mkdir(mode=0o700)
    except OSError as error:
        raise BadInput("bad_runs_dir", runs_dir=runs_dir, cause=error.strerror) from None
    repository = None
    try:
        _keep_out_of_git(staging, workspace)
        staging.inputs.mkdir(parents=True)
        staging.inputs.with_name("outputs").mkdir()
        environments.record(staging)
        staging.supervisor_lock.touch()
        (staging / "run_state.lock").touch()
        if not settings.in_place:
            private = staging.private_repository
            source = created.source or snapshot.take(
                workspace, private, staging.excludes, settings.copy
            )
            staging.merging.mkdir()
            with suppress(FileNotFoundError):
                shutil.copyfile(
                    Path(source.root, ".gitattributes"), staging.merging / ".gitattributes"
                )
            repository = Repository(Path(source.git_dir or private), directory.id, staging.merging)
            created.source = source
            if created.is_question:
                repository.keep("base", source.base)
            else:
                created.branch = repository.start_branch(source.base)
        with journal.creating(staging, created) as draft:
            begin(staging, draft)
        durable.sync_tree(staging.path)
        staging.path.rename(directory.path)
        durable.sync([runs_dir, *runs_dir.parents[:2]])  # they may be new too
    except BaseException:
        with log.logged(f"Removing the refs of {directory.id}", KanbanError):
            if repository:
                repository.delete_refs(list(repository.refs()))
        files.remove_tree(staging.path)
        raise
    return directory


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
