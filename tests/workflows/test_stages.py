"""Runs of a user's workflow, with launched agents."""

import json
from itertools import pairwise

from tests.support.flows import END, answer, flow, path_of, save, stage, start, until
from tests.support.world import reply, verdict, wait_for

REVIEW = stage("review", {"pass": "done", "again": "build"}, role="reviewer")
LOOP = flow(stage("build", "review"), REVIEW, END, roles=[{"id": "reviewer"}])


def test_the_dev_team_loops_until_its_review_passes_and_then_asks(world):
    world.script(
        {"review": answer("needs_revision", "Close.", "Handle the empty list.")},
        analyst=answer("complete", "The spec: sort it."),
        engineer='echo "$KANBAN_TASK_ID" >> work; reply Built.',
        reviewer=answer("pass"),
    )
    check = "grep -q implement-2 work || { echo too early; exit 1; }"
    run = world.submit("--workflow", "dev-team", "--verify", check, code=3)
    rounds = "implement check implement-2 check-2 review implement-3 check-3 review-2"
    assert path_of(run) == ["specify", *rounds.split(), "merge"]
    assert "too early" in run.read("workers/implement-2/prompt.md")
    prompt = run.read("workers/implement-3/prompt.md")
    assert "a.txt:3 Handle the empty list." in prompt and "The spec: sort it." in prompt
    schema = json.loads(run.read("workers/review/schema.json"))
    assert schema["properties"]["outcome"]["enum"] == ["pass", "needs_revision", "blocked"]
    assert "Read the code that" not in run.read("run_state.json")

    assert run.do("approve", "merge", "--note", "Ship it", "--watch")["status"] == "completed"
    assert (run["lastStage"], run.flags()) == ("approved", [])
    assert run.file("work").split() == ["implement", "implement-2", "implement-3"]
    assert world.git("status", "--porcelain") == ""
    snapshot = run.state()
    assert run.do("rebuild").state() == snapshot
    assert run.do("apply")["applied"]


def test_the_definition_is_frozen_into_the_run(world):
    run = start(world, flow(stage("a", "done", prompt="As first written."), END), "--no-auto")
    save(world, {})
    assert (run["status"], world.starts()) == ("created", [])
    assert run.do("auto")["status"] == "completed"
    assert "As first written." in run.read("workers/a/prompt.md")


def test_an_outcome_that_is_not_an_option_leads_nowhere(world):
    both = reply('I saw {"outcome": "again"} before. {"outcome": "pass"}')
    world.script({"review.1": answer("fine"), "review.2": reply("Looks good"), "review.3": both})
    run = start(world, LOOP, "--max-retries", 2, code=1)
    assert (run["status"], run.endings("review")) == ("batch_blocked", ["invalid"] * 3)
    assert "one of: pass, again, blocked" in run.read("worker_attempts/review/attempt-02/prompt.md")
    assert world.error("mark-completed", run.id, "review", code=2)["code"] == "bad_outcome"
    run.do("mark-completed", "review", "--outcome", "pass", "--watch")
    assert run["status"] == "completed"


def test_a_bound_on_visits_escalates_and_each_approval_grants_one_round(world):
    world.script(reviewer=answer("again"))
    definition = LOOP | {"stages": [stage("build", "review", maxVisits=2), REVIEW, END]}
    run = start(world, definition, "--max-rounds", 1, code=3)
    assert (len(world.starts()), run["situation"]["causes"]) == (4, ["visits"])
    run.do("approve", "--watch", code=3)
    assert len(world.starts()) == 6
    run.do("revise", "Try another way", "--watch", code=3)
    assert len(world.starts()) == 10 and "Try another way" in run.read("workers/build-4/prompt.md")
    assert run.do("reject", "--watch", code=1)["status"] == "failed"


def test_parallel_stages_run_side_by_side_and_are_all_done_again_after_a_failure(world):
    world.script(
        left='signal "left$KANBAN_COMMIT"; await "right$KANBAN_COMMIT"; reply "Left is fine."',
        build='echo "$KANBAN_TASK_ID" > built',
    )
    world.script({"left-2": (world.scripts / "left").read_text(), "build-2": "echo 2 > built"})
    right = 'touch "$SIGNALS/right$KANBAN_COMMIT"; grep -q 2 built'
    definition = flow(
        stage("build"),
        stage("left", dependsOn="build"),
        stage("right", {"failed": "build"}, run=right, dependsOn="build"),
        stage("join", "done", dependsOn=["left", "right"]),
        END,
    )
    run = start(world, definition)
    assert path_of(run) == ["build", "left", "right", "build-2", "left-2", "right-2", "join"]
    assert run.task("join")["dependsOn"] == ["left-2", "right-2"]
    assert "Left is fine." in run.read("workers/join/prompt.md")


def test_a_failed_command_with_no_route_fails_the_run_and_gets_parameters_as_text(world):
    command = 'printf %s "$KANBAN_PARAM_NOTE" > "$SIGNALS/note"; exit 3'
    definition = flow(
        stage("a", {"passed": "b"}, run=command), stage("b", "done"), END, params={"note": ""}
    )
    run = start(world, definition, "--param", "note=$(touch pwned); 'x'", code=1)
    assert (run["status"], run["lastStage"], world.starts()) == ("failed", "a", [])
    assert (world.signals / "note").read_text() == "$(touch pwned); 'x'"


def test_the_runs_checks_and_judge_have_the_last_word_on_the_last_commit(world):
    judge = stage("look", {"passed": "polish", "failed": "build"}, role="judge")
    definition = flow(stage("build", "look"), judge, stage("polish", "done"), END)
    run = start(world, definition, "--verify", "test -f polish.out")
    assert path_of(run) == ["build", "look", "polish", "verify", "look-2"]
    assert run["passed"] and run.task("look-2")["commit"] == run["commit"]

    run = start(world, definition, "--verify", "test ! -f polish.out", code=1)
    assert (run["status"], run["passed"]) == ("failed", False)

    world.script(judge=verdict("blocked"))
    assert start(world, definition, code=1)["verdict"] == "blocked"


def test_a_manual_stage_starts_only_when_a_person_says_so(world):
    run = start(
        world,
        flow(stage("a", "b", dispatch="manual"), stage("b", "done", dispatch="manual"), END),
        code=3,
    )
    assert (world.starts(), run["needsPerson"]) == ([], True)
    run.do("approve", "--watch", code=3)
    assert world.starts() == ["a"]
    assert run.do("approve", "--note", "Mind the API", "--watch")["status"] == "completed"
    assert "Mind the API" in run.read("workers/b/prompt.md")


def test_a_key_from_a_parameter_keeps_runs_apart_and_a_priority_orders_them(world):
    world.script(
        worker='echo "$KANBAN_PARAM_WHO" >> "$SIGNALS/order"; signal "$KANBAN_PARAM_WHO"; await go'
    )
    params = {"tree": None, "who": None}
    usual, urgent = (
        flow(stage("a", "done", key="tree:${tree}", priority=n), END, params=params) for n in (0, 5)
    )
    runs = []
    for definition, tree, who in (
        (usual, 1, "first"),
        (usual, 1, "low"),
        (urgent, 1, "high"),
        (usual, 2, "other"),
    ):
        runs.append(
            start(world, definition, "-d", "--param", f"tree={tree}", "--param", f"who={who}")
        )
    world.await_signal("first")
    world.await_signal("other")
    assert "key tree:1" in runs[1].do("status")["reason"]
    world.signal("go")
    wait_for(lambda: all(run.state()["status"] == "completed" for run in runs))
    assert (world.signals / "order").read_text().split()[2:] == ["high", "low"]


def test_a_retry_waits_for_its_backoff_which_resume_cuts_short(world):
    world.script({"a.1": "exit 1", "a.2": "exit 1"})
    policies = {"retry": {"maxAttempts": 3, "backoffSeconds": [0.2, 3600]}}
    run = start(world, flow(stage("a", "done"), END, policies=policies), "-d")
    wait_for(lambda: run.do("status").task("a")["retryCount"] == 2)
    assert (run["status"], run["situation"]["kind"], run["stalled"]) == (
        "running",
        "backoff",
        False,
    )
    until(run.do("resume"), status="completed")


def test_stages_may_have_the_names_of_the_built_in_ones(world):
    names = ["plan", "work", "gate", "check", "revise", "end"]
    stages = [stage(name, then) for name, then in pairwise(names)]
    run = start(world, flow(*stages, {"id": "end"}))
    assert (run["status"], world.starts()) == ("completed", names[:-1])
    assert world.error("plan", run.id)["code"] == "no_plan"


def test_a_workflow_can_be_simulated(world):
    played = world.json("simulate", "--workflow", "dev-team", "--duration", "implement=30m")
    assert (played["simulation"]["finishSeconds"], played["simulation"]["passed"]) == (3000, 1)


def test_no_siblings_route_leads_past_a_failure(world):
    world.script(look=answer("trivial"))
    look = stage("look", {"trivial": "done"}, dependsOn="a")
    for on, path in (({}, []), ({"failed": "mend"}, ["mend"])):
        tests = stage("tests", on, run="false", dependsOn="a")
        join = stage("join", "mend", dependsOn=["look", "tests"])
        run = start(
            world, flow(stage("a"), look, tests, join, stage("mend", "done"), END), code=None
        )
        assert (path_of(run)[3:], run["status"]) == (path, "completed" if path else "failed")
