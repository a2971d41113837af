"""What all runs share: the pools that attempts hold, the queue for them, and the lanes' health."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime, timedelta
from typing import Literal

from kanban.core.model.attempt import Attempt, Ending, ProviderFault
from kanban.core.model.record import Record
from kanban.core.model.run import AfterState, Blockage

BACKOFF_MINUTES = (1, 10, 30, 60)
MAX_STRIKES = 16  # about half a day of backing off; then a person is asked
NEEDS_PERSON = ("login", "billing")
# After these endings, an attempt may not have reached the provider.
INCONCLUSIVE = ("lost", "stopped", "told", "no_thread", "failed", "timed_out")
OFFER = timedelta(seconds=10)  # how long a free slot is kept for a run that has been offered it
NEVER = datetime.fromisoformat("9999-01-01T00:00Z")
UNLIMITED = 8  # what a lane with no concurrency counts as, when loads are compared


class Parking(Record):
    """A lane that is not to be used."""

    fault: ProviderFault | Literal["manual"]
    reason: str
    since: datetime
    until: datetime | None  # None: until a person says so
    strikes: int
    is_told: bool = False  # whether a notice has gone out


class Reservation(Record, omit_defaults=True, gc=False):
    """A running attempt."""

    task_id: str
    pools: list[str]
    lane: str | None
    since: datetime
    has_keeper: bool = True
    child: str | None = None
    child_waits: bool = False


class SlotRequest(Record, omit_defaults=True, gc=False):
    """A ready task."""

    task_id: str
    pools: dict[str, int]  # each with its size
    lanes: dict[str, int | None] = {}  # any one will do; each with its concurrency
    pull_lanes: dict[str, int | None] = {}  # those on which a pull worker may take it
    role: str | None = None
    capacity: int = 1  # of each such worker
    prefers: str | None = None
    offered_at: datetime | None = None

    @property
    def can_launch(self) -> bool:
        return bool(self.lanes or not self.pull_lanes)


class PullWorker(Record):
    """A pull worker who is asking for a task."""

    role: str
    member: str
    lane: str | None = None

    def lanes_for(self, request: SlotRequest) -> dict[str, int | None]:
        lanes = request.pull_lanes.items() if request.role == self.role else ()
        return {lane: size for lane, size in lanes if self.lane in (None, lane)}


class RunEntry(Record, omit_defaults=True, gc=False):
    """One run's part: the pools that it has reserved, and those that it asks for."""

    priority: int
    since: datetime
    keys: list[str]
    has_keys: bool = False
    reservations: list[Reservation] = []
    requests: list[SlotRequest] = []
    due: datetime | None = None  # when the run has to decide again, whatever else happens
    launches: bool = False  # it may start programs, which need its environment
    lacks: list[str] | None = None  # variables that no process has, so that it cannot go on
    after: str | None = None  # the run that it waits for
    awaits: AfterState | None = None  # how it last saw that run

    @property
    def needs_scheduler(self) -> bool:
        return self.lacks is None and bool(self.launches or self.due or self.after)

    def set_aside(self, lacks: list[str]) -> None:
        """Take the run out of the queue until a person resumes it. It keeps its keys."""
        self.lacks, self.requests, self.due = lacks, [], None
        self.reservations = [
            reservation for reservation in self.reservations if not reservation.has_keeper
        ]


class Grant(Record):
    lane: str | None
    is_pulled: bool = False


class Admission(Record):
    paused: bool = False
    parked: dict[str, Parking] = {}
    entries: dict[str, RunEntry] = {}
    # The runs directory's mtime when it was last searched for runs with no entry.
    scanned_at: int = 0

    def invite(self, run_ids: Iterable[str], now: datetime) -> set[str]:
        """Mark these runs as due. That is saved, so a crash cannot lose the wake-up."""
        invited = {run_id for run_id in run_ids if run_id in self.entries}
        for run_id in invited:
            self.entries[run_id].due = now
        return invited

    def enlist(self, run_ids: Iterable[str], now: datetime) -> None:
        """Make them due, even if they have no entry or were set aside."""
        for run_id in run_ids:
            entry = self.entries.setdefault(run_id, RunEntry(priority=0, since=now, keys=[]))
            entry.due, entry.lacks = now, None

    def end_timed_parks(self, now: datetime) -> None:
        """Unpark the lanes that a person parked until now. Other parked lanes need a probe."""
        for lane, parking in list(self.parked.items()):
            if parking.fault == "manual" and (parking.until or NEVER) <= now:
                del self.parked[lane]

    def queued(self) -> list[str]:
        """The runs that wait to launch an attempt, not counting tasks for pull workers."""
        entries = self.entries.items()
        return [
            name for name, entry in entries if any(request.can_launch for request in entry.requests)
        ]

    def load(self) -> Counter[str]:
        held = ([*each.pools, *lane_pool(each.lane)] for each in self._reservations())
        return Counter(pool for pools in held for pool in pools)

    def observe(
        self, attempt: Attempt, ending: Ending, now: datetime, backoff: Sequence[float] = ()
    ) -> None:
        """Park the lane after a provider's refusal, or unpark it after a probe that succeeded."""
        if not attempt.lane:
            return
        parked, error = self.parked.get(attempt.lane), ending.provider_error
        if parked and not self.is_probe(attempt):
            return  # it began before the lane was parked, so it tells nothing new
        if error:
            strikes = parked.strikes + 1 if parked else 1
            steps = backoff or BACKOFF_MINUTES
            minutes = steps[min(strikes, len(steps)) - 1]
            until: datetime | None = now + timedelta(minutes=minutes)
            if error.fault in NEEDS_PERSON or strikes > MAX_STRIKES:
                until = None
            elif error.resets_at and error.resets_at > now:
                until = error.resets_at
            newly_needs_person = parked and parked.until and not until
            is_told = bool(parked and parked.is_told and not newly_needs_person)
            parking = Parking(error.fault, ending.reason, now, until, strikes, is_told)
            self.parked[attempt.lane] = parking
        elif parked and (ending.usage.tokens or ending.kind not in INCONCLUSIVE):
            del self.parked[attempt.lane]

    def is_probe(self, attempt: Attempt) -> bool:
        parked = self.parked.get(attempt.lane or "")
        return parked is not None and attempt.started_at > parked.since

    def allocate(
        self, now: datetime, asker: str | None = None, worker: PullWorker | None = None
    ) -> Iterator[tuple[str, SlotRequest, Grant | Blockage]]:
        """Every request in its turn: by priority, then by how long its run has been ready.

        With an `asker`, runs that cannot be affected are skipped. A request that only a pull worker
        can meet is passed over, unless `worker` can take it.
        """
        load, probing = self.load(), self._probed_lanes()
        keyed = [each for each in self.entries.items() if each[1].has_keys and each[1].keys]
        at_work_last = sorted(keyed, key=lambda each: bool(each[1].reservations))
        owners = {key: run for run, entry in at_work_last for key in entry.keys}
        # Pools for which an earlier request waits. A run with a larger size may not overtake it.
        awaited: set[str] = set()
        waiting = [each for each in self.entries.items() if each[1].requests]
        offered = {run for run, entry in waiting for each in entry.requests if each.offered_at}
        for run_id, entry in sorted(waiting, key=lambda each: (-each[1].priority, each[1].since)):
            if "global" in awaited and asker not in (None, run_id) and run_id not in offered:
                continue
            taken = next((key for key in entry.keys if owners.get(key, run_id) != run_id), None)
            for request in entry.requests:
                pools, lanes = request.pools, request.lanes
                pulled = worker.lanes_for(request) if worker and asker in (None, run_id) else {}
                if worker and pulled:
                    pools = pulled_pools(pools, worker.member, request.capacity)
                elif not request.can_launch or (
                    request.offered_at and now - request.offered_at > OFFER
                ):
                    continue
                full = next((p for p, n in pools.items() if load[p] >= n or p in awaited), None)
                answer = self._choose_lane(pulled or lanes, request.prefers, load, probing, now)
                if self.paused:
                    answer = Blockage("paused_all", for_person=True)
                elif taken:
                    answer = Blockage("key", taken, detail=owners[taken])
                    owners = dict.fromkeys(entry.keys, run_id) | owners
                elif full and isinstance(answer, Grant):
                    answer = Blockage("pool", full)
                    awaited.add(full)
                if isinstance(answer, Grant):
                    load.update([*pools, *lane_pool(answer.lane)])
                    awaited |= {pool for pool, size in pools.items() if load[pool] >= size}
                    owners |= dict.fromkeys(entry.keys, run_id)
                    probing |= {answer.lane} if answer.lane in self.parked else set()
                    if pulled:  # one worker takes one task
                        answer.is_pulled, worker = True, None
                yield run_id, request, answer

    def _choose_lane(
        self,
        lanes: dict[str, int | None],
        preferred: str | None,
        load: Counter[str],
        probing: set[str],
        now: datetime,
    ) -> Grant | Blockage:
        def is_open(lane: str) -> bool:
            parked = self.parked.get(lane)
            return not parked or (lane not in probing and (parked.until or NEVER) <= now)

        def share(lane: str) -> float:
            return load[f"lane {lane}"] / (lanes[lane] or UNLIMITED)

        if not lanes:
            return Grant(None)
        healthy = list(filter(is_open, lanes))
        free = [lane for lane in healthy if not lanes[lane] or share(lane) < 1]
        if free:
            return Grant(preferred if preferred in free else min(free, key=share))
        if healthy:
            return Blockage("pool", f"lane {healthy[0]}")
        if probed := probing.intersection(lanes):
            return Blockage("probe", min(probed))
        lane = min(lanes, key=lambda lane: self.parked[lane].until or NEVER)
        parked = self.parked[lane]
        return Blockage("parked", lane, parked.fault, parked.reason, parked.until, not parked.until)

    def _probed_lanes(self) -> set[str]:
        return {
            lane
            for lane, parking in self.parked.items()
            for each in self._reservations()
            if each.has_keeper and each.lane == lane and each.since > parking.since
        }

    def _reservations(self) -> list[Reservation]:
        return [each for entry in self.entries.values() for each in entry.reservations]


def lane_pool(lane: str | None) -> list[str]:
    return [f"lane {lane}"] if lane else []


def pulled_pools(pools: dict[str, int], member: str, capacity: int) -> dict[str, int]:
    """The pools of a pull worker's attempt. The global limit counts only launched ones."""
    return {f"member {member}": capacity} | {p: n for p, n in pools.items() if p != "global"}
