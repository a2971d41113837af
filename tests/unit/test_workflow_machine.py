"""The core over generated workflows, with any outcomes and decisions in any order."""

from datetime import UTC, datetime, timedelta
from itertools import pairwise
from random import Random

import msgspec
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from kanban.core import commands, lifecycle, status
from kanban.core.errors import BadInput
from kanban.core.model.attempt import Ending, Lease
from kanban.core.model.events import BranchMoved, Draft, Event, RunCreated
from kanban.core.model.settings import Settings
from kanban.core.model.source import Source
from kanban.core.model.task import Result
from kanban.core.model.team import Lane, Role, Team
from kanban.core.parsing import validation
from kanban.core.scheduling import schedule
from kanban.core.scheduling.admission import Admission, PullWorker
from kanban.core.workflow import gates
from kanban.locales import explain
from kanban.views import advice
from tests.support import trials
from tests.support.indexes import check_index
from tests.support.machine import examples

ROLES = {
    "worker": Role(lanes=("own",)),
    "judge": Role(lanes=("own",)),
    "guest": Role(lanes=("desk",)),
}
TEAM = Team({"own": Lane("codex", concurrency=2), "desk": Lane()}, ROLES)
DOERS = [
    ({"role": "worker", "prompt": "x"}, "complete", "redo"),
    ({"role": "guest", "prompt": "x"}, "complete", "redo"),
    ({"role": "judge"}, "passed", "failed"),
    ({"run": "x"}, "passed", "failed"),
    ({"verify": True}, "passed", "failed"),
    ({"workflow": "w", "units": ["a", "b"]}, "complete", "failed"),
    ({"workflow": "w", "units": ["a", "b"], "parallel": True}, "complete", "failed"),
    ({}, "complete", None),
]


@st.composite
def workflows(draw):
    """A chain of single stages and joined groups, with ways back and gates."""
    roots = [f"s{n}" for n in range(draw(st.integers(1, 4)))] + ["end"]
    stages, declared = [], []
    for root, after in pairwise(roots):
        names = [root, *(f"{root}-{n}" for n in range(draw(st.sampled_from([0, 0, 2, 3, 4]))))]
        for number, name in enumerate(names):
            doer, good, other = draw(st.sampled_from(DOERS))
            made = {"id": name, **doer, "on": {}, "maxVisits": draw(st.none() | st.integers(1, 3))}
            if number:
                some = st.lists(st.sampled_from(names[:number]), min_size=1, unique=True)
                made["dependsOn"] = names[:-1] if name == names[-1] else draw(some)
            elif draw(st.integers(0, 5)) == 0:
                made["dispatch"] = "manual"
            if other and draw(st.booleans()):
                made["on"][other] = draw(st.sampled_from(roots))
            if name == names[-1]:
                made["on"][good] = after
            stages.append(made)
        for number in range(draw(st.sampled_from([0, 0, 1, 2]))):
            back = {"rejected": draw(st.sampled_from(roots[:-1]))} if draw(st.booleans()) else {}
            kind = draw(
                st.sampled_from([{}, {"checkpoint": True}, {"kind": "external", "adapter": "x"}])
            )
            declared.append(
                {
                    "id": f"{root}-gate{number}",
                    "after": names[-1],
                    "outcome": good,
                    "on": back,
                    **kind,
                }
            )
    document = {
        "name": "w",
        "roles": [{"id": "guest"}],
        "stages": [*stages, {"id": "end"}],
        "gates": declared,
    }
    try:
        return validation.read(document | {"policies": {"retry": {"backoffSeconds": [5]}}}, "w")
    except BadInput as error:
        assert "no stage that could change anything" in explain(error)
        assume(False)


class Game:
    def __init__(self, workflow, verify):
        self.now, self.admission = datetime(2027, 1, 1, tzinfo=UTC), Admission()
        source = Source(None, "/", "base")
        created = RunCreated(
            "run", "", "/", Settings(verify=verify), TEAM, source, "b", None, workflow
        )
        self.run, self.journal = (
            created.build(self.now),
            [(self.now, msgspec.json.encode([created]))],
        )
        self.commit(commands.begin)

    def commit(self, change, claimant=None):
        self.transact(change, claimant)
        trials.stop_unwanted(lambda: self.run, self.transact)
        trials.check_trials(self.run)

    def transact(self, change, claimant=None):
        self.now += timedelta(seconds=10)
        draft = Draft(self.run, self.now)
        change(draft)
        schedule.decide(draft, self.admission, claimant)
        self.run.status = status.derive(self.run)
        check_index(self.run)
        self.journal.append((self.now, msgspec.json.encode(draft.events)))

    def move(self, pick, is_kind):
        """One of the moves that the world has. Having none is being stuck."""
        run, gate = self.run, self.run.open_gate()
        assert advice.for_run(run, stalled=False).steps
        if gate and gate is run.external_gate():
            word, commit = (
                ("passed", run.tip)
                if is_kind
                else pick([("passed", "other"), ("error", None), ("failed", run.tip)])
            )
            self.commit(lambda draft: gates.observe(draft, gate, Result(word, commit=commit)))
            assert (gate.status == "completed") == (commit == run.tip)
        elif gate and not is_kind and pick([0, 1]):
            self.commit(lambda draft: commands.revise(draft, "more", "me"))
        elif gate:
            self.commit(lambda draft: commands.decide_gate(draft, None, is_kind, "", "me"))
        elif run.running():
            self.commit(lambda draft: self.finish(draft, pick(trials.can_end(run)), pick, is_kind))
        elif run.status == "batch_blocked" or run.status == "judge_failed":
            self.commit(lambda draft: commands.retry(draft, None, ""))
        else:
            claim = self.admission.entries["run"]
            assert claim.due or any(request.pull_lanes for request in claim.requests)
            lease = Lease("m", "digest", 60, self.now + timedelta(seconds=60))
            self.commit(lambda draft: None, schedule.Claimant(PullWorker("guest", "m"), lease))

    def finish(self, draft, task, pick, is_kind):
        stage = self.run.stage_of(task)
        options = stage.options if stage else ("passed", "failed")
        if not is_kind and pick([0, 1]):
            return lifecycle.end_attempt(draft, task.id, Ending(pick(["failed", "lost"]), "why"))
        result = Result(
            ("complete" if task.is_work else "passed") if is_kind else pick(options),
            commit=task.attempts[-1].start,
        )
        if task.is_work and pick([0, 1]):
            result.changed_files = 1
            draft.emit(BranchMoved("b", f"commit {len(self.journal)}"))
        return trials.finish(draft, task, result, pick)


def check_joins(run):
    """A task of a join began after a fresh task of each stage that it depends on had ended."""
    if run.is_between_stages():
        return
    order, current = list(run.tasks), run.current_tasks()
    for task in current:
        for needed in run.stage_of(task).depends_on:
            stage, theirs = run.workflow.stage(needed), [t for t in current if t.stage == needed]
            assert theirs or stage.kind == "empty" or (stage.verify and not run.settings.verify)
            for other in theirs:
                assert other.result and order.index(other.id) < order.index(task.id)
                assert not stage.route(other.outcome) and not stage.is_bad(other.outcome)
            earlier = (t.id for t in run.tasks.values() if t.stage == needed and t not in theirs)
            assert set(task.depends_on).isdisjoint(set(earlier) - set(run.led_by))


def check_ending(run):
    if not status.succeeded(run):
        return
    for command in run.settings.verify:
        last = [task for task in run.of_kind("check") if task.commands == (command,)][-1]
        assert (last.outcome, last.result.commit) == ("passed", run.tip)
    assert status.passed(run) == bool(run.of_kind("judge"))
    trials.check_rulings(run)
    decided = [
        (run.declared_gate(task), task) for task in run.of_kind("gate") if run.declared_gate(task)
    ]
    approvals = [t for gate, t in decided if not (gate.adapter or gate.checkpoint)]
    externals = {gate.id: task for gate, task in decided if gate.adapter}
    for task in [*approvals[-1:], *externals.values()]:
        assert task.outcome in ("approved", "passed"), "it went round a gate that said no"
        assert task.result.commit == run.tip, "it ended well on a stale approval"


@settings(max_examples=examples(300))
@given(
    workflows(),
    st.sampled_from([(), ("t",), ("t", "u")]),
    st.integers().map(Random),
    st.integers(0, 40),
)
def test_no_run_is_stuck_no_join_mixes_rounds_and_no_stale_approval_counts(
    workflow, verify, dice, wild
):
    game = Game(workflow, verify)
    for turn in range(wild + 400):
        if not game.run.stage:
            break
        game.move(dice.choice, is_kind=turn >= wild or dice.random() < 0.6)
        check_joins(game.run)
    assert not game.run.stage, "with good outcomes and approvals, it still did not end"
    check_ending(game.run)
    assert not game.admission.entries

    replayed = None
    for at, line in game.journal:
        for event in msgspec.json.decode(line, type=list[Event]):
            replayed = replayed or event.build(at)
            event.apply(replayed, at)
    replayed.status = status.derive(replayed)
    assert replayed == game.run
