"""Pull workers: claims, leases and reports."""

import json
import shutil
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

from tests.support.flows import END, claim, pulled, save, stage, start, until
from tests.support.world import task, wait_for

ONE = pulled(stage("a", "done"), END)
TEAM = {
    "apiVersion": 1,
    "name": "writers",
    "roles": [{"id": name, "instances": 2, "providers": ["east", "west"]} for name in ("author", "editor")],
    "providers": [{"id": name, "model": "small", "concurrency": 2, "backoffMinutes": [10, 30]} for name in ("east", "west")],
    "stages": [
        {"id": "draft", "role": "author", "on": {"complete": "edit"}},
        {"id": "edit", "role": "editor", "options": ["ok", "redo"], "on": {"ok": "printed", "redo": "draft"}},
        {"id": "printed", "role": "editor"},
    ],
    "gates": [{"id": "sign-off", "after": "edit", "outcome": "ok", "kind": "manual"}],
    "policies": {"concurrency": {"global": 3}, "fallback": {"sameRole": True}, "retry": {"maxAttempts": 2, "backoffSeconds": [0]}},
}  # fmt: skip


def test_pull_workers_take_a_run_through_its_loop_with_no_agent_and_no_process(world):
    world.env["KANBAN_CODEX_BIN"] = "/nowhere"
    assert claim(world) is None
    run = start(world, TEAM, "-d")
    assert run.answer["lanes"] == {"east": "pull", "west": "pull"}
    assert "claim --role author" in run["next"][0]["command"] and not run["stalled"]
    assert not world.processes()
    assert claim(world, role="editor") is None

    draft = claim(world, role="author")
    assert (draft["runId"], draft["stage"], draft["model"]) == (run.id, "draft", "small")
    assert run.do("status")["places"][0]["member"] == "ann"
    assert (
        draft.complete("--result", '{"summary": "First go."}', files={"text": "one"})["ending"]
        == "ok"
    )
    edit = claim(world, role="editor")
    assert (edit.workdir / "text").read_text() == "one" and "First go." in edit["prompt"]
    assert edit.do("complete", "--outcome", "fine", code=2)["error"]["code"] == "bad_outcome"
    edit.complete("--outcome", "redo", "--result", '{"findings": ["Too short."]}')
    again = claim(world, role="author")
    assert "Too short." in again["prompt"]
    again.complete(files={"text": "one two"})
    assert claim(world, role="editor").complete("--outcome", "OK")["runStatus"] == "waiting"
    assert run.do("approve", "--watch")["status"] == "completed"
    assert (run.file("text"), claim(world, role="editor")) == ("one two", None)
    wait_for(lambda: not world.processes())
    assert len(world.git("worktree", "list").splitlines()) == 1


def test_the_capability_is_stored_nowhere_and_a_repeated_call_changes_nothing(world):
    run = start(world, pulled(stage("a", {"x": "done", "y": "done"}), END), "-d")
    mine = claim(world)
    secret = mine["attempt"].rpartition(".")[2]
    digest = run.do("status").task("a")["attempts"][0]["lease"]["digest"]
    for guess in (f"{run.id}.{digest}", f"{run.id}.{'0' * 48}", run.id, "../x.0"):
        assert world.error("heartbeat", "--attempt", guess, code=2)["code"] == "attempt_not_found"
    assert not mine.complete("--outcome", "x", files={"f": "1"})["repeated"]
    journal = run.read("journal.jsonl")
    assert mine.complete("--outcome", "x", files={"f": "2"})["repeated"]
    assert mine.do("complete", "--outcome", "y", code=1)["error"]["code"] == "already_reported"
    mine.do("complete", "--outcome", "x", "--result", "More.", code=1)
    mine.do("complete", "--outcome", "x", "--result", '{"outcome": "y"}', code=2)
    assert mine.do("fail", "--error", "no", code=1)["error"]["code"] == "already_reported"
    assert (run.read("journal.jsonl"), run.file("f")) == (journal, "1")
    stored = (path for path in world.runs_dir.rglob("*") if path.is_file())
    assert not any(secret.encode() in path.read_bytes() for path in stored)


def test_a_lease_runs_out_by_itself_and_nothing_late_lands(world):
    run = start(world, ONE | {"policies": {"retry": {"backoffSeconds": [0.3]}}}, "-d")
    slow = claim(world, "--lease", "2s")
    world.write({"early": "x"}, slow.workdir)
    wait_for(lambda: run.state()["tasks"]["a"]["attempts"][0]["ending"])
    assert "early" in run.read("workers/a/edits.patch")
    world.write({"late": "x"}, slow.workdir)
    fresh = claim(world, "--wait", member="bob")
    assert fresh.workdir != slow.workdir
    for command in ("complete", "heartbeat"):
        assert "late_edits/a.01.patch" in slow.do(command, code=1)["error"]["message"]
    world.write({"later": "x"}, slow.workdir)
    fresh.complete(files={"good": "x"})
    assert (run.finish().endings("a"), run.files()) == (["lost", "ok"], ["a.txt", "good"])
    assert run.task("a")["retryCount"] == 0 and "b/later" in run.read("late_edits/a.01.patch")


def test_a_heartbeat_renews_the_lease(world):
    run = start(world, ONE, "-d")
    mine = claim(world)
    renewed = mine.do("heartbeat")["receipt"]["leaseUntil"]
    assert mine["leaseUntil"] < renewed == run.do("status")["situation"]["until"]


def test_a_failure_spends_a_retry_and_a_providers_error_moves_the_task(world):
    run = start(world, TEAM, "-d")
    first = claim(world, "--lane", "east", role="author")
    world.write({"half": "x"}, first.workdir)
    first.do("fail", "--error", "quota", "--provider-error")
    refused = world.json("claim", "--role", "author", "--member", "ann", "--lane", "east")
    assert (refused["claim"], "parked lane east" in refused["reason"]) == (None, True)
    second = claim(world, role="author")
    assert second["lane"] == "west" and (second.workdir / "half").exists()
    second.do("fail", "--error", "It said 429, in the tests")
    third = claim(world, role="author")
    assert third["lane"] == "west" and "in the tests" in third["prompt"]
    assert third.do("fail", "--error", "no")["receipt"]["runStatus"] == "batch_blocked"
    assert run.do("status").endings("draft") == ["provider", "failed", "failed"]


def test_what_would_fail_the_attempt_is_refused_while_it_can_be_mended(world):
    stages = stage("a", "b", expectedArtifacts="out.md"), stage("b", "done", sandbox="read-only")
    run = start(world, pulled(*stages, END), "-d")
    mine = claim(world)
    assert mine.do("complete", code=1)["error"]["code"] == "unmet"
    assert mine.do("complete", "--result", '{"summary": ', code=2)["error"]["code"] == "bad_result"
    mine.complete(files={"out.md": "x"})
    claim(world).complete(files={"stray": "x"})
    assert (run.finish().files(), run.flags()) == (["a.txt", "out.md"], [("not_landed", "b")])


def test_stop_voids_a_claim_and_keeps_its_edits(world):
    run = start(world, ONE, "-d")
    mine = claim(world)
    world.write({"kept": "x"}, mine.workdir)
    assert run.do("stop")["status"] == "stopped"
    assert mine.do("complete", code=1)["error"]["code"] == "lease_lost"
    assert claim(world) is None
    run.do("resume")
    assert (claim(world).workdir / "kept").exists()


def test_parallel_claims_that_conflict_are_resolved_by_another(world):
    branches = (stage(name, dependsOn="fork") for name in "ab")
    run = start(
        world, pulled({"id": "fork"}, *branches, {"id": "done", "dependsOn": ["a", "b"]}), "-d"
    )
    one, other = claim(world), claim(world, member="bob")
    one.complete(files={"a.txt": "one\n"})
    assert other.complete(files={"a.txt": "other\n"})["ending"] == "conflict"
    resolver = claim(world)
    assert "<<<<<<<" in (resolver.workdir / "a.txt").read_text()
    resolver.complete(files={"a.txt": "both\n"})
    assert run.finish().file("a.txt") == "both"


def test_a_launched_stage_after_a_pulled_one_gets_the_submitters_environment(world):
    world.configure("[lanes.auto]\nagent = 'codex'")
    world.script(checker='echo "$WHOSE" > whose')
    roles = [{"id": "worker", "providers": "desk"}, {"id": "checker", "providers": "auto"}]
    definition = ONE | {
        "roles": roles,
        "providers": [],
        "stages": [stage("a", "b"), stage("b", "done", "checker"), END],
    }
    run = start(world, definition, "-d", env=world.env | {"WHOSE": "submitter"})
    assert run.answer["lanes"] == {"desk": "pull", "auto": "codex"}
    world.env["WHOSE"] = "worker"
    claim(world).complete()
    assert until(run, status="completed").file("whose") == "submitter"


def test_the_built_in_workflow_can_be_served_by_pull_workers(world):
    world.configure("[lanes.desk]")
    run = world.submit("-d", "--lane", "desk")
    claim(world, role="planner").complete("--result", json.dumps({"tasks": [task("A")]}))
    claim(world).complete(files={"f": "x"})
    claim(world, role="judge").complete("--outcome", "passed")
    assert run.finish()["passed"] and world.starts() == []


def test_work_is_found_again_after_the_ledger_or_a_run_is_removed(world):
    gone, kept = start(world, ONE, "-d"), start(world, ONE, "-d")
    shutil.rmtree(gone.dir)
    assert claim(world)["runId"] == kept.id
    third = start(world, ONE, "-d")
    shutil.rmtree(world.runs_dir / ".admission")
    assert (claim(world), claim(world, member="bob")["runId"]) == (None, third.id)


def test_32_processes_racing_to_claim_stay_within_every_limit(world):
    lanes = [{"id": "east", "concurrency": 4}, {"id": "west", "concurrency": 9}]
    definition = pulled(
        stage("a", "done"), END, role={"instances": 6, "capacity": 2}, providers=lanes
    )
    world.cli("pause", "--all")
    for _ in range(14):
        start(world, definition, "-d")
    members = [f"m{number % 8}" for number in range(32)]
    racers = [
        world.start("--json", "claim", "--role", "worker", "--member", name, "--wait")
        for name in members
    ]
    world.cli("resume", "--all")
    wait_for(lambda: sum(racer.poll() is not None for racer in racers) >= 12)
    assert "role worker" in world.json("claim", "--role", "worker", "--member", "late")["reason"]
    for racer in racers:
        racer.kill()
    answers = zip(members, (racer.communicate()[0] for racer in racers), strict=True)
    won = [(name, json.loads(text)["claim"]) for name, text in answers if text]
    assert len(won) == len({each["runId"] for _, each in won}) == 12
    assert max(Counter(name for name, _ in won).values()) <= 2
    assert Counter(each["lane"] for _, each in won)["east"] <= 4


def test_over_http_a_workers_token_claims_and_reports_but_decides_nothing(server, world):
    worker = {"Authorization": f"Bearer {world.cli('open', '--worker-token').strip()}"}
    asking = {"role": "author", "member": "ann"}
    assert server.post("claim", asking, headers=worker)["claim"] is None
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(server.post, "claim", asking | {"wait": 50}, headers=worker)
        run = server.submit(workflow=str(save(world, TEAM)), workspace=str(world.repo))
        holding = {"attempt": waiting.result()["claim"]["attempt"]}
    server.post("heartbeat", holding, headers=worker)
    server.post("complete", holding | {"outcome": "?"}, headers=worker, status=400)
    server.post("complete", holding | {"result": {"summary": "Done."}}, headers=worker)
    server.post("fail", holding | {"error": "late"}, headers=worker, status=409)
    server.post(f"runs/{run.id}/approve", headers=worker, status=401)
    server.get("runs", headers=worker, status=401)
    assert server.get("runs?workflow=writers")["runs"][0]["stage"] == "edit"


def test_claims_take_nothing_of_the_global_limit(world):
    world.configure("global_limit = 1")
    start(world, ONE, "-d"), start(world, ONE, "-d")
    assert claim(world) and claim(world, member="bob")
    assert world.submit()["passed"]


def test_a_stop_after_the_lease_ran_out_unseen_passes_no_edits_on(world):
    run = start(world, ONE, "-d")
    mine = claim(world, "--lease", "1s")
    world.kill()
    wait_for(lambda: datetime.now(UTC) > datetime.fromisoformat(mine["leaseUntil"]))
    world.write({"late": "x"}, mine.workdir)
    run.do("stop").do("resume")
    assert not (claim(world, "--wait").workdir / "late").exists()


def test_the_queue_shows_the_order_that_a_stages_priority_gives(world):
    runs = [start(world, pulled(stage("a", "done", priority=n), END), "-d") for n in (0, 500)]
    assert [each["runId"] for each in world.json("queue")["queue"]] == [runs[1].id, runs[0].id]
    assert claim(world)["runId"] == runs[1].id
