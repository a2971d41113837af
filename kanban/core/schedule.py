"""Choosing which tasks start, and where."""

from collections import Counter
from collections.abc import Iterable
from datetime import datetime
from itertools import count

from msgspec.structs import replace

from kanban.core import workflow
from kanban.core.admission import Admission, Claim, Grant, Hold, Want
from kanban.core.events import AttemptStarted, BlockageChanged, Draft
from kanban.core.model import Attempt, Blockage, Run, Task

INTERRUPTED = ("provider", "lost", "stopped")


def decide(draft: Draft, admission: Admission) -> set[str]:
    """Do all that the state allows. Returns the other runs that now have a slot to take."""
    run, now = draft.run, draft.now
    if not (run.stopped or run.archived):
        workflow.follow(draft)
    tasks, blockages = _eligible(run, now)
    claim = _claim(run, tasks, admission.claims.get(run.run_id))
    admission.claims[run.run_id] = claim

    invited = set()
    for run_id, want, answer in list(admission.allocate(now, run.run_id)):
        if run_id != run.run_id:
            invited |= {run_id} if isinstance(answer, Grant) and not want.offered_at else set()
            want.offered_at = (want.offered_at or now) if isinstance(answer, Grant) else None
        elif isinstance(answer, Grant):
            task = run.tasks[want.task_id]
            draft.emit(_start(run, task, answer.lane))
            claim.wants.remove(want)
            claim.holds.append(_hold(run, task))
            claim.has_keys = True
        elif not answer.name.startswith(run.run_id):  # its own limits need no explaining
            blockages.append(answer)

    blockage = max(blockages, key=lambda each: each.for_person, default=None)
    if blockage:
        blockage = replace(blockage, is_total=all(each.for_person for each in blockages))
    if not claim.holds and (not claim.wants or (blockage and blockage.is_total)):
        # No one may be left to wait for a run that is at rest.
        invited |= admission.claims.keys() if claim.has_keys and claim.keys else set()
        claim.has_keys = False
    if not (claim.holds or claim.wants):
        del admission.claims[run.run_id]
    if blockage != run.blockage:
        draft.emit(BlockageChanged(blockage))
    return invited - {run.run_id}


def ready(run: Run) -> list[Task]:
    """The pending tasks whose dependencies and barrier allow them to start."""
    unfinished = [task for task in run.current_tasks() if task.status != "completed"]
    if not unfinished or (run.hold and run.hold == run.stage):
        return []
    open_batch = unfinished[0].batch  # tasks are kept in the order of their batches
    waited_on = {task.id for task in unfinished}
    return [
        task
        for task in unfinished
        if task.status == "pending"
        and task.kind != "gate"
        and task.batch == open_batch
        and (waited_on.isdisjoint(task.depends_on) or _can_do_without(run, task, waited_on))
    ]


def in_order(run: Run) -> list[Task]:
    """The ready tasks: first those that were begun, then the longest remaining chain."""
    tasks = [] if run.stopped or run.archived else ready(run)
    return sorted(tasks, key=lambda task: (not (task.carry or _interrupted(task)), -task.rank))


def ready_since(run: Run, tasks: list[Task]) -> datetime:
    """When the first of them became ready."""

    def since(needed: Iterable[Task]) -> datetime:
        ends = (each.attempts[-1].ended_at for each in needed if each.attempts)
        return max([run.stage_entered_at, *filter(None, ends)])

    own = min((since(map(run.tasks.__getitem__, t.depends_on)) for t in tasks), default=since([]))
    batch = tasks[0].batch if tasks else None
    return max(own, since(each for each in run.current_tasks() if batch and each.batch != batch))


def spent_budget(run: Run, now: datetime) -> str | None:
    """The name of the setting whose limit is reached."""
    settings = run.settings
    if settings.deadline and now >= settings.deadline:
        return "deadline"
    if not (settings.max_tokens or settings.max_cost):
        return None
    usage = run.usage()
    if settings.max_tokens and usage.tokens >= settings.max_tokens:
        return "max_tokens"
    return "max_cost" if settings.max_cost and (usage.cost or 0) >= settings.max_cost else None


def pools(run: Run, task: Task) -> dict[str, int]:
    """The counters that an attempt of `task` holds, with their sizes. Its lane is one more."""
    sizes = {run.run_id: run.settings.max_parallel}
    for batch in run.batches:
        if batch.id == task.batch and batch.max_parallel:
            sizes[f"{run.run_id} batch {batch.id}"] = batch.max_parallel
    if task.kind == "check":  # they may share ports and databases, or build on one another
        sizes[f"{run.run_id} checks"] = 1
    if task.spent.get("conflicts"):  # two resolvers side by side would only conflict again
        sizes[f"{run.run_id} conflicts"] = 1
    sizes["global"] = run.settings.global_limit
    if task.role:
        sizes[f"role {task.role}"] = run.team.roles[task.role].slots or run.settings.global_limit
    return sizes


def _can_do_without(run: Run, task: Task, waited_on: set[str]) -> bool:
    """Whether all that it still waits for is optional, and has failed for good."""
    unmet = waited_on.intersection(task.depends_on)
    return unmet.issubset(task.optional) and all(_is_doomed(run, each, waited_on) for each in unmet)


def _is_doomed(run: Run, task_id: str, waited_on: set[str]) -> bool:
    seen, pending = {task_id}, [task_id]
    while pending:
        if (task := run.tasks[pending.pop()]).is_stuck:
            return True
        needed = waited_on.intersection(task.depends_on).difference(task.optional, seen)
        seen |= needed
        pending += needed
    return False


def _eligible(run: Run, now: datetime) -> tuple[list[Task], list[Blockage]]:
    """The ready tasks that may queue, best first, and what keeps the others back."""
    tasks = in_order(run)
    if tasks and run.paused:
        return [], [Blockage("paused", for_person=True)]
    if tasks and tasks[0].role and (budget := spent_budget(run, now)):
        return [], [Blockage("budget", budget, for_person=True)]
    return tasks, []


def _claim(run: Run, tasks: list[Task], before: Claim | None) -> Claim:
    holds = [_hold(run, task) for task in run.running()]
    free = run.settings.max_parallel - len(holds)
    # Enough of each kind to fill the run, so that a full role does not hold up another.
    wanted: list[Task] = []
    kinds = Counter[tuple[object, ...]]()
    for task in tasks if free > 0 else []:
        kind = task.role, task.lane, task.attempts[0].lane if task.attempts else None, task.carry
        kinds[kind] += 1
        if kinds[kind] <= free:
            wanted.append(task)
    keys = [f"workspace {run.workspace_path}"] if run.settings.in_place else []
    keys += [run.settings.key] if run.settings.key else []
    return Claim(
        run.settings.priority,
        ready_since(run, wanted),
        keys,
        bool(holds or (before and before.has_keys)),
        holds,
        [_want(run, task) for task in wanted],
    )


def _want(run: Run, task: Task) -> Want:
    names: tuple[str, ...] = ()
    if task.role:
        role = run.team.roles[task.role]
        pinned = task.attempts[0].lane if role.pin_retries and task.attempts else task.lane
        names = (pinned,) if pinned else role.lanes
    interrupted = _interrupted(task)
    lanes = {name: run.team.lanes[name].concurrency for name in names}
    return Want(task.id, pools(run, task), lanes, interrupted.lane if interrupted else None)


def _hold(run: Run, task: Task) -> Hold:
    attempt = task.attempts[-1]
    return Hold(task.id, list(pools(run, task)), attempt.lane, attempt.started_at)


def _interrupted(task: Task) -> Attempt | None:
    """Its last attempt, if that has a thread to go on with."""
    last = task.attempts[-1] if task.attempts else None
    ending = last.ending if last else None
    is_sound = ending and ending.kind in INTERRUPTED and not ending.was_resolving
    return last if ending and is_sound and ending.thread_id else None


def _start(run: Run, task: Task, lane: str | None) -> AttemptStarted:
    sharing = run.of_kind(task.kind) if task.kind in ("plan", "judge") else [task]
    number = 1 + sum(len(each.attempts) for each in sharing)
    taken = {each.attempts[-1].slot for each in run.running()}
    slot, thread = next(n for n in count() if n not in taken), None
    # A thread is full of its worktree's paths, so it can go on only there.
    last = _interrupted(task)
    if last and last.ending and last.lane == lane and last.slot not in taken:
        slot, thread = last.slot, last.ending.thread_id
    return AttemptStarted(task.id, number, slot, lane, thread)
