"""python -m tests.chaos [--seed N] with [--kills N] [--full-disk | --moving-branch], or
--each-commit, or --landings N, or --power-cuts N [--file-system NAME]. Linux only.
"""

import argparse
import os
import shutil
import signal
import subprocess
import sys
import tempfile

from tests.chaos import disk, images, landing, power
from tests.chaos.moving_branch import MovingBranch
from tests.chaos.storm import Storm
from tests.support.world import World

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--kills", type=int, default=1000)
parser.add_argument("--seed", type=int, default=0)
parser.add_argument("--full-disk", action="store_true", help="also fill the runs' disk")
parser.add_argument(
    "--moving-branch", action="store_true", help="while runs are updated and landed"
)
parser.add_argument("--each-commit", action="store_true", help="kill at each fsync in turn instead")
parser.add_argument("--landings", type=int, help="kill this many trains instead")
parser.add_argument("--power-cuts", type=int, help="cut the power instead, on each file system")
parser.add_argument("--file-system", choices=images.FILE_SYSTEMS, help="only on this one")
parser.add_argument("--may-mount", action="store_true", help=argparse.SUPPRESS)
options = parser.parse_args()
again = [sys.executable, "-m", "tests.chaos", *sys.argv[1:], "--may-mount"]
if options.power_cuts:
    if options.may_mount:
        signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that it still cleans up
        chosen = [options.file_system] if options.file_system else images.FILE_SYSTEMS
        sys.exit(power.main(chosen, options.power_cuts, options.seed))
    if subprocess.run(["unshare", "--mount", "true"], capture_output=True).returncode:
        print("Power cuts are skipped: this user may not mount disk images.")
        sys.exit()
    os.execvp("unshare", ["unshare", "--mount", *again])
if options.full_disk and not options.may_mount:
    os.execvp("unshare", ["unshare", "--map-root-user", "--mount", *again])

world = World(tempfile.mkdtemp(prefix="kanban-chaos-"))
if options.landings:
    sys.exit(landing.main(world, options.landings, options.seed))
if options.full_disk:
    disk.mount(world)
storm = (MovingBranch if options.moving_branch else Storm)(world, options.seed)
try:
    if options.each_commit:
        storm.at_each_commit()
    else:
        storm.at_random(options.kills, [disk.filler(storm)] * options.full_disk)
    faults = [*storm.faults, *storm.audit()]
finally:
    world.kill()
runs = len(list(world.runs_dir.glob("run_*")))
print(f"{runs} runs, {storm.kills.total()} blows: {dict(storm.kills.most_common())}")
said = [text for texts in storm.acknowledged.values() for text in texts]
told = sum(text.startswith("message") for text in said)
print(f"{told} messages and {said.count('TaskSkipped')} skips were acknowledged")
if options.full_disk:
    if faults:
        shutil.copytree(world.runs_dir, world.root / "runs", ignore=shutil.ignore_patterns(".*"))
    disk.unmount(world)
if faults or not runs:
    sys.exit("\n".join([*faults, f"{len(faults)} faults. The files are in {world.root}"]))
shutil.rmtree(world.root)
