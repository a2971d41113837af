"""Creating a run. Whatever can be refused is refused before it exists."""

import os
import re
import shutil
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from kanban.core import commands, plan
from kanban.core.errors import BadInput, KanbanError
from kanban.core.events import Draft, RunCreated
from kanban.core.model import HeldStage
from kanban.core.plan import Plan
from kanban.core.settings import MAX_TASK_TEXT, Settings
from kanban.core.team import Team
from kanban.core.text import checked_text, headline
from kanban.engine import operating, staffing, supervisor
from kanban.runners import tmux
from kanban.store import config, home, index, inputs, journal, role_folders
from kanban.store.layout import RunDir
from kanban.system import files
from kanban.workspace import detect, snapshot
from kanban.workspace.repository import Repository

MAX_LABEL = 200
MAX_PLAN_BYTES = 32 * 2**20


@dataclass
class Request:
    task_text: str
    workspace: str | None = None
    label: str | None = None
    plan: Plan | None = None
    hold: HeldStage | None = None
    flags: Mapping[str, Any] = field(default_factory=dict)  # settings, by their own names
    use_workspace_config: bool = True
    inputs: Sequence[str] = ()
    staff: staffing.Staff | None = None  # in place of the configured one


class Submitted(NamedTuple):
    directory: RunDir
    notices: list[str]


def submit(runs_dir: Path, request: Request) -> Submitted:
    """Creates the run. It starts when something drives it."""
    text = checked_text(request.task_text, "The task", MAX_TASK_TEXT)
    if not text:
        raise BadInput("empty_task", 'The task is empty: give --task "..." or --task-file FILE.')
    label = checked_label(request.label) if request.label else headline(text)
    workspace = find_workspace(request.workspace)
    settings = config.settings_for(workspace, request.flags, request.use_workspace_config)
    asked = request.plan.lanes() if request.plan else ()
    staff = request.staff or staffing.assemble(
        workspace, settings, request.use_workspace_config, asked
    )
    team = staff.team
    staffing.make_ready(team, settings)
    if request.plan:
        request.plan.specs(settings, team)  # refuses an unknown role
    if settings.deadline and settings.deadline <= journal.now():
        raise BadInput("bad_setting", "The deadline has already passed.")
    given = inputs.check(request.inputs)
    supervisor.poll_seconds()
    if settings.runner == "tmux":
        tmux.require()

    def begin(staging: RunDir, draft: Draft) -> None:
        files.write(staging.task_text, f"{text}\n")
        inputs.copy(given, staging.inputs)
        for name, folder in staff.folders.items():
            role_folders.freeze(folder, staging.role(name))
        if request.plan:
            files.write_json(staging.plan, request.plan)
        commands.set_plan(draft, request.plan)

    directory = create(runs_dir, workspace, settings, team, label, begin, request.hold)
    operating.greet_new_run(runs_dir, team.lanes)
    return Submitted(directory, notices(workspace, settings) + staffing.notices(staff, settings))


def create(
    runs_dir: Path,
    workspace: Path,
    settings: Settings,
    team: Team,
    label: str,
    begin: Callable[[RunDir, Draft], None],
    hold: HeldStage | None = None,
) -> RunDir:
    """A run is put together under another name, so it is never seen half made."""
    _check_settings(settings)
    checked_text(f"{workspace} {runs_dir}", "The path of the workspace or the runs", 8192)
    if workspace.is_relative_to(runs_dir) and not os.environ.get("KANBAN_RUN_ID"):
        message = (
            f"The workspace {workspace} is inside the runs directory: choose another --runs-dir."
        )
        raise BadInput("bad_workspace", message)
    directory = RunDir(runs_dir / _new_id(label))
    staging = RunDir(runs_dir / f".new-{directory.id}")
    try:
        home.make_private(runs_dir)
        staging.path.mkdir(mode=0o700)
    except OSError as error:
        message = f"The runs directory {runs_dir} cannot be written: {error.strerror}."
        raise BadInput("bad_runs_dir", message) from None
    repository = None
    try:
        _keep_out_of_git(staging, workspace)
        staging.inputs.mkdir(parents=True)
        staging.supervisor_lock.touch()
        (staging / "run_state.lock").touch()
        source = branch = None
        if not settings.in_place:
            private = staging.private_repository
            source = snapshot.take(workspace, private, staging.excludes, settings.copy)
            staging.merging.mkdir()
            with suppress(OSError):
                shutil.copyfile(
                    Path(source.root, ".gitattributes"), staging.merging / ".gitattributes"
                )
            repository = Repository(Path(source.git_dir or private), directory.id, staging.merging)
            branch = repository.start_branch(source.base)
        created = RunCreated(
            directory.id, label, str(workspace), settings, team, source, branch, hold
        )
        with journal.creating(staging, created) as draft:
            begin(staging, draft)
        files.sync_directory(staging.path)
        staging.path.rename(directory.path)
        files.sync_directory(runs_dir)
    except BaseException:
        with suppress(KanbanError):
            if repository:
                repository.delete_refs(list(repository.refs()))
        files.remove_tree(staging.path)
        raise
    return directory


def settings_among(arguments: dict[str, Any]) -> dict[str, Any]:
    """Those of an interface's arguments that were given and are named after a setting."""
    names = Settings.__struct_fields__
    return {name: value for name, value in arguments.items() if name in names and value is not None}


def find_workspace(given: str | None) -> Path:
    named = given or os.environ.get("KANBAN_DEFAULT_WORKSPACE") or "."
    checked_text(named, "The workspace's path", 4096)
    workspace = home.resolved(named)
    if not workspace.is_dir():
        problem = "is not a directory" if workspace.exists() else "does not exist"
        raise BadInput("bad_workspace", f"The workspace {workspace} {problem}.")
    return workspace


def read_plan(path: Path) -> Plan:
    import json  # unlike msgspec, it names the line of an error and can see repeated keys

    def unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(fields := dict(pairs)) < len(pairs):
            keys = [key for key, _ in pairs]
            twice = next(
                key for key, first in zip(keys, [*fields, None], strict=False) if key != first
            )
            raise ValueError(f"the key {twice!r} is given twice in one object")
        return fields

    text = files.read_user_file(path, "The plan", MAX_PLAN_BYTES)
    try:
        return plan.from_user(json.loads(text, object_pairs_hook=unique, strict=False))
    except (ValueError, RecursionError) as error:
        raise BadInput("invalid_plan", f"The plan {path} is not valid JSON: {error}.") from None


def checked_label(label: str) -> str:
    return " ".join(checked_text(label, "The label", MAX_LABEL, required=True).split())


def _check_settings(settings: Settings) -> None:
    if settings.apply and settings.in_place:
        raise BadInput("bad_setting", "--apply has nothing to do with --in-place: use one of them.")
    for pattern in settings.copy:
        if pattern.startswith(("/", "~")) or ".." in pattern.split("/") or not Path(pattern).parts:
            message = f"copy: {pattern!r} is not a path inside the workspace."
            raise BadInput("bad_setting", message)


def _new_id(label: str) -> str:
    slug = "-".join(re.findall(r"[a-z0-9]+", label.lower()))[:32].strip("-") or "task"
    # With a letter in it, the end of an id cannot also match the time in another.
    while (mark := os.urandom(3).hex()).isdigit():
        pass
    return f"{index.PREFIX}{journal.now():%Y%m%dT%H%M%SZ}_{slug}_{mark}"


def _keep_out_of_git(staging: RunDir, workspace: Path) -> None:
    """For a runs directory inside the project: no snapshot or `git status` may see the run."""
    tops = [workspace, *(folder for folder in workspace.parents if (folder / ".git").exists())]
    if any(staging.path.is_relative_to(top) for top in tops):
        (staging / ".gitignore").write_text("*\n")


def notices(workspace: Path, settings: Settings) -> list[str]:
    if settings.in_place:
        return []
    unmatched = [each for each in settings.copy if not snapshot.matches(workspace, each)]
    found = [f"copy: nothing in {workspace} matches {each!r}." for each in unmatched]
    installed = detect.installed_dependencies(workspace)
    if installed and not settings.setup and installed not in settings.copy:
        found.append(
            f"Workers get a copy without {installed} and no setup command is set, so tests may "
            "not run there: see `kanban init` or --setup."
        )
    return found
