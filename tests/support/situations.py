"""A run in each situation that a user can find it in. Each is a function of a `Core`."""

from kanban.core import commands
from kanban.core.model.attempt import Usage
from kanban.core.model.run import Parent
from tests.support.core import tasks
from tests.support.flows import END, flow, stage

ONE_STAGE = flow(stage("a", "done"), END)
GATED = flow(stage("a", "done"), END, gates=[{"id": "review", "after": "a"}])
POLLED = flow(
    stage("a", "done"), END, gates=[{"id": "ci", "after": "a", "kind": "external", "adapter": "ci"}]
)
NO_JUDGE = {"tasks": tasks("A"), "finalJudgeRequired": False}


def working(core, **settings):
    return core.submit(tasks("A"), **settings)


def judging(core, **settings):
    return working(core, **settings).land("A")


def at_gate(core, **settings):
    return core.submit(workflow=GATED, **settings).land("a", "complete")


def queued(core):
    working(core)
    return working(core, global_limit=1)


SITUATIONS = {
    "held before planning": lambda core: core.submit(hold="plan"),
    "planning": lambda core: core.submit(),
    "planner failed": lambda core: core.submit(max_retries=0).end("planner", "failed"),
    "empty plan": lambda core: core.submit({"tasks": []}),
    "held before work": lambda core: working(core, hold="work"),
    "plan to approve": lambda core: working(core, plan_approval=True),
    "plan rejected": lambda core: working(core, plan_approval=True).reject(),
    "queued": queued,
    "working": working,
    "one task failed, one running": lambda core: core.submit(tasks("AB")).end("A", "blocked"),
    "task failed": lambda core: working(core).end("A", "blocked"),
    "rate limited": lambda core: working(core).refuse("A", "rate"),
    "logged out": lambda core: working(core).refuse("A", "login"),
    "paused": lambda core: working(core).pause().land("A"),
    "budget spent": lambda core: working(core, max_tokens=1).land("A", usage=Usage(1)),
    "stopping": lambda core: working(core).do(commands.stop, ""),
    "stopped": lambda core: working(core).stop(),
    "archived": lambda core: working(core).end("A", "blocked").archive(),
    "checking": lambda core: judging(core, verify=("test",)),
    "check failed for good": lambda core: judging(core, verify=("test",), max_rounds=0).answer("check", "failed"),
    "judging": judging,
    "judge failed": lambda core: judging(core, max_retries=0).end("judge", "failed"),
    "escalated": lambda core: judging(core).answer("judge", "blocked"),
    "passed": lambda core: judging(core).answer("judge", "passed"),
    "did not pass": lambda core: judging(core, max_rounds=0).answer("judge", "partial"),
    "done without a judge": lambda core: core.submit(NO_JUDGE).land("A"),
    "child ended": lambda core: core.submit(NO_JUDGE, parent=Parent("run-0", "A", ())).land("A"),
    "in a stage": lambda core: core.submit(workflow=ONE_STAGE),
    "at a gate": at_gate,
    "at a gate, in place": lambda core: at_gate(core, in_place=True),
    "at an external gate": lambda core: core.submit(workflow=POLLED).land("a", "complete"),
    "gate approved": lambda core: at_gate(core).approve(),
    "gate rejected": lambda core: at_gate(core).reject(),
}  # fmt: skip
