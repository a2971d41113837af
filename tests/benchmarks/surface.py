"""The commands, routes, tools and pages, on an input and on ten times that input."""

import json
import statistics
import subprocess
import sys
import time
from contextlib import contextmanager
from functools import partial
from types import SimpleNamespace

from tests.benchmarks import changes
from tests.benchmarks.bench import AGENT, KANBAN, Bench, filled, median, use_tool
from tests.benchmarks.served import Served
from tests.support import github
from tests.support.mcp_client import connected
from tests.support.world import World, wait_for

COMMANDS = """runs; runs --active; status RUN; wait RUN; result RUN; result RUN --markdown; plan RUN
diff RUN; diff RUN --stat; diff RUN TASK; logs RUN; logs RUN TASK; logs LOUD; events RUN; lanes; roles
queue; workflow list; workflow show dev-team; prune; rename RUN x; rebuild RUN; guide
overview; result RUN TASK; result PROVED; status BEST; diff BEST candidate-1; diff LIVE; diff LIVE --stat"""
ROUTES = """runs; runs?active=1; runs?search=x; lanes; roles; queue; workflows; runs/RUN/status
runs/RUN/result; runs/RUN/plan; runs/RUN/events; runs/RUN/doing; runs/RUN/diff; runs/RUN/tasks/TASK
runs/RUN/diff/file?path=TASK.txt; runs/LOUD/tasks/TASK/activity; openapi.json
overview; info; defaults; runs/RUN/reports; runs/RUN/task-text; runs/LOUD/tasks/TASK/file
runs/RUN/diff/context?path=TASK.txt; runs/LIVE/diff?live=true; runs/PROVED/result
runs/PROVED/diff/annotations; runs/BEST/status"""
TOOLS = """runs; status RUN; wait RUN; result RUN; diff RUN; logs LOUD TASK; workflows; overview
report RUN TASK; result PROVED; result BEST; diff LIVE"""
ALLOWED = "--allow-gates", "--allow-sandbox", "--allow-land"
PAGES = {
    "": ".card",
    "overview": ".entry",
    "new": "dl.settings",
    "team": "text=codex",
    "runs/RUN": ".card.task",
    "runs/RUN/graph": ".node",
    "runs/RUN/timeline": ".span",
    "runs/RUN/reports": ".whole-report",
    "runs/RUN/history": ".history li",
    "runs/PROVED": ".proof",
    "runs/BEST": ".candidate",
    "runs/LIVE/review?live=true": ".diff",
    "runs/RUN/plan": "text=TASK",
    "runs/RUN/review": "text=TASK.txt",
    "runs/LOUD/tasks/TASK": "text=echo",
}
# A child's peak memory starts from its parent's, so a small process stands in between.
METER = """
import os, sys, time
quiet, began = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)], time.perf_counter()
_, code, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ, file_actions=quiet), 0)
print(time.perf_counter() - began, usage.ru_maxrss * 1024)
sys.exit(bool(code))
"""


def measure(root, size, log):
    """`size` tasks that add five files each, and a tenth as many live runs, in a tree of 20 times
    as many files. By name: seconds and, for a command, its peak memory."""
    bench = Bench(root, KANBAN, files=20 * size)
    bench.env |= {"KANBAN_RUNS_DIR": str(bench.runs), "BENCH_FILES": "4"}
    names = {"RUN": bench.run([[0]] * size), "TASK": "c0s0-0"}
    (root / ".gitconfig").write_text("[user]\nname = b\nemail = b@example.invalid\n")

    def run(seconds, *flags, **variables):
        """One worker, which adds `size` files."""
        usual, bench.env = bench.env, bench.env | {"BENCH_FILES": str(size)} | variables
        run_id = bench.run([[seconds]], *flags)
        bench.env = usual
        return run_id

    names["LOUD"] = run(0, BENCH_LOG=str(log))
    names["READY"] = run(0)
    names["PROVED"] = run(0, "--verify", "true", BENCH_TESTS="1")
    names["BEST"] = run(0, "--best-of", "2", "--solo")
    names["LIVE"] = run(3600, "-d", "--timeout", "2h", "--idle-timeout", "2h")
    wait_for(lambda: any(bench.runs.glob(f"{names['LIVE']}/worktrees/*/*.{size}.txt")))
    fill = partial(filled, names)

    def command(words):
        argv = [sys.executable, "-I", "-S", "-c", METER, *bench.command, *fill(words).split()]
        said = subprocess.check_output(
            argv, env=bench.env, cwd=bench.repo, stdin=subprocess.DEVNULL
        )
        return tuple(map(float, said.split()))

    found = {}
    command("pause --all")
    live = []
    for _ in range(size // 10):
        began = time.perf_counter()
        live.append(bench.run([[0]], "-d"))
        found["kanban submit -d"] = time.perf_counter() - began, None
    for words in _each(COMMANDS):
        for flag in ("", "--json "):
            tries = [command(flag + words) for _ in range(3)]
            found[f"kanban {flag}{words}"] = tuple(map(statistics.median, zip(*tries, strict=True)))
    (plan := root / "large.json").write_text(
        json.dumps({"tasks": [{"id": f"t{n}", "prompt": "x"} for n in range(size)]})
    )
    found["kanban simulate"] = command(f"simulate --plan {plan}")
    with Served(bench, bench.runs) as served:
        for path in _each(ROUTES):
            found[f"GET /api/{path}"] = median(lambda p=path: served.time(fill(p)), 5), None
        with served.page() as page:
            for place, shown in PAGES.items():
                page.goto("about:blank")
                began = time.perf_counter()
                page.goto(f"{served.url}#/{fill(place)}")
                page.wait_for_selector(fill(shown), state="attached")
                found[f"page /{place}"] = time.perf_counter() - began, None
    with connected(user := SimpleNamespace(env=bench.env, repo=bench.repo)) as call:

        def tool(words):
            began = time.perf_counter()
            use_tool(call, words, {})
            return time.perf_counter() - began

        for words in _each(TOOLS):
            found[f"MCP {words}"] = median(lambda w=words: tool(fill(w)), 5), None
    for run_id in (names["LIVE"], *live):
        found["kanban stop"] = command(f"stop {run_id}")
    found["kanban try"] = command("try RUN -- true")
    command("resume --all")
    (root / ".kanban").mkdir(exist_ok=True)
    (root / ".kanban/config.toml").write_text(changes.CONFIG)
    with Served(bench, bench.runs) as served, connected(user, *ALLOWED) as call:
        finished = {name: names[name] for name in ("RUN", "PROVED", "READY", "BEST")}
        found |= changes.measure(bench, served, call, plan, finished)
    with _on_github(bench):
        found["kanban land --pr"] = command("land LOUD --pr")
        command("stop LOUD")
    (bench.repo / "Makefile").write_text("test:\n\ttrue\n")
    found["kanban init --yes"] = command("init --yes")
    found["kanban doctor"] = command(f"doctor --codex-bin {AGENT}")
    found["kanban apply"] = command("apply RUN")
    found["kanban prune --yes"] = command("prune RUN --yes")
    return found


@contextmanager
def _on_github(bench):
    """Give the project a remote, and point `gh` at the mock."""
    (bench.root / "github").mkdir()
    world = World(bench.root / "github")
    world.home, world.repo, world.env = bench.root, bench.repo, bench.env
    with github.serving(world) as server:
        github.Project(world, server)
        yield


def _each(text):
    return [part.strip() for part in text.replace("\n", ";").split(";")]
