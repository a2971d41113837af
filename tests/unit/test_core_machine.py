"""The core under any order of endings and commands."""

from collections import Counter
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import msgspec
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from kanban.core import commands, lifecycle, status
from kanban.core.errors import KanbanError
from kanban.core.model.attempt import Ending, ProviderError
from kanban.core.model.events import (
    AttemptEnded,
    BranchMoved,
    Draft,
    Event,
    RunCreated,
    TaskCompleted,
)
from kanban.core.model.run import Run
from kanban.core.model.settings import Settings
from kanban.core.model.source import Source
from kanban.core.model.task import Finding, Result
from kanban.core.model.team import BUILT_IN_ROLES, Lane, Role, Team
from kanban.core.parsing import plans as plan
from kanban.core.scheduling import schedule
from kanban.core.scheduling.admission import Admission
from kanban.core.workflow import transitions
from kanban.views import advice, waits
from tests.support import trials
from tests.support.indexes import check_index
from tests.support.machine import examples
from tests.support.world import task

TEAM = Team(
    {"one": Lane("codex", concurrency=1), "two": Lane("codex", concurrency=2)},
    {name: Role(lanes=("one", "two")) for name in BUILT_IN_ROLES},
)
TROUBLES = ["failed", "timed_out", "unmet", "invalid", "blocked", "provider", "lost", "conflict"]
OUTCOMES = {
    "check": ["passed", "passed", "failed"],
    "judge": ["passed", "partial", "failed", "blocked"],
}


@st.composite
def plans(draw):
    tasks = []
    for number in range(draw(st.integers(0, 5))):
        needs = draw(st.sets(st.sampled_from([each["id"] for each in tasks]))) if tasks else ()
        tasks.append(task(f"T{number}", *sorted(needs)))
    cut = draw(st.integers(0, len(tasks)))
    batches = [
        {"maxParallel": draw(st.integers(1, 3)), "tasks": part}
        for part in (tasks[:cut], tasks[cut:])
    ]
    return plan.from_user(draw(st.sampled_from([{"tasks": tasks}, {"batches": batches}])))


class Core(RuleBasedStateMachine):
    @initialize(
        chosen=st.builds(
            Settings,
            max_parallel=st.integers(1, 4),
            max_retries=st.integers(0, 2),
            max_rounds=st.integers(0, 2),
            plan_approval=st.booleans(),
            network=st.booleans(),
            verify=st.sampled_from([(), ("a",), ("a", "b")]),
        ),
        given=st.none() | plans(),
        hold=st.sampled_from([None, None, "work"]),
    )
    def submit(self, chosen, given, hold):
        self.now = datetime(2027, 1, 1, tzinfo=UTC)
        created = RunCreated(
            "run", "label", "/w", chosen, TEAM, Source(None, "/w", "base"), "b", hold
        )
        self.run = created.build(self.now)
        self.journal = [(self.now, msgspec.json.encode([created]))]
        self.live, self.admission = set(), Admission()
        self.commit(lambda draft: commands.set_plan(draft, given))

    def commit(self, decision):
        self.transact(decision)
        trials.stop_unwanted(lambda: self.run, self.transact)

    def transact(self, decision):
        """As the store does it: on a fresh copy, which is dropped if the decision is refused."""
        self.now += timedelta(seconds=1)
        draft = Draft(msgspec.json.decode(msgspec.json.encode(self.run), type=Run), self.now)
        with suppress(KanbanError):
            decision(draft)
            for event in draft.events:
                if isinstance(event, AttemptEnded):
                    attempt = draft.run.tasks[event.task_id].attempts[-1]
                    self.admission.observe(attempt, event.ending, self.now)
            schedule.decide(draft, self.admission)
            draft.run.status = status.derive(draft.run)
            self.run = draft.run
            check_index(self.run)
            self.journal.append((self.now, msgspec.json.encode(draft.events)))
            for event in draft.events:
                self.watch(type(event).__name__, getattr(event, "task_id", None))

    def watch(self, name, task_id):
        if name == "AttemptEnded":
            self.live.remove(task_id)
        elif name == "AttemptStarted":
            assert task_id not in self.live, "two live attempts of one task"
            assert self.run.tasks[task_id].result is None, "a finished task ran again"
            assert not (self.run.stopped or self.run.archived)
            assert not self.run.paused or self.run.tasks[task_id].trial  # a check may wait for it
            self.live.add(task_id)

    def succeed(self, draft, chosen, data):
        result = Result("done", commit=chosen.attempts[-1].start)
        if chosen.kind == "plan":
            transitions.adopt_plan(draft, data.draw(plans()))
        elif chosen.kind == "work":
            draft.emit(BranchMoved("b", f"commit {len(self.journal)}"))
            follow_ups = data.draw(st.sampled_from([(), (), (), ("x",), ("x", "y", "z")]))
            files = data.draw(st.sampled_from([1, 1, 12]))
            result = Result(
                "done", commit=draft.run.tip, changed_files=files, follow_ups=follow_ups
            )
        elif not chosen.trial:
            outcome = data.draw(st.sampled_from(OUTCOMES[chosen.kind]))
            findings = () if outcome == "passed" else (Finding(data.draw(st.sampled_from("ab"))),)
            result = Result(outcome, commit=result.commit, findings=findings)
        trials.finish(draft, chosen, result, lambda some: data.draw(st.sampled_from(some)))

    @precondition(lambda self: self.live)
    @rule(data=st.data(), times=st.integers(1, 10))
    def attempts_succeed(self, data, times):
        for _ in range(times):
            if self.live:
                ids = [each.id for each in trials.can_end(self.run)]
                chosen = self.run.tasks[data.draw(st.sampled_from(ids))]
                self.commit(lambda draft, chosen=chosen: self.succeed(draft, chosen, data))
                self.limits_and_barriers_hold()
                self.trials_end_and_breaches_are_accepted()

    @precondition(lambda self: self.live)
    @rule(data=st.data(), kind=st.sampled_from(TROUBLES), fault=st.sampled_from(["rate", "login"]))
    def an_attempt_goes_wrong(self, data, kind, fault):
        task_id = data.draw(st.sampled_from(sorted(self.live)))
        kind = "stopped" if self.run.stopped else "lost" if task_id.startswith("check") else kind
        ending = Ending(
            kind, "why", provider_error=ProviderError(fault) if kind == "provider" else None
        )
        retries = self.run.tasks[task_id].retry_count
        self.commit(lambda draft: lifecycle.end_attempt(draft, task_id, ending))
        if kind in ("provider", "lost", "conflict", "stopped", "blocked"):
            assert self.run.tasks[task_id].retry_count == retries

    @rule(data=st.data())
    def a_person_acts(self, data):
        def mark(draft):
            chosen = commands.completable(
                draft.run, data.draw(st.sampled_from([*draft.run.tasks, "?"]))
            )
            draft.emit(TaskCompleted(chosen.id, Result("done")))

        def change_checks(draft):
            verify = data.draw(st.sampled_from([("a",), ("b", "c")]))
            changed = msgspec.structs.replace(draft.run.settings, verify=verify)
            commands.resume(draft, commands.settings_change(draft.run, changed, "me"))

        self.commit(
            data.draw(
                st.sampled_from(
                    [
                        commands.resume,
                        commands.pause,
                        lambda draft: commands.decide_gate(draft, None, True, "", "me"),
                        lambda draft: commands.retry(draft, None, ""),
                        lambda draft: commands.revise(draft, "more", "me"),
                        lambda draft: commands.decide_gate(draft, None, False, "", "me"),
                        lambda draft: commands.set_plan(draft, data.draw(st.none() | plans())),
                        lambda draft: commands.stop(draft, ""),
                        lambda draft: commands.archive(draft, not draft.run.archived),
                        mark,
                        change_checks,
                    ]
                )
            )
        )

    @precondition(lambda self: self.admission.parked)
    @rule()
    def time_passes(self):
        self.now += timedelta(minutes=30)
        self.admission.parked = {n: p for n, p in self.admission.parked.items() if p.until}
        self.commit(lambda draft: None)

    @invariant()
    def limits_and_barriers_hold(self):
        run, running = self.run, self.run.running()
        assert {each.id for each in running} == self.live
        running = [each for each in running if not each.trial]  # those take no slot
        assert (
            len({each.attempts[-1].slot for each in running})
            == len(running)
            <= run.settings.max_parallel
        )
        lanes = Counter(each.attempts[-1].lane for each in running)
        assert lanes["one"] <= 1 and lanes["two"] <= 2
        assert self.admission.load()["global"] == len(running)
        order = [batch.id for batch in run.batches]
        load = Counter(each.batch for each in running)
        assert all(load[batch.id] <= batch.max_parallel for batch in run.batches)
        for each in running:
            earlier = order[: order.index(each.batch)] if each.batch else []
            needed = [
                t for t in run.tasks.values() if t.id in each.depends_on or t.batch in earlier
            ]
            if each.kind in ("check", "judge"):
                needed = run.of_kind("work")
            assert all(other.status == "completed" for other in needed)

    @invariant()
    def no_run_is_stuck_in_silence(self):
        run = self.run
        if status.is_busy(run):
            assert self.live or (run.blockage and run.blockage.until > self.now)
        else:
            assert not self.live
            _, reason, steps = advice.for_run(run, stalled=False)
            assert steps and (reason or status.succeeded(run))
        assert all(wait.reason for wait in waits.for_tasks(run).values())

    @invariant()
    def trials_end_and_breaches_are_accepted(self):
        trials.check_trials(self.run)
        trials.check_rulings(self.run)

    @invariant()
    def a_verdict_of_passed_is_on_the_tip_and_after_every_check(self):
        verdict = status.verdict(self.run)
        is_ended_well = not self.run.stage and self.run.outcome != "failed"  # a breach was refused
        assert status.passed(self.run) == bool(
            verdict and verdict.outcome == "passed" and is_ended_well
        )

    def teardown(self):
        if not hasattr(self, "run"):
            return
        replayed = None
        for at, line in self.journal:
            for event in msgspec.json.decode(line, type=list[Event]):
                replayed = replayed or event.build(at)
                event.apply(replayed, at)
        replayed.status = status.derive(replayed)
        assert replayed == msgspec.json.decode(msgspec.json.encode(self.run), type=Run)


TestCore = Core.TestCase
TestCore.settings = settings(max_examples=examples(200), stateful_step_count=40)
