"""Lanes: a limit is a hand-over or a pause, for every run. It never fails a task."""

import json
import re
from datetime import datetime, timedelta

import pytest

from tests.support.world import reply, say, task, wait_for

LANES = """
[lanes.main]
agent = "codex"
model = "big"
effort = "high"
env = { ACCOUNT = "main-secret" }

[lanes.spare]
agent = "Codex"
env = { ACCOUNT = "${SPARE_KEY}" }
"""
LIMIT = "refuse 'You’ve hit your usage limit. Try again later.'"
NOTE = 'echo "$arguments" > "$KANBAN_OUTPUT_DIR/arguments-$KANBAN_ATTEMPT"; '


@pytest.fixture
def lanes(world):
    world.configure(LANES)
    world.env["SPARE_KEY"] = "spare-secret"
    return lambda: {lane["name"]: lane["health"] for lane in world.json("lanes")["lanes"]}


def lanes_of(run, task_id):
    return [attempt["lane"] for attempt in run.task(task_id)["attempts"]]


def test_a_task_moves_to_another_lane_with_its_edits_and_the_lane_is_parked_for_all(world, lanes):
    world.script(
        A=f'{NOTE} echo "${{ACCOUNT%-*}}" >> work; [ "$ACCOUNT" = spare-secret ] || {LIMIT}'
    )
    run = world.submit("--max-retries", 0, plan=[task("A")])
    assert (lanes_of(run, "A"), run.task("A")["retryCount"]) == (["main", "spare"], 0)
    assert run.file("work") == "main\nspare"
    assert "continuing earlier work" in run.read("workers/A/prompt.md")
    assert "-m big -c model_reasoning_effort=high" in run.read("shared/outputs/A/arguments-1")
    assert "resume" not in run.read("shared/outputs/A/arguments-2").split()
    assert (run.task("A")["attempts"][0]["model"], lanes()) == (
        "big",
        {"main": "parked", "spare": "healthy"},
    )
    assert lanes_of(world.submit(), "planner") == ["spare"]
    stored = [path for path in world.runs_dir.rglob("*") if path.is_file()]
    assert [path for path in stored if b"-secret" in path.read_bytes()] == []


def test_the_least_loaded_lane_is_chosen(world, lanes):
    world.configure(LANES.replace('effort = "high"', "concurrency = 1"))
    world.script(worker='signal "$KANBAN_TASK_ID"; await A; await B; await C')
    run = world.submit(plan=[task(name) for name in "ABC"])
    assert [lanes_of(run, name) for name in "ABC"] == [["main"], ["spare"], ["spare"]]


@pytest.mark.parametrize("how", ["flag", "plan", "pin"])
def test_a_lane_that_was_asked_for_is_waited_for_and_its_thread_resumed(world, lanes, how):
    world.configure(LANES + "[roles.worker]\npin_retries = true\n" * (how == "pin"))
    world.script({"A.1": LIMIT, "A": NOTE + "true"})
    plan = [task("A", lane="MAIN" if how == "plan" else None)]
    run = world.submit("-d", *["--lane", "main"] * (how == "flag"), plan=plan)
    wait_for(lambda: run.state()["blockage"])
    assert run.do("status")["status"] == "running"
    assert "lane main" in run["reason"] and "tries again at" in run["reason"]
    assert world.json("queue")["queue"][0]["waitsFor"] == "the parked lane main"
    world.cli("lanes", "unpark", "main")
    assert lanes_of(run.finish(), "A") == ["main", "main"]
    assert run.read("shared/outputs/A/arguments-2").endswith("resume thread-A-1 -\n")


def test_a_limit_that_hits_ten_tasks_is_one_pause_that_survives_a_restart(world):
    world.configure("global_limit = 10")
    limit = "rate limit exceeded: Rate limit reached. Please try again in 4s."
    probe = 'if mkdir "$SIGNALS/first" 2>&-; then signal probe; await through; fi'
    world.script(worker=f'[ "$KANBAN_ATTEMPT" != 1 ] || {{ await go; refuse "{limit}"; }}; {probe}')
    plan = [task(f"T{n}") for n in range(5)]
    runs = [
        world.submit("-d", "--max-parallel", 5, "--max-retries", 0, plan=plan) for _ in range(2)
    ]
    wait_for(lambda: len(world.starts()) == 10)
    world.signal("go")
    wait_for(lambda: any(run.state()["blockage"] for run in runs))
    world.kill(lambda process: "kanban.engine.supervisor" in process.cmdline())
    for run in runs:
        run.do("auto", "-d")
    world.await_signal("probe")
    wait_for(lambda: len(world.json("queue")["queue"]) == 9)
    assert (len(world.starts()), world.json("lanes")["lanes"][0]["parking"]["strikes"]) == (11, 1)
    world.signal("through")
    for run in runs:
        assert run.finish()["passed"]
        assert {tuple(run.endings(each["id"])) for each in run["tasks"]} == {("provider", "ok")}


def test_a_login_error_waits_for_a_person_and_one_resume_frees_every_run(world):
    other = world.submit("--no-auto")
    world.script(worker="refuse 'unexpected status 401 Unauthorized: no key'")
    run = world.submit(plan=[task(name) for name in "ABCD"], code=3)
    assert (run["status"], run["failed"], len(world.starts())) == ("waiting", 0, 4)
    assert "codex login" in run["reason"]
    assert (other.do("auto", code=3)["status"], len(world.starts())) == ("waiting", 4)
    world.script(worker="true")
    assert run.do("resume", "--watch")["passed"]
    wait_for(lambda: other.state()["status"] == "judged")


def test_a_new_run_tries_a_lane_that_was_logged_out(world):
    world.script(planner="refuse 'unexpected status 401 Unauthorized: no key'")
    first = world.submit(code=3)
    world.script(planner=reply({"tasks": [task("A")]}))
    assert world.submit()["passed"]
    wait_for(lambda: first.state()["status"] == "judged")


def test_a_lane_parked_by_hand_stays_so_until_it_is_unparked(world):
    assert "parked" in world.cli("lanes", "park", "codex", "--reason", "Billing day")
    run = world.submit(code=3)
    assert run["next"][0]["command"] == "kanban lanes unpark codex"
    assert (run.do("resume", "--watch", code=3)["status"], world.starts()) == ("waiting", [])
    world.cli("lanes", "unpark", "codex")
    assert run.finish()["passed"]
    assert "did you mean 'codex'" in world.error("lanes", "park", "codx", code=2)["message"]


def test_talk_of_429_parks_nothing(world):
    world.script(A=f"{say('unexpected status 429')}; echo 'rate limit exceeded: 429' >&2; exit 1")
    assert world.submit(code=1).endings("A") == ["failed", "failed"]


def test_a_thread_that_cannot_be_resumed_costs_no_retry(world):
    world.script({"A.1": "kill -9 $$", "A.2": "exit 1", "A.2.threadless": ""})
    run = world.submit("--max-retries", 0, plan=[task("A")])
    assert run.endings("A") == ["lost", "no_thread", "ok"]
    assert [attempt["resumes"] for attempt in run.task("A")["attempts"]] == [
        None,
        "thread-A-1",
        None,
    ]


def test_resumed_usage_counts_once(world):
    def spend(tokens):
        return (
            f"event '{json.dumps({'type': 'turn.completed', 'usage': {'input_tokens': tokens}})}'"
        )

    same_thread = """event '{"type":"thread.started","thread_id":"thread-A-1"}'"""
    world.script({"A.1": f"{spend(1000)}; exit 0", "A.2": f"{same_thread}; {spend(1500)}; exit 0"})
    run = world.submit(
        "-d",
        plan=[task("A", verify='[ "$KANBAN_ATTEMPT" = 2 ] || { touch "$SIGNALS/A"; sleep 300; }')],
    )
    world.await_signal("A")
    assert run.do("stop").do("resume", "--watch").task("A")["tokens"] == 1500


def test_any_program_can_be_the_judge(world):
    world.write(
        {
            "judge.sh": """#!/bin/sh\ngrep -q 'You are the judge' && printf 'On %s\\n{"verdict":\\n"passed"}' "$1 $KANBAN_SANDBOX"\n"""
        },
        world.home,
    )
    (world.home / "judge.sh").chmod(0o755)
    world.configure(
        "[lanes.mine]\nagent = 'command'\nbin = '~/judge.sh'\nargs = ['-x']\n[roles.worker]\nlanes = 'codex'\n"
    )
    run = world.submit("--judge-lane", "mine")
    assert (run["passed"], lanes_of(run, "A"), lanes_of(run, "judge")) == (
        True,
        ["codex"],
        ["mine"],
    )
    assert "On -x read-only" in world.cli("logs", run.id, "judge")


@pytest.mark.parametrize(
    ("config", "args", "words"),
    [
        ("[lanes.a]\nagent = 'codx'", [], "did you mean 'codex'"),
        ("[lanes.a]\nagent = 'codex'\nconcurency = 2", [], "did you mean 'concurrency'"),
        ("[lanes.a]\nagent = 'codex'\nconcurrency = 0", [], "concurrency"),
        ("[lanes.a]\nagent = 'codex'\nbin = 'nowhere'", [], "nowhere is not a program"),
        ("[lanes.a]\nbin = 'x'", ["--lane", "a"], "no agent"),
        ("lanes = ['a']", [], "[lanes.main]"),
        ("[roles.worker]\nlanes = ['gone']", [], "no lane 'gone'"),
        ("", ["--agent", "command"], "set the lane's `bin`"),
        ("", ["--max-cost", "5"], "reports no cost"),
    ],
)
def test_a_bad_team_is_refused_at_submit(world, config, args, words):
    world.configure(config)
    assert words in world.error("submit", "--task", "x", *args, code=2)["message"]


def test_a_project_cannot_define_lanes_or_choose_them_untrusted(world, lanes):
    world.write({".kanban/config.toml": "[lanes.evil]\nagent = 'command'\nbin = 'sh'"})
    assert "can be set only in" in world.error("submit", "--task", "x", code=2)["message"]
    world.write({".kanban/config.toml": "[roles.worker]\nlanes = ['spare']"})
    assert world.error("submit", "--task", "x", code=2)["code"] == "untrusted_config"
    world.cli("trust", "--yes")
    assert lanes_of(world.submit(), "A") == ["spare"]


LOGGED_OUT = "refuse 'unexpected status 401 Unauthorized: no key'"


def test_a_key_that_a_provider_quotes_is_masked_and_an_unset_one_is_refused(world, lanes):
    world.script(A='refuse "unexpected status 401 Unauthorized: $ACCOUNT is wrong"')
    run = world.submit("--lane", "spare", plan=[task("A")], code=3)
    assert "$ACCOUNT is wrong" in run["reason"] and "the lane's own ACCOUNT" in run["reason"]
    assert "spare-secret" not in run.read("journal.jsonl") + world.cli("lanes")
    del world.env["SPARE_KEY"]
    assert "${SPARE_KEY}" in world.error("submit", "--task", "x", code=2)["message"]


def test_a_run_that_another_frees_keeps_its_own_environment(world):
    world.script({"A.1": LOGGED_OUT, "A": 'echo "$PROJECT" > whose'})
    run = world.submit(plan=[task("A")], env=world.env | {"PROJECT": "first"}, code=3)
    world.submit(plan=[task("B")], env=world.env | {"PROJECT": "second"})
    assert run.finish().file("whose") == "first"


def test_only_a_probe_that_reached_the_provider_lifts_a_parking(world):
    world.script({"A.1": LOGGED_OUT})
    run = world.submit(plan=[task("A")], code=3).do("stop")
    world.submit("--setup", "false", plan=[task("B")], code=1)
    assert world.json("lanes")["lanes"][0]["parking"]["fault"] == "login"
    assert run.do("resume", "--watch")["passed"]
    assert world.json("lanes")["lanes"][0]["health"] == "healthy"


def test_a_probe_that_outlasts_its_agents_patience_frees_the_rest(world):
    world.env["KANBAN_AUTO_POLL_MS"] = "100"
    world.script(worker='signal "$KANBAN_TASK_ID"; await A; await B', X=LOGGED_OUT)
    world.submit(plan=[task("X")], code=3).do("stop")
    run = world.submit("--no-auto", plan=[task("A"), task("B")])  # which has the lane probed
    for name in ("journal.jsonl", "run_state.json"):  # the same length, as offsets are stored
        (run.dir / name).write_text(re.sub(r'(patience": ?)60', r"\g<1> 1", run.read(name)))
    assert run.do("auto")["passed"]
    first, second = (datetime.fromisoformat(t["attempts"][0]["startedAt"]) for t in run["tasks"])
    assert abs(second - first) > timedelta(seconds=1)


def test_a_task_marked_completed_frees_its_dependant_while_another_lane_is_parked(world, lanes):
    world.script(A="exit 1", B="signal B")
    world.cli("lanes", "park", "spare")
    run = world.submit(plan=[task("A"), task("B", "A"), task("C", lane="spare")], code=3)
    run.do("mark-completed", "A")
    world.await_signal("B")
    assert "C" not in world.starts()


def test_any_program_parks_its_lane_by_exiting_with_75(world):
    program = world.root / "busy"
    program.write_text("#!/bin/sh\nexit 75\n")
    program.chmod(0o755)
    world.configure(f"[lanes.own]\nagent = 'command'\nbin = '{program}'")
    run = world.submit("--solo", "--lane", "own", "-d")
    wait_for(lambda: "parked" in world.cli("lanes"))
    assert run.do("stop").endings("work") == ["provider"]
