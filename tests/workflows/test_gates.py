"""Gates: a person's decision or an adapter's, each on one commit."""

import json
import os
import sys

from tests.support.flows import END, answer, claim, flow, path_of, pulled, save, stage, start, until
from tests.support.github import check, pull_request
from tests.support.world import is_alive, wait_for

SIGN = {"id": "sign", "after": "a"}
CI = {"id": "ci", "after": "a", "kind": "external", "adapter": "ci", "intervalSeconds": 0.05}
ADAPTER = """#!/bin/sh
commit=$(sed -n 's/.*"commit": "\\(.*\\)".*/\\1/p')
say() { echo "{\\"commit\\": \\"${2:-$commit}\\", $1}"; }
. "$SCRIPTS/adapter"
"""
PASSES = """say '"status": "passed"'"""


def adapter(world, script, **manifest):
    folder = world.home / ".kanban/adapters"
    world.write({"ci": ADAPTER, "ci.json": json.dumps({"executable": "ci", **manifest})}, folder)
    (folder / "ci").chmod(0o755)
    world.script(adapter=script)
    return folder


def polled(run, state):
    wait_for(lambda: (run.do("status")["situation"] or {}).get("causes") == [state])
    return run["reason"]


def commit_to(world, run, files):
    folder = world.root / "by hand"
    world.git("worktree", "add", "-q", str(folder), run["branch"])
    world.commit(files, folder)
    world.git("worktree", "remove", str(folder))
    return world.git("rev-parse", run["branch"])


def test_a_decision_is_recorded_with_who_when_and_which_commit(world):
    run = start(
        world, flow(stage("a", "done"), END, gates=[SIGN | {"on": {"rejected": "a"}}]), code=3
    )
    first, main = run["commit"], world.git("rev-parse", "main")
    run.do("reject", "--note", "Name it better", "--watch", code=3)
    assert "Name it better" in run.read("workers/a-2/prompt.md")
    assert world.error("approve", run.id, "--commit", first)["code"] == "changed"
    assert world.error("approve", run.id, "a")["code"] == "no_gate"
    run.do("approve", "sign", "--commit", run["commit"][:8], "--watch")
    facts = [(d["gate"], d["outcome"], d["commit"], d["stale"]) for d in run["decisions"]]
    assert facts == [("sign", "rejected", first, False), ("sign", "approved", run["commit"], False)]
    assert all(each["by"] and each["at"] for each in run["decisions"])
    assert (world.git("rev-parse", "main"), world.git("status", "--porcelain")) == (main, "")


def test_an_approval_of_an_earlier_commit_is_asked_for_again_unless_it_was_a_checkpoint(world):
    stages = stage("a", "b"), stage("b", "done"), END
    run = start(world, flow(*stages, gates=[SIGN]), code=3).do("approve", "--watch", code=3)
    assert (run["situation"]["causes"], run["decisions"][0]["stale"]) == (["stale"], True)
    assert run.do("approve", "--watch")["status"] == "completed"
    run = start(world, flow(*stages, gates=[SIGN | {"checkpoint": True}]), code=3)
    assert run.do("approve", "--watch")["status"] == "completed"


def test_commits_made_by_hand_at_a_gate_are_approved_only_by_name_and_checked_again(world):
    adapter(world, PASSES)
    run = start(world, flow(stage("a", "done"), END, gates=[CI, SIGN]), "--verify", "true", code=3)
    head = commit_to(world, run, {"mine": "x"})
    assert head[:10] in world.error("approve", run.id)["message"]
    run.do("approve", "--commit", head, "--watch")
    assert path_of(run) == ["a", "ci", "sign", "verify", "ci-2"]
    assert run["commit"] == run.task("ci-2")["commit"] == head


def test_no_attempt_can_decide_a_gate(world):
    waiting = start(world, flow(stage("a", "done"), END, gates=[SIGN]), code=3)
    world.script(worker=f'"{sys.executable}" -m kanban approve {waiting.id} 2> said')
    assert "for a person" in start(world, flow(stage("a", "done"), END)).file("said")
    start(world, pulled(stage("a", "done"), END), "-d")
    assert world.error("approve", waiting.id, cwd=claim(world).workdir)["code"] == "needs_person"
    assert waiting.do("status")["status"] == "waiting"


def test_an_external_gate_waits_through_errors_and_other_commits_and_a_restart(world):
    adapter(world, """say '"status": "pending", "summary": "2 of 3 checks"'""")
    run = start(world, flow(stage("a", "done"), END, gates=[CI | {"input": {"n": 1}}]), "-d")
    assert "2 of 3 checks" in polled(run, "pending")
    assert (run["status"], run["needsPerson"]) == ("running", False)
    for script, state, said in (
        (f"{PASSES} 0123456789abc", "mismatch", "about 0123456789"),
        ("echo no network >&2; exit 7", "error", "code 7. no network"),
        ("""echo '{"status": "passed"}'""", "mismatch", "no commit"),
        ("echo passed", "error", "not one JSON object"),
    ):
        world.script(adapter=script)
        wait_for(lambda state=state, said=said: said in polled(run, state))
        assert said in world.cli("events", run.id)
    assert json.loads(run.read("gates/ci/request.json"))["input"] == {"n": 1}
    world.kill()
    assert run.do("status")["stalled"]
    world.script(adapter=PASSES)
    world.submit()  # any run brings the scheduler back
    assert until(run, status="completed")["decisions"][0]["by"] == "adapter ci"


def test_an_adapters_failure_routes_with_its_findings(world):
    failure = """say '"status": "failed", "outcome": "replan", "findings": ["Lint is red."]'"""
    adapter(
        world,
        f'if [ -e "$SIGNALS/asked" ]; then {PASSES}; else touch "$SIGNALS/asked"; {failure}; fi',
    )
    gate = CI | {"on": {"failed": "a", "replan": "plan"}}
    run = start(world, flow(stage("plan", "a"), stage("a", "done"), END, gates=[gate]))
    assert path_of(run) == ["plan", "a", "ci", "plan-2", "a-2", "ci-2"]
    assert "Lint is red." in run.read("workers/plan-2/prompt.md")


def test_an_adapter_that_hangs_is_ended_with_its_children_and_can_be_overruled(world):
    adapter(
        world,
        'setsid sleep 600 & echo $! > "$SIGNALS/.c"; mv "$SIGNALS/.c" "$SIGNALS/child"; wait',
        timeoutSeconds=0.5,
    )
    run = start(world, flow(stage("a", "done"), END, gates=[CI | {"intervalSeconds": 3600}]), "-d")
    assert "time limit" in polled(run, "error")
    assert not is_alive(world.await_signal("child"))
    assert run.do("approve", "--watch").flags() == [("overruled", "ci")]


def test_an_adapter_that_others_could_change_is_never_run(world):
    folder = adapter(world, """say '"status": "pending"'""")
    definition = flow(stage("a", "done"), END, gates=[CI])
    for path in (folder / "ci", folder / "ci.json", folder, world.home):
        mode = path.stat().st_mode
        path.chmod(mode | 0o002)
        refusal = world.error(
            "submit", "--task", "x", "--workflow", save(world, definition), code=2
        )
        assert f"chmod go-w {path}" in refusal["message"]
        path.chmod(mode)
    run = start(world, definition, "-d")
    polled(run, "pending")
    (folder / "ci").chmod(0o775)
    assert "Others can change" in polled(run, "error")
    if os.getuid() == 0:
        (folder / "ci").chmod(0o755)
        os.chown(folder / "ci", 1234, -1)
        wait_for(lambda: "another user" in polled(run, "error"))


def test_the_factory_runs_from_intake_to_the_leave_to_merge(world, github):
    world.script(intake=answer("accepted"), analyst=answer("complete", "Change one file."))
    world.script(engineer='echo "$KANBAN_TASK_ID" > work')
    assert "init --adapter github" in world.cli(
        "submit", "--task", "x", "--workflow", "factory", code=2
    )
    world.cli("workflow", "init", "--adapter", "github")
    run = world.submit("--workflow", "factory", code=3)
    assert "Change one file." in run["situation"]["report"]
    run.do("approve")
    assert f"git push origin {run['branch']}" in polled(run, "pending")

    results = iter(["FAILURE", "SUCCESS"])
    github.pulls = lambda: [
        pull_request(world.git("rev-parse", run["branch"]), [check(next(results))])
    ]
    until(run.do("resume"), status="waiting")
    assert "The check CI / test ended as FAILURE" in run.read("workers/implement-2/prompt.md")
    assert run.do("approve", "merge", "--watch")["passed"]
    assert [each["outcome"] for each in run["decisions"]] == [
        "approved",
        "failed",
        "passed",
        "approved",
    ]


def test_a_gate_that_said_no_cannot_be_gone_round(world):
    stages = stage("a", "done"), stage("fix", "done"), END
    run = start(world, flow(*stages, gates=[SIGN | {"on": {"rejected": "fix"}}]), code=3)
    assert path_of(run.do("reject", "--watch", code=3)) == ["a", "sign", "fix", "sign-2"]

    adapter(world, """say '"status": "failed", "outcome": "rejected"'""")
    run = start(
        world, flow(*stages, gates=[CI | {"on": {"rejected": "fix"}}]), "--max-rounds", 1, code=3
    )
    assert path_of(run) == ["a", "ci", "fix", "ci-2", "fix-2", "ci-3", "escalation"]


def test_in_place_a_later_stage_that_may_write_voids_an_approval(world):
    definition = flow(stage("a", "b"), stage("b", "done"), END, gates=[SIGN])
    run = start(world, definition, "--in-place", code=3).do("approve", "--watch", code=3)
    assert run.do("approve", "--watch")["status"] == "completed"


def test_an_update_at_a_gate_is_checked_and_asks_again(world):
    run = start(world, flow(stage("a", "done"), END, gates=[SIGN]), "--verify", "true", code=3)
    asked_about = run["commit"]
    world.commit({"b.txt": "newer"})
    run.do("update", "--watch", code=3)
    assert "b.txt" in run.files() and run["situation"]["commit"] == run["commit"] != asked_about
    assert world.error("approve", run.id, "--commit", asked_about)["code"] == "changed"
    checks = run.do("approve", "--watch").answer["result"]["checks"]
    assert [(each["outcome"], each["commit"]) for each in checks] == [("passed", run["commit"])]
    assert world.starts() == ["a"]
