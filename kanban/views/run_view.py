"""How runs look from outside. The CLI and any other interface show these same records."""

import re
import shlex
from collections import Counter
from collections.abc import Iterable
from datetime import datetime
from functools import cache
from pathlib import Path
from typing import Any

from msgspec.structs import asdict, replace

from kanban.config import locations
from kanban.core import status, version
from kanban.core.messages import Message, say
from kanban.core.model.attempt import Attempt, Usage
from kanban.core.model.record import Record
from kanban.core.model.run import Notice, Run
from kanban.core.model.settings import PERSONS_CHECK_SETTINGS
from kanban.core.model.source import Landing
from kanban.core.model.task import Finding, Result, Retry, Task
from kanban.core.model.workflow import Workflow
from kanban.core.status import Standing, StandingState
from kanban.core.workflow import gates
from kanban.engine import run_proof
from kanban.locales import english
from kanban.runners.protocol import runner_named
from kanban.store import admission_file, journal
from kanban.store.index import WHOLE_ID, short_id
from kanban.store.layout import RunDir
from kanban.store.scheduler_pipe import SchedulerPipe
from kanban.system import clock, files, locks
from kanban.views import actions, advice, candidates, messages, titles, waits
from kanban.views.actions import Action
from kanban.views.messages import MessageView
from kanban.views.situation import Advice, Situation


class Next(Record):
    command: str
    purpose: str


class Place(Record):
    """A task that a workflow's run is at."""

    task_id: str
    stage: str
    status: str
    member: str | None
    lane: str | None
    attempts: int


class Decision(Record):
    gate: str
    task_id: str
    outcome: str
    by: str | None
    at: datetime | None
    commit: str | None
    note: str
    stale: bool  # it was for another commit, and no longer counts


class RunSummary(Record, kw_only=True):
    """The counts are of workers' tasks."""

    run_id: str
    short_id: str  # to type in a command
    version: str = ""  # send it as the header `Run-Version`, to act only on what was seen
    label: str = ""
    status: str
    conclusion: str  # the status or, once it is judged, the verdict
    verdict: str | None = None
    passed: bool = False
    is_question: bool = False
    workspace_path: str = ""
    created_at: datetime
    updated_at: datetime
    worked_until: datetime  # when the last attempt ended
    ended_at: datetime | None = None  # unless it is active
    total: int = 0
    completed: int = 0
    failed: int = 0
    skipped: int = 0
    running: int = 0
    stage: str | None = None
    workflow: str | None = None  # its name, unless it is the built-in one
    places: list[Place] = []
    last_stage: str | None = None  # where a workflow's run ended
    parent_id: str | None = None
    notice: Notice | None = None  # its latest change of phase
    round: int = 0
    tokens: int = 0
    cost: float | None = None
    cost_is_partial: bool = False  # some tokens were spent on a lane whose cost is not known
    priority: int = 0
    paused: bool = False
    active: bool = True
    busy: bool = False  # attempts are running, or will start by themselves
    needs_person: bool = False
    stalled: bool = False
    archived: bool = False
    branch: str | None = None
    standing: StandingState | None = None  # of its changes, once it has ended well
    pull_request: str | None = None  # the URL of the one that `land --pr` opened
    base_branch: str | None = None  # the user's, which it lands on
    after: str | None = None  # the run whose result it starts from
    situation: Situation | None = None
    reason: str = ""
    next: list[Next] = []


class TaskView(Record, kw_only=True):
    id: str
    position: int  # among all of the run's tasks, in the order they were added
    name: str
    title: Message | None  # of `name`, unless the user or the planner chose that
    kind: str
    role: str | None
    status: str
    outcome: str | None
    excused: bool  # a check that passed only because its failures are old or flaky
    summary: str
    cause: str | None  # a code for `reason`
    reason: str  # what it waits for, or why it failed
    wording: Message | None  # of `reason`, unless that is quoted
    actions: list[Action]
    stage: str
    round: int
    batch: str | None
    depends_on: tuple[str, ...]
    sandbox: str
    retry_count: int
    retry_history: list[Retry]
    original_status: str | None
    commit: str | None
    seconds: float
    tokens: int
    cost: float | None
    lane: str | None
    attempts: list[Attempt]
    outcomes: tuple[str, ...]  # that a worker may choose from
    findings: tuple[Finding, ...]
    child_id: str | None
    nodes: list[str] = []  # on a cluster: where each of its attempts ran


class BatchView(Record):
    id: str
    name: str
    max_parallel: int | None
    status: str
    total: int
    completed: int
    task_ids: list[str]


class RunView(RunSummary, kw_only=True):
    run_dir: str
    attach_command: str | None  # for its tmux session
    repository_path: str | None  # the top of the working tree, which paths in diffs start from
    includes_uncommitted: bool  # whether the base commit is a snapshot of uncommitted work
    base_commit: str | None
    commit: str | None
    applied: bool
    landing: Landing | None
    commits_behind: int | None  # if `base_branch` has moved since the proof
    usage: Usage
    max_tokens: int | None
    max_cost: float | None
    deadline: datetime | None
    check_settings: dict[str, Any]  # which `retry` and `resume` can change
    definition: Workflow | None  # without its prompts
    issue: str | None
    actions: list[Action]  # on the run as a whole; its situation and its tasks have their own
    decisions: list[Decision]
    candidates: list[candidates.CandidateView]  # of a `--best-of` run
    messages: list[MessageView]
    batches: list[BatchView]
    tasks: list[TaskView]  # the workers'
    steps: list[TaskView]  # the planner, checks, trials, judge and gates


def summary(directory: RunDir, run: Run, standing: Standing | None) -> RunSummary:
    stalled = is_stalled(directory, run)
    lacks = admission_file.lacking(directory.path.parent, run.run_id) if stalled else None
    if lacks is None:
        found = advice.for_run(run, stalled, standing)
    else:
        found = advice.for_lost_environment(lacks)
    if status.needs_driving(run):  # its supervisor's note: an error, or a wait for a lock
        note = files.head(directory.supervisor_lock, 2000).partition(" ")[2]
        found = found._replace(reason=f"{found.reason} {note}".strip())
    counts = Counter(task.status for task in run.tasks.values() if task.is_work)
    verdict, usage = status.verdict(run), run.usage()
    is_active = status.is_active(run)
    places, last_stage = [], None
    if run.workflow:
        places = [_place(task) for task in run.current_tasks() if not task.result]
        if run.last_stage and not run.stage:
            last_stage = run.workflow.group(run.last_stage)[-1].id
    return RunSummary(
        run_id=run.run_id,
        short_id=short_id(directory),
        version=version.of(run),
        label=run.label,
        status=run.status,
        conclusion=status.conclusion(run),
        verdict=verdict.outcome if verdict else None,
        passed=status.passed(run),
        is_question=run.is_question,
        workspace_path=run.workspace_path,
        created_at=run.created_at,
        updated_at=run.updated_at,
        worked_until=status.worked_until(run),
        ended_at=None if is_active else status.ended_at(run),
        total=counts.total(),
        completed=counts["completed"],
        failed=counts["failed"] + counts["unknown"],
        skipped=counts["skipped"],
        running=counts["running"],
        stage=places[0].stage if places else run.stage,
        workflow=run.workflow.name if run.workflow else None,
        places=places,
        last_stage=last_stage,
        notice=run.notice,
        parent_id=run.parent.run_id if run.parent else None,
        round=run.round,
        tokens=usage.tokens,
        cost=usage.cost,
        cost_is_partial=usage.cost is not None and run.has_unpriced_tokens(),
        priority=run.settings.priority,
        paused=run.paused,
        active=is_active,
        busy=status.is_busy(run) and not stalled,
        needs_person=stalled or status.needs_person(run),
        stalled=stalled,
        archived=run.archived,
        branch=run.branch if run.source and run.source.git_dir else None,
        standing=status.standing_state(run, standing),
        pull_request=run.pull_request.url if run.pull_request else None,
        base_branch=run.source.branch if run.source else None,
        after=run.after,
        **explained(directory, found),
    )


def explained(directory: RunDir, found: Advice) -> dict[str, Any]:
    """A summary's `situation`, `reason` and `next`."""
    if found.situation:
        for situation in (found.situation, *found.situation.others):
            situation.actions = _completed(directory, situation.actions)
    steps = [Next(command(directory, step.command), english(step.purpose)) for step in found.steps]
    return {"situation": found.situation, "reason": found.reason, "next": steps}


def view(directory: RunDir, run: Run | None = None) -> RunView:
    run = run or journal.load(directory)
    standing = None
    if status.recorded_standing(run):
        from kanban.engine import standings  # a poll of active runs does without git

        standing = standings.in_full(run)
    head, waiting, now = summary(directory, run, standing), waits.for_tasks(run), clock.now()
    tasks = [
        _task(directory, run, task, position, waiting.get(task.id), now)
        for position, task in enumerate(run.tasks.values())
    ]
    runner = runner_named(run.settings.runner)
    if not runner.is_local:
        for shown in tasks:
            _place_on_nodes(directory, run.tasks[shown.id], shown)
    members: dict[str | None, list[Task]] = {}
    for task in run.tasks.values():
        members.setdefault(task.batch, []).append(task)
    return RunView(
        **asdict(head),
        run_dir=str(directory.path),
        attach_command=runner.attach_command(directory, run),
        repository_path=run.source.root if run.source else None,
        includes_uncommitted=bool(run.source and run.source.was_dirty),
        base_commit=run.source.base if run.source else None,
        commit=run.tip,
        applied=run.applied is not None and run.applied == run.tip,
        landing=run.landing,
        commits_behind=standing.commits_behind if standing else None,
        usage=run.usage(),
        max_tokens=run.settings.max_tokens,
        max_cost=run.settings.max_cost,
        deadline=run.settings.deadline,
        check_settings={name: getattr(run.settings, name) for name in PERSONS_CHECK_SETTINGS},
        definition=run.workflow,
        issue=run.issue,
        actions=_completed(directory, actions.for_run(run, head.stalled, standing)),
        decisions=[
            _decision(run, task, task.result) for task in run.of_kind("gate") if task.result
        ],
        candidates=[
            replace(each, actions=_completed(directory, each.actions))
            for each in candidates.of(run)
        ],
        messages=messages.of(run),
        batches=[_batch(b.id, b.name, b.max_parallel, members[b.id]) for b in run.batches],
        tasks=[task for task in tasks if run.tasks[task.id].is_work],
        steps=[task for task in tasks if not run.tasks[task.id].is_work],
    )


def after_applying(run: RunView) -> list[str]:
    """Warnings for one who has just applied the run."""
    if run.commits_behind is None:
        return []
    older = advice.older_base(run.base_branch, run.commits_behind)
    update = command(RunDir(Path(run.run_dir)), actions.UPDATE.command)
    return [english(say("warning.older_base", older=older, update=update))]


def is_stalled(directory: RunDir, run: Run) -> bool:
    """Whether it needs a supervisor, and no keeper or scheduler is alive to start one."""
    runs_dir = directory.path.parent
    if run.stage and admission_file.lacking(runs_dir, run.run_id) is not None:
        return True
    return (
        (status.needs_supervisor(run) or (status.is_busy(run) and status.needs_scheduler(run)))
        and not locks.is_locked(directory.supervisor_lock)
        and not any(locks.is_locked(directory.latest_attempt(task)) for task in run.running())
        and not (
            SchedulerPipe(runs_dir).is_running() and admission_file.entry(runs_dir, run.run_id)
        )
        and journal.load(directory).seq == run.seq  # or it moved on while we looked
    )


def command(directory: RunDir, words: str) -> str:
    """`words` may name one run: this one as `RUN`, or another by its id."""

    def shortened(found: re.Match[str]) -> str:
        return short_id(directory if found[0] == "RUN" else directory.beside(found[0]))

    words = re.sub(f"RUN|{WHOLE_ID}", shortened, words, count=1)
    return f"kanban {words}{runs_dir_flag(directory.path.parent)}"


def _completed(directory: RunDir, offered: Iterable[Action]) -> list[Action]:
    return [replace(action, command=command(directory, action.command)) for action in offered]


@cache
def runs_dir_flag(runs_dir: Path) -> str:
    return "" if runs_dir == locations.runs_dir() else f" --runs-dir {shlex.quote(str(runs_dir))}"


def _task(
    directory: RunDir, run: Run, task: Task, position: int, wait: waits.Wait | None, now: datetime
) -> TaskView:
    result, usage = task.result, sum((ending.usage for ending in task.endings), Usage())
    wait = wait or waits.for_trials(directory, run, task)
    return TaskView(
        id=task.id,
        position=position,
        name=task.name,
        title=titles.of(run, task),
        kind=task.kind,
        role=task.role,
        status=task.status,
        outcome=result.outcome if result else None,
        excused=run_proof.is_excused(task),
        summary=result.summary if result else "",
        cause=wait.cause if wait else None,
        reason=wait.reason if wait else "",
        wording=wait.wording if wait else None,
        actions=_completed(directory, actions.for_task(run, task)),
        stage=task.stage,
        round=task.round,
        batch=task.batch,
        depends_on=task.depends_on,
        sandbox=task.sandbox,
        retry_count=task.retry_count,
        retry_history=task.retry_history,
        original_status=task.original_status,
        commit=result.commit if result else None,
        seconds=sum(((a.ended_at or now) - a.started_at).total_seconds() for a in task.attempts),
        tokens=usage.tokens,
        cost=usage.cost,
        lane=task.attempts[-1].lane if task.attempts else next(iter(task.lanes), None),
        attempts=task.attempts,
        outcomes=run.choices_of(task),
        findings=result.findings if result and run.workflow else (),
        child_id=task.attempts[-1].child if task.attempts else None,
    )


def _place_on_nodes(directory: RunDir, task: Task, shown: TaskView) -> None:
    from kanban.runners import attempt_spec

    places = [
        attempt_spec.placement(directory.attempt(task, each.number)) for each in task.attempts
    ]
    shown.nodes = [place.node if place else "" for place in places]
    if task.status == "running" and places[-1] and places[-1].state:
        shown.cause, shown.reason = "cluster", places[-1].state


def _place(task: Task) -> Place:
    attempt = task.attempts[-1] if task.status == "running" else None
    member = attempt.lease.member if attempt and attempt.lease else None
    lane = attempt.lane if attempt else None
    return Place(task.id, task.stage, task.status, member, lane, len(task.attempts))


def _decision(run: Run, gate: Task, result: Result) -> Decision:
    name = gate.stage if run.declared_gate(gate) else gate.id
    return Decision(
        gate=name,
        task_id=gate.id,
        outcome=result.outcome,
        by=result.by,
        at=gate.completed_at,
        commit=result.commit,
        note=result.summary,
        stale=gates.is_stale(run, gate),
    )


def _batch(batch_id: str, name: str, max_parallel: int | None, tasks: list[Task]) -> BatchView:
    counts = Counter(task.status for task in tasks)
    state = "pending"
    if counts["completed"] + counts["skipped"] == len(tasks):
        state = "completed" if counts["completed"] else "skipped"
    elif counts["running"]:
        state = "running"
    elif counts["failed"] or counts["unknown"]:
        state = "failed"
    ids = [task.id for task in tasks]
    return BatchView(batch_id, name, max_parallel, state, len(tasks), counts["completed"], ids)
