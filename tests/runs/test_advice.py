"""A dead end names its usual fix, from how the attempts ended and never from an agent's words."""

from tests.support.world import reply, task


def test_each_pattern_of_failure_is_told_apart(world):
    scripts = {
        "question": reply({"outcome": "blocked", "summary": "The set-up `make` gave no output."}),
        "killed": "kill -9 $$",
        "slow": "while :; do event tick; sleep 0.1; done",
        "idle": "sleep 300",
        "invalid": reply({"outcome": "perhaps"}),
        "unmet": "true",
        "crash": 'echo "crashed in process $$" >&2; exit 7',
    }
    world.script(scripts)
    plan = [task(name, expectedArtifacts=["report"] * (name == "unmet")) for name in scripts]
    limits = "--timeout", "4s", "--idle-timeout", "1s", "--max-retries", 1, "--max-parallel", 7
    first = world.submit(*limits, plan=plan, code=1)["situation"]
    found = {each["taskId"]: each["causes"] for each in (first, *first["others"])}
    assert found == {name: [name] for name in scripts}
