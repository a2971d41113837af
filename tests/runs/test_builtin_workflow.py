"""A job from submit to verdict, and the ways it must not pass."""

import json
import re
import stat

import pytest

from tests.support.world import reply, task, verdict


def test_a_job_is_planned_worked_and_judged(world):
    run = world.submit()
    assert (run["status"], run["verdict"], run["passed"]) == ("judged", "passed", True)
    assert (run["total"], run["completed"], run["failed"], run["running"]) == (1, 1, 0, 0)
    assert world.starts() == ["planner", "A", "judge"]
    assert run.file("A.out") == "A"
    assert run["usage"] == {
        "inputTokens": 300,
        "cachedInputTokens": 120,
        "outputTokens": 60,
        "cost": None,
    }
    assert run.task("A")["attempts"][0]["ending"]["threadId"] == "thread-A-1"


def test_the_run_directory_follows_the_contract(world):
    run = world.submit()
    assert re.fullmatch(r"run_\d{8}T\d{6}Z_do-the-job_[0-9a-f]{6}", run.id)
    assert stat.S_IMODE(world.runs_dir.stat().st_mode) == 0o700
    names = ["task.md", "plan.json", "run_state.lock", "journal.jsonl", "shared/inputs"]
    names += ["shared/outputs/A", "judge/judge_input.json", "judge/verdict.json"]
    for home in ("planner", "workers/A", "judge"):
        logs = ("prompt.md", "events.jsonl", "stderr.log", "last_message.md", "artifacts")
        names += [f"{home}/{name}" for name in logs]
        assert run.read(f"{home}/exit_code") == "0\n"
        timed = [json.loads(line) for line in run.read(f"{home}/events_timed.jsonl").splitlines()]
        assert [line["event"]["type"] for line in timed] == ["thread.started", "turn.completed"]
    assert [name for name in names if not (run.dir / name).exists()] == []
    assert run.state()["status"] == "judged"
    assert "Do A." not in run.read("run_state.json").replace('"name": "Do A."', "")


def test_agents_get_the_users_environment_without_the_token(world):
    world.env |= {"KANBAN_TOKEN": "secret", "MY_SETTING": "mine"}
    world.script(A='env > "$KANBAN_OUTPUT_DIR/env"')
    run = world.submit()
    env = dict(line.split("=", 1) for line in run.read("shared/outputs/A/env").splitlines())
    assert "KANBAN_TOKEN" not in env
    expected = {"RUN_ID": run.id, "TASK_ID": "A", "ROLE": "worker", "ATTEMPT": "1"}
    assert {name: env[f"KANBAN_{name}"] for name in expected} == expected
    assert env["MY_SETTING"] == "mine"
    assert "mine" not in run.read("workers/A/spec.json").replace("determine", "")


def test_a_task_starts_when_its_own_dependencies_finish(world):
    world.script(slow="await C-ran", C="signal C-ran")
    run = world.submit(plan=[task("slow"), task("B"), task("C", "B")])
    assert run["passed"]
    assert "Did B." in run.read("workers/C/prompt.md")
    assert "Do the job." in run.read("workers/C/prompt.md")


def test_the_longest_chain_goes_first(world):
    world.submit("--max-parallel", 1, plan=[task("A"), task("B"), task("C", "B"), task("D", "C")])
    assert world.starts() == ["B", "C", "A", "D", "judge"]


@pytest.mark.parametrize(("batch_limit", "run_limit"), [(2, 9), (9, 2)])
def test_barriers_and_limits_hold(world, batch_limit, run_limit):
    world.script(worker='echo + >> "$SIGNALS/load"; sleep 0.1; echo - >> "$SIGNALS/load"')
    first = {"id": "one", "maxParallel": batch_limit, "tasks": [task(name) for name in "ABCDE"]}
    run = world.submit(
        "--max-parallel", run_limit, plan={"batches": [first, {"tasks": [task("Z")]}]}
    )
    marks = (world.signals / "load").read_text().split()
    assert max(marks[:n].count("+") - marks[:n].count("-") for n in range(len(marks))) == 2
    assert marks[-3:] == ["-", "+", "-"]
    assert [(b["id"], b["status"]) for b in run["batches"]] == [
        ("one", "completed"),
        ("batch-2", "completed"),
    ]


def test_a_worker_that_fails_at_once_is_retried_and_told_why(world):
    world.script({"A.1": "echo 'disk on fire' >&2; exit 7"})
    run = world.submit()
    assert run["passed"]
    assert run.task("A")["retryCount"] == 1
    assert run.task("A")["retryHistory"][0]["automatic"]
    assert run.read("worker_attempts/A/attempt-01/exit_code") == "7\n"
    assert "disk on fire" in run.read("workers/A/prompt.md")


def test_a_failed_task_blocks_only_what_depends_on_it(world):
    world.script(A="exit 1")
    run = world.submit(plan=[task("A"), task("B", "A"), task("C"), task("D", "C")], code=1)
    assert run["status"] == "batch_blocked"
    assert [each["status"] for each in run["tasks"]] == [
        "failed",
        "pending",
        "completed",
        "completed",
    ]
    assert run.task("B")["reason"] == "waits for A"
    assert "crashed the same way twice" in run["reason"]

    world.script(A="true")
    assert run.do("retry", "--reason", "Use the other door.", "--watch")["passed"]
    assert "Use the other door." in run.read("workers/A/prompt.md")
    assert world.starts().count("C") == 1


@pytest.mark.parametrize(
    ("script", "kind"),
    [
        ("exit 0", "failed"),
        ("complete; exit 3", "failed"),
        ("refuse 'The model does not exist.'", "failed"),
        (reply('{"outcome": "done", "summ'), "invalid"),
        (reply({"outcome": "failed"}), "invalid"),
        ("true", "unmet"),
        ("ln -s /etc/hostname wanted.md", "unmet"),
        ("ln -s wanted.md wanted.md", "unmet"),
    ],
)
def test_a_worker_that_does_not_meet_its_contract_fails(world, script, kind):
    world.script(A=script)
    run = world.submit(
        "--max-retries", 0, plan=[task("A", expectedArtifacts=["wanted.md"])], code=1
    )
    assert (run["status"], run.endings("A")) == ("batch_blocked", [kind])
    assert "judge" not in world.starts()


def test_artifacts_are_copied(world):
    world.script(A="mkdir -p docs/api; echo hi > docs/api/x.md; echo yo > y.md")
    run = world.submit(plan=[task("A", expectedArtifacts=["docs/api", "./y.md"])])
    assert run.read("workers/A/artifacts/docs/api/x.md") == "hi\n"
    assert run.read("workers/A/artifacts/y.md") == "yo\n"


def test_a_blocked_report_goes_to_the_user_and_its_edits_are_kept(world):
    world.script(
        {"A.1": "echo half > half; " + reply({"outcome": "blocked", "summary": "Which port?"})}
    )
    run = world.submit(code=1)
    assert (run.endings("A"), run["needsPerson"]) == (["blocked"], True)
    assert "Which port?" in run["reason"]
    run.do("retry", "A", "--reason", "8080", "--watch")
    assert run.file("half") == "half"


@pytest.mark.parametrize(
    "answer", ["", "Looks good to me!", '{"verdict": "great"}', '{"verdict": "pas']
)
def test_an_unreadable_verdict_gets_one_repair_and_never_passes(world, answer):
    world.script(judge=reply(answer))
    run = world.submit("--apply", "--max-retries", 5, code=1)
    assert (run["status"], run["verdict"], run["passed"]) == ("judge_failed", None, False)
    assert run.endings("judge") == ["invalid", "invalid"]
    assert "could not be used" in run.read("judge/prompt.md")
    assert (run.dir / "judge_attempts/attempt-01/last_message.md").exists()
    assert not (world.repo / "A.out").exists()

    world.script(judge=verdict("passed"))
    assert run.do("retry", "--watch")["passed"]


def test_a_failed_verdict_is_exit_1_but_reading_it_is_0(world):
    world.script(judge=verdict("failed", "It is wrong."))
    run = world.submit("--max-rounds", 0, "--apply", code=1)
    assert (run.answer["ok"], run.answer["error"]["code"]) == (False, "run_not_passed")
    assert not (world.repo / "A.out").exists()
    assert (run.do("status")["status"], run["verdict"]) == ("judged", "failed")
    assert "It is wrong." in world.cli("result", code=1)


def test_empty_work_and_deleted_tests_are_flagged_to_judge_and_user(world):
    world.commit({"tests/test_hard.py": "assert False\n"})
    world.script(A=reply("All done!"), B="rm tests/test_hard.py")
    run = world.submit(plan=[task("A"), task("B"), task("C", sandbox="read-only")])
    assert run.flags() == [("no_changes", "A"), ("deleted_tests", "B")]
    for text in (
        run.read("judge/prompt.md"),
        run.read("judge/judge_input.json"),
        world.cli("result"),
    ):
        assert "A changed nothing" in text
        assert "B deleted test files: tests/test_hard.py" in text


def test_mark_completed_lands_the_edits_and_reaches_the_judge(world):
    world.script(A="echo nearly > work; exit 1")
    run = world.submit(plan=[task("A"), task("B", "A")], code=1)
    assert world.error("mark-completed", run.id, "B")["code"] == "not_failed"
    run.do("mark-completed", "a", "--result", "I checked it myself.", "--watch")
    assert (run["passed"], run.task("A")["originalStatus"], run.file("work")) == (
        True,
        "failed",
        "nearly",
    )
    assert json.loads(run.read("workers/A/manual_completion.json"))["originalStatus"] == "failed"
    assert run.read("workers/A/manual_result.md") == "I checked it myself.\n"
    assert "I checked it myself." in run.read("judge/judge_input.json")
    assert "I checked it myself." in run.read("workers/B/prompt.md")


def test_long_texts_arrive_whole(world):
    text = "任务 " * 60_000 + "THE END"
    world.script(
        planner='cat > "$SIGNALS/seen"; ' + reply({"tasks": [task(f"T{n}") for n in range(50)]})
    )
    world.script(
        worker='{ head -c 30000 /dev/zero | tr "\\0" x; echo "end of $KANBAN_TASK_ID"; } > "$answer"'
    )
    answer = world.json("submit", "--task-file", "-", input=text)
    assert text in (world.signals / "seen").read_text()
    judge_input = json.loads(
        (world.runs_dir / answer["run"]["runId"] / "judge/judge_input.json").read_text()
    )
    assert [t["report"] for t in judge_input["tasks"]] == [
        "x" * 30000 + f"end of T{n}" for n in range(50)
    ]


def test_a_users_plan_may_do_without_a_judge_but_does_not_pass(world):
    run = world.submit(plan={"tasks": [task("A")], "finalJudgeRequired": False})
    assert (run["status"], run["passed"], world.starts()) == ("completed", False, ["A"])


def test_the_demo_passes_after_a_retry_a_fix_and_a_refused_skip(world):
    world.env |= {"KANBAN_DEMO_PACE": "0.05", "TMPDIR": str(world.root)}
    answer = world.json("demo")
    run = answer["run"]
    assert (run["passed"], run["round"], run["tokens"]) == (True, 2, 0)
    assert [each["retryCount"] for each in run["tasks"]] == [0, 1, 0, 0, 0]
    (caught,) = answer["result"]["proof"]["refusedEarlier"]
    assert caught["kind"] == "skipped" and answer["result"]["proof"]["kept"] == 2
    assert "no model" in run["label"]


@pytest.mark.slow
def test_a_task_that_deletes_anothers_artifact_is_flagged(world):
    world.script(B="rm A.out")
    run = world.submit(plan=[task("A", expectedArtifacts=["A.out"]), task("B", "A")])
    assert ("deleted_artifacts", "B") in run.flags() and "A.out" in run.read("judge/prompt.md")
