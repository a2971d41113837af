"""What all runs share: the pools that attempts hold, the queue for them, and the lanes' health."""

from collections import Counter
from collections.abc import Iterator
from datetime import datetime, timedelta

from kanban.core.model import Attempt, Blockage, Ending, Parking, Record

BACKOFF_MINUTES = (1, 10, 30, 60)
MAX_STRIKES = 16  # about half a day of backing off; then a person is asked
NEEDS_PERSON = ("login", "billing")
INCONCLUSIVE = ("lost", "stopped", "failed", "timed_out")  # it may not have reached the provider
OFFER = timedelta(seconds=10)  # how long a free slot is kept for a run that does not come for it
NEVER = datetime.fromisoformat("9999-01-01T00:00Z")
UNLIMITED = 8  # what a lane with no concurrency counts as, when loads are compared


class Hold(Record):
    """A running attempt."""

    task_id: str
    pools: list[str]
    lane: str | None
    since: datetime


class Want(Record):
    """A ready task."""

    task_id: str
    pools: dict[str, int]  # each with its size
    lanes: dict[str, int | None]  # any one will do; each with its concurrency
    prefers: str | None = None
    offered_at: datetime | None = None


class Claim(Record):
    """One run's part."""

    priority: int
    since: datetime
    keys: list[str]
    has_keys: bool = False
    holds: list[Hold] = []
    wants: list[Want] = []


class Grant(Record):
    lane: str | None


class Admission(Record):
    paused: bool = False
    parked: dict[str, Parking] = {}
    claims: dict[str, Claim] = {}

    def load(self) -> Counter[str]:
        holds = (hold for claim in self.claims.values() for hold in claim.holds)
        return Counter(pool for hold in holds for pool in [*hold.pools, *lane_pool(hold.lane)])

    def observe(self, attempt: Attempt, ending: Ending, now: datetime) -> None:
        """A refusal parks the lane for every run, and a probe that got through lifts that."""
        if not attempt.lane:
            return
        parked, error = self.parked.get(attempt.lane), ending.provider_error
        if parked and not self.is_probe(attempt):
            return  # it was already under way: it says nothing new
        if error:
            strikes = parked.strikes + 1 if parked else 1
            minutes = BACKOFF_MINUTES[min(strikes, len(BACKOFF_MINUTES)) - 1]
            until: datetime | None = now + timedelta(minutes=minutes)
            if error.fault in NEEDS_PERSON or strikes > MAX_STRIKES:
                until = None
            elif error.resets_at and error.resets_at > now:
                until = error.resets_at
            self.parked[attempt.lane] = Parking(error.fault, ending.reason, now, until, strikes)
        elif parked and (ending.usage.tokens or ending.kind not in INCONCLUSIVE):
            del self.parked[attempt.lane]

    def is_probe(self, attempt: Attempt) -> bool:
        parked = self.parked.get(attempt.lane or "")
        return parked is not None and attempt.started_at > parked.since

    def allocate(
        self, now: datetime, asker: str | None = None
    ) -> Iterator[tuple[str, Want, Grant | Blockage]]:
        """Every want in its turn: by priority, then by how long its run has been ready.

        With an `asker`, other runs for which nothing can have changed are left out.
        """
        load, probing = self.load(), self._probed_lanes()
        at_work_last = sorted(self.claims.items(), key=lambda each: bool(each[1].holds))
        owners = {key: run for run, c in at_work_last if c.has_keys for key in c.keys}
        awaited: set[str] = set()  # runs differ in a pool's size, and none may overtake for that
        in_turn = sorted(self.claims.items(), key=lambda each: (-each[1].priority, each[1].since))
        for run_id, claim in in_turn:
            is_in_vain = "global" in awaited and asker not in (None, run_id)
            if is_in_vain and not any(want.offered_at for want in claim.wants):
                continue
            taken = next((key for key in claim.keys if owners.get(key, run_id) != run_id), None)
            for want in claim.wants:
                if want.offered_at and now - want.offered_at > OFFER:
                    continue
                full = next(
                    (p for p, n in want.pools.items() if load[p] >= n or p in awaited), None
                )
                answer = self._choose_lane(want, load, probing, now)
                if self.paused:
                    answer = Blockage("paused_all", for_person=True)
                elif taken:
                    answer = Blockage("key", taken, detail=owners[taken])
                    owners = dict.fromkeys(claim.keys, run_id) | owners
                elif full and isinstance(answer, Grant):
                    answer = Blockage("pool", full)
                    awaited.add(full)
                if isinstance(answer, Grant):
                    load.update([*want.pools, *lane_pool(answer.lane)])
                    awaited |= {pool for pool, size in want.pools.items() if load[pool] >= size}
                    owners |= dict.fromkeys(claim.keys, run_id)
                    probing |= {answer.lane} if answer.lane in self.parked else set()
                yield run_id, want, answer

    def _choose_lane(
        self, want: Want, load: Counter[str], probing: set[str], now: datetime
    ) -> Grant | Blockage:
        def is_open(lane: str) -> bool:
            parked = self.parked.get(lane)
            return not parked or (lane not in probing and (parked.until or NEVER) <= now)

        def share(lane: str) -> float:
            return load[f"lane {lane}"] / (want.lanes[lane] or UNLIMITED)

        if not want.lanes:
            return Grant(None)
        healthy = list(filter(is_open, want.lanes))
        free = [lane for lane in healthy if not want.lanes[lane] or share(lane) < 1]
        if free:
            return Grant(want.prefers if want.prefers in free else min(free, key=share))
        if healthy:
            return Blockage("pool", f"lane {healthy[0]}")
        if probed := probing.intersection(want.lanes):
            return Blockage("probe", min(probed))
        lane = min(want.lanes, key=lambda lane: self.parked[lane].until or NEVER)
        parked = self.parked[lane]
        return Blockage("parked", lane, parked.fault, parked.reason, parked.until, not parked.until)

    def _probed_lanes(self) -> set[str]:
        holds = (hold for claim in self.claims.values() for hold in claim.holds)
        return {
            hold.lane
            for hold in holds
            if hold.lane in self.parked and hold.since > self.parked[hold.lane].since
        }


def lane_pool(lane: str | None) -> list[str]:
    return [f"lane {lane}"] if lane else []
