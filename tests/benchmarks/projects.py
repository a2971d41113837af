"""Runs on projects that have dependencies and tests."""

import shlex
import sys
from pathlib import Path

from tests.benchmarks.bench import median, timed

SOURCE = Path(__file__).parents[2]
INSTALL = ("--install", "sleep 4; mkdir node_modules; touch node_modules/tool")


def two_runs_with_an_install(bench):
    """Each one's time, and how often it installed."""
    (bench.repo / "package-lock.json").write_text("{}")
    counter = bench.root / "installs"
    bench.env |= {"BENCH_PLANNER": "5", "BENCH_JUDGE": "3"}
    flags = ["--install", f'echo >> "$BENCH/installs"; {INSTALL[1]}']
    flags += ["--expose", str(counter), "--verify", "test -e node_modules/tool; sleep 3"]
    results = []
    for _ in range(2):
        counter.write_text("")
        results.append((bench.submit([[5]] * 3, flags=flags), len(counter.read_text())))
    del bench.env["BENCH_PLANNER"], bench.env["BENCH_JUDGE"]
    assert results[0][1] == 1
    return results


def hand_off_with_an_install(bench):
    return bench.hand_off(flags=INSTALL)


def own_unit_tests(bench):
    """The time of the tests in a checkout where they have run before, and that of a whole run."""
    bench.git("fetch", "-q", str(SOURCE), "HEAD")
    bench.git("checkout", "-q", "--detach", "FETCH_HEAD")
    check = [sys.executable, "-m", "pytest", "-q", "tests/unit"]
    tests = median(lambda: timed(check, cwd=bench.repo, env=bench.env), 3)
    flags = ["--verify", shlex.join(check)]
    bench.submit([[0]] * 3, flags=flags)  # real agents work for longer than a baseline takes
    return tests, median(lambda: bench.submit([[0]] * 3, flags=flags), 3)


def last_commit_as_a_job(bench, project, command):
    """The seconds of the agents, of one plain run of the tests, and of the whole run."""
    planner, worker, judge = 5, 20, 5
    patch, bench.repo = bench.root / "change.patch", project
    bench.git("diff", "--binary", f"--output={patch}", "HEAD^", "HEAD")
    tests = median(lambda: timed(command, shell=True, cwd=project, env=bench.env), 3)
    bench.env |= {
        "BENCH_PATCH": str(patch),
        "BENCH_PLANNER": f"{planner}",
        "BENCH_JUDGE": f"{judge}",
    }
    try:
        whole = bench.submit([[worker]], flags=["--base", "HEAD^", "--verify", command])
    finally:  # which removes the run's branch from the project
        prune = ["prune", "--yes", "--force", "--older-than", "0", "--runs-dir", str(bench.runs)]
        timed([*bench.command, *prune], env=bench.env)
    return planner + worker + judge, tests, whole
