"""Choosing which tasks start, and where."""

from collections import Counter
from datetime import datetime
from itertools import count, filterfalse
from typing import NamedTuple
from zlib import crc32

from msgspec.structs import replace

from kanban.core import permissions
from kanban.core.model.attempt import Lease
from kanban.core.model.events import (
    AttemptStarted,
    BlockageChanged,
    Draft,
    RequestDeferred,
    WorkflowEnded,
)
from kanban.core.model.run import Blockage, Run
from kanban.core.model.task import Task
from kanban.core.model.team import MAX_SIZE
from kanban.core.scheduling import threads, trials
from kanban.core.scheduling.admission import (
    Admission,
    Grant,
    PullWorker,
    Reservation,
    RunEntry,
    SlotRequest,
    pulled_pools,
)
from kanban.core.scheduling.readiness import (
    due,
    in_order,
    lanes_of,
    launches,
    ready_since,
    spent_budget,
)
from kanban.core.text import run_name
from kanban.core.workflow import transitions


class Claimant(NamedTuple):
    worker: PullWorker
    lease: Lease


def decide(draft: Draft, admission: Admission, claimant: Claimant | None = None) -> set[str]:
    """Start whatever the state allows. Returns the other runs that now have a free slot."""
    run, now = draft.run, draft.now
    admission.end_timed_parks(now)
    permissions.close_void(draft)
    _start_deciders(draft, admission)
    if not (run.stopped or run.archived):
        transitions.follow(draft)
        _end_stuck_candidate(draft)
    tasks, blockages = _eligible(run, now)
    entry = _entry(run, tasks, admission.entries.get(run.run_id))
    admission.entries[run.run_id] = entry

    invited, has_new_child = set(), False
    slots = {task.attempts[-1].slot for task in run.running() if not task.trial}
    answers = admission.allocate(now, run.run_id, claimant.worker if claimant else None)
    for run_id, request, answer in list(answers):
        if run_id != run.run_id:  # a free slot is offered to that run, which has to take it itself
            if not isinstance(answer, Grant):
                request.offered_at = None
            elif not request.offered_at:
                request.offered_at = now
                invited.add(run_id)
        elif isinstance(answer, Grant):
            task = run.tasks[request.task_id]
            lease = claimant.lease if claimant and answer.is_pulled else None
            draft.emit(started := _start(draft, task, answer.lane, lease, slots))
            if not task.trial:
                slots.add(started.slot)
            entry.requests.remove(request)
            entry.reservations.append(_reservation(run, task))
            entry.has_keys = True
            has_new_child |= task.kind == "child"
        elif not (answer.name.startswith(run.run_id) or request.pull_lanes):
            blockages.append(answer)  # the run's own limits and pull tasks are not blockages
    entry.reservations += [_reservation(run, trial) for trial in trials.start(draft)]
    blockage = max(blockages, key=lambda each: each.for_person, default=None)
    if blockage:
        blockage = replace(blockage, is_total=all(each.for_person for each in blockages))
    entry.due = now if has_new_child or run.can_begin() else due(run, now)
    # A pause only interrupts a run. It gives up its keys when it ends or asks a person something.
    is_paused = blockage is not None and blockage.kind == "paused"
    keeps_keys = bool(entry.keys) and entry.has_keys and is_paused
    if not (entry.reservations or entry.requests or entry.due or entry.after or keeps_keys):
        if entry.has_keys and entry.keys:
            invited |= set(admission.queued())
        del admission.entries[run.run_id]
    if blockage != run.blockage:
        draft.emit(BlockageChanged(blockage))
    return admission.invite(invited - {run.run_id}, now)


def keys(run: Run) -> list[str]:
    """The keys for which it takes turns with other runs, except those its ancestors have."""
    named = [f"workspace {run.workspace_path}"] if run.settings.in_place else []
    named += [run.settings.key] if run.settings.key else []
    return [key for key in named if not (run.parent and key in run.parent.keys)]


def pools(run: Run, task: Task) -> dict[str, int]:
    """The counters that an attempt of `task` takes, with their sizes. Its lane is one more."""
    sizes = {run.run_id: run.settings.max_parallel}
    for batch in run.batches:
        if batch.id == task.batch and batch.max_parallel:
            sizes[f"{run.run_id} batch {batch.id}"] = batch.max_parallel
    if task.kind == "check" or task.is_cross_test:
        # Checks take turns: they may share ports and databases, or build on one another.
        owner = run.parent if run.parent and trials.takes_turns(run) else run
        sizes[f"{owner.run_id} checks {task.stage}"] = 1
    if task.spent.get("conflicts"):  # two resolvers side by side would only conflict again
        sizes[f"{run.run_id} conflicts"] = 1
    # The child's own attempts take the slots, and must not wait for this one.
    if task.kind == "child":
        return sizes
    sizes["global"] = run.settings.global_limit
    if run.workflow and (limit := run.workflow.policies.concurrency.limit):
        sizes[f"workflow {run.workflow.name}"] = limit
    if (stage := run.stage_of(task)) and stage.key:
        sizes[f"key {stage.key}"] = 1
    if task.role:
        sizes[f"role {task.role}"] = run.team.roles[task.role].slots or MAX_SIZE
    return sizes


def _end_stuck_candidate(draft: Draft) -> None:
    """A candidate drops out where another run would wait for a person."""
    run = draft.run
    if run.is_candidate and run.stuck() and all(task.trial for task in run.running()):
        draft.emit(WorkflowEnded("failed"))


def _start_deciders(draft: Draft, admission: Admission) -> None:
    """A decider does not queue: it uses the slot of the agent that is waiting for it."""
    run = draft.run
    for request in run.open_requests():
        if request.role and not request.attempts and request.deferred is None and not run.stopped:
            lanes = (name for name in lanes_of(run, request) if name not in admission.parked)
            if not (lane := next(lanes, None)):
                draft.emit(RequestDeferred(request.id, "Its decider's lanes are parked."))
            elif spent_budget(run, draft.now):
                draft.emit(RequestDeferred(request.id, "The run's budget is spent."))
            else:
                slot = run.tasks[request.depends_on[0]].attempts[-1].slot
                draft.emit(AttemptStarted(request.id, 1, slot, lane))


def _eligible(run: Run, now: datetime) -> tuple[list[Task], list[Blockage]]:
    """The ready tasks that may queue, best first, and what keeps the others back."""
    tasks = in_order(run, most=run.settings.max_parallel)
    if tasks and run.paused:
        # A pause lets agents finish, so one that was interrupted for a message goes on.
        told = [task for task in tasks if task.endings and task.endings[-1].kind == "told"]
        return told, [Blockage("paused", for_person=True)]
    if run.after and run.is_awaiting():
        for_person = run.awaits not in ("busy", "passed")
        return [], [Blockage("after", run.after, run.awaits or "", for_person=for_person)]
    if any(task.kind != "check" for task in tasks) and (budget := spent_budget(run, now)):
        return [], [Blockage("budget", budget, for_person=True)]
    later = {task.id: task.not_before for task in tasks if (task.not_before or now) > now}
    pauses = [Blockage("backoff", task_id, until=until) for task_id, until in later.items()]
    return [task for task in tasks if task.id not in later], pauses


def _entry(run: Run, tasks: list[Task], before: RunEntry | None) -> RunEntry:
    reservations = [_reservation(run, task) for task in run.running()]
    free = run.settings.max_parallel - sum(bool(reservation.pools) for reservation in reservations)
    # Ask for enough of each kind of task to fill the run, so one full role does not block another.
    wanted: list[Task] = []
    kinds = Counter[tuple[object, ...]]()
    for task in tasks:
        if free <= 0:
            break
        first_lane = task.attempts[0].lane if task.attempts else None
        kind = task.stage, task.role, task.lanes, first_lane, task.carry
        kinds[kind] += 1
        if kinds[kind] <= free:
            wanted.append(task)
    stages = filter(None, map(run.stage_of, wanted))
    return RunEntry(
        priority=run.settings.priority + max((stage.priority for stage in stages), default=0),
        since=ready_since(run, wanted),
        keys=keys(run),
        has_keys=bool(reservations or (before and before.has_keys)),
        reservations=reservations,
        requests=[_slot_request(run, task) for task in wanted],
        launches=launches(run),
        after=run.after if run.is_awaiting() else None,
        awaits=run.awaits,
    )


def _slot_request(run: Run, task: Task) -> SlotRequest:
    thread = threads.to_continue(run, task)
    lane_given = run.parent.lane if run.parent else None
    request = SlotRequest(task.id, pools(run, task), prefers=thread.lane if thread else lane_given)
    for name in lanes_of(run, task):
        lane = run.team.lanes[name]
        (request.lanes if lane.agent else request.pull_lanes)[name] = lane.concurrency
    if task.role and request.pull_lanes:
        request.role, request.capacity = task.role, run.team.roles[task.role].capacity
    return request


def _reservation(run: Run, task: Task) -> Reservation:
    attempt, held = task.attempts[-1], pools(run, task)
    if task.kind in ("permit", "trial") and not task.is_cross_test:
        return Reservation(task.id, [], None, attempt.started_at)
    held = pulled_pools(held, attempt.lease.member, 1) if attempt.lease else held
    return Reservation(
        task_id=task.id,
        pools=list(held),
        lane=attempt.lane,
        since=attempt.started_at,
        has_keeper=attempt.has_keeper,
        child=attempt.child,
        child_waits=task.child_waits,
    )


def _start(
    draft: Draft, task: Task, lane: str | None, lease: Lease | None, taken: set[int]
) -> AttemptStarted:
    """`taken` are the slots that are in use."""
    run = draft.run
    same_kind = run.of_kind(task.kind) if task.shares_directory else []
    sharing = [each for each in same_kind if each.shares_directory] or [task]
    number = 1 + sum(len(each.attempts) for each in sharing)
    slot, resumes = next(filterfalse(taken.__contains__, count())), None
    if (thread := threads.to_continue(run, task)) and thread.lane == lane and not lease:
        slot, resumes = slot if thread.slot in taken else thread.slot, thread.id
    child = _child(draft, task) if task.kind == "child" else None
    return AttemptStarted(task.id, number, slot, lane, resumes, lease, child)


def _child(draft: Draft, task: Task) -> str:
    """The child's id. It is committed before the child is made, so a crash cannot make two."""
    if task.endings and task.endings[-1].kind == "stopped" and task.attempts[-1].child:
        return task.attempts[-1].child
    parent = crc32(draft.run.run_id.encode())
    return run_name(draft.now, task.name, parent + draft.run.attempt_count)
