"""Creating runs. Whatever can be refused is refused before any exists."""

import hashlib
import threading
from collections.abc import Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import msgspec
from msgspec.structs import replace

from kanban.config import loader, locations, notifications, role_folders, teams
from kanban.core import commands
from kanban.core.errors import BadInput, Refused
from kanban.core.messages import say
from kanban.core.model.events import Draft, RunCreated
from kanban.core.model.record import Record
from kanban.core.model.run import HeldStage, Run, Submission
from kanban.core.model.settings import ABOUT, Settings
from kanban.core.model.team import Team
from kanban.core.model.workflow import BUILT_IN
from kanban.core.parsing import plans
from kanban.core.parsing.plans import Plan
from kanban.core.scheduling.admission import NEEDS_PERSON
from kanban.core.text import checked_text, headline
from kanban.core.workflow import candidates
from kanban.engine import creation, supervisor, transactions
from kanban.engine.caller import MAX_DEPTH, depth
from kanban.operations import lanes
from kanban.operations.arguments import (
    Arg,
    Images,
    Params,
    PlanDocument,
    Request,
    SettingNames,
    WorkflowName,
    Workspace,
)
from kanban.operations.caller import Caller
from kanban.operations.prepare import freezing, jobs, preflight, repeats, warnings
from kanban.operations.table import NOT_MCP
from kanban.runners.protocol import runner_named
from kanban.sandbox import choice
from kanban.store import inputs, journal
from kanban.store.layout import RunDir
from kanban.store.run_files import FrozenWorkflow
from kanban.system import clock, extras, files
from kanban.workspace import snapshot

MAX_LABEL = 200
_WITH_A_KEY = threading.Lock()  # only the server takes keys, and a runs directory has one server
_NOT_FOR_QUESTIONS = ("verify", "apply", "plan_approval")
_WITH_FLAGS = tuple(name for name, about in ABOUT.items() if not about.config_only)


class NewRun(Request):
    task: Annotated[
        str | None,
        Arg("The job: a goal and its acceptance criteria.", http="taskText", mcp_requires=True),
    ] = None
    issue: Annotated[
        list[str] | str | None,
        Arg("Read the job from a GitHub issue, with gh.", "URL|NUMBER", only=NOT_MCP),
    ] = None
    each: Annotated[
        str | None, Arg("A Markdown list: one run for each item. The task is added to each.")
    ] = None
    base: Annotated[str | None, Arg("Start from this commit, not from your files.", "REF")] = None
    after: Annotated[str | None, Arg("Start from that run's result, once it passes.", "RUN")] = None
    workspace: Workspace = None
    repo: Annotated[str | None, Arg("Another name for `workspace`.", only=("http",))] = None
    label: Annotated[str | None, Arg("The run's name. Default: the job's first line.")] = None
    solo: Annotated[bool, Arg("Use one worker and no planner.")] = False
    ask: Annotated[bool, Arg("Ask a question. One agent answers it and changes nothing.")] = False
    best_of: Annotated[int | None, Arg("Make 2 to 8 candidates, and keep the best.", "N")] = None
    plan: PlanDocument = None
    workflow: WorkflowName = None
    params: Params = {}
    auto: Annotated[
        bool, Arg("With --no-auto, the run plans and then holds before work starts.", only=NOT_MCP)
    ] = True
    inputs: Annotated[
        list[str],
        Arg(
            "A file, folder or image that every task can read.", "FILE", cli="--input", only=NOT_MCP
        ),
    ] = []
    images: Images = []
    workspace_config: Annotated[
        bool,
        Arg("Ignore .kanban/config.toml.", cli="--no-workspace-config", only=NOT_MCP),
    ] = True
    settings_digest: Annotated[
        str | None, Arg("From `preview`: refuse if the settings have changed.", only=("http",))
    ] = None
    idempotency_key: Annotated[
        str,
        msgspec.Meta(max_length=200),
        Arg("Repeating the request with this key gives the same runs.", only=("http",)),
    ] = ""
    settings: Annotated[dict[str, Any], SettingNames(_WITH_FLAGS)] = {}

    @property
    def issues(self) -> list[str]:
        return [self.issue] if isinstance(self.issue, str) else self.issue or []

    @property
    def is_backlog(self) -> bool:
        return self.each is not None or len(self.issues) > 1

    def digest(self) -> str:
        """Without what comes from a preview, which may have been renewed before a repeat."""
        settings = {name: value for name, value in self.settings.items() if name != "deadline"}
        asked = replace(self, settings=settings, settings_digest=None)
        return hashlib.sha256(msgspec.json.encode(asked, order="sorted")).hexdigest()


class Submitted(NamedTuple):
    directories: list[RunDir]
    warnings: list[str]
    lanes: dict[str, str]  # each with the agent that is launched on it, or `pull`


class RolePreview(Record):
    name: str
    lanes: tuple[str, ...]
    sandbox: str
    permissions: str


class Preview(Record):
    workspace: str
    settings: Settings
    warnings: list[str]
    roles: list[RolePreview]
    settings_digest: str


class Resolved(NamedTuple):
    """A request together with the configs, the environment and its workflow."""

    workspace: Path
    plan: Plan | None
    settings: Settings
    frozen: FrozenWorkflow
    staffs: list[teams.Staff]

    def digest(self) -> str:
        deadline = self.settings.deadline and self.settings.deadline.timestamp()  # in any zone
        facts = str(self.workspace), replace(self.settings, deadline=None), deadline, self.frozen
        return hashlib.sha256(msgspec.json.encode(facts)).hexdigest()


def submit(caller: Caller, request: NewRun) -> Submitted:
    """Start a job, and return at once."""
    with _WITH_A_KEY if request.idempotency_key else nullcontext():
        submitted = create(caller, request)
    for directory in submitted.directories:
        transactions.start_run(directory)
    return submitted


def preview(caller: Caller, request: NewRun) -> Preview:
    """The settings that this job would get. Nothing is created."""
    resolved = _resolve(caller, request)
    workspace, settings, team = resolved.workspace, resolved.settings, resolved.frozen.team
    roles = [
        RolePreview(name, role.lanes, team.sandbox_of(name, settings), role.policy)
        for name, role in team.roles.items()
    ]
    notes = warnings.about_worktrees(workspace, settings)
    return Preview(str(workspace), settings, notes, roles, resolved.digest())


def create(caller: Caller, request: NewRun, staff: teams.Staff | None = None) -> Submitted:
    """A run starts when something drives it. `staff` replaces the configured one."""
    runs_dir, nesting = caller.index.runs_dir, depth()
    if nesting > MAX_DEPTH:
        raise Refused("too_deep", depth=MAX_DEPTH)
    key = request.idempotency_key
    digest = request.digest() if key else ""
    made = repeats.made_before(caller.index, key, digest)
    by_number = {number: caller.index.directory(run.run_id) for number, run in made.items()}
    if repeats.is_complete(made):
        return Submitted(list(by_number.values()), [], _agents(made[0].team))
    resolved = _resolve(caller, request, staff)
    workspace, plan, settings, frozen, staffs = resolved
    ref, earlier = _start(caller, request, resolved)
    given_label = checked_label(request.label) if request.label else None
    labelled = [(given_label or headline(job.text), job) for job in _jobs(request, resolved)]
    by_id = {creation.new_id(label): (label, job) for label, job in labelled}
    if request.settings_digest not in (None, resolved.digest()):
        raise Refused("changed.settings")
    _check_ready(resolved)
    given = inputs.check(request.inputs, request.images)
    runner = runner_named(settings.runner)
    if settings.sandbox and runner.is_local:
        choice.require(runs_dir)
    notes = [warning for each in staffs for warning in runner.check(each.team, settings)]

    def begin(staging: RunDir, draft: Draft) -> None:
        label, job = by_id[draft.run.run_id]
        own_plan = plans.solo(label) if request.solo else plan
        runner.check_snapshot(staging, draft.run)
        files.write(staging.task_text, f"{job.text}\n")
        inputs.copy(given, staging.inputs)
        folders = {name: folder for each in staffs for name, folder in each.folders.items()}
        for name, folder in folders.items():
            role_folders.freeze(folder, staging.role(name))
        if own_plan:
            files.write_json(staging.plan, own_plan)
        if frozen.workflow:
            files.write_json(staging.frozen_workflow, frozen)
        commands.begin(draft, None if request.best_of else own_plan)  # each candidate follows it

    hold: HeldStage | None = None
    if not request.auto:  # the API also holds the planner, until `POST plan`
        has_planner = not (plan or request.solo)
        hold = "plan" if frozen.workflow or (caller.interface == "http" and has_planner) else "work"
    created = [
        RunCreated(
            run_id=run_id,
            label=label,
            workspace_path=str(workspace),
            settings=settings,
            team=frozen.team,
            hold=hold,
            workflow=frozen.outline(),
            depth=nesting,
            issue=job.issue,
            after=earlier.run_id if earlier else None,
            is_question=request.ask,
            best_of=request.best_of or 0,
            submission=Submission(key, digest, number, len(by_id)) if key else None,
        )
        for number, (run_id, (label, job)) in enumerate(by_id.items())
        if number not in made
    ]
    new = iter(creation.create_all(runs_dir, created, begin, ref))
    directories = [by_number.get(number) or next(new) for number in range(len(by_id))]
    lanes.try_again(runs_dir, frozen.team.lanes, NEEDS_PERSON)  # the user may just have logged in
    agents = _agents(*(each.team for each in staffs))
    notes = warnings.about_worktrees(workspace, settings) + notes
    notes += _warnings(request, resolved, agents)
    return Submitted(directories, list(dict.fromkeys(notes)), agents)


def _warnings(request: NewRun, resolved: Resolved, agents: dict[str, str]) -> list[str]:
    """About the team, and about a run that has no checks."""
    workspace, plan, settings, frozen, staffs = resolved
    notes = [warning for each in staffs for warning in preflight.warnings(each, settings)]
    if frozen.workflow or "pull" in agents.values():
        notes += preflight.who_serves(agents)
    notes += warnings.about_codex(workspace, agents.values(), settings)
    has_checks = settings.verify or (plan and any(task.verify for _, task in plan.entries()))
    if not (has_checks or request.ask or frozen.workflow or loader.workspace_config(workspace)):
        notes += warnings.offer_of_checks(workspace)
    return notes


def _agents(*of: Team) -> dict[str, str]:
    return {name: lane.agent or "pull" for team in of for name, lane in team.lanes.items()}


def _jobs(request: NewRun, resolved: Resolved) -> list[jobs.Job]:
    text = request.task or ""
    if request.each is not None:
        return jobs.from_list(request.each, text)
    if request.issues:
        return jobs.from_issues(request.issues, resolved.workspace, text)
    if resolved.plan and request.task is None:
        text = resolved.plan.summary or "Carry out the plan."
    return jobs.from_text(text)


def _start(caller: Caller, request: NewRun, resolved: Resolved) -> tuple[str | None, Run | None]:
    """The ref to start from, if any, and the run to wait for."""
    if request.base is None and request.after is None:
        return None, None
    if resolved.settings.in_place:
        flag = "--after" if request.base is None else "--base"
        raise BadInput("bad_usage.two_shapes", first="--in-place", second=flag)
    if request.after is None:
        return checked_text(request.base or "", "--base", 4096, required=True), None
    earlier = journal.load(caller.index.find(request.after))
    if earlier.parent:
        raise BadInput("bad_usage.after_child", parent=earlier.parent.run_id)
    if not (earlier.source and earlier.source.git_dir):
        raise BadInput("bad_usage.after_without_git", run=earlier.run_id)
    if earlier.source.git_dir != snapshot.repository_of(resolved.workspace):
        raise BadInput("bad_usage.after_elsewhere", run=earlier.run_id, root=earlier.source.root)
    return earlier.source.base, earlier  # only until that run has passed


def _resolve(caller: Caller, request: NewRun, staff: teams.Staff | None = None) -> Resolved:
    """Changes nothing, so that a run's settings can be shown before it is submitted."""
    _refuse_two_shapes(request)
    _refuse_clashes(request)
    plan = None if request.plan is None else plans.from_user(request.plan)
    if plan and any(task.verify for _, task in plan.entries()):
        caller.require("commands", say("subject.task_verify"))
    if plan and plan.lanes():
        caller.require("sandbox", say("subject.task_lane"))
    workspace = locations.find_workspace(request.workspace or request.repo)
    flags, use_workspace = dict(request.settings), request.workspace_config
    if caller.is_agent and not flags.get("plan_approval"):
        flags.pop("plan_approval", None)  # an agent may ask for an approval, but not waive one
    settings = loader.settings_for(workspace, flags, use_workspace)
    if caller.is_agent:
        _refuse_higher_budgets(workspace, flags, settings)
    if request.best_of is not None:
        _check_best_of(request, request.best_of, settings)
    if request.ask:
        settings = replace(settings, verify=(), apply=False)

    if request.workflow is None or request.workflow.lower() == BUILT_IN:
        if request.params:
            raise BadInput("bad_usage.param")
        named_lanes = plan.lanes() if plan else ()
        staff = staff or teams.assemble(workspace, settings, use_workspace, named_lanes)
        return Resolved(workspace, plan, settings, FrozenWorkflow(None, staff.team), [staff])
    if plan or flags.get("plan_approval"):
        raise BadInput("bad_usage.plan_with_workflow")
    tree = freezing.load(request.workflow, workspace if use_workspace else None)
    freezing.check_trusted(tree, caller.may_trust)
    frozen, staffs = freezing.freeze(tree, request.params, workspace, settings, use_workspace)
    own = {name: value for name, value in frozen.settings().items() if name not in flags}
    return Resolved(workspace, None, replace(settings, **own), frozen, staffs)


def _refuse_two_shapes(request: NewRun) -> None:
    shapes = {
        "--solo": request.solo,
        "--ask": request.ask,
        "--plan": request.plan is not None,
        "--workflow": (request.workflow or BUILT_IN).lower() != BUILT_IN,
    }
    given = [flag for flag, is_given in shapes.items() if is_given]
    if request.ask:
        given += [f"--{n.replace('_', '-')}" for n in _NOT_FOR_QUESTIONS if request.settings.get(n)]
        given += [] if request.auto else ["--no-auto"]
    if given[1:]:
        raise BadInput("bad_usage.two_shapes", first=given[0], second=given[1])


def _check_best_of(request: NewRun, number: int, settings: Settings) -> None:
    if not candidates.FEWEST <= number <= candidates.MOST:
        raise BadInput("bad_usage.best_of.number", fewest=candidates.FEWEST, most=candidates.MOST)
    if settings.in_place:
        raise BadInput("bad_usage.best_of.in_place")
    if request.ask:
        raise BadInput("bad_usage.best_of.ask")
    if (request.workflow or BUILT_IN).lower() != BUILT_IN:
        raise BadInput("bad_usage.best_of.workflow")
    if settings.plan_approval or not request.auto:
        raise BadInput("bad_usage.best_of.approval")


def _refuse_clashes(request: NewRun) -> None:
    if request.base is not None and request.after is not None:
        raise BadInput("bad_usage.two_shapes", first="--base", second="--after")
    if request.each is not None and request.issues:
        raise BadInput("bad_usage.two_shapes", first="--each", second="--issue")
    if request.is_backlog and (request.label or request.plan is not None):
        raise BadInput("bad_usage.for_one_run", flag="--label" if request.label else "--plan")


def _refuse_higher_budgets(workspace: Path, flags: Mapping[str, Any], asked: Settings) -> None:
    """An agent may set a budget, but not one above what the user has configured."""
    others = {name: value for name, value in flags.items() if not ABOUT[name].is_budget}
    configured = loader.settings_for(workspace, others)
    for name in flags.keys() - others.keys():
        limit = getattr(configured, name)
        if limit is not None and getattr(asked, name) > limit:
            raise Refused("not_allowed.limit", name=name, limit=limit)


def _check_ready(resolved: Resolved) -> None:
    settings, team = resolved.settings, resolved.frozen.team
    for staff in resolved.staffs:
        preflight.make_ready(staff.team, settings)
    freezing.check_adapters(resolved.frozen, settings)
    if resolved.plan:
        resolved.plan.specs(settings, team)  # refuses an unknown role
        for _, task in resolved.plan.entries():
            if task.lane:
                preflight.check_policy_on(team, task.role, task.lane)
    if (wanted := notifications.wanted()) and wanted.urls:
        extras.require("notify", say("subject.notifying"))
    if settings.deadline and settings.deadline <= clock.now():
        raise BadInput("bad_setting.deadline")
    supervisor.poll_seconds()  # refuses a bad KANBAN_AUTO_POLL_MS


def checked_label(label: str) -> str:
    return " ".join(checked_text(label, say("subject.label"), MAX_LABEL, required=True).split())
