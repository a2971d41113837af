"""The routes that act. Each is one operation of the engine, as in the CLI."""

from typing import Any

from msgspec.structs import asdict

from kanban.core.model.run import HeldStage
from kanban.core.parsing import plans
from kanban.core.text import parse_duration
from kanban.engine import transactions
from kanban.operations import apply as delivery
from kanban.operations import control, submit
from kanban.operations import doctor as examining
from kanban.operations import prune as pruning
from kanban.server.routes.runs import Preview, RunReply
from kanban.server.routing import Body, Reply
from kanban.store import admission_file, journal
from kanban.store.index import Index
from kanban.store.layout import RunDir

Time = str | float | None


class Budgets(Body, kw_only=True):
    """As with every setting here, null means the configured value."""

    max_tokens: str | int | None = None
    max_cost: str | float | None = None
    deadline: str | None = None
    priority: int | None = None


class Retunable(Budgets, kw_only=True):
    timeout: Time = None
    idle_timeout: Time = None
    max_retries: int | None = None
    setup: str | None = None
    model: str | None = None


class NewRun(Retunable):
    task_text: str = ""
    issue: str | None = None  # a number or a URL, read through `gh`
    workspace: str | None = None
    repo: str | None = None  # another name for `workspace`
    label: str | None = None
    auto: bool = True
    workspace_config: bool = True
    inputs: list[str] = []  # paths on the server's machine
    agent: str | None = None
    lane: list[str] | None = None
    judge_lane: str | None = None
    key: str | None = None
    plan: dict[str, Any] | None = None
    workflow: str | None = None  # a name, or a path on the server's machine
    params: dict[str, str] = {}
    max_parallel: int | None = None
    max_rounds: int | None = None
    worker_sandbox: str | None = None
    plan_approval: bool | None = None
    runner: str | None = None
    ship_copies: bool | None = None
    network: bool | None = None
    in_place: bool | None = None
    apply: bool | None = None
    copy: list[str] | None = None
    verify: list[str] | None = None
    verify_timeout: Time = None
    settings_digest: str | None = None  # from `POST preview`: refuse if it would now be another


class Replan(Body):
    gate: str | None = None  # refuse if another approval is open by now
    feedback: str = ""
    plan: dict[str, Any] | None = None


class Decision(Body):
    gate: str | None = None
    note: str = ""
    commit: str | None = None  # refuse if the run is at another


class Revision(Body):
    feedback: str
    stage: str | None = None


class Retry(Retunable):
    task_id: str | None = None
    reason: str = ""


class Reason(Body):
    reason: str = ""


class Archiving(Reason):
    """`reason` is accepted from input-kanban's clients, and is not kept."""

    archived: bool = True


class Completion(Reason):
    result_text: str = ""
    outcome: str | None = None


class Label(Body):
    label: str


class Applying(Body):
    force: bool = False
    commit: str | None = None  # refuse if the run's tip is another


class Pruning(Body):
    runs: list[str] = []
    older_than: str = "30d"
    force: bool = False
    confirm: bool = False  # without it, nothing is removed


class Examination(Body):
    workspace: str | None = None


class Created(RunReply):
    warnings: list[str]
    lanes: dict[str, str]  # each with the agent that is launched on it, or `pull`


class Applied(RunReply):
    files: list[str]


class Pruned(pruning.Pruned):
    ok: bool = True


class Examined(Reply):
    checks: list[examining.Diagnosis]


def preview(body: NewRun) -> Preview:
    """The settings that `POST runs` would give a run with this body. Nothing is created."""
    return Preview.of(submit.resolve(_request(body)))


def create(index: Index, body: NewRun) -> Created:
    """Submit a job. With `auto` false it waits for `POST plan` or `POST dispatch`."""
    directory, warnings, lanes = submit.submit(index.runs_dir, _request(body))
    transactions.start_run(directory)
    return Created(**asdict(RunReply.of(directory)), warnings=warnings, lanes=lanes)


def _request(body: NewRun) -> submit.Request:
    plan = None if body.plan is None else plans.from_user(body.plan)
    hold: HeldStage | None = None if body.auto else "work" if plan else "plan"
    flags = submit.settings_among(asdict(body))
    return submit.Request(
        body.task_text,
        body.workspace or body.repo,
        body.label,
        plan,
        hold,
        flags,
        body.workspace_config,
        body.inputs,
        workflow=body.workflow,
        params=body.params,
        issue=body.issue,
        settings_digest=body.settings_digest,
    )


def replan(directory: RunDir, body: Replan) -> RunReply:
    """Start the planner, plan again with `feedback`, or put your own `plan` in its place."""
    plan = None if body.plan is None else plans.from_user(body.plan)
    control.replan(directory, body.feedback, plan, body.gate)
    return RunReply.of(directory)


def dispatch(directory: RunDir) -> RunReply:
    """Start the workers of a run that is held, or whose plan waits for approval."""
    control.dispatch(directory)
    return RunReply.of(directory)


def judge(directory: RunDir) -> RunReply:
    """Give a judge that failed another try. Otherwise it starts by itself."""
    control.judge(directory)
    return RunReply.of(directory)


def approve(directory: RunDir, body: Decision) -> RunReply:
    """Say yes at the open gate. Name the `gate` to be sure that it is the one you saw."""
    control.decide(directory, body.gate, True, body.note, body.commit)
    return RunReply.of(directory)


def reject(directory: RunDir, body: Decision) -> RunReply:
    """Say no at the open gate."""
    control.decide(directory, body.gate, False, body.note, body.commit)
    return RunReply.of(directory)


def revise(directory: RunDir, body: Revision) -> RunReply:
    """Add a round in your own words."""
    control.revise(directory, body.feedback, body.stage)
    return RunReply.of(directory)


def retry(directory: RunDir, body: Retry) -> RunReply:
    """Try one failed task again, or all of them."""
    control.retry(directory, body.task_id, body.reason, submit.settings_among(asdict(body)))
    return RunReply.of(directory)


def mark_completed(directory: RunDir, task_id: str, body: Completion) -> RunReply:
    """Accept a failed task's last attempt as it is."""
    control.mark_completed(directory, task_id, body.result_text or body.reason, body.outcome)
    return RunReply.of(directory)


def stop(directory: RunDir, body: Reason) -> RunReply:
    """Answers when every process of the run is gone."""
    control.stop(directory, body.reason)
    return RunReply.of(directory)


def pause(directory: RunDir) -> RunReply:
    """Start no more of the run's attempts."""
    control.pause(directory)
    return RunReply.of(directory)


def resume(directory: RunDir, body: Budgets) -> RunReply:
    """Carry on with a run that is stopped, stalled, held, paused or out of budget."""
    # Only once the run has said that it lacks its own, so that this is the caller's choice.
    if admission_file.lacking(directory.path.parent, directory.id) is not None:
        control.give_environment(directory)
    control.resume(directory, submit.settings_among(asdict(body)))
    return RunReply.of(directory)


def archive(directory: RunDir, body: Archiving) -> RunReply:
    """Hide a run from the lists, or bring it back."""
    control.archive(directory, body.archived)
    return RunReply.of(directory)


def rename(directory: RunDir, body: Label) -> RunReply:
    """Give a run another label."""
    control.rename(directory, body.label)
    return RunReply.of(directory)


def rebuild(directory: RunDir) -> RunReply:
    """Write the snapshot anew from the journal."""
    journal.rebuild(directory)
    return RunReply.of(directory)


def apply(directory: RunDir, body: Applying) -> Applied:
    """Write the run's changes into the working tree. All or nothing."""
    paths = delivery.apply(directory, body.force, body.commit)
    return Applied(**asdict(RunReply.of(directory)), files=paths)


def prune(index: Index, body: Pruning) -> Pruned:
    """Show which runs would be removed or, with `confirm`, remove them."""
    found = pruning.survey(index, body.runs, parse_duration(body.older_than), body.force)
    return Pruned(**asdict(pruning.carry_out(index, found, body.force) if body.confirm else found))


def doctor(index: Index, body: Examination) -> Examined:
    """Try each agent, git, a real worktree, the set-up and the checks."""
    found = list(examining.examine(index.runs_dir, submit.find_workspace(body.workspace), {}))
    return Examined(found, ok=all(finding.state != "failed" for finding in found))
