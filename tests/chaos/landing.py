"""`land` is killed again and again, and each run must end up on the branch exactly once."""

import random
import shutil
import subprocess
from collections import Counter
from contextlib import suppress

from tests.chaos.storm import TRIPWIRE
from tests.support.world import task

NAMES = "ABC"
MOST_FSYNCS = 40  # about as many as one `land` needs to get to its proof, or from there to its end


def main(world, trains, seed):
    """Returns the faults as text, or None."""
    dice, kills, faults = random.Random(seed), Counter(), []
    world.write({"sitecustomize.py": TRIPWIRE}, hook := world.root / "hook")
    world.env |= {"PYTHONPATH": str(hook), "KANBAN_AUTO_POLL_MS": "10000"}
    world.script(worker='echo "- $KANBAN_TASK_ID" >> CHANGELOG; echo > "$KANBAN_TASK_ID.out"')
    world.commit({"CHANGELOG": "Changes\n"})
    try:
        for name in NAMES:
            world.submit("--label", name, "--verify", "true", plan=[task(name)])
        for number in range(trains):
            world.commit({"moved": str(number)})
            world.write({"a.txt": f"the user's edit {number}"})
            before = world.git("rev-parse", "main")
            for _ in range(3):
                kills[_interrupt(world, dice)] += 1
            said = world.cli("land", "--all", code=None)
            if faults := [f"train {number}: {fault}\n{said}" for fault in _faults(world, before)]:
                break
            world.git("reset", "--hard", before)
    finally:
        world.kill()
    print(f"{number + 1} trains: {dict(kills.most_common())}")
    if faults:
        return "\n".join([*faults, f"The files are in {world.root}"])
    shutil.rmtree(world.root)
    return None


def _interrupt(world, dice):
    """Start one or two commands, and kill something. Returns what that was."""
    victim, fuse = dice.choice(["at a commit", "command", "everything"]), world.signals / "fuse"
    fuse.write_bytes(bytes(dice.randint(1, MOST_FSYNCS) if victim == "at a commit" else 0))
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    commands = [world.start("land", "--all", **quiet) for _ in range(dice.randint(1, 2))]
    if victim != "at a commit":
        with suppress(subprocess.TimeoutExpired):
            commands[0].wait(dice.uniform(0.2, 2))
        world.kill() if victim == "everything" else commands[0].kill()
    codes = [command.wait(120) for command in commands]
    fuse.write_bytes(b"")
    return victim if min(codes) < 0 else "no command"


def _faults(world, before):
    if (count := world.git("rev-list", "--count", f"{before}..main")) != str(len(NAMES)):
        yield f"{count} commits have landed"
    if (entries := world.git("show", "main:CHANGELOG").split("\n- ")[1:]) != list(NAMES):
        yield f"the changelog has {entries}"
    if (changed := world.git("status", "--porcelain")) != " M a.txt":
        yield f"the checkout has {changed!r}"
    if locks := list((world.repo / ".git").glob("*.lock")):
        yield f"{locks} are left"
    if left := world.json("land", "--all", code=None)["runs"]:
        yield f"{left} are still to land"
