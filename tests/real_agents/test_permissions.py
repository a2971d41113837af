"""Requests to leave the sandbox, from the real Claude Code and the real Codex."""

import json

import pytest
from playwright.sync_api import expect

from tests.support.browser import press
from tests.support.flows import END, answer, flow, stage, start
from tests.support.machine import needs_namespaces
from tests.support.mcp_client import connected
from tests.support.mock_model import MockModel, codex_program, tool_outputs
from tests.support.other_mocks import mock_for
from tests.support.real_agents import ALLOW, agent_program
from tests.support.world import task

PLAN = {"tasks": [task("A")], "finalJudgeRequired": False}
DONE = {
    "message": json.dumps(
        {"outcome": "done", "summary": "Done.", "followUps": [], "commitMessage": ""}
    )
}


@pytest.fixture
def claude(world):
    """`claude.steps` are the worker's. `claude.policy(...)` gives its role that table."""
    program = agent_program("claude")

    def policy(table, limits=""):
        lane = f"[lanes.c]\nagent = 'claude'\nbin = '{program}'\nmodel = '{mock.model}'\nconcurrency = 1"
        roles = f"[roles.guard]\nlanes = 'codex'\n[roles.worker]\nlanes = 'c'\n{table}"
        world.configure(f"{limits}\n{lane}\n{roles}")

    with mock_for(
        "claude", lambda _, done: [*mock.steps, DONE][min(done, len(mock.steps))]
    ) as mock:
        world.env |= mock.configure(world.home)
        mock.policy = policy
        yield mock


def touch(world, name):
    return {"shell": f"touch {world.scripts / name}"}


def done(world):
    return sorted(path.name for path in world.scripts.glob("did-*"))


def test_a_person_allows_one_request_and_refuses_another(world, claude, page):
    claude.policy("permissions = 'ask'")
    claude.steps = [
        touch(world, "did-1"),
        {"write": (world.scripts / "did-2", "x" * 3000 + "its end")},
        touch(world, "did-3"),
    ]
    run = world.submit(plan=PLAN, code=3)
    assert f"Bash: touch {world.scripts}/did-1" in run["reason"]
    with connected(world, "--allow-gates") as call:  # allowing also needs --allow-sandbox
        assert str(world.scripts) in call("status", run=run.id)["reason"]
        assert call("approve", is_error=True, run=run.id, gate="permit")["code"] == "not_allowed"
    assert done(world) == []
    needs = page.get_by_role("region", name="Needs you")
    expect(needs).to_contain_text("did-1")
    press(needs, "Allow")
    expect(needs).to_contain_text("did-2")
    assert "its end" in run.do("status")["reason"]
    assert world.error("approve", run.id, "permit")["code"] == "no_gate"
    run.do("reject", "permit-2", "--note", "Stay in your folder.").do("wait", code=3)
    assert "Stay in your folder." in claude.requests[-1].results[-1]

    assert run.do("stop").task("permit-3")["outcome"] == "void"
    assert done(world) == ["did-1"]
    assert ("permitted", "A") in run.do("result", code=1).flags()


def test_a_decider_allows_rejects_or_defers_in_the_slot_of_the_one_who_asks(world, claude):
    claude.policy("decider = 'guard'\nslots = 1", limits="global_limit = 1\nmax_parallel = 1")
    claude.steps = [touch(world, f"did-{number}") for number in range(1, 5)]
    world.script(
        {
            "permit": answer("allow"),
            "permit-2": answer("reject", "Not needed."),
            "permit-3": answer("defer", "Unsure."),
            "permit-4": "exit 1",
        }
    )
    run = world.submit("-d", plan=PLAN)
    assert "left it to you: Unsure." in run.do("wait", code=3)["reason"]
    assert "did-2" in run.read("permits/permit-2/prompt.md")
    assert "permit-4" in run.do("approve").do("wait", code=3)["next"][0]["command"]
    assert run.do("reject").do("wait")["status"] == "completed"
    assert done(world) == ["did-1", "did-3"]
    assert '"role guard"' in run.read("journal.jsonl")


@pytest.mark.parametrize(("policy", "expected"), [("deny", []), ("allow", ["did-1"])])
def test_deny_and_allow_ask_no_one(world, claude, policy, expected):
    claude.policy(f"permissions = '{policy}'")
    claude.steps = [touch(world, "did-1")]
    assert (world.submit(plan=PLAN)["status"], done(world)) == ("completed", expected)


def test_the_time_that_a_request_waits_is_not_the_attempts(world):
    hold = 'touch "$here/.asking"; flock "$here/.asking" sleep 2.5'
    world.script(worker=hold)
    assert world.submit("--timeout", 2, "--idle-timeout", 1, plan=PLAN).endings("A") == ["ok"]


@pytest.mark.parametrize(
    ("policy", "review", "expected"),
    [("deny", "allow", []), ("auto", "allow", ["did-1"]), ("auto", "deny", [])],
)
def test_codex_has_its_own_reviewer_decide(world, policy, review, expected):
    def script(request):
        if "risk_level" in json.dumps(request.get("text")):
            return {"message": json.dumps({"outcome": review, "rationale": "Because."})}
        return [
            {"shell": touch(world, "did-0")["shell"]},
            {"escalate": touch(world, "did-1")["shell"]},
            DONE,
        ][len(tool_outputs(request))]

    world.configure(f"[roles.worker]\npermissions = '{policy}'")
    with MockModel(script) as model:
        model.configure(world.home / ".codex")
        world.submit("--codex-bin", codex_program(), plan=PLAN)
    assert done(world) == expected


@needs_namespaces
def test_with_its_own_reviewer_codex_still_gets_no_credentials_and_no_allow_rules(world):
    rules = ALLOW + 'prefix_rule(["mkdir"], "forbidden", justification="Not here.")'
    world.write({".aws/credentials": "sesame", ".codex/rules/my.rules": rules}, world.home)
    steps = [touch(world, "did-1"), {"shell": "mkdir made"}, {"shell": "cat ~/.aws/*"}, DONE]
    world.configure("[roles.worker]\npermissions = 'auto'")
    with MockModel(lambda request: steps[len(tool_outputs(request))]) as model:
        model.configure(world.home / ".codex")
        world.submit("--codex-bin", codex_program(), plan=PLAN)
    _, forbidden, credentials = tool_outputs(model.requests[-1])
    assert done(world) == [] and "Not here." in forbidden and "sesame" not in credentials


@pytest.mark.parametrize(
    ("config", "said"),
    [
        ("[roles.worker]\npermissions = 'ask'", "Codex on the lane codex cannot honour"),
        ("[roles.worker]\ndecider = 'judge'", "has a decider, which Codex"),
        ("[roles.worker]\ndecider = 'gard'\n[roles.guard]", "did you mean 'guard'"),
        ("[roles.judge]\npermissions = 'allow'", "is read-only"),
        ("[lanes.desk]\n[roles.worker]\nlanes = 'desk'\npermissions = 'auto'", "a pull worker"),
        ("[roles.worker]\npermissions = 'sometimes'", "sometimes"),
    ],
)
def test_a_policy_that_cannot_be_honoured_is_refused_at_submit(world, config, said):
    world.configure(config)
    assert said in world.cli("submit", "--task", "x", code=2)


def test_a_projects_policy_needs_trust(world):
    world.write({".kanban/config.toml": "[roles.worker]\npermissions = 'allow'"})
    assert world.error("submit", "--task", "x", code=2)["code"] == "untrusted_config"
    world.cli("trust", "--yes")
    world.script(worker='echo "$arguments" > said')
    assert "danger-full-access" in world.submit().file("said")


def test_a_parent_waits_while_its_child_asks_and_leads_to_it(world, claude):
    scripted = "[roles.planner]\nlanes = 'codex'\n[roles.judge]\nlanes = 'codex'"
    claude.policy("permissions = 'ask'", scripted)
    claude.steps = [touch(world, "did-1")]
    parent = start(world, flow(stage("all", "done", workflow="default"), END), "-d")
    parent.do("wait", code=3)
    child_id = parent.task("all")["childId"]
    assert (parent["status"], parent["next"][0]["command"]) == (
        "waiting",
        f"kanban status {child_id[-6:]}",
    )
    world.cli("approve", child_id)
    assert parent.do("wait")["status"] == "completed" and done(world) == ["did-1"]
