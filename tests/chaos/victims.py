"""Finding one of a world's processes by its kind, quickly enough for those that hardly live."""

import os
import signal
from contextlib import suppress
from pathlib import Path

KINDS = ["supervisor", "keeper", "agent", "check", "git", "land"] * 3
KINDS += ["forkserver", "scheduler's fork", "command"] * 2 + ["scheduler", "server"]


def kill_one(world, kind, dice):
    """Returns whether there was one. A cluster's nodes have a folder of signals of their own."""
    marks = {f"SIGNALS={folder}" for folder in (world.env["SIGNALS"], world.signals)}
    pids = list(filter(str.isdecimal, os.listdir("/proc")))
    for pid in dice.sample(pids, len(pids)):
        with suppress(OSError, IndexError):  # it has ended
            if not marks.isdisjoint(env := _words(pid, "environ")) and _kind(pid, env) == kind:
                os.kill(int(pid), signal.SIGKILL)
                return True
    return False


def _kind(pid, env):
    words = _words(pid, "cmdline")
    if Path(words[0]).name == "git":
        return "git"
    if any(each.startswith("KANBAN_ROLE=") for each in env):
        return "check" if "KANBAN_ROLE=check" in env else "agent"
    if "-m" not in words:
        return None
    name = words[words.index("-m") + 1].rpartition(".")[2]
    if name == "kanban":
        return "server" if "serve" in words else "land" if "land" in words else "command"
    if name in ("relay", "node_keeper"):  # they stand in for the keeper on a cluster
        return "keeper"
    parent = _words(pid, "stat")[0].rpartition(")")[2].split()[1]
    if _words(parent, "cmdline") == words:
        return {"forkserver": "keeper", "scheduler": "scheduler's fork"}.get(name, name)
    return name


def _words(pid, name):
    with open(f"/proc/{pid}/{name}", "rb", buffering=0) as file:
        return os.fsdecode(file.read()).split("\0")
