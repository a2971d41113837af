"""Creating a run. Whatever can be refused is refused before it exists."""

import hashlib
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from kanban.config import loader, locations, notifications, role_folders, teams
from kanban.core import commands
from kanban.core.errors import BadInput, Refused
from kanban.core.model.events import Draft, RunCreated
from kanban.core.model.run import HeldStage
from kanban.core.model.settings import MAX_TASK_TEXT, Settings
from kanban.core.model.workflow import BUILT_IN
from kanban.core.parsing import plans
from kanban.core.parsing.plans import Plan
from kanban.core.text import checked_text, headline
from kanban.engine import caller, creation, supervisor
from kanban.operations import lanes as operating
from kanban.operations.prepare import freezing, preflight
from kanban.runners.protocol import runner_named
from kanban.store import inputs
from kanban.store.layout import RunDir
from kanban.store.run_files import FrozenWorkflow
from kanban.system import clock, extras, files
from kanban.workspace import detect, snapshot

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
    staff: teams.Staff | None = None  # in place of the configured one
    workflow: str | None = None  # a name or a path
    params: Mapping[str, str] = field(default_factory=dict)
    trusts_files: bool = True  # whether a workflow that is named by its path needs no trust
    issue: str | None = None  # a number or a URL. Its text comes before `task_text`
    settings_digest: str | None = None  # of the settings that the user was shown


class Submitted(NamedTuple):
    directory: RunDir
    warnings: list[str]
    lanes: dict[str, str]  # each with the agent that is launched on it, or `pull`


class Resolved(NamedTuple):
    """What a request comes to, with the configs, the environment and its workflow."""

    workspace: Path
    settings: Settings
    blueprint: FrozenWorkflow
    staffs: list[teams.Staff]

    def digest(self) -> str:
        deadline = self.settings.deadline and self.settings.deadline.timestamp()  # in any zone
        facts = str(self.workspace), replace(self.settings, deadline=None), deadline, self.blueprint
        return hashlib.sha256(msgspec.json.encode(facts)).hexdigest()


def resolve(request: Request) -> Resolved:
    """Changes nothing, so that a run's settings can be shown before it is submitted."""
    workspace = find_workspace(request.workspace)
    settings = loader.settings_for(workspace, request.flags, request.use_workspace_config)
    blueprint, staffs = _freeze(request, workspace, settings)
    own = {name: value for name, value in blueprint.settings().items() if name not in request.flags}
    return Resolved(workspace, replace(settings, **own), blueprint, staffs)


def submit(runs_dir: Path, request: Request) -> Submitted:
    """Creates the run. It starts when something drives it."""
    if (depth := caller.depth()) > caller.MAX_DEPTH:
        limit = f"Runs that agents submit go at most {caller.MAX_DEPTH} deep"
        raise Refused("too_deep", f"{limit}, so do this yourself.")
    workspace, text, url = find_workspace(request.workspace), request.task_text, None
    if request.issue is not None:
        from kanban.operations.prepare import github_issue

        url, told = github_issue.read_issue(request.issue, workspace)
        text = f"{told}\n\n## The user adds\n\n{text}" if text.strip() else told
    text = checked_text(text, "The task", MAX_TASK_TEXT)
    if not text:
        raise BadInput("empty_task", 'The task is empty: give --task "..." or --task-file FILE.')
    label = checked_label(request.label) if request.label else headline(text)
    workspace, settings, blueprint, staffs = resolved = resolve(request)
    if request.settings_digest not in (None, resolved.digest()):
        raise Refused("changed", "The settings have changed since they were shown: check them.")
    team = blueprint.team
    for staff in staffs:
        preflight.make_ready(staff.team, settings)
    freezing.check_adapters(blueprint, settings)
    if request.plan:
        request.plan.specs(settings, team)  # refuses an unknown role
        for _, task in request.plan.entries():
            if task.lane:
                preflight.check_policy_on(team, task.role, task.lane)
    if (wanted := notifications.wanted()) and wanted.urls:
        extras.require("notify", "Notifying a URL")
    if settings.deadline and settings.deadline <= clock.now():
        raise BadInput("bad_setting", "The deadline has already passed.")
    given = inputs.check(request.inputs)
    supervisor.poll_seconds()
    runner = runner_named(settings.runner)
    said = [warning for staff in staffs for warning in runner.check(staff.team, settings)]

    def begin(staging: RunDir, draft: Draft) -> None:
        runner.check_snapshot(staging, draft.run)
        files.write(staging.task_text, f"{text}\n")
        inputs.copy(given, staging.inputs)
        for name, folder in {n: f for staff in staffs for n, f in staff.folders.items()}.items():
            role_folders.freeze(folder, staging.role(name))
        if request.plan:
            files.write_json(staging.plan, request.plan)
        if blueprint.workflow:
            files.write_json(staging.blueprint, blueprint)
        commands.begin(draft, request.plan)

    hold: HeldStage | None = "plan" if request.hold and blueprint.workflow else request.hold
    facts = creation.new_id(label), label, str(workspace), settings, team
    directory = creation.create(
        runs_dir, RunCreated(*facts, None, None, hold, blueprint.outline(), None, depth, url), begin
    )
    operating.greet_new_run(runs_dir, team.lanes)
    lanes = {n: lane.agent or "pull" for staff in staffs for n, lane in staff.team.lanes.items()}
    said += [warning for staff in staffs for warning in preflight.warnings(staff, settings)]
    said += preflight.who_serves(lanes) if blueprint.workflow or "pull" in lanes.values() else []
    return Submitted(directory, warnings(workspace, settings) + list(dict.fromkeys(said)), lanes)


def _freeze(
    request: Request, workspace: Path, settings: Settings
) -> tuple[FrozenWorkflow, list[teams.Staff]]:
    use_workspace = request.use_workspace_config
    if request.workflow is None or request.workflow.lower() == BUILT_IN:
        if request.params:
            raise BadInput("bad_usage", "--param goes with a --workflow of your own.")
        asked = request.plan.lanes() if request.plan else ()
        staff = request.staff or teams.assemble(workspace, settings, use_workspace, asked)
        return FrozenWorkflow(None, staff.team), [staff]
    if request.plan or request.flags.get("plan_approval"):
        raise BadInput(
            "bad_usage", "--plan and --plan-approval are not for a --workflow: give it a gate."
        )
    tree = freezing.load(request.workflow, workspace if use_workspace else None)
    freezing.check_trusted(tree, request.trusts_files)
    return freezing.freeze(tree, request.params, workspace, settings, use_workspace)


def settings_among(arguments: dict[str, Any]) -> dict[str, Any]:
    """Those of an interface's arguments that were given and are named after a setting."""
    names = Settings.__struct_fields__
    return {name: value for name, value in arguments.items() if name in names and value is not None}


def find_workspace(given: str | None) -> Path:
    named = given or os.environ.get("KANBAN_DEFAULT_WORKSPACE") or "."
    checked_text(named, "The workspace's path", 4096)
    workspace = locations.resolved(named)
    if not workspace.is_dir():
        problem = "is not a directory" if workspace.exists() else "does not exist"
        raise BadInput("bad_workspace", f"The workspace {workspace} {problem}.")
    return workspace


def read_plan(path: Path) -> Plan:
    return plans.from_user(files.read_user_json(path, "The plan", MAX_PLAN_BYTES, "invalid_plan"))


def checked_label(label: str) -> str:
    return " ".join(checked_text(label, "The label", MAX_LABEL, required=True).split())


def warnings(workspace: Path, settings: Settings) -> list[str]:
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
