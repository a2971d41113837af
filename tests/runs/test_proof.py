"""Checks, the fix loop, and when it asks a person."""

import json

import pytest

from tests.support.world import reply, task, verdict


def test_a_check_on_the_merged_commit_catches_what_each_task_alone_did_not(world):
    world.commit({"lib.sh": "greet() { echo hi; }\n"})
    both = 'signal "$KANBAN_TASK_ID"; await A; await B; '
    world.script(
        A=both + "echo 'hello() { echo hi; }' > lib.sh",
        B=both + "echo '. ./lib.sh; greet' > main.sh",
    )
    run = world.submit(
        "--verify", "sh main.sh", "--max-rounds", 0, plan=[task("A"), task("B")], code=1
    )
    assert (run["status"], run["passed"], "judge" in world.starts()) == ("failed", False, False)
    [check] = run.answer["result"]["checks"]
    assert (check["outcome"], check["commit"]) == ("failed", run["commit"])
    assert "greet" in run.read("checks/check/check.log")


def test_a_failed_check_goes_straight_to_a_fix_and_all_is_proved_again(world):
    world.script(fix="touch wanted")
    run = world.submit("--verify", "true", "--verify", "ls wanted")
    assert world.starts() == ["planner", "A", "fix", "judge"]
    assert "ls wanted` exited" in run.read("workers/fix/prompt.md")
    assert [(c["outcome"], c["commit"]) for c in run.answer["result"]["checks"]] == [
        ("passed", run["commit"])
    ] * 2
    judge_input = json.loads(run.read("judge/judge_input.json"))
    assert [check["outcome"] for check in judge_input["checks"]] == ["passed"] * 2
    assert "+++ b/A.out" in judge_input["diff"]


def test_a_check_cannot_pass_on_an_ignored_file_that_a_worker_left(world):
    world.commit({".gitignore": "local.*\n"})
    world.script(A="touch local.cfg")
    assert (
        world.submit("--verify", "test -f local.cfg", "--max-rounds", 0, code=1)["status"]
        == "failed"
    )
    assert world.submit("--verify", "touch local.built", "--verify", "test -f local.built")[
        "passed"
    ]


def test_a_check_has_a_time_limit_and_lands_nothing(world):
    run = world.submit(
        "--verify", "touch junk; sleep 300", "--verify-timeout", "0.3", "--max-rounds", 0, code=1
    )
    assert "time limit" in run.task("check")["summary"]
    assert run.files() == ["A.out", "a.txt"]


def test_a_tasks_own_check_is_a_part_of_its_contract(world):
    world.script({"A.1": "echo wrong > value", "A.2": "echo right > value"})
    run = world.submit(plan=[task("A", verify="touch litter; cat value; grep -q right value")])
    assert (run.endings("A"), run.files()) == (["unmet", "ok"], ["a.txt", "value"])
    assert "wrong" in run.read("workers/A/prompt.md")


def test_without_checks_the_report_says_so(world):
    assert "reviewed but not tested" in world.cli("submit", "--task", "x")


def test_findings_become_a_fix_task_and_a_new_judge(world):
    world.script({"judge.1": verdict("partial", "The edge case is missing.")})
    run = world.submit()
    assert (run["passed"], run["round"], world.starts()[2:]) == (
        True,
        1,
        ["judge", "fix", "judge-2"],
    )
    assert "a.txt:1 The edge case is missing." in run.read("workers/fix/prompt.md")
    assert json.loads(run.read("judge_attempts/attempt-01/verdict.json"))["verdict"] == "partial"
    assert json.loads(run.read("judge/verdict.json"))["verdict"] == "passed"


DIFFERENT = {
    f"judge.{n}": verdict("failed", text)
    for n, text in enumerate(["Alpha", "Beta", "Gamma", "Delta"], 1)
}
WIDE = "for n in 1 2 3 4 5 6 7 8 9 10; do touch f$n; done"


@pytest.mark.parametrize(
    ("scripts", "rounds", "reason"),
    [
        (DIFFERENT, 3, "After 3 rounds of fixes"),
        (
            {
                "judge.1": verdict("failed", "No lock on line 3"),
                "judge.2": verdict("failed", "no lock on line 9"),
            },
            1,
            "findings are the same",
        ),
        ({"judge.1": verdict("blocked")}, 0, "cannot decide without you"),
        (
            {"A": reply({"outcome": "done", "followUps": ["x", "y", "z"]})},
            0,
            "A proposes 3 follow-ups",
        ),
        ({"judge.1": verdict("failed", "Bad"), "fix": WIDE}, 1, "fix touched 10 files"),
    ],
)
def test_the_loop_asks_a_person_and_goes_on_when_approved(world, scripts, rounds, reason):
    world.script(scripts)
    run = world.submit(code=3)
    assert (run["status"], run["round"], run["passed"]) == ("waiting", rounds, False)
    assert reason in run["reason"]
    assert world.json("runs", "--active")["runs"][0]["needsPerson"]
    assert run.do("approve", "--watch")["passed"]


def test_thresholds_are_settings(world):
    world.write({".kanban/config.toml": "escalate_files = 11\n"})
    world.script({"judge.1": verdict("failed", "Bad"), "fix": WIDE})
    assert world.submit()["passed"]


def test_a_check_that_fails_the_same_way_is_never_overruled(world):
    run = world.submit("--verify", "echo took $$ ms; false", code=3)
    assert "checks fail just as they did" in run["reason"]
    assert (run.do("reject")["status"], run["passed"]) == ("failed", False)
    assert "judge" not in world.starts()


def test_follow_ups_become_tasks_before_the_proof(world):
    world.script(A=reply({"outcome": "done", "followUps": ["Update the changelog."]}))
    run = world.submit()
    assert world.starts() == ["planner", "A", "follow-up", "judge"]
    assert "Update the changelog." in run.read("workers/follow-up/prompt.md")


def test_follow_ups_that_are_not_done_are_shown(world):
    world.script(A="touch x; " + reply({"outcome": "done", "followUps": ["x", "y", "z"]}))
    assert world.submit("--max-rounds", 0).flags() == [("follow_ups", "A")]
    assert world.submit(code=3).do("reject", "--watch").flags() == [("follow_ups", "A")]


def test_revise_adds_a_round_on_top_of_the_users_own_commits(world):
    run = world.submit()
    world.git("checkout", "-q", run["branch"])
    world.commit({"mine": "x"})
    world.git("checkout", "-q", "main")
    world.script(revise="signal revise; await go; touch blue")
    run.do("revise", "Make it blue.")
    assert (run["status"], run["verdict"], run["passed"]) == ("running", None, False)
    assert world.error("revise", run.id, "And red.")["code"] == "not_at_rest"
    world.signal("go")
    assert (run.finish()["passed"], run.files()) == (True, ["A.out", "a.txt", "blue", "mine"])
    assert "Make it blue." in run.read("workers/revise/prompt.md")
    assert "Make it blue." in run.read("judge/prompt.md")


def test_revise_answers_a_waiting_run(world):
    world.script({"judge.1": verdict("blocked", "Which database?")})
    run = world.submit(code=3).do("revise", "Use SQLite.", "--watch")
    assert run["passed"]
    assert "Which database?" in run.read("workers/revise/prompt.md")


@pytest.mark.parametrize(
    ("options", "worker", "check"),
    [
        (
            ["--setup", "mkdir -p node_modules; echo bug > node_modules/x"],
            "echo ok > node_modules/x",
            "grep ok node_modules/x",
        ),
        (
            ["--setup", "mkdir -p dist; cp a.txt dist"],
            "echo broken > a.txt",
            "grep line dist/a.txt",
        ),
        (["--copy", "fixtures"], "echo ok > fixtures/x", "grep ok fixtures/x"),
    ],
)
def test_a_check_sees_the_commit_and_nothing_that_an_agent_touched(world, options, worker, check):
    world.commit({".gitignore": "dist\nfixtures\n"})
    world.write({"fixtures/x": "real"})
    world.script(A=worker)
    assert (
        world.submit(*options, "--verify", check, "--max-rounds", 0, code=1)["status"] == "failed"
    )


def test_work_that_an_ignore_rule_caught_is_kept_and_flagged(world):
    world.commit({".gitignore": "lib/\nbuild/\n*.log\n"})
    world.script(
        A="mkdir -p src/lib build; echo js > src/lib/util.js; touch build/report build/x.o a.log seen"
    )
    run = world.submit(plan=[task("A", expectedArtifacts=["build/report"])])
    [flag] = run.answer["result"]["flags"]
    assert (flag["kind"], flag["detail"]) == ("ignored", "build/report, src/lib/util.js")
    assert run.read("workers/A/ignored/src/lib/util.js") == "js\n"


def test_deleting_another_tasks_artifact_is_flagged(world):
    world.script(B="rm A.out")
    run = world.submit(plan=[task("A", expectedArtifacts=["A.out"]), task("B", "A")])
    assert run.flags() == [("deleted_artifacts", "B")]


def test_a_pass_that_names_a_critical_fault_is_no_verdict(world):
    world.script(
        judge=reply({"verdict": "passed", "findings": [{"severity": "Critical", "issue": "x"}]})
    )
    assert world.submit(code=1)["status"] == "judge_failed"


def test_a_killed_check_is_run_again_and_starts_no_fix(world):
    run = world.submit("--verify", '[ "$KANBAN_ATTEMPT" = 2 ] || kill -9 $$')
    assert (run.endings("check"), run["round"]) == (["lost", "ok"], 0)


def test_a_stop_between_checks_keeps_what_the_first_built(world):
    world.commit({".gitignore": "built\n"})
    second = 'touch "$SIGNALS/second"; [ "$KANBAN_ATTEMPT" = 2 ] || sleep 300; test -f built'
    run = world.submit("-d", "--verify", "touch built", "--verify", second)
    world.await_signal("second")
    assert (run.do("stop").do("resume", "--watch")["passed"], run["round"]) == (True, 0)
