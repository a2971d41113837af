"""Playing runs through the real rules, on a virtual clock."""

import heapq
from collections import defaultdict
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from itertools import groupby, pairwise
from typing import NamedTuple

from kanban.core import commands, lifecycle, status
from kanban.core.model.attempt import Ending
from kanban.core.model.events import Draft, RunCreated
from kanban.core.model.record import Record
from kanban.core.model.run import Run
from kanban.core.model.settings import Settings
from kanban.core.model.source import Source
from kanban.core.model.task import Result, Task
from kanban.core.model.team import Team
from kanban.core.model.workflow import Workflow
from kanban.core.parsing.plans import Plan
from kanban.core.scheduling import readiness, schedule
from kanban.core.scheduling.admission import Admission
from kanban.core.workflow.transitions import flow_of

EPOCH = datetime(2000, 1, 1, tzinfo=UTC)


class Play(NamedTuple):
    """How one attempt goes."""

    seconds: float
    fails: bool


class Forecast(Record):
    finish_seconds: float
    runs: int
    passed: int
    attempts: int
    most_at_once: int
    waits: dict[str, float]  # seconds that ready tasks spent waiting, by what for
    last_chain: list[str]  # the tasks, each waiting for the one before, that ended last


def simulate(
    plan: Plan | Workflow, settings: Settings, team: Team, copies: int, play: Callable[[Task], Play]
) -> Forecast:
    admission, runs = Admission(), [_create(n, plan, settings, team) for n in range(copies)]
    by_id = {run.run_id: run for run in runs}
    due: list[tuple[float, int, str, str, bool]] = []
    waits: dict[str, float] = defaultdict(float)
    waiting: dict[str, tuple[float, str, int]] = {}  # by run: since when, for what, how many
    now, most = 0.0, 0

    def decide(draft: Draft) -> None:
        queue = [draft]
        while queue:
            run = (draft := queue.pop()).run
            invited = schedule.decide(draft, admission)
            while run.open_gate():  # people and adapters say yes at once
                commands.decide_gate(draft, None, True, "", "")
                invited |= schedule.decide(draft, admission)
            queue += [Draft(by_id[run_id], draft.now) for run_id in sorted(invited)]
            for task in run.running():
                if task.trial:  # it runs beside the others, and takes no slot
                    lifecycle.end_attempt(draft, task.id, Ending("ok"), Result("ran"))
                elif (key := (run.run_id, task.id)) not in live:
                    live.add(key)
                    seconds, fails = play(task)
                    heapq.heappush(due, (now + seconds, task.attempts[-1].serial, *key, fails))
            if (pause := readiness.due(run, draft.now)) and (pause, run.run_id) not in timers:
                timers.add((pause, run.run_id))
                heapq.heappush(due, ((pause - EPOCH).total_seconds(), 0, run.run_id, "", False))
            since, cause, number = waiting.get(run.run_id, (now, "", 0))
            waits[cause] += (now - since) * number
            waiting[run.run_id] = now, _limit_of(run), readiness.count_ready(run)

    live: set[tuple[str, str]] = set()
    timers: set[tuple[datetime, str]] = set()
    for run in runs:
        decide(Draft(run, EPOCH))
    while due:
        most = max(most, len(live))
        now, _, run_id, *_ = due[0]
        draft = Draft(by_id[run_id], EPOCH + timedelta(seconds=now))
        while due and (due[0][0], due[0][2]) == (now, run_id):  # one decision for all of them
            *_, task_id, fails = heapq.heappop(due)
            live.discard((run_id, task_id))
            if task_id:
                word = flow_of(draft.run).best_outcome(draft.run.tasks[task_id])
                result = None if fails else Result(word, commit=draft.run.tip)
                lifecycle.end_attempt(draft, task_id, Ending("failed" if fails else "ok"), result)
        decide(draft)

    for run in runs:
        run.status = status.derive(run)
    longest_first = sorted(waits.items(), key=lambda each: -each[1])
    return Forecast(
        finish_seconds=now,
        runs=copies,
        passed=sum(map(status.succeeded, runs)),
        attempts=sum(run.attempt_count - len(run.of_kind("trial")) for run in runs),
        most_at_once=most,
        waits={cause: seconds for cause, seconds in longest_first if seconds},
        last_chain=_last_chain(max(runs, key=status.worked_until)),
    )


def _create(number: int, plan: Plan | Workflow, settings: Settings, team: Team) -> Run:
    source = None if settings.in_place else Source(None, "/", "base")
    flow = plan if isinstance(plan, Workflow) else None
    created = RunCreated(f"run-{number}.", "", "/", settings, team, source, workflow=flow)
    run = created.build(EPOCH)
    commands.begin(Draft(run, EPOCH), plan if isinstance(plan, Plan) else None)
    return run


def _limit_of(run: Run) -> str:
    if run.blockage:
        kind, name = run.blockage.kind, run.blockage.name
        return name if kind == "pool" else f"key {name}" if kind == "key" else kind
    return "max_parallel" if len(run.running()) >= run.settings.max_parallel else "batch"


def _end(task: Task) -> datetime:
    return (task.attempts and task.attempts[-1].ended_at) or EPOCH


def _last_chain(run: Run) -> list[str]:
    batches = (tasks for _, tasks in groupby(run.of_kind("work"), key=lambda task: task.batch))
    last_of_each = [max(tasks, key=_end) for tasks in batches]
    barriers = {later.batch: [earlier] for earlier, later in pairwise(last_of_each)}
    chain: list[Task] = []
    before = [task for task in run.tasks.values() if task.is_work]
    while before:
        chain.append(task := max(before, key=_end))
        before = [run.tasks[each] for each in task.depends_on] + barriers.get(task.batch, [])
    return [task.id for task in reversed(chain)]
