"""Limits that hold across runs and processes, pausing, and budgets."""

import json
import shutil
from datetime import UTC, datetime, timedelta

import pytest

from kanban.store.layout import RunDir
from kanban.system import posix
from tests.support.world import task, wait_for

GAUGE = 'echo + >> "$SIGNALS/load"; sleep 0.15; echo - >> "$SIGNALS/load"'
HOLD = "signal A; await go"


def peak(world):
    marks = (world.signals / "load").read_text().split()
    return max(marks[:n].count("+") - marks[:n].count("-") for n in range(len(marks)))


@pytest.mark.parametrize(
    "config",
    [
        "global_limit = 2",
        "[roles.worker]\nslots = 2",
        "[lanes.a]\nagent = 'codex'\nconcurrency = 2",
    ],
)
def test_a_limit_holds_across_runs_and_through_kills(world, config):
    world.configure(config)
    world.script(worker=GAUGE)
    world.cli("pause", "--all")
    runs = [world.submit("-d", plan=[task(name) for name in "ABCD"]) for _ in range(4)]
    world.cli("resume", "--all")
    for started in (3, 8):
        wait_for(lambda started=started: len(world.starts()) >= started)
        world.kill(lambda process: "kanban.engine.supervisor" in process.cmdline())
        runs[-1].do("auto", "-d")  # one run that waits gets those before it going
    wait_for(lambda: all(run.state()["status"] == "judged" for run in runs))
    assert (peak(world), len(world.starts())) == (2, 20)


def test_the_queue_is_by_priority_and_then_by_time(world):
    world.configure("global_limit = 1")
    world.script(A=HOLD)
    runs = [world.submit("-d", plan={"tasks": [task("A")], "finalJudgeRequired": False})]
    world.await_signal("A")
    for name, priority in (("early", 0), ("late", 0), ("urgent", 5)):
        runs.append(
            world.submit(
                "-d",
                "--priority",
                priority,
                plan={"tasks": [task(name)], "finalJudgeRequired": False},
            )
        )
        wait_for(lambda: runs[-1].state()["blockage"])
    queue = world.json("queue")["queue"]
    assert [(each["taskId"], each["waitsFor"]) for each in queue] == [
        (name, "a free slot of the global limit") for name in ("urgent", "early", "late")
    ]
    assert "global limit" in world.cli("status")
    world.signal("go")
    assert {run.finish()["status"] for run in runs} == {"completed"}
    assert world.starts() == ["A", "urgent", "early", "late"]


@pytest.mark.parametrize("flags", [["--in-place"], ["--key", "database"]])
def test_runs_that_share_a_key_take_turns_as_wholes(world, flags):
    world.script(A=HOLD, B="await A")
    first = world.submit("-d", *flags, plan=[task("A"), task("B"), task("C", "A")])
    world.await_signal("A")
    second = world.submit("-d", *flags, "--priority", 9, plan=[task("Z")])
    wait_for(lambda: second.state()["blockage"])
    assert "another run" in second.do("status")["reason"]
    world.signal("go")
    assert first.finish()["passed"] and second.finish()["passed"]
    assert world.starts()[2:] == ["C", "judge", "Z", "judge"]


@pytest.mark.parametrize("fate", ["stalled", "deleted"])
def test_a_slot_held_by_a_run_that_died_is_freed(world, fate):
    world.configure("global_limit = 1")
    world.script({"A.1": HOLD})
    dead = world.submit("-d", plan=[task("A")])
    world.await_signal("A")
    world.kill()
    if fate == "deleted":
        shutil.rmtree(dead.dir)
    assert world.submit(plan=[task("B")])["passed"]


@pytest.mark.parametrize("target", ["run", "everything"])
def test_a_pause_halts_dispatch_and_leaves_attempts_alone(world, target):
    world.script(A=HOLD)
    run = world.submit("-d", plan=[task("A"), task("B", "A")])
    world.await_signal("A")
    world.cli("pause", run.id if target == "run" else "--all")
    world.signal("go")
    assert (run.finish()["status"], run.endings("A"), world.starts()) == ("waiting", ["ok"], ["A"])
    world.cli(*run["next"][0]["command"].split()[1:])
    assert run.finish()["passed"]


@pytest.mark.parametrize(
    ("flag", "low", "high"), [("--max-tokens", "200", "1.5k"), ("--max-cost", "0.3", "$5")]
)
def test_a_spent_budget_waits_for_a_person_to_raise_it(world, flag, low, high):
    world.configure(
        "[lanes.a]\nagent = 'codex'\nprices = { input = 2000, cached_input = 500, output = 3000 }"
    )
    run = world.submit(flag, low, plan=[task("A"), task("B", "A"), task("C", "B")], code=3)
    assert (world.starts(), run["tokens"], run["cost"]) == (["A", "B"], 240, pytest.approx(0.4))
    assert flag in run["next"][0]["command"]
    assert world.error("resume", run.id)["code"] == "budget_spent"
    as_agent = world.env | {"KANBAN_RUN_ID": run.id}
    assert world.error("resume", run.id, flag, high, env=as_agent)["code"] == "needs_person"
    assert run.do("resume", flag, high, "--watch")["passed"]
    assert "$0.80" in world.cli("result")


def test_a_deadline_waits_for_a_person_and_money_is_not_invented(world):
    world.script(A="sleep 3")
    run = world.submit("--deadline", "3s", plan=[task("A"), task("B", "A")], code=3)
    assert (run["cost"], "B" in world.starts(), "$" in world.cli("result", code=3)) == (
        None,
        False,
        False,
    )
    assert run.do("resume", "--deadline", "1h", "--watch")["passed"]
    assert (
        "already passed"
        in world.error("submit", "--task", "x", "--deadline", "2001-01-01", code=2)["message"]
    )


@pytest.mark.parametrize(
    ("config", "args", "minutes", "bottleneck"),
    [
        ("", ["--max-parallel", 9], 23, "A → Z"),
        (
            "",
            ["--max-parallel", 9, "--duration", "F=1h", "--duration", "judge=0"],
            60,
            "dependencies F",
        ),
        ("", [], 33, "--max-parallel"),
        ("[roles.worker]\nslots = 1", [], 73, "role worker"),
        ("global_limit = 2", ["--runs", 2], 73, "global_limit"),
    ],
)
def test_simulate_gives_the_finish_time_and_the_bottleneck(
    world, config, args, minutes, bottleneck
):
    world.configure(config)
    plan = world.plan_file([*(task(name) for name in "ABCDEF"), task("Z", "A")])
    seen = world.json("simulate", "--plan", plan, *args)["simulation"]
    assert (seen["finishSeconds"] / 60, seen["passed"]) == (minutes, seen["runs"])
    assert bottleneck in seen["bottleneck"]
    assert not world.runs_dir.exists()


def test_simulated_failures_are_seeded_and_spend_retries(world):
    args = [
        "simulate",
        "--plan",
        world.plan_file([task("A")]),
        "--runs",
        200,
        "--failure-rate",
        "0.5",
    ]
    seen = world.json(*args)["simulation"]
    assert 130 < seen["passed"] < 170, "three in four get through in two tries"
    assert json.dumps(seen) == json.dumps(world.json(*args)["simulation"])
    assert "Simulated" in world.cli(*args)


def test_the_cost_of_only_some_lanes_is_not_shown_as_the_whole(world):
    world.configure("[lanes.a]\nagent = 'codex'\nprices = { input = 1000, output = 0 }")
    assert not world.submit(plan=[task("A")])["costIsPartial"]
    assert world.submit("--judge-lane", "codex", plan=[task("A")])["costIsPartial"]
    assert "≥ $0.10" in world.cli("status")


def test_a_run_that_waits_for_a_person_can_be_archived_and_brought_back(world):
    run = world.submit("--max-tokens", 100, plan=[task("A"), task("B", "A")], code=3)
    assert (run.do("archive")["status"], run["stalled"]) == ("waiting", False)
    assert run.do("archive", "--undo").do("resume", "--max-tokens", "1m", "--watch")["passed"]


def test_a_damaged_run_keeps_its_key_for_as_long_as_its_agent_lives(world):
    world.script(A=HOLD)
    first = world.submit("-d", "--in-place", plan=[task("A")])
    world.await_signal("A")
    (first.dir / "journal.jsonl").unlink()
    posix.wake(RunDir(first.dir).wake_pipe)
    wait_for(lambda: "cannot be loaded" in first.read("supervisor.log"))
    second = world.submit("-d", "--in-place", plan=[task("B")])
    wait_for(lambda: second.state()["blockage"])
    second.do("resume")
    wait_for(lambda: second.state()["blockage"])
    assert world.starts() == ["A"]
    world.signal("go")
    assert second.finish()["passed"]


def test_a_run_with_a_smaller_pool_is_not_overtaken(world):
    world.script(A=HOLD)
    world.submit("-d", plan=[task("A")])
    world.await_signal("A")
    runs = []
    for name, slots in (("B", 1), ("C", 2)):
        world.configure(f"[roles.worker]\nslots = {slots}")
        runs.append(world.submit("-d", plan=[task(name)]))
        wait_for(lambda: runs[-1].state()["blockage"])
    world.signal("go")
    assert all(run.finish()["passed"] for run in runs)
    first, second = (run.task(name)["attempts"][0] for run, name in zip(runs, "BC", strict=True))
    assert first["startedAt"] < second["startedAt"]


def test_an_attempt_that_cannot_be_prepared_fails_and_frees_its_slot(world):
    run = world.submit("--no-auto", plan=[task("A")])
    world.write({"shared/outputs/A": ""}, run.dir)
    assert run.do("auto", code=1).endings("A") == ["failed", "failed"]
    assert world.json("queue")["running"] == 0


def test_a_budget_is_refused_where_no_tokens_are_reported(world):
    world.configure("[lanes.a]\nagent = 'command'\nbin = 'cat'")
    assert world.error("submit", "--task", "x", "--max-tokens", 9, code=2)["code"] == "no_usage"


def test_a_run_that_ends_revives_one_that_was_killed_in_the_queue(world):
    world.cli("lanes", "park", "codex")
    killed = world.submit(plan=[task("A")], code=3)
    world.kill()
    ledger = world.runs_dir / ".admission/state.json"
    ledger.write_text(json.dumps(json.loads(ledger.read_text()) | {"parked": {}}))
    assert world.submit(plan=[task("B")])["passed"]
    wait_for(lambda: killed.do("status")["passed"])


@pytest.mark.parametrize("which", ["--all", "first"])
def test_a_pause_does_not_give_up_a_key(world, which):
    world.script(A=HOLD)
    first = world.submit("-d", "--key", "k", plan=[task("A"), task("B", "A")])
    world.await_signal("A")
    second = world.submit("-d", "--key", "k", "--priority", 9, plan=[task("Z")])
    world.cli("pause", first.id if which == "first" else which)
    world.signal("go")
    first.do("wait", code=3)
    world.cli("resume", first.id if which == "first" else which)
    assert first.finish()["passed"] and second.finish()["passed"]
    assert world.starts() == ["A", "B", "judge", "Z", "judge"]


def test_a_deadline_can_be_the_next_such_time_of_day(world):
    world.env["TZ"] = "UTC"
    just_past = datetime.now(UTC) - timedelta(minutes=2)
    run = world.submit("--deadline", f"{just_past:%H:%M}")
    tomorrow = just_past.replace(second=0, microsecond=0) + timedelta(days=1)
    assert datetime.fromisoformat(run.state()["settings"]["deadline"]) == tomorrow
