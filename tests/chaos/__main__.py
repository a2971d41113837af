"""python -m tests.chaos [--kills N] [--seed N] [--full-disk], or --each-commit. Linux only."""

import argparse
import os
import shutil
import sys
import tempfile

from tests.chaos import audit, disk
from tests.chaos.storm import Storm
from tests.support.world import World

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--kills", type=int, default=1000)
parser.add_argument("--seed", type=int, default=0)
parser.add_argument("--full-disk", action="store_true", help="also fill the runs' disk")
parser.add_argument("--each-commit", action="store_true", help="kill at each fsync in turn instead")
parser.add_argument("--may-mount", action="store_true", help=argparse.SUPPRESS)
options = parser.parse_args()
if options.full_disk and not options.may_mount:
    again = [sys.executable, "-m", "tests.chaos", *sys.argv[1:], "--may-mount"]
    os.execvp("unshare", ["unshare", "--map-root-user", "--mount", *again])

world = World(tempfile.mkdtemp(prefix="kanban-chaos-"))
if options.full_disk:
    disk.mount(world)
storm = Storm(world, options.seed)
try:
    if options.each_commit:
        storm.at_each_commit()
    else:
        storm.at_random(options.kills, [disk.filler(storm)] * options.full_disk)
    faults = [*storm.faults, *audit.faults(world, storm.acknowledged)]
finally:
    world.kill()
runs = len(list(world.runs_dir.glob("run_*")))
print(f"{runs} runs, {storm.kills.total()} blows: {dict(storm.kills.most_common())}")
if options.full_disk:
    if faults:
        shutil.copytree(world.runs_dir, world.root / "runs", ignore=shutil.ignore_patterns(".*"))
    disk.unmount(world)
if faults or not runs:
    sys.exit("\n".join([*faults, f"{len(faults)} faults. The files are in {world.root}"]))
shutil.rmtree(world.root)
