"""Limits and logins pause a run. They never fail a task."""

import json

from tests.support.world import task, wait_for


def test_a_limit_that_hits_ten_tasks_is_one_pause_that_survives_a_restart(world):
    limit = "rate limit exceeded: Rate limit reached. Please try again in 3s."
    world.script(worker=f'[ "$KANBAN_ATTEMPT" != 1 ] || {{ await go; refuse "{limit}"; }}')
    run = world.submit(
        "-d", "--max-parallel", 10, "--max-retries", 0, plan=[task(f"T{n}") for n in range(10)]
    )
    wait_for(lambda: len(world.starts()) == 10)
    world.signal("go")
    wait_for(
        lambda: (
            all(each["status"] == "pending" for each in run.state()["tasks"].values())
            or len(world.starts()) > 10
        )
    )
    world.kill()
    assert run.do("auto")["passed"]
    assert {each["retryCount"] for each in run["tasks"]} == {0}
    assert {run.endings(each["id"])[0] for each in run["tasks"]} == {"provider"}

    events = [
        event
        for line in run.read("journal.jsonl").splitlines()
        for event in json.loads(line)["events"]
    ]
    pause, lift = (n for n, event in enumerate(events) if event["type"] == "ParkingChanged")
    assert (
        len({event["taskId"] for event in events[pause:lift] if event["type"] == "AttemptStarted"})
        == 1
    )


def test_a_login_error_waits_for_a_person_and_names_the_fix(world):
    world.script(worker="refuse 'unexpected status 401 Unauthorized: no key'")
    run = world.submit(plan=[task(name) for name in "ABCD"], code=3)
    assert (run["status"], run["failed"], len(world.starts())) == ("waiting", 0, 3)
    assert "codex login" in run["reason"]
    world.script(worker="true")
    assert run.do("resume", "--watch")["passed"]


def test_talk_of_429_parks_nothing(world):
    said = {
        "type": "item.completed",
        "item": {"type": "agent_message", "text": "unexpected status 429"},
    }
    world.script(A=f"event '{json.dumps(said)}'; echo 'rate limit exceeded: 429' >&2; exit 1")
    assert world.submit(code=1).endings("A") == ["failed", "failed"]
