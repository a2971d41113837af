"""Prints the table in docs/performance.md: python -m tests.benchmarks [--peer COMMAND] [NAME...]"""

import argparse
import json
import os
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

from tests.benchmarks import projects, pulling, surface
from tests.benchmarks.bench import KANBAN, Bench, median, timed
from tests.benchmarks.lanes import overnight
from tests.benchmarks.served import Served

BARE = [sys.executable, "-I", "-S", "-c", "pass"]


def bare_start():
    return median(lambda: timed(BARE), 30)


class Suite:
    """Each public method measures something, and prints its rows."""

    def __init__(self, root, peer, projects):
        self._root, self._projects = root, projects
        self._ours = Bench(root / "ours", KANBAN)
        self._peer = Bench(root / "peer", peer, is_peer=True) if peer else None

    def _row(self, work, ours, ratio, goal, unit, peer=None):
        met = "met" if ratio <= goal else "**missed**"
        theirs = f"{_seconds(peer)} ({peer / ours:.1f}x)" if peer and ours else peer or ""
        figure = _seconds(ours) if ours else ""
        print(
            f"| {work} | {figure} | {ratio:.{4 if 1 < goal < 1.2 else 3}g} {unit} | {goal:g}, {met} | {theirs} |",
            flush=True,
        )

    def _compare(self, work, measure, goal, limit=None):
        ours, peer = (bench and measure(bench) for bench in (self._ours, self._peer))
        unit = "x the limit" if limit else "starts"
        self._row(work, ours, ours / (limit or bare_start()), goal, unit, peer)
        return ours

    def jobs(self):
        for path, command in self._projects:
            project = Path(path).resolve()
            bench = Bench(self._root / "jobs" / project.name, KANBAN)
            agents, tests, whole = projects.last_commit_as_a_job(bench, project, command)
            work = f"A job on {project.name}: agents {agents} s, tests {_seconds(tests)}"
            self._row(work, whole, whole / (agents + tests), 1.25, "x their sum")

    def hand_off(self):
        self._compare("Worker exit to next worker start", Bench.hand_off, 7)

    def whole_run(self):
        self._compare(
            "Whole run of one instant task", lambda b: median(lambda: b.submit([[0]]), 9), 32
        )

    def throughput(self):
        work = "60 one-second tasks, 6 at a time"
        self._compare(work, lambda bench: bench.submit([[1]] * 60, 6), 1.11, limit=10)

    def chains(self):
        uneven = [[4, 1, 1], [1, 4, 1], [1, 1, 4]]
        self._compare("Three uneven chains", lambda bench: bench.submit(uneven), 1.08, limit=6)

    def train(self):
        for tests, adding in (("", "code"), ("1", "code and a test")):
            bench = Bench(self._root / f"train{tests}", KANBAN)
            bench.env["BENCH_TESTS"] = tests
            took = bench.train(runs=8, seconds=10)
            work = f"Landing eight runs that each add {adding}, with a 10 s check"
            self._row(work, took, took / 10, 2, "x the check")

    def install(self):
        bench = Bench(self._root / "installed", KANBAN)
        (first, _), (_, repeated) = projects.two_runs_with_an_install(bench)
        work = "Planner 5 s, three workers 5 s, a check 3 s, judge 3 s, with a 4 s install"
        self._row(work, first, first / 16, 1.1, "x the limit")
        self._row("A second run with the same lock files", None, repeated, 0, "installs")
        took = projects.hand_off_with_an_install(bench)
        self._row("Hand-off with a cached install", took, took / bare_start(), 7, "starts")

    def real_project(self):
        tests, run = projects.own_unit_tests(Bench(self._root / "real", KANBAN))
        work = "Three instant tasks on kanban itself, checked by its unit tests, with a cached baseline"
        self._row(work, run, run / tests, 1.4, "x the tests alone")

    def claims(self):
        bench = Bench(self._root / "pulled", KANBAN)
        pulling.queue_up(bench, 1000)
        self._row(
            "Processes of 1,000 runs that wait for pull workers",
            None,
            pulling.processes_of(bench),
            0,
            "processes",
        )
        claim, report = pulling.claim_times(bench)
        start = bare_start()
        self._row(
            "A claim over HTTP among them, with its worktree", claim, claim / start, 4, "starts"
        )
        self._row("Its report, with the commit and the merge", report, report / start, 12, "starts")

    def listing(self):
        def active(bench):
            """In turns, so that a change in the machine's speed touches all three alike."""
            stores = [bench.store(count) for count in (10, 10_000)]
            commands = [
                [*bench.command, "--json", "runs", "--active", "--runs-dir", each]
                for each in (*stores, bench.store_one_waiting())
            ]
            rounds = []
            for _ in range(15):
                rounds.append([timed(argv, env=bench.env) for argv in (BARE, *commands)])
                os.utime(next(commands[-1][-1].glob("run_*")))  # as a change to the run does
                time.sleep(0.05)
                rounds[-1].append(timed(commands[-1], env=bench.env))
            return [statistics.median(column) for column in zip(*rounds, strict=True)]

        start, few, many, one, changed = active(self._ours)
        _, peer_few, peer_many, peer_one, peer_changed = (
            active(self._peer) if self._peer else [None] * 5
        )
        work = "`--json runs --active`"
        self._row(f"{work}, one active run", one, one / start, 4.5, "starts", peer_one)
        self._row(
            "The first such poll after a change",
            changed,
            changed / start,
            4.5,
            "starts",
            peer_changed,
        )
        self._row(f"{work}, 10 finished runs", few, few / start, 4.5, "starts", peer_few)
        growth = many / few
        self._row(f"{work}, 10,000 finished runs", many, growth, 1.3, "x our time at 10", peer_many)

    def big_tree(self):
        bench = Bench(self._root / "big", KANBAN, files=20_000)
        places = iter(range(3))
        fresh = median(
            lambda: bench.git("worktree", "add", "-q", "--detach", f"../w{next(places)}"), 3
        )
        took = bench.hand_off(links=25)
        self._row("Hand-off on 20,000 files", took, took / fresh, 0.2, "x `git worktree add`")

    def many_tasks(self):
        few, many = (self._ours.submit([[0]] * count, 4) for count in (100, 1000))
        self._row("1,000 instant tasks", many, many / few, 12, "x our time at 100")

    def simulation(self):
        def seconds(count):
            self._ours.submit_argv([[0]] * count, 3)  # writes the plan
            argv = [*KANBAN, "simulate", "--plan", self._ours.root / "plan.json"]
            return median(lambda: timed(argv, cwd=self._ours.repo, env=self._ours.env), 3)

        few, many = seconds(200), seconds(2000)
        self._row("Simulating 2,000 tasks", many, many / few, 12, "x our time at 200")

    def lanes(self):
        idle, longest = overnight(Bench(self._root / "lanes", KANBAN))
        work = "50 runs of 10 two-second tasks, 1 lane of 3 lost midway"
        self._row(work, None, idle * 100, 5, "% of healthy slots' time idle")
        self._row("There, the longest that a lane had room", longest, longest / 2, 1, "x a task")

    def keeper_memory(self):
        bench, log = self._ours, self._big_log()
        earlier, peak = set(bench.runs.glob("run_*")), 0
        env = bench.env | {"BENCH_LOG": str(log)}
        with subprocess.Popen(
            bench.submit_argv([[1]], 1), env=env, stdout=subprocess.DEVNULL
        ) as run:
            while run.poll() is None:
                for directory in set(bench.runs.glob("run_*")) - earlier:
                    for notes in directory.glob("workers/*/keeper.jsonl"):
                        with suppress(psutil.Error, ValueError):
                            keeper = psutil.Process(
                                json.loads(notes.read_text().split("\n")[-1])["pid"]
                            )
                            peak = max(peak, keeper.memory_info().rss)
                time.sleep(0.002)
        assert peak and not run.returncode
        self._row("A keeper's peak memory, 500 MB log", None, peak / 1e6, 25, "MB")

    def server(self):
        def measure(bench):
            with Served(bench, bench.store(10_000)) as served:
                served.time("runs")
                took = median(lambda: served.time("runs"), 3 if bench.is_peer else 21)
                return took, served.idle_share(), served.process.memory_info().rss

        took, idle, memory = measure(self._ours)
        peer_took, peer_idle, _ = measure(self._peer) if self._peer else [None] * 3
        self._row(
            "`GET /api/runs`, 10,000 stored runs", took, took / bare_start(), 2, "starts", peer_took
        )
        peer_share = f"{peer_idle:.0%}" if peer_idle else None
        self._row("That server, idle", None, idle * 100, 0.5, "% of a core", peer_share)
        self._row("Its memory", None, memory / 1e6, 100, "MB")

    def log_tail(self):
        bench, runs = self._ours, []
        for size in (250, 250_000):
            bench.env["BENCH_LOG"] = str(self._big_log(size, giants=0))
            runs.append(bench.run([[0]]))
        del bench.env["BENCH_LOG"]
        with Served(bench, bench.runs) as served:
            paths = [f"runs/{run}/tasks/c0s0-0/activity" for run in runs]
            rounds = [[served.time(path) for path in paths] for _ in range(21)]
        small, large = map(statistics.median, zip(*rounds, strict=True))
        self._row("The tail of a 500 MB log", large, large / small, 1.2, "x that of 500 kB")

    def page(self):
        bench = self._ours
        run = bench.run([[0]] * 1000, "--no-auto")
        with Served(bench, bench.runs) as served, served.page() as page:
            delay = statistics.median(served.news_delay(page, run, n) for n in range(15))
            self._row("A change reaches the board", delay, delay * 1000, 200, "ms")
            share = served.idle_share()
            self._row("The server, idle with a page open", None, share * 100, 0.5, "% of a core")
            frame = served.scroll(page, run)
            self._row(
                "Scrolling 1,000 tasks, 95th frame in 100",
                frame,
                frame * 60,
                1.5,
                "x a frame at 60 Hz",
            )

    def review(self):
        bench = self._ours
        diffs = {"5,000 files": (4999, 30), "one file of 100,000 lines": (1, 100_000)}
        for name, (files, lines) in diffs.items():
            bench.env |= {"BENCH_FILES": str(files), "BENCH_LINES": str(lines)}
            run = bench.run([[0]])
            del bench.env["BENCH_FILES"], bench.env["BENCH_LINES"]
            place = f"c0s0-0.{files}.txt", lines // 2
            with Served(bench, bench.runs) as served, served.page() as page:
                took = statistics.median(served.open_line(page, run, *place) for _ in range(5))
                self._row(f"A link into the middle of a diff of {name}", took, took, 2, "s")
                frame, unit = served.slow_frame(page), "x a frame at 60 Hz"
                self._row(
                    "Scrolling on from there, 95th frame in 100", frame, frame * 60, 1.5, unit
                )

    def interfaces(self):
        """Prints every time to standard error, and the worst of each interface as a row."""
        small, large = (
            surface.measure(self._root / f"s{size}", size, self._big_log(200 * size, size // 10))
            for size in (100, 1000)
        )
        for name, (seconds, memory) in large.items():
            peaks = f"{small[name][1] / 1e6:.0f} MB, {memory / 1e6:.0f} MB" if memory else ""
            print(
                name, _seconds(small[name][0]), _seconds(seconds), peaks, sep=" | ", file=sys.stderr
            )
        for kind in ("kanban", "GET", "POST", "MCP", "page"):
            growth = {n: large[n][0] / small[n][0] for n in large if n.startswith(kind)}
            worst = max(growth, key=growth.get)
            work = f"Ten times the input, the worst of {len(growth)}: `{worst}`"
            self._row(work, large[worst][0], growth[worst], 12, "x")

    def _big_log(self, lines=200_000, giants=100):
        log = self._root / "log"
        with open(log, "w") as file:
            for size, count in ((2000, lines), (2**20, giants)):
                item = {
                    "type": "command_execution",
                    "command": "echo",
                    "aggregated_output": "x" * size,
                }
                file.writelines(
                    [json.dumps({"type": "item.completed", "item": item}) + "\n"] * count
                )
        return log


def _seconds(value):
    return f"{value * 1000:.0f} ms" if value < 1 else f"{value:.2f} s"


def main():
    names = [name for name in vars(Suite) if not name.startswith("_")]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer", type=shlex.split, help="the command that runs input-kanban")
    parser.add_argument(
        "--project",
        nargs=2,
        action="append",
        default=[],
        metavar=("PATH", "COMMAND"),
        help="for `jobs`: a checkout with its dependencies installed, and its test command",
    )
    parser.add_argument("names", nargs="*", help=", ".join(names))
    arguments = parser.parse_args()
    print(f"A start (`python -I -S -c pass`) takes {bare_start() * 1000:.1f} ms.\n")
    print("| Work | kanban | Ratio | Goal | Peer |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory(prefix="kanban-bench-") as root:
        suite = Suite(Path(root), arguments.peer, arguments.project)
        for name in arguments.names or names:
            getattr(suite, name)()


main()
