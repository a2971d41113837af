"""Past each limit that the docs state, the refusal is clear, and comes under a cap on memory and time."""

import json
import resource
import shutil

import pytest

from tests.support.flows import END, flow, stage
from tests.support.world import task

HUGE = 2**36  # bytes, in a sparse file


def capped(seconds=10):
    resource.setrlimit(resource.RLIMIT_DATA, (300 * 2**20,) * 2)
    resource.setrlimit(resource.RLIMIT_CPU, (seconds, seconds))


def many(folder, count):
    return {f"{folder}/{n}": "" for n in range(count)}


def chain(count):
    return flow(*(stage(f"s{n}", f"s{n + 1}") for n in range(count)), {"id": f"s{count}"})


TASK, PLAN = ["submit", "--task-file", "f"], ["submit", "--task", "x", "--plan", "f"]
FLOW, PLAIN = ["submit", "--task", "x", "--workflow", "f.json"], ["submit", "--task", "x"]
ROLE = ".kanban/roles/worker"
CASES = {
    "job": (TASK, lambda: {"f": "x" * 500_001}, "500,000"),
    "job's file": (TASK, lambda: {"f": HUGE}, "larger than the limit"),
    "endless job": (["submit", "--task-file", "/dev/zero"], dict, "larger than the limit"),
    "label": ([*PLAIN, "--label", "x" * 201], dict, "200"),
    "plan's file": (PLAN, lambda: {"f": HUGE}, "larger than the limit"),
    "plan's tasks": (PLAN, lambda: {"f": {"tasks": [task(f"T{n}") for n in range(2001)]}}, "2,000"),
    "plan of 30 MB": (PLAN, lambda: {"f": '{"tasks": [' + "{}," * 10**7 + "{}]}"}, "100,000"),
    "plan's prompt": (PLAN, lambda: {"f": {"tasks": [task("A", prompt="x" * 300_001)]}}, "300000"),
    "plan's depth": (PLAN, lambda: {"f": "[" * 10**6}, "not valid JSON"),
    "workflow's file": (FLOW, lambda: {"f.json": HUGE}, "larger than the limit"),
    "stages": (FLOW, lambda: {"f.json": chain(200)}, "200"),
    "4 MB of stages": (FLOW, lambda: {"f.json": chain(40_000)}, "200"),
    "units": (
        FLOW,
        lambda: {"f.json": flow(stage("a", "done", workflow="default", units=["x"] * 101), END)},
        "100",
    ),
    "children": (
        FLOW,
        lambda: {
            f"f{'f' * n}.json": flow(stage("a", "done", workflow=f"ff{'f' * n}.json"), END)
            for n in range(6)
        },
        "4 deep",
    ),
    "config": (PLAIN, lambda: {".kanban/config.toml": HUGE}, "larger than the limit"),
    "role's text": (PLAIN, lambda: {f"{ROLE}/AGENTS.md": "x" * 40_001}, "40,000"),
    "role's files": (
        PLAIN,
        lambda: {f"{ROLE}/AGENTS.md": "x", **many(f"{ROLE}/skills", 2001)},
        "2,000",
    ),
    "input's size": ([*PLAIN, "--input", "f"], lambda: {"f": HUGE}, "1 GiB"),
    "input's files": ([*PLAIN, "--input", "d"], lambda: many("d", 10_001), "10,000"),
    "untracked size": (PLAIN, lambda: {"f": HUGE}, "1 GiB"),
    "result": (["complete", "--attempt", "x", "--result-file", "f"], lambda: {"f": HUGE}, "limit"),
    "simulation": (["simulate", "--workflow", "dev-team", "--runs", "251"], dict, "250"),
}


@pytest.mark.parametrize("case", CASES)
def test_it_is_refused_and_nothing_is_made(world, case):
    command, make, said = CASES[case]
    for name, content in make().items():
        text = json.dumps(content) if isinstance(content, dict) else content
        world.write({name: "" if content == HUGE else text})
        if content == HUGE:
            with open(world.repo / name, "wb") as file:
                file.truncate(HUGE)
    message = world.error(*command, code=2, preexec_fn=capped)["message"]
    assert said in message and len(message) < 1000, message
    assert not list(world.runs_dir.glob("*run_*"))


def test_a_huge_log_and_a_huge_diff_fit_under_the_cap_and_are_paged(world, server):
    item = {"type": "command_execution", "command": "make", "aggregated_output": "x" * 50_000}
    world.write({"line": json.dumps({"type": "item.completed", "item": item})}, world.signals)
    world.script(A='yes "$(cat "$SIGNALS/line")" | head -n 10000; seq 50000 | xargs touch')
    run = world.submit(preexec_fn=lambda: capped(seconds=120))
    try:
        assert (run.dir / "workers/A/events.jsonl").stat().st_size > 500 * 10**6
        assert world.cli("logs", run.id, "A", preexec_fn=capped).count("$ make") < 200
        assert "50,000 files" in world.cli("result", run.id, preexec_fn=capped)
        assert len(server.get(f"runs/{run.id}/diff")["files"]) == 200
        assert 0 < len(server.get(f"runs/{run.id}/tasks/A/activity")["items"]) < 200
    finally:
        shutil.rmtree(run.dir / "workers")
