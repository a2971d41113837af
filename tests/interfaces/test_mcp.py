"""`kanban mcp`, with the SDK's client and with the real Codex as the client."""

import json
import subprocess

import pytest
from codex_cli_bin import bundled_codex_path

from tests.support.flows import END, flow, pulled, save, stage, start
from tests.support.mcp_client import connected
from tests.support.mock_model import MockModel, tool_outputs
from tests.support.world import KANBAN, reply, task

EVERY_FLAG = [f"--allow-{name}" for name in ("gates", "apply", "commands", "sandbox")]
GATED = flow(stage("a", "done"), END, gates=[{"id": "sign", "after": "a"}])


def test_an_agent_submits_follows_mends_and_reads_a_run_in_small_answers(world):
    world.script({"T0.1": reply({"outcome": "blocked", "summary": "Which port?"})})
    world.script(
        T1="seq 50000 > big; i=0; while [ $i -lt 300 ]; do event \"line $i $(seq -s ' ' 500)\"; i=$((i+1)); done"
    )
    with connected(world) as call:
        reading = {name for name, tool in call.tools.items() if tool.annotations.read_only_hint}
        assert reading == {
            "overview",
            "runs",
            "status",
            "wait",
            "result",
            "report",
            "diff",
            "logs",
            "workflows",
            "validate_workflow",
        }
        run = call("submit", task="Do it.", plan={"tasks": [task(f"T{n}") for n in range(30)]})[
            "runId"
        ]
        stuck = call("wait", run=run)
        assert (stuck["needsPerson"], stuck["tasks"][0]["detail"], stuck["tasksLeftOut"]) == (
            True,
            "Which port?",
            5,
        )
        call("retry", run=run, reason="8080")
        assert call("wait", run=run)["passed"]
        assert call("result", run=run)["changedFileCount"] == 30
        first = call("diff", run=run, path="big")
        second = call("diff", run=run, path="big", offset=first["nextOffset"])
        assert int(second["text"].split("\n")[0]) == int(first["text"].split("\n")[-1]) + 1
        assert "line 299" in call("logs", run=run, task="T1")["text"]

        world.script(revise="await never")
        call("revise", run=run, feedback="More.")
        assert call("wait", run=run, timeout=0.1)["busy"]
        assert call("stop", run=run)["status"] == call("runs")["runs"][0]["status"] == "stopped"
        assert call("resume", run=run)["busy"]
        for path in ("a\0", "../x"):
            assert "path" in call("diff", is_error=True, run=run, path=path)["message"]
        assert call("status", is_error=True, run="nothing")["code"] == "run_not_found"
        assert (
            "unknown field `runId`" in call("status", is_error=True, run=run, runId=run)["message"]
        )


def test_many_waits_hold_up_no_other_call(world):
    world.script(A="await go")
    with connected(world) as call:
        run = call("submit", task="Do it.")["runId"]
        waits = [call.begin("wait", run=run, timeout=100) for _ in range(60)]
        assert call("status", run=run)["busy"]
        assert not any(each.done() for each in waits)
        world.signal("go")
        assert all(each.result().structured_content["passed"] for each in waits)


def test_gates_applying_commands_and_sandboxes_are_off_by_default(world):
    world.configure("plan_approval = true")
    commanding = flow(stage("a", {"passed": "done"}, run='touch "$SIGNALS/ran"'), END)
    with connected(world) as call:
        assert not {"approve", "reject", "apply"} & call.tools.keys()
        assert "verify" not in call.tools["submit"].input_schema["properties"]
        for wish in (
            {"verify": ["x"]}, {"setup": "x"}, {"workerSandbox": "danger-full-access"}, {"network": True},
            {"inPlace": True}, {"apply": True}, {"lane": ["codex"]}, {"copy": [".env"]},
            {"plan": {"tasks": [task("A", verify="x")]}}, {"plan": {"tasks": [task("A", lane="codex")]}},
        ):  # fmt: skip
            assert call("submit", is_error=True, task="x", **wish)["code"] == "not_allowed"
        assert "kanban trust" in call("save_workflow", definition=commanding)["note"]
        free = flow(stage("a", "done"), END, roles=[{"id": "worker", "permissions": "allow"}])
        for named in ("flow", str(save(world, commanding)), str(save(world, free, "free"))):
            assert (
                call("submit", is_error=True, task="x", workflow=named)["code"]
                == "untrusted_workflow"
            )

        assert (
            call("wait", run=call("submit", task="x", planApproval=False)["runId"])["status"]
            == "waiting"
        )
        call("save_workflow", is_error=True, definition=GATED)
        call("save_workflow", definition=GATED, overwrite=True)
        run = call("wait", run=call("submit", task="x", workflow="flow")["runId"])["runId"]
        assert call("revise", is_error=True, run=run, feedback="x")["code"] == "needs_person"
        world.cli("reject", run)
        assert call("revise", is_error=True, run=run, feedback="x")["code"] == "needs_person"
        at_home = {"definition": GATED, "workspace": str(world.home)}
        assert call("save_workflow", is_error=True, **at_home)["code"] == "not_allowed"

        deploying = flow(stage("b", "a"), *commanding["stages"])
        call(
            "save_workflow",
            definition=deploying | {"gates": [{"id": "g", "after": "b"}]},
            overwrite=True,
        )
        world.cli("trust", "--yes")
        assert "routes" in call("save_workflow", definition=deploying, overwrite=True)["note"]
    assert not (world.signals / "ran").exists()


def test_the_flags_turn_them_on_and_a_decision_says_how_it_came(world):
    with connected(world, *EVERY_FLAG) as call:
        call("save_workflow", definition=GATED)
        run = call("submit", task="x", workflow="flow", verify=["true"])["runId"]
        call("wait", run=run)
        call("approve", run=run, gate="sign")
        assert call("wait", run=run)["status"] == "completed"
        call("apply", run=run)
    assert (world.repo / "a.out").exists()
    assert world.json("status")["run"]["decisions"][0]["by"].endswith("via MCP")


def test_an_agent_sets_up_a_team_and_works_in_it(world):
    with connected(world) as call:
        shown = call("workflows", name="dev-team")
        assert call("validate_workflow", definition=shown["definition"])["stages"][0] == "specify"
        assert (
            "unknown stage 'x'"
            in call("validate_workflow", is_error=True, definition=flow(stage("a", "x")))["message"]
        )
        call("save_workflow", definition=pulled(stage("a", "done"), END))
        world.cli("trust", "--yes")
        call("submit", task="x", workflow="flow")
        call(
            "fail",
            attempt=call("claim", role="worker", member="me")["claim"]["attempt"],
            error="Slipped.",
        )
        attempt = call("claim", role="worker", member="me", wait=30)["claim"]["attempt"]
        call("heartbeat", attempt=attempt)
        assert (
            call("complete", attempt=attempt, result={"summary": "Done."})["runStatus"]
            == "completed"
        )


def codex(world, script, config=""):
    with MockModel(script) as model:
        model.configure(world.home / ".codex")
        with open(world.home / ".codex/config.toml", "a") as file:
            file.write(config)
        argv = [bundled_codex_path(), "exec", "--json", "-c", "approval_policy=never", "Go."]
        env = {name: world.env[name] for name in ("PATH", "HOME")}
        done = subprocess.run(
            argv,
            cwd=world.repo,
            env=env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=100,
        )
        assert done.returncode == 0, done.stderr
        return model.requests


@pytest.mark.parametrize("is_approved", [True, False])
def test_the_real_codex_reads_freely_and_submits_once_that_is_approved(world, is_approved):
    world.submit("--label", "An older run")
    steps = [("runs", {}), ("submit", {"task": "From Codex"}), ("wait", {"run": "from-codex"})]

    def script(request):
        step = len(tool_outputs(request))
        return {"mcp": ("mcp__kanban", *steps[step])} if steps[step:] else {"message": "Done."}

    env = ", ".join(f"{name} = {json.dumps(value)}" for name, value in world.env.items())
    config = f"[mcp_servers.kanban]\ncommand = {json.dumps(KANBAN[0])}\nargs = {json.dumps([*KANBAN[1:], 'mcp'])}\n"
    config += f"env = {{ {env} }}\nrequired = true\nstartup_timeout_sec = 60\n"
    config += 'default_tools_approval_mode = "approve"\n' * is_approved
    listed, _, waited = tool_outputs(codex(world, script, config)[-1])
    assert "An older run" in listed
    assert ('"passed":true' in waited) == is_approved


def test_the_real_codex_finds_the_installed_skill(world):
    world.cli("install-skill", "codex")
    (request,) = codex(world, lambda request: {"message": "Done."})
    assert "Hand a coding job to other agents" in json.dumps(request)


def test_neither_a_message_nor_an_update_gets_an_agent_past_a_gate(world):
    run = start(world, GATED, code=3)
    save(world, GATED, "gated")
    parent = start(world, flow(stage("all", "done", workflow="gated"), END), code=3)
    world.commit({"b.txt": "newer"})
    with connected(world) as call:
        for tool, arguments in (
            ("tell", {"run": run.id, "text": "Go on."}),
            ("tell", {"run": parent.id, "text": "Go on."}),
            ("revise", {"run": run.id, "feedback": "Go on."}),
        ):
            assert call(tool, is_error=True, **arguments)["code"] == "needs_person"
        assert call("update", is_error=True, run=run.id)["code"] == "needs_person"
        assert call("statuss", is_error=True)["code"] == "tool_not_found"
    assert world.starts() == ["a", "a"]
