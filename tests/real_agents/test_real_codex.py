"""The real Codex binary, in its real sandbox, against a model on loopback."""

import json
import re
import time
from contextlib import suppress

import psutil
import pytest

from tests.support.mock_model import MockModel, codex_program, prompt_of, tool_outputs
from tests.support.world import is_alive, task, wait_for

EDIT = "*** Begin Patch\n*** Update File: a.txt\n@@\n-line 1\n+line one\n*** End Patch"
DONE = {"message": json.dumps({"outcome": "done", "summary": "Spelled it out.", "followUps": []})}


@pytest.fixture
def model(world):
    """`model.worker` is the list of steps that a worker takes."""

    def answer(request):
        prompt, step = prompt_of(request), len(tool_outputs(request))
        if prompt.startswith("You are the planner"):
            plan = {"message": json.dumps({"tasks": [task("A", expectedArtifacts=["a.txt"])]})}
            return [{"shell": "cat a.txt; echo x > planner-was-here"}, plan][step]
        if prompt.startswith("You are the judge"):
            path = re.search(r"/.*judge_input\.json", prompt)[0]
            return [
                {"shell": f"cat '{path}'; git log --oneline"},
                {"message": '{"verdict": "passed"}'},
            ][step]
        follows_planner = "You are the planner" in json.dumps(request)  # and its one command
        return mock.worker[step - follows_planner]

    with MockModel(answer) as mock:
        mock.configure(world.home / ".codex")
        world.env["KANBAN_CODEX_BIN"] = codex_program()
        yield mock


def assert_strict(schema):
    if schema.get("type") == "object":
        assert schema["additionalProperties"] is False
        assert schema["required"] == list(schema["properties"])
    for inner in [*schema.get("properties", {}).values(), *filter(None, [schema.get("items")])]:
        assert_strict(inner)


@pytest.mark.parametrize("decision", ["allow", "forbidden"])
def test_codex_plans_edits_and_judges_in_a_worktree(world, model, decision):
    (rules := world.home / ".codex/rules").mkdir()
    (rules / "default.rules").write_text(f'prefix_rule(pattern=["curl"], decision="{decision}")')
    probe = f"""echo "$PATH"; git status --short; echo report > "$KANBAN_OUTPUT_DIR/r"; echo t > "$TMPDIR/t" && echo tmp-ok
    echo escaped > '{world.repo}/escaped'; echo spoiled >> "$KANBAN_OUTPUT_DIR/../../../task.md" """
    model.worker = [{"patch": EDIT}, {"shell": probe}, DONE]
    run = world.submit("-d", "--model", "gpt-5.5", "--verify", "grep -q 'line one' a.txt").finish()

    assert run["passed"], run["reason"]
    # With namespaces, the checkout's path is the worktree's, so `escaped` is a plain edit.
    assert (set(run.files()) - {"escaped"}, run.file("a.txt")[:9]) == ({"a.txt"}, "line one\n")
    assert world.git("status", "--porcelain") == ""
    assert (run.read("task.md"), run.read("shared/outputs/A/r")) == ("Do the job.\n", "report\n")
    seen = [output for request in model.requests for output in tool_outputs(request)]
    assert any(" M a.txt" in output and "tmp-ok" in output for output in seen)
    assert any(world.env["PATH"] in output for output in seen)
    assert any("Spelled it out." in output and "+line one" in output for output in seen)
    assert run["tokens"] == 120 * len(model.requests)
    assert len(run.task("A")["attempts"][0]["ending"]["threadId"]) == 36
    assert "update a.txt" in world.cli("logs", run.id, "A")
    for request in model.requests:
        assert_strict(request["text"]["format"]["schema"])
        is_worker = not prompt_of(request).startswith(("You are the planner", "You are the judge"))
        assert request["reasoning"]["effort"] == ("medium" if is_worker else "high")


@pytest.mark.parametrize("network", [False, True])
def test_the_network_is_closed_unless_asked_for(world, model, network):
    connect = f"import socket; socket.create_connection({model.server_address!r})"
    model.worker = [{"shell": f'python3 -c "{connect}" && touch reached'}, DONE]
    run = world.submit("--network" if network else "--no-network", plan=[task("A")])
    assert ("reached" in run.files()) == network


def test_links_at_the_folders_that_codex_guards_stop_no_command_and_stay_links(world, model):
    skill = "---\nname: zork\ndescription: A skill.\n---\n"
    (world.repo / ".agents").symlink_to(".claude")
    (world.repo / ".codex").symlink_to(world.scripts)
    world.commit({".claude/skills/s/SKILL.md": skill})
    look = "git status --short > .claude/status; cp .agents/skills/s/SKILL.md seen"
    escape = f"touch .codex/escaped {world.scripts}/escaped"
    wait = 'touch "$SIGNALS/ran"; until [ -e "$SIGNALS/go" ]; do sleep 0.05; done'
    model.worker = [{"shell": f"{look}; {escape}; {wait}", "yield_ms": 30000}, DONE]
    run = world.submit("-d", "--expose", world.signals, "--verify", "test -L .agents")
    wait_for((world.signals / "ran").exists)
    assert "seen" in (unfinished := world.cli("diff", run.id)) and ".agents" not in unfinished
    (world.signals / "go").touch()
    assert run.finish()["passed"]
    assert (run.file(".agents"), run.file(".codex")) == (".claude", str(world.scripts))
    assert run.file(".claude/status") == "?? .claude/status"
    assert "zork" in run.file("seen") and "zork" in json.dumps(model.requests[0])
    assert not (world.scripts / "escaped").exists()


def test_a_usage_limit_pauses_until_its_reset_and_the_edit_is_not_made_twice(world, model):
    reset = int(time.time()) + 3 * 86400
    limit = {"type": "usage_limit_reached", "plan_type": "plus", "resets_at": reset}
    model.worker = [{"patch": EDIT}, {"status": 429, "error": limit}]
    run = world.submit("-d", plan=[task("A")])
    wait_for(lambda: run.state()["blockage"])
    assert (run.do("status")["status"], run.endings("A")) == ("running", ["provider"])
    assert "usage limit" in run["reason"]
    assert run.state()["blockage"]["until"][:16] == time.strftime(
        "%Y-%m-%dT%H:%M", time.gmtime(reset + 60)
    )

    model.worker[1] = DONE  # the thread goes on from its edit
    assert run.do("resume", "--watch").file("a.txt").startswith("line one\n")
    first, second = run.task("A")["attempts"]
    assert (run.task("A")["retryCount"], second["ending"]["threadId"]) == (
        0,
        first["ending"]["threadId"],
    )
    assert [each["ending"]["usage"]["inputTokens"] for each in (first, second)] == [100, 100]


@pytest.mark.parametrize("sandbox", ["workspace-write", "danger-full-access"])
def test_stop_ends_codex_and_its_command_and_counts_its_tokens(world, model, sandbox):
    (world.home / ".codex").rename(world.home / "spare")
    world.configure('[lanes.spare]\nagent = "codex"\nenv = { CODEX_HOME = "~/spare" }')
    model.worker = [
        {"patch": EDIT},
        {"shell": "setsid sleep 301 & sleep 302; true", "yield_ms": 30000},
    ]
    run = world.submit("-d", "--lane", "spare", "--worker-sandbox", sandbox, plan=[task("A")])

    def sleepers():
        with suppress(psutil.Error):  # one that has just ended
            return [p.pid for p in world.processes() if is_alive(p.pid) and p.name() == "sleep"]
        return []

    pids = wait_for(lambda: len(found := sleepers()) == 2 and found)
    assert run.do("stop")["status"] == "stopped"
    assert not any(map(is_alive, pids))
    assert "+line one" in run.read("workers/A/edits.patch")
    assert run["tokens"] == 240
