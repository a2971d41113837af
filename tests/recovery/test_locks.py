"""No wait for a lock is endless or silent, and no holder is suspended by Ctrl-Z."""

import os
import signal
import subprocess
import sys

import psutil
import pytest

from kanban.core.errors import KanbanError
from kanban.system import flock, locks
from tests.support.errors import refused
from tests.support.world import task, wait_for

HOLDER = """
import sys
from pathlib import Path
from kanban.system import locks

locks.handle_ctrl_z()
with locks.locked(Path(sys.argv[1])):
    print(flush=True)
    print(input(), flush=True)
    input()
input()
"""


@pytest.fixture
def hold():
    """Starts a process that holds a path. It echoes one line, and lets go after the second."""
    holders = []

    def start(path):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
        argv = [sys.executable, "-c", HOLDER, path]
        default = lambda: signal.signal(signal.SIGTSTP, signal.SIG_DFL)  # noqa: E731
        holders.append(subprocess.Popen(argv, process_group=0, preexec_fn=default, **pipes))
        holders[-1].stdout.readline()
        return holders[-1]

    yield start
    for holder in holders:
        holder.kill()
        holder.communicate()


def is_suspended(process):
    return psutil.Process(process.pid).status() == psutil.STATUS_STOPPED


def test_ctrl_z_takes_effect_once_the_lock_is_released(tmp_path, hold):
    holder = hold(tmp_path)
    holder.send_signal(signal.SIGTSTP)
    holder.stdin.write(b"still running\n")
    assert holder.stdout.readline() == b"still running\n"
    holder.stdin.write(b"\n")
    wait_for(lambda: is_suspended(holder))
    assert not flock.is_locked(tmp_path)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells who holds a lock")
def test_a_wait_ends_with_the_holders_name_and_what_to_do(tmp_path, hold):
    holder = hold(tmp_path)
    holder.send_signal(signal.SIGSTOP)
    wait_for(lambda: is_suspended(holder))
    with refused(KanbanError, f"process {holder.pid} .*kill -CONT {holder.pid}"):
        locks.locked(tmp_path, 0.05)


def test_a_run_and_a_command_both_say_which_lock_they_wait_for(world, hold):
    world.script(A="signal A; await go")
    run = world.submit("-d", plan=[task("A")])
    world.await_signal("A")
    other = world.submit("--no-auto", plan=[task("Z")])
    holder = hold(world.runs_dir / ".admission")
    world.signal("go")
    with world.start("stop", other.id) as command:
        assert ".admission, which is locked by" in command.stderr.readline()
        wait_for(lambda: ".admission, which is locked by" in run.do("status")["reason"])
        os.kill(holder.pid, signal.SIGKILL)
        command.communicate()
    assert command.returncode == 0 and run.finish()["passed"]
