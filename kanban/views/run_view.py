"""How runs look from outside. The CLI and any other interface show these same records."""

from collections import Counter
from datetime import datetime
from pathlib import Path
from typing import Any

from msgspec.structs import asdict, replace

from kanban.core import status
from kanban.core.messages import Message, say
from kanban.core.model.attempt import Attempt, Usage
from kanban.core.model.record import Record
from kanban.core.model.run import Run
from kanban.core.model.settings import PERSONS_CHECK_SETTINGS
from kanban.core.model.source import Landing
from kanban.core.model.task import Finding, Result, Retry, Task
from kanban.core.model.workflow import Workflow
from kanban.core.workflow import gates
from kanban.engine.evidence import run_proof
from kanban.locales import english
from kanban.runners.protocol import runner_named
from kanban.store import journal
from kanban.store.layout import RunDir
from kanban.system import clock
from kanban.views import actions, advice, candidates, messages, titles, waits
from kanban.views.actions import Action
from kanban.views.messages import MessageView
from kanban.views.run_summary import RunSummary, command, summary, with_commands


class Decision(Record):
    gate: str
    task_id: str
    outcome: str
    by: str | None
    at: datetime | None
    commit: str | None
    note: str
    stale: bool  # it was for another commit, and no longer counts


class TaskView(Record, kw_only=True):
    id: str
    position: int  # among all of the run's tasks, in the order they were added
    name: str
    title: Message | None  # of `name`, unless the user or the planner chose that
    kind: str
    role: str | None
    status: str
    outcome: str | None
    state: str  # what to show a person: its status, its outcome, or what holds it up
    excused: bool  # a check that passed only because its failures are old or flaky
    summary: str
    summary_wording: Message | None  # unless the summary is an agent's or a person's
    cause: str | None  # a code for `reason`
    reason: str  # what it waits for, or why it failed
    wording: Message | None  # of `reason`, unless that quotes an attempt or an adapter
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

    def all_tasks(self) -> list[TaskView]:
        return sorted([*self.steps, *self.tasks], key=lambda task: task.position)


def view(directory: RunDir, run: Run | None = None) -> RunView:
    run = run or journal.load(directory)
    standing = None
    if status.recorded_standing(run):
        from kanban.engine.delivery import standings  # a poll does not need git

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
        actions=with_commands(directory, actions.for_run(run, head.stalled, standing)),
        decisions=[
            _decision(run, task, task.result) for task in run.of_kind("gate") if task.result
        ],
        candidates=[
            replace(each, actions=with_commands(directory, each.actions))
            for each in candidates.of(run)
        ],
        messages=messages.of(run),
        batches=[_batch(b.id, b.name, b.max_parallel, members[b.id]) for b in run.batches],
        tasks=[task for task in tasks if run.tasks[task.id].is_work],
        steps=[task for task in tasks if not run.tasks[task.id].is_work],
    )


def most_urgent(tasks: list[TaskView], limit: int) -> list[TaskView]:
    """For when there is no room for all. They stay in their order."""
    urgency = {"failed": 0, "unknown": 0, "running": 1, "pending": 2}
    # Prefer the pending tasks that come next, and the finished ones that came last.
    ranked = sorted(
        tasks,
        key=lambda t: (
            urgency.get(t.status, 3),
            t.position if t.status in urgency else -t.position,
        ),
    )
    return sorted(ranked[:limit], key=lambda task: task.position)


def warnings_after_apply(run: RunView) -> list[str]:
    if run.commits_behind is None:
        return []
    older = advice.older_base(run.base_branch, run.commits_behind)
    update = command(RunDir(Path(run.run_dir)), actions.UPDATE.command)
    return [english(say("warning.older_base", older=older, update=update))]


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
        state=_state(task, wait.cause if wait else None),
        excused=run_proof.is_excused(task),
        summary=result.summary if result else "",
        summary_wording=result.wording if result else None,
        cause=wait.cause if wait else None,
        reason=wait.reason if wait else "",
        wording=wait.wording if wait else None,
        actions=with_commands(directory, actions.for_task(run, task)),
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


def _state(task: Task, cause: str | None) -> str:
    if cause == "you":
        return "waiting"
    if cause == "blocked":
        return "blocked"
    if task.kind in ("gate", "permit"):
        return task.outcome or "running"
    if run_proof.is_excused(task):
        return "excused"
    if task.kind in ("check", "judge", "trial") or task.outcome in ("failed", "dropped"):
        return task.outcome or task.status
    return task.status


def _place_on_nodes(directory: RunDir, task: Task, shown: TaskView) -> None:
    from kanban.runners import attempt_spec

    places = [
        attempt_spec.placement(directory.attempt(task, each.number)) for each in task.attempts
    ]
    shown.nodes = [place.node if place else "" for place in places]
    if task.status == "running" and places[-1] and places[-1].state:
        shown.cause, shown.reason = "cluster", places[-1].state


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
