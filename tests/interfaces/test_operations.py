"""A setting or an operation is declared once, and means the same in the CLI, the API and MCP."""

import shutil
from pathlib import Path

import pytest

import kanban
from kanban.store.layout import RunDir
from tests.support.mcp_client import connected
from tests.support.server import Server
from tests.support.world import task

PLAN = {"tasks": [task("A")]}
NEW_SETTINGS = """
    nap: Annotated[Seconds, About("A nap.", "TIME", "duration", changed_by="retry")] = 60
    hook: Annotated[str | None, About("A hook.", "CMD", risk="commands")] = None
"""
NEW_OPERATION = '''
class Counting(OfRun):
    times: Annotated[int, Arg("How many naps.", "N")] = 1


class Naps(Struct):
    seconds: float


def count_naps(caller: Caller, request: Counting) -> Naps:
    """Add up a run's naps."""
    return Naps(journal.load(caller.index.find(request.run)).settings.nap * request.times)
'''
NEW_ROW = '\n    Operation("control.count_naps", f"POST {RUN}/naps", "Team"),'


@pytest.fixture
def extended(world):
    """A world whose kanban is a copy with two more settings and one more operation."""
    source, copy = Path(kanban.__file__).parent, world.root / "source" / "kanban"
    shutil.copytree(source, copy)
    (copy / "web").mkdir(exist_ok=True)
    world.env["PYTHONPATH"] = str(copy.parent)

    def insert(name, after, text):
        before = (copy / name).read_text()
        assert after in before
        (copy / name).write_text(before.replace(after, after + text, 1))

    insert("core/model/settings.py", 'kw_only=True, rename="camel"):', NEW_SETTINGS)
    insert("operations/table.py", "OPERATIONS = [", NEW_ROW)
    with open(copy / "operations/control.py", "a") as file:
        file.write(f"from msgspec import Struct\n{NEW_OPERATION}")
    return world


def test_a_new_setting_and_a_new_operation_reach_all_three_interfaces(extended):
    world = extended
    world.configure("plan_approval = true")
    run = world.submit("--nap", "2m", plan=PLAN, code=3)
    assert world.json("count-naps", run.id, "--times", 2)["seconds"] == 240
    assert "count-naps" in world.cli("--help") and "--nap TIME" in world.cli("retry", "--help")

    server = Server(world)
    run = server.submit(nap="3m", plan=PLAN)
    assert server.post(f"runs/{run.id}/naps", {"times": 2}) == {"ok": True, "seconds": 360}
    document = server.get("openapi.json")
    assert document["paths"]["/api/runs/{runId}/naps"]["post"]["summary"] == "Add up a run's naps."
    assert "nap" in document["components"]["schemas"]["NewRun"]["properties"]
    server.stop()

    with connected(world) as call:
        run_id = call("submit", task="x", plan=PLAN, nap="4m")["runId"]
        assert call("count_naps", run=run_id, times=2) == {"seconds": 480}
        assert "hook" not in call.tools["submit"].input_schema["properties"]
        assert call("submit", is_error=True, task="x", hook="x")["code"] == "not_allowed"
    world.write({".kanban/config.toml": 'hook = "x"'})
    assert world.error("submit", "--task", "x", code=2)["code"] == "untrusted_config"


def test_an_agent_may_set_a_budget_but_not_raise_one(world):
    world.configure('plan_approval = true\nmax_tokens = "1m"')
    with connected(world) as call:
        for wish in ({"maxTokens": "2m"}, {"maxRounds": 4}, {"runner": "ray"}, {"judgeLane": "x"}):
            assert call("submit", is_error=True, task="x", **wish)["code"] == "not_allowed"
        for wish in ({"workspaceConfig": False}, {"inputs": ["a.txt"]}, {"codexBin": "x"}):
            assert call("submit", is_error=True, task="x", **wish)["code"] == "bad_request"
        run = call("submit", task="x", plan=PLAN, maxTokens="500k", timeout="5m")["runId"]
        for tool in ("resume", "retry"):
            assert call(tool, is_error=True, run=run, maxTokens="600k")["code"] == "bad_request"
        assert call("retry", is_error=True, run=run, setup="x")["code"] == "not_allowed"
    settings = world.json("events", run)["events"][0]["events"][0]["settings"]
    assert (settings["maxTokens"], settings["timeout"]) == (500_000, 300)


def test_reject_and_apply_refuse_another_commit_than_the_one_named(world):
    waiting = world.submit("--plan-approval", plan=PLAN, code=3)
    assert world.error("reject", waiting.id, "--commit", "0000000")["code"] == "changed"
    run = world.submit(plan=PLAN)
    assert world.error("apply", run.id, "--commit", "0000000")["code"] == "changed"
    tip = world.git("rev-parse", "--short", run["branch"])
    assert world.json("apply", run.id, "--commit", tip)["files"] == ["A.out"]


@pytest.mark.parametrize("command", ["resume", "retry"])
def test_a_refused_command_leaves_the_runs_environment_alone(world, command):
    run = world.submit(plan=PLAN)
    recorded = RunDir(world.runs_dir / run.id).environment
    before = recorded.read_bytes()
    assert "nothing_to" in world.error(command, run.id, env=world.env | {"OTHER": "x"})["code"]
    assert recorded.read_bytes() == before


def test_the_poll_prints_the_same_bytes_without_importing_typer(world):
    world.submit("--plan-approval", "--label", "Grüße", plan=PLAN, code=3)
    through_typer = world.cli("--json", "runs", "--active", "--limit", 0)
    assert "Grüße" in through_typer
    world.write({"typer.py": "raise SystemExit('typer was imported')"}, world.root / "trap")
    env = world.env | {"PYTHONPATH": str(world.root / "trap")}
    for words in (
        ["--json", "runs", "--active"],
        ["runs", "--active", "--json"],
        ["runs", "--json", "--runs-dir", world.runs_dir, "--active"],
    ):
        assert world.cli(*words, env=env) == through_typer
