"""What a pull worker can do: claim a task, keep its lease, and report."""

import hashlib
import hmac
import os
import re
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Annotated, Any

import msgspec
from msgspec import Meta

from kanban.agents.protocol import Digest
from kanban.core import status
from kanban.core.errors import BadInput, KanbanError, Refused
from kanban.core.messages import first_few, say
from kanban.core.model.attempt import Attempt, Lease, ProviderError
from kanban.core.model.events import LeaseRenewed, MessagesPassed
from kanban.core.model.record import Record
from kanban.core.model.run import Blockage, Run
from kanban.core.model.settings import MAX_NOTE
from kanban.core.model.task import Task
from kanban.core.model.workflow import Policies
from kanban.core.scheduling import schedule
from kanban.core.scheduling.admission import Admission, Grant, PullWorker
from kanban.core.text import checked_text, listing
from kanban.core.workflow import inbox
from kanban.engine import spawn, transactions
from kanban.engine.advance import advance
from kanban.engine.executors import pull
from kanban.engine.results import contracts
from kanban.locales import english, explain
from kanban.operations.arguments import Arg, Request
from kanban.operations.caller import Caller
from kanban.operations.table import NOT_MCP
from kanban.runners import attempt_spec
from kanban.runners.attempt_spec import Exit
from kanban.store import admission_file, attempt_files, journal, run_files
from kanban.store.index import Index
from kanban.store.layout import RunDir
from kanban.system import clock, files, locks, log
from kanban.views import waits
from kanban.workspace import artifacts

MAX_RESULT = 2**20
MAX_LEASE = 365 * 86400
POLL = 0.05  # seconds between checks of the admission file, while waiting
RETRY = 1.0  # a parked lane comes back with no change to the admission file


class Claimed(Record):
    attempt: str  # the capability
    run_id: str
    task_id: str
    stage: str
    lane: str
    model: str | None
    prompt: str
    workdir: str
    output_dir: str
    outcomes: tuple[str, ...]
    lease_until: datetime


class Offer(Record):
    claim: Claimed | None
    reason: str = ""  # why there is none


class News(Record):
    """What the user has said to a running task. It overrules the job."""

    text: str
    files: list[str]


class Receipt(Record):
    run_id: str
    task_id: str
    ending: str | None  # as in an attempt's `ending.kind`; None while it goes on
    reason: str
    task_status: str
    run_status: str
    lease_until: datetime
    repeated: bool = False
    messages: list[News] = []  # for a heartbeat: those since the last
    earlier_messages: list[News] = []  # those before, in case a receipt was lost


class Claiming(Request):
    role: Annotated[str, Arg("Whose work to take.", "ROLE")]
    member: Annotated[str, Arg("Your name in the team. Each has a limit.", "NAME")]
    lane: Annotated[
        str | None,
        Arg("The lane to work on. Default: the least busy.", "NAME", cli="--lane --provider"),
    ] = None
    wait: Annotated[float, Meta(ge=0, le=3600), Arg("Seconds to wait for work.")] = 0
    lease_seconds: Annotated[float | None, Arg("Default: the workflow's.", only=NOT_MCP)] = None


class OfClaim(Request):
    attempt: Annotated[str, Arg("The `attempt` that `claim` gave you.", "VALUE")]


class Completing(OfClaim):
    outcome: Annotated[str | None, Arg("One of the claim's `outcomes`.", "WORD")] = None
    result: Annotated[
        dict[str, Any] | str | None, Arg("With `summary` and `findings`; or a summary in words.")
    ] = None


class Failing(OfClaim):
    error: Annotated[str, Arg("What went wrong. The next attempt is told.")]
    provider_error: Annotated[
        bool, Arg("For a rate limit or an outage: park the lane, spend no retry.")
    ] = False


def claim(caller: Caller, request: Claiming, cancelled: threading.Event | None = None) -> Offer:
    """Take a role's next task to do yourself, in `workdir`. With none to take, `claim` is null."""
    offer, cancelled = Offer(None), cancelled or threading.Event()
    for is_worth_trying in chances(caller.index, request.wait):
        if is_worth_trying:
            offer = claim_now(caller.index, request)
        if offer.claim or not request.wait or cancelled.wait(POLL):
            break
    return offer


def claim_now(index: Index, request: Claiming) -> Offer:
    role = checked_text(request.role, say("subject.role"), 200, required=True).lower()
    member = checked_text(request.member, say("subject.member"), 200, required=True)
    who = PullWorker(role, " ".join(member.split()), (request.lane or "").strip().lower() or None)
    seconds = request.lease_seconds
    if seconds is not None and not 0 < seconds <= MAX_LEASE:
        raise BadInput("bad_usage.lease")
    secret = os.urandom(24).hex()
    taken = _take(index, who, secret, seconds)
    if isinstance(taken, str) and _rescan(index):
        taken = _take(index, who, secret, seconds)
    if isinstance(taken, str):
        return Offer(None, taken)
    directory, run, task = taken
    attempt = task.attempts[-1]
    with locks.locked(directory.path):
        try:
            run = journal.load(directory, run)
            prompt = None if run.stopped or attempt.ending else pull.prepare(directory, run, task)
        except (KanbanError, OSError) as error:
            prompt, digest = None, Digest(error=f"Its workdir could not be made: {explain(error)}")
            pull.close(directory, run, task, Exit(1), digest)
    if prompt is None:
        ending = _advance(directory).tasks[task.id].endings[-1]
        return Offer(None, f"{task.id} of {run.run_id} could not be given out. {ending.reason}")
    assert attempt.lease and attempt.lane
    claimed = Claimed(
        attempt=f"{run.run_id}.{secret}",
        run_id=run.run_id,
        task_id=task.id,
        stage=task.stage,
        lane=attempt.lane,
        model=attempt.model,
        prompt=prompt,
        workdir=str(pull.workdir(directory, run, task)),
        output_dir=str(directory.outputs(task)),
        outcomes=run.outcomes_of(task),
        lease_until=attempt.lease.until,
    )
    return Offer(claimed)


def chances(index: Index, seconds: float) -> Iterator[bool]:
    """For a caller that sleeps `POLL` between them: whether another claim is worth trying."""
    began = tried = time.monotonic()
    seen = None
    while True:
        version, now = admission_file.version(index.runs_dir), time.monotonic()
        is_worth_it = version != seen or now - tried >= RETRY
        if is_worth_it:
            seen, tried = version, now
        yield is_worth_it
        if time.monotonic() - began >= seconds:
            return


def heartbeat(caller: Caller, request: OfClaim) -> Receipt:
    """Renew the lease of a claimed task, before its `leaseUntil`. Act on any `messages`."""
    index, capability = caller.index, request.attempt
    directory, now = _directory(index, capability), clock.now()
    with locks.locked(directory.path):
        run = journal.load(directory)
        task, attempt, lease = _find(run, capability)
        if _was_reported(directory, task, attempt):
            raise Refused("already_reported")
        _refuse_late(directory, run, task, attempt, now)
        with transactions.transaction(directory, run) as draft:
            draft.emit(LeaseRenewed(task.id, draft.now + timedelta(seconds=lease.seconds)))
            if news := inbox.news_for(run, task):
                draft.emit(MessagesPassed(task.id))
    spawn.ensure_driver(directory, draft.run)
    receipt = _receipt(draft.run, capability)
    told = [
        News(each.text, [str(directory.attachments / name) for name in each.files])
        for each in run.messages
        if each.is_for(task)
    ]
    earlier = len(told) - len(news)
    receipt.earlier_messages, receipt.messages = told[:earlier], told[earlier:]
    return receipt


def complete(caller: Caller, request: Completing) -> Receipt:
    """Report a claimed task as done. The workdir's edits are merged into the run's branch."""
    result, outcome = request.result, (request.outcome or "").strip().lower()
    fields = result if isinstance(result, dict) else {"summary": result or ""}
    if len(encoded := _json(fields)) > MAX_RESULT:
        raise BadInput("too_long.result", characters=MAX_RESULT)
    if fields and not fields.keys() & {"summary", "findings", "units", "tasks", "batches"}:
        fields = {**fields, "summary": encoded}  # so that a result of another shape is passed on
    return _report(caller.index, request.attempt, outcome, fields, Digest(turn_completed=True))


def fail(caller: Caller, request: Failing) -> Receipt:
    """Give a claimed task back. Its edits are kept, but not merged."""
    error = checked_text(request.error, say("subject.error"), MAX_NOTE, required=True)
    outage = ProviderError("outage") if request.provider_error else None
    digest = Digest(error=error, provider_error=outage)
    return _report(caller.index, request.attempt, "", None, digest)


def _take(
    index: Index, who: PullWorker, secret: str, seconds: float | None
) -> tuple[RunDir, Run, Task] | str:
    """Claim a task under the admission lock, or return the reason why there is none."""
    digest, tried = _digest(secret), set[str]()
    with transactions.admission_lock(index.runs_dir) as shared:
        while turn := _whose_turn(shared.admission, who, tried):
            directory = index.directory(turn)
            tried.add(turn)
            try:
                run = journal.load(directory)
            except journal.LoadFailed:
                if not any(each.has_keeper for each in shared.admission.entries[turn].reservations):
                    transactions.withdraw(shared, turn)
                continue
            policies = run.workflow.policies if run.workflow else Policies()
            length = seconds or policies.lease_seconds
            lease = Lease(who.member, digest, length, clock.now() + timedelta(seconds=length))
            run = transactions.decide(shared, directory, run, schedule.Claimant(who, lease))
            if mine := [task for task in run.running() if task.attempts[-1].lease == lease]:
                break
        else:
            return _why_not(shared.admission, who)
    spawn.ensure_driver(directory, run)
    return directory, run, mine[0]


def _whose_turn(admission: Admission, who: PullWorker, tried: set[str]) -> str | None:
    for run_id, _, answer in admission.allocate(clock.now(), worker=who):
        if isinstance(answer, Grant) and answer.is_pulled and run_id not in tried:
            return run_id
    return None


def _why_not(admission: Admission, who: PullWorker) -> str:
    for _, request, answer in admission.allocate(clock.now(), worker=who):
        if isinstance(answer, Blockage) and who.lanes_for(request):
            return f"There is work, but it waits for {english(waits.awaited(answer))}."
    requests = [each for entry in admission.entries.values() for each in entry.requests]
    if lanes := {lane for each in requests if each.role == who.role for lane in each.pull_lanes}:
        return f"The work for the role {who.role} is on other lanes: {listing(sorted(lanes))}."
    if roles := sorted({each.role for each in requests if each.role}):
        return f"No task waits for the role {who.role}. Some wait for: {listing(roles)}."
    return f"No task waits for the role {who.role}."


def _rescan(index: Index) -> bool:
    """Give an entry to each run that lacks one, as when it was copied in from elsewhere."""
    stamp, admission = index.runs_dir.stat().st_mtime_ns, admission_file.read(index.runs_dir)
    if stamp == admission.scanned_at:
        return False
    missing = []
    for row in index.maybe_active():
        with suppress(journal.LoadFailed):
            run = None if row.id in admission.entries else journal.load(index.directory(row.id))
            is_pulled = run and not all(lane.agent for lane in run.team.lanes.values())
            if run and is_pulled and status.is_busy(run):
                missing.append(row.id)
    with transactions.admission_lock(index.runs_dir) as shared:
        shared.admission.scanned_at = stamp
        for run_id in missing:
            with log.logged(f"Queueing {run_id}", KanbanError):
                transactions.decide(shared, index.directory(run_id))
        shared.save()
    return bool(missing)


def _report(
    index: Index, capability: str, outcome: str, fields: dict[str, Any] | None, digest: Digest
) -> Receipt:
    directory, now = _directory(index, capability), clock.now()
    with locks.locked(directory.path):
        run = journal.load(directory)
        task, attempt, _ = _find(run, capability)
        if fields is not None:
            outcome = _checked_outcome(run, task, outcome, fields)
        key = "verdict" if task.kind == "judge" else "outcome"
        text = "" if fields is None else _json(fields | {key: outcome}) + "\n"
        repeated = _was_reported(directory, task, attempt)
        if repeated:
            if run_files.answer(directory, task, attempt.number) != text:
                raise Refused("already_reported.differently")
        else:
            _refuse_late(directory, run, task, attempt, now)
            if text:
                _check_answer(directory, run, task, outcome, text)
            files.write(directory.latest_attempt(task) / attempt_files.ANSWER, text)
            pull.close(directory, run, task, Exit(1 if digest.error else 0), digest)
    return _receipt(_advance(directory), capability, repeated)


def _checked_outcome(run: Run, task: Task, outcome: str, fields: dict[str, Any]) -> str:
    inside = str(fields.get("outcome") or fields.get("verdict") or "").strip().lower()
    if outcome and inside not in ("", outcome):
        raise BadInput("bad_outcome.mismatch", outcome=outcome, inside=inside[:80])
    outcome = outcome or inside
    known = run.outcomes_of(task)
    choices = [each for each in known if each != "blocked"]
    if not outcome and len(choices) == 1:
        outcome = choices[0]
    if outcome not in known:
        raise BadInput("bad_outcome", task=task.id, names=first_few(known, 99))
    return outcome


def _check_answer(directory: RunDir, run: Run, task: Task, outcome: str, text: str) -> None:
    """What would fail the attempt is refused instead, while the worker can still fix it."""
    contracts.read_answer(run, task, text)
    cwd = pull.workdir(directory, run, task)
    missing = [path for path in task.expected_artifacts if not artifacts.find(cwd, path)]
    if missing and outcome != "blocked":
        raise Refused("unmet", folder=cwd, names=first_few(missing))


def _json(fields: dict[str, Any]) -> str:
    try:  # not orjson, which refuses integers of more than 64 bits
        return msgspec.json.encode(fields).decode()
    except (UnicodeError, RecursionError) as error:
        raise BadInput("bad_result", error=error) from None


def _advance(directory: RunDir) -> Run:
    run = advance(directory, None)
    spawn.ensure_driver(directory, run)
    return run


def _directory(index: Index, capability: str) -> RunDir:
    found = re.fullmatch(r"(run_[^/\0]{1,200})\.[0-9a-f]+", capability.strip())
    if not found or not index.directory(found[1]).path.is_dir():
        raise _unknown()
    return index.directory(found[1])


def _find(run: Run, capability: str) -> tuple[Task, Attempt, Lease]:
    digest = _digest(capability.strip().rpartition(".")[2])
    for task in run.tasks.values():
        for attempt in task.attempts:
            if attempt.lease and hmac.compare_digest(attempt.lease.digest, digest):
                return task, attempt, attempt.lease
    raise _unknown()


def _was_reported(directory: RunDir, task: Task, attempt: Attempt) -> bool:
    attempt_dir = directory.attempt(task, attempt.number)
    if not (attempt_dir / attempt_files.OBSERVATION).exists():
        return False
    exit = attempt_spec.observation(attempt_dir).exit
    return exit is not None and exit.cause == "exited"


def _refuse_late(directory: RunDir, run: Run, task: Task, attempt: Attempt, now: datetime) -> None:
    assert attempt.lease
    until = attempt.lease.until
    if not (attempt.ending or run.stopped or now >= until):
        if not pull.has_restarted(directory, run, task):
            return
        with transactions.transaction(directory) as draft:  # it runs out now, which frees the task
            draft.emit(LeaseRenewed(task.id, draft.now))
        spawn.ensure_driver(directory, draft.run)
        raise Refused("lease_lost.reboot")
    is_stopped = attempt.ending.kind == "stopped" if attempt.ending else now < until
    cause = say("problem.lease.expired", until=until)
    if is_stopped:
        cause = say("problem.lease.stopped")
    elif attempt.ending and attempt.ending.kind == "lost" and (attempt.ended_at or now) < until:
        cause = say("problem.lease.restarted")
    if patch := pull.keep_late_edits(directory, run, task, attempt):
        raise Refused("lease_lost.with_edits", cause=cause, patch=patch)
    raise Refused("lease_lost", cause=cause)


def _receipt(run: Run, capability: str, repeated: bool = False) -> Receipt:
    task, attempt, lease = _find(run, capability)
    kind, reason = (attempt.ending.kind, attempt.ending.reason) if attempt.ending else (None, "")
    return Receipt(
        run.run_id, task.id, kind, reason, task.status, run.status, lease.until, repeated
    )


def _digest(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()[:32]


def _unknown() -> BadInput:
    return BadInput("attempt_not_found.capability")
