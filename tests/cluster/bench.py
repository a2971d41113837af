"""What a Ray attempt costs more than a local one, on a warm node."""

import subprocess
import tempfile
from pathlib import Path

import psutil

from tests.benchmarks.bench import AGENT, KANBAN, Bench
from tests.cluster.nodes import Cluster
from tests.support.world import wait_for

AT_ONCE = 20


def relay_share(bench):
    """Of a core, for each attempt that is at work and silent."""
    lane = '[lanes.a]\nagent = "codex"\ncpus = 0.1'
    (bench.root / ".kanban").mkdir(exist_ok=True)
    (bench.root / ".kanban/config.toml").write_text(f"global_limit = {AT_ONCE}\n{lane}")
    argv = bench.submit_argv([[40]] * AT_ONCE, AT_ONCE)
    with subprocess.Popen(argv, env=bench.env, stdout=subprocess.DEVNULL):
        wait_for(lambda: len(bench.times("start")) == AT_ONCE)
        everyone = psutil.process_iter(["cmdline"])
        relays = (
            each for each in everyone if "kanban.runners.ray.relay" in (each.info["cmdline"] or ())
        )
        return max(relays, key=psutil.Process.num_threads).cpu_percent(10) / AT_ONCE


with tempfile.TemporaryDirectory(prefix="kc") as short:
    root = Path(short)
    (root / "nothing").mkdir()
    bench = Bench(root / "bench", KANBAN)
    cluster = Cluster(root, root / "nothing", {"BENCH": str(bench.root)})
    try:
        cluster.add(agent=AGENT)
        local = bench.hand_off(), bench.submit([[0]])
        bench.env |= cluster.env | {"KANBAN_RUNNER": "ray"}
        bench.submit([[0]])
        remote = bench.hand_off(), bench.submit([[0]])
        share = relay_share(bench)
    finally:
        cluster.close()
for work, ours, theirs in zip(
    ("Worker exit to next worker start", "Whole run of one instant task"),
    local,
    remote,
    strict=True,
):
    print(f"| {work} | {ours:.2f} s | {theirs:.2f} s | {theirs - ours:.2f} s |")
print(f"The relay takes {share:.2f}% of a core for each silent attempt.")
