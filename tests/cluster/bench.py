"""What a Ray attempt costs more than a local one, on a warm node."""

import tempfile
from pathlib import Path

from tests.benchmarks.bench import AGENT, KANBAN, Bench
from tests.cluster.nodes import Cluster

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
    finally:
        cluster.close()
for work, ours, theirs in zip(
    ("Worker exit to next worker start", "Whole run of one instant task"),
    local,
    remote,
    strict=True,
):
    print(f"| {work} | {ours:.2f} s | {theirs:.2f} s | {theirs - ours:.2f} s |")
