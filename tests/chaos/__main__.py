"""One storm of kills, and of power cuts or full disks if asked, and then an audit. Linux only."""

import argparse
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

from tests.chaos import images
from tests.chaos.storm import Storm
from tests.support.machine import without_namespaces
from tests.support.world import World

parser = argparse.ArgumentParser(prog="python -m tests.chaos", description=__doc__)
parser.add_argument("--kills", type=int, default=100)
parser.add_argument("--seed", type=int, default=0)
parser.add_argument("--without-namespaces", action="store_true", help="as where they are forbidden")
more = parser.add_mutually_exclusive_group()
more.add_argument("--full-disks", type=int, default=0, help="how often to fill the runs' disk")
more.add_argument("--power-cuts", type=int, default=0, help="on each file system. Needs root")
more.add_argument("--each-fsync", action="store_true", help="kill after each in turn instead")
parser.add_argument("--file-system", choices=images.FILE_SYSTEMS, help="cut only this one's power")
parser.add_argument("--may-mount", action="store_true", help=argparse.SUPPRESS)


def main(options):
    """Returns whether there was no fault."""
    if (options.power_cuts or options.full_disks) and not options.may_mount:
        unshare = ["unshare", "--mount", *["--map-root-user"] * bool(options.full_disks)]
        if subprocess.run([*unshare, "true"], capture_output=True).returncode:
            print("Skipped: this user may not mount disks.")
            return True
        again = [sys.executable, "-m", "tests.chaos", *sys.argv[1:], "--may-mount"]
        os.execvp("unshare", [*unshare, *again])
    if not options.power_cuts:
        return play(options, options.seed)
    results = []
    for seed, name in enumerate(images.FILE_SYSTEMS, options.seed):
        if options.file_system not in (None, name):
            continue
        if obstacle := images.obstacle(name):
            print(f"Power cuts on {name} are skipped: {obstacle}")
        else:
            results.append(play(options, seed, name))
    return all(results)


def play(options, seed, file_system=None):
    world, disks = World(tempfile.mkdtemp(prefix="kanban-chaos-")), []
    if options.without_namespaces:
        without_namespaces(world)
    with ExitStack() as mounts:
        if file_system:  # the project and the runs share a disk in every other storm
            folders = [world.root / f"disk-{n}" for n in range(1 + seed % 2)]
            disks = mounts.enter_context(images.mounted(file_system, *folders))
            world.repo = Path(shutil.move(world.repo, folders[0]))
            world.home = Path(shutil.move(world.home, folders[-1]))
            world.env["HOME"], world.runs_dir = str(world.home), world.home / ".kanban/runs"
        elif options.full_disks:
            mounts.enter_context(images.in_memory(world.runs_dir, "128m"))
        storm = Storm(world, seed, disks)
        if options.each_fsync:
            storm.at_each_fsync()
        else:
            storm.at_random(options.kills, options.power_cuts, options.full_disks)
        print(
            f"Storm on {file_system or 'the usual disk'}", *storm.report(), sep="\n  ", flush=True
        )
        if storm.faults and options.may_mount:
            subprocess.run(["tar", "-cf", f"{world.root}.tar", world.root], capture_output=True)
    if storm.faults:
        print(f"The files are in {world.root}{'.tar' * options.may_mount}")
    else:
        shutil.rmtree(world.root)
    return not storm.faults


signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that it still cleans up
sys.exit(not main(parser.parse_args()))
