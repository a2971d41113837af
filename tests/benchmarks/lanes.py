"""Many runs that share three lanes, of which one reaches its limit midway."""

import json
import subprocess
import time
from itertools import accumulate, pairwise

from tests.benchmarks.bench import AGENT, timed

LANES, SLOTS, RUNS, TASKS = "abc", 3, 50, 10


def overnight(bench):
    """The share of healthy slots' time that went unused, and the longest that a lane had room."""

    def kanban(*args):
        return [*bench.command, "--json", *map(str, args), "--runs-dir", str(bench.runs)]

    lane = '[lanes.{0}]\nagent = "codex"\nconcurrency = {1}\nenv = {{ LANE = "{0}" }}\n'
    (bench.root / ".kanban").mkdir()
    (bench.root / ".kanban/config.toml").write_text(
        f"global_limit = {SLOTS * len(LANES)}\n" + "".join(lane.format(n, SLOTS) for n in LANES)
    )
    tasks = [{"id": f"t{n}-2", "prompt": "x"} for n in range(TASKS)]
    plan = bench.root / "plan.json"
    plan.write_text(json.dumps({"tasks": tasks, "finalJudgeRequired": False}))
    (bench.root / "times").write_text("")

    timed(kanban("pause", "--all"), env=bench.env)
    for _ in range(RUNS):
        submit = kanban("submit", "-d", "--task", "x", "--plan", plan, "--codex-bin", AGENT)
        timed(submit, env=bench.env, cwd=bench.repo)
    timed(kanban("resume", "--all"), env=bench.env)
    _await(lambda: len(bench.times("end")) >= RUNS * TASKS / 2)
    (bench.root / "limit-c").touch()
    lost_at = time.time()
    _await(lambda: len(bench.times("end")) >= RUNS * TASKS)

    def runs():
        listed = subprocess.check_output(kanban("runs", "--limit", RUNS), env=bench.env)
        return json.loads(listed)["runs"]

    _await(lambda: sum(run["status"] == "completed" for run in runs()) == RUNS)
    assert len(bench.times("start")) == RUNS * TASKS

    # Measured while every slot has work waiting: until only the last two runs' tasks are left.
    starts = bench.times("start")
    began, ended = starts[SLOTS * len(LANES) - 1], starts[-2 * TASKS]
    lines = [line.split() for line in (bench.root / "times").read_text().splitlines()]
    offered = unused = longest = 0.0
    for name in LANES:
        until = lost_at if name == "c" else ended
        marks = sorted(
            (float(at), 1 if w == "start" else -1) for w, t, at in lines if t[-1] == name
        )
        loads = list(accumulate(step for _, step in marks))
        assert max(loads) == SLOTS
        offered, room = offered + SLOTS * (until - began), 0.0
        for ((since, _), (to, _)), load in zip(pairwise(marks), loads, strict=False):
            span = max(0, min(to, until) - max(since, began))
            unused += span * (SLOTS - load)
            room = room + span if load < SLOTS else 0
            longest = max(longest, room)
    return unused / offered, longest


def _await(condition):
    deadline = time.monotonic() + 600
    while not condition():
        assert time.monotonic() < deadline, "a run has starved"
        time.sleep(0.5)
