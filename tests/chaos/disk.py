"""A small disk for the runs. It needs a mount namespace of its own."""

import subprocess
import time
from contextlib import suppress


def mount(world):
    world.runs_dir.mkdir(parents=True)
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=64m", "none", world.runs_dir], check=True)


def unmount(world):
    subprocess.run(["umount", "--lazy", world.runs_dir], check=True)


def filler(storm):
    """An actor that now and then takes all of the space, and all that comes free, for a while."""

    def fill(dice):
        time.sleep(dice.uniform(1, 4))
        if not storm.is_raging:
            return
        ballast, until = storm.world.runs_dir / ".ballast", time.monotonic() + dice.uniform(0.1, 1)
        with open(ballast, "wb", buffering=0) as file:
            while time.monotonic() < until:
                with suppress(OSError):
                    while file.write(bytes(2**20)):
                        pass
                time.sleep(0.01)
        ballast.unlink()
        storm.kills["full disk"] += 1

    return fill
