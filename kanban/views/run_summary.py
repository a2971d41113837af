"""A run in a few fields, as lists show it. Agents poll for these, so it imports little."""

import re
import shlex
from collections import Counter
from collections.abc import Iterable
from datetime import datetime
from functools import cache
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from kanban.config import locations
from kanban.core import status, version
from kanban.core.model.record import Record
from kanban.core.model.run import Notice, Run
from kanban.core.model.task import Task
from kanban.core.status import Standing, StandingState
from kanban.locales import english
from kanban.store import admission_file, journal
from kanban.store.index import WHOLE_ID, short_id
from kanban.store.layout import RunDir
from kanban.store.scheduler_pipe import SchedulerPipe
from kanban.system import files, flock
from kanban.views import advice
from kanban.views.actions import Action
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


class RunSummary(Record, kw_only=True):
    """The counts are of workers' tasks."""

    run_id: str
    short_id: str  # to type in a command
    version: str = ""  # send it as the header `Run-Version`, to act only on what was seen
    label: str = ""
    status: str
    conclusion: str  # the status or, once it is judged, the verdict
    state: str  # what to show a person: `conclusion`, or else stalled, queued or paused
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
    reverted: bool = False  # it had landed, and a later commit has undone that
    pull_request: str | None = None  # the URL of the one that `land --pr` opened
    base_branch: str | None = None  # the user's, which it lands on
    after: str | None = None  # the run whose result it starts from
    situation: Situation | None = None
    reason: str = ""
    next: list[Next] = []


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
    is_active, needs_person = status.is_active(run), stalled or status.needs_person(run)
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
        state="stalled" if stalled else _state(run, found.situation, needs_person),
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
        needs_person=needs_person,
        stalled=stalled,
        archived=run.archived,
        branch=run.branch if run.source and run.source.git_dir else None,
        standing=status.standing_state(run, standing),
        reverted=bool(standing and standing.was_reverted),
        pull_request=run.pull_request.url if run.pull_request else None,
        base_branch=run.source.branch if run.source else None,
        after=run.after,
        **advice_fields(directory, found),
    )


def _state(run: Run, situation: Situation | None, needs_person: bool) -> str:
    if situation and not run.running():
        if situation.kind in ("queued", "unclaimed", "backoff", "after") and not needs_person:
            return "queued"
        if situation.kind == "parked" and situation.until:
            return "paused"
    if situation and situation.kind == "paused" and not status.is_busy(run):
        return "paused"
    return status.conclusion(run)


def advice_fields(directory: RunDir, found: Advice) -> dict[str, Any]:
    """A summary's `situation`, `reason` and `next`."""
    if found.situation:
        for situation in (found.situation, *found.situation.others):
            situation.actions = with_commands(directory, situation.actions)
    steps = [Next(command(directory, step.command), english(step.purpose)) for step in found.steps]
    return {"situation": found.situation, "reason": found.reason, "next": steps}


def is_stalled(directory: RunDir, run: Run) -> bool:
    """Whether it needs a supervisor, and no keeper or scheduler is alive to start one."""
    runs_dir = directory.path.parent
    if run.stage and admission_file.lacking(runs_dir, run.run_id) is not None:
        return True
    return (
        (status.needs_supervisor(run) or (status.is_busy(run) and status.needs_scheduler(run)))
        and not flock.is_locked(directory.supervisor_lock)
        and not any(flock.is_locked(directory.latest_attempt(task)) for task in run.running())
        and not (
            SchedulerPipe(runs_dir).is_running() and admission_file.entry(runs_dir, run.run_id)
        )
        and journal.load(directory).seq == run.seq  # otherwise it has moved on since it was loaded
    )


def command(directory: RunDir, words: str) -> str:
    """A command to type. In `words`, `RUN` or another run's id is replaced by a short id."""

    def shortened(found: re.Match[str]) -> str:
        return short_id(directory if found[0] == "RUN" else directory.beside(found[0]))

    words = re.sub(f"RUN|{WHOLE_ID}", shortened, words, count=1)
    return f"kanban {words}{runs_dir_flag(directory.path.parent)}"


def with_commands(directory: RunDir, offered: Iterable[Action]) -> list[Action]:
    return [replace(action, command=command(directory, action.command)) for action in offered]


@cache
def runs_dir_flag(runs_dir: Path) -> str:
    return "" if runs_dir == locations.runs_dir() else f" --runs-dir {shlex.quote(str(runs_dir))}"


def _place(task: Task) -> Place:
    attempt = task.attempts[-1] if task.status == "running" else None
    member = attempt.lease.member if attempt and attempt.lease else None
    lane = attempt.lane if attempt else None
    return Place(task.id, task.stage, task.status, member, lane, len(task.attempts))
