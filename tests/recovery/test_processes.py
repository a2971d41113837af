"""Kills, signals and limits. Every process here is real."""

import json
import os
import pty
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from tests.support.world import Run, is_alive, task, wait_for

HOLD = 'echo once >> work; signal "$KANBAN_TASK_ID"; await go'
STUBBORN = """
trap '' INT TERM HUP
echo edited > work
python3 -c 'import os, time; os.setsid(); os.fork() and os._exit(0)
open(os.environ["SIGNALS"] + "/.child", "w").write(str(os.getpid()))
os.rename(os.environ["SIGNALS"] + "/.child", os.environ["SIGNALS"] + "/child")
os.execve("/bin/sleep", ["sleep", "300"], {"SIGNALS": os.environ["SIGNALS"]})'
signal agent; await never
"""


def is_kanban(process):
    return any("kanban" in word for word in process.cmdline()[1:4] if "/" not in word)


def latest(world):
    return Run(world, world.json("status"))


def test_the_run_finishes_by_itself_when_the_supervisor_is_killed(world):
    world.script(A=HOLD)
    run = world.submit("-d", plan=[task("A"), task("B", "A")])
    world.await_signal("A")
    os.kill(run.answer["supervisorPid"], signal.SIGKILL)
    world.signal("go")
    wait_for(lambda: run.state()["status"] == "judged")
    assert world.starts() == ["A", "B", "judge"]


def test_a_keeper_brings_back_a_supervisor_when_all_else_is_gone(world):
    world.script(A=HOLD)
    run = world.submit("-d", plan=[task("A"), task("B", "A")])
    world.await_signal("A")
    world.kill(lambda process: is_kanban(process) and process.pid != run.keeper("A"))
    assert not run.do("status")["stalled"]
    world.signal("go")
    wait_for(lambda: run.state()["status"] == "judged")
    assert world.starts() == ["A", "B", "judge"]


def test_a_dead_keepers_agent_is_ended_before_the_retry(world):
    world.script(
        {
            "A.1": HOLD,
            "A.2": 'kill -0 "$(cat "$SIGNALS/A")" 2>&- && ps -o stat= -p "$(cat "$SIGNALS/A")" | grep -qv Z && exit 1; true',
        }
    )
    run = world.submit("-d", "--max-retries", 0)
    agent = world.await_signal("A")
    os.kill(run.keeper("A"), signal.SIGKILL)
    assert run.finish().endings("A") == ["lost", "ok"]
    assert (run.task("A")["retryCount"], is_alive(agent), run.file("work")) == (0, False, "once")


def test_an_agent_that_finished_unwatched_is_not_run_again(world):
    world.script(A=HOLD)
    run = world.submit("-d")
    agent = world.await_signal("A")
    world.kill(is_kanban)
    world.signal("go")
    wait_for(lambda: not is_alive(agent))
    assert run.do("resume", "--watch")["passed"]
    assert world.starts() == ["planner", "A", "judge"]


def test_after_a_reboot_the_run_is_stalled_and_a_stranger_is_never_signalled(world):
    world.script({"A.1": HOLD})
    run = world.submit("-d", "--max-retries", 0)
    world.await_signal("A")
    world.kill()
    with subprocess.Popen(["sleep", "300"], start_new_session=True) as stranger:
        try:
            notes = json.loads(run.read("workers/A/keeper.jsonl").split("\n")[-1])
            notes |= {"pid": stranger.pid, "leader": [stranger.pid, 1.0]}
            (run.dir / "workers/A/keeper.jsonl").write_text(json.dumps(notes))
            (run.dir / "supervisor.lock").write_text(str(stranger.pid))

            [listed] = world.json("runs", "--active")["runs"]
            assert (listed["stalled"], listed["next"][0]["command"]) == (
                True,
                f"kanban resume {run.short}",
            )
            assert run.do("resume", "--watch")["passed"]
            assert (run.endings("A"), run.task("A")["retryCount"]) == (["lost", "ok"], 0)
            assert stranger.poll() is None
        finally:
            stranger.kill()


def test_a_task_that_is_always_killed_ends_as_unknown(world):
    world.script(A="kill -9 $$")
    run = world.submit(code=1)
    assert (run.task("A")["status"], run.endings("A")) == ("unknown", ["lost"] * 4)


def test_stop_ends_a_stubborn_agent_and_its_escaped_child_and_keeps_the_edits(world):
    world.script({"A.1": STUBBORN})
    run = world.submit("-d", plan=[task("A"), task("B", "A")])
    pids = world.await_signal("agent"), world.await_signal("child")
    assert run.do("stop")["status"] == "stopped"
    assert not any(map(is_alive, pids))
    assert world.git("show", f"refs/kanban/{run.id}/attempts/A/01:work") == "edited"
    assert world.error("retry", run.id, "A")["code"] == "stopped"
    assert world.json("runs", "--active")["runs"] == []
    wait_for(lambda: not world.processes())

    assert run.do("resume", "--watch")["passed"]
    assert (run.endings("A"), run.task("A")["retryCount"], run.file("work")) == (
        ["stopped", "ok"],
        0,
        "edited",
    )


def test_what_an_agent_leaves_running_is_ended(world):
    world.script(A="sleep 300 & signal child $!")
    world.submit()
    assert not is_alive(world.await_signal("child"))


def test_an_attempt_that_works_for_ever_times_out(world):
    world.script(A="while :; do event '{}'; sleep 0.05; done")
    run = world.submit("--timeout", "0.5s", plan=[task("A")], code=1)
    assert run.endings("A") == ["timed_out"] * 2
    assert f"kanban retry {run.short} --timeout DURATION" in [
        step["command"] for step in run["next"]
    ]
    world.script(A="sleep 0.8")
    assert run.do("retry", "--timeout", "1m", "--watch")["passed"]


def test_a_silent_idle_agent_is_ended_and_a_silent_busy_one_is_not(world):
    burn = "python3 -c 'import time\nwhile time.process_time() < 0.1: pass'"
    world.script(
        idle="signal idle; sleep 300",
        busy=f'await idle; while kill -0 "$(cat "$SIGNALS/idle")"; do {burn}; done 2>&-; {burn}',
    )
    run = world.submit(
        "--idle-timeout", "2s", "--max-retries", 0, plan=[task("busy"), task("idle")], code=1
    )
    assert (run.endings("idle"), run.endings("busy")) == (["timed_out"], ["ok"])


@pytest.mark.parametrize("has_died", [False, True])
def test_time_that_the_machine_slept_does_not_count(world, has_died):
    world.script({"A.1": HOLD})
    run = world.submit("-d", "--timeout", "4s", plan=[task("A")])
    sleepers = [psutil.Process(world.await_signal("A")), psutil.Process(run.keeper("A"))]
    for process in sleepers:
        process.suspend()
    subprocess.run(["sleep", "4.5"])  # the sleep itself is what is tested
    (sleepers[0].kill if has_died else sleepers[0].resume)()
    sleepers[1].resume()
    subprocess.run(["sleep", "0.4"])
    world.signal("go")
    assert run.finish().endings("A") == ["lost"] * has_died + ["ok"]


def test_ctrl_c_in_submit_stops_the_agents_and_keeps_the_work(world):
    world.script(A=HOLD)
    with world.start("submit", "--task", "x", "--json", start_new_session=True) as process:
        agent = world.await_signal("A")
        os.killpg(process.pid, signal.SIGINT)
        run = Run(world, json.loads(process.communicate()[0]))
    assert (process.returncode, run["status"], is_alive(agent)) == (1, "stopped", False)
    assert "+once" in run.read("workers/A/edits.patch")


def test_ctrl_z_in_submit_leaves_the_run_going(world):
    world.script(A=HOLD)
    with world.start("submit", "--task", "x", "--json", process_group=0) as process:
        world.await_signal("A")
        process.send_signal(signal.SIGTSTP)
        wait_for(lambda: psutil.Process(process.pid).status() == psutil.STATUS_STOPPED)
        world.signal("go")
        assert world.json("status", "--watch")["run"]["passed"]
        process.send_signal(signal.SIGCONT)
        assert json.loads(process.communicate()[0])["ok"]


def test_ctrl_c_in_status_only_ends_the_watching(world):
    world.script(A=HOLD)
    run = world.submit("-d")
    with world.start("status", "--watch") as process:
        next(line for line in process.stdout if "A started" in line)
        process.send_signal(signal.SIGINT)
        assert process.wait() == 130
    world.signal("go")
    assert run.finish().endings("A") == ["ok"]


def test_a_terminal_gets_a_live_table_and_closing_it_leaves_the_run_going(world):
    action = {"type": "item.started", "item": {"type": "command_execution", "command": "make all"}}
    world.script(A=f"event '{json.dumps(action)}'; {HOLD}")
    ours, theirs = pty.openpty()
    options = {
        "stdin": theirs,
        "stdout": theirs,
        "stderr": theirs,
        "env": world.env | {"TERM": "xterm"},
    }
    with world.start("submit", "--task", "x", start_new_session=True, **options) as process:
        os.close(theirs)
        screen = b""
        while b"$ make all" not in screen:
            screen += os.read(ours, 65536)
        os.killpg(process.pid, signal.SIGHUP)
        os.close(ours)
    world.signal("go")
    assert latest(world).finish()["passed"]
    assert world.starts() == ["planner", "A", "judge"]


@pytest.mark.parametrize(
    ("command", "route"), [("auto", "resume"), ("retry", "retry"), ("stop", "stop")]
)
def test_twenty_cli_and_http_calls_at_once_act_once(world, server, command, route):
    if command == "auto":
        run = world.submit("--no-auto")
    elif command == "retry":
        world.script({"A.1": "exit 1", "A.2": "await go"})
        run = world.submit("--max-retries", 0, code=1)
    else:
        world.script(A=HOLD)
        run = world.submit("-d")
        world.await_signal("A")

    def call(number):
        if number % 2 and number < 14:
            with server.open("POST", f"/api/runs/{run.id}/{route}") as response:
                return json.load(response)
        words = (command, run.id) if number < 14 else ("rename", run.id, f"name {number}")
        return world.json(*words, code=None)

    with ThreadPoolExecutor(20) as pool:
        answers = list(pool.map(call, range(20)))
    world.signal("go")
    run.finish()
    assert sum(answer["ok"] for answer in answers) == (7 if command == "retry" else 20)
    assert world.starts().count("A") == (2 if command == "retry" else 1)
    endings = {"auto": ["ok"], "retry": ["failed", "ok"], "stop": ["stopped"]}
    assert run.endings("A") == endings[command]
    assert run.read("journal.jsonl").count("RunRenamed") == 6
    assert run["status"] == ("stopped" if command == "stop" else "judged")


def test_stop_ends_a_git_that_hangs_in_a_filter(world):
    world.commit({".gitattributes": "a.txt filter=slow\n"})
    world.git("config", "filter.slow.smudge", 'touch "$SIGNALS/filter"; sleep 300')
    run = world.submit("-d")
    world.await_signal("filter")
    assert (run.do("stop")["status"], run.endings("planner")) == ("stopped", ["stopped"])


def test_a_git_that_is_killed_while_saving_costs_no_rerun(world):
    world.commit({".gitattributes": "*.out filter=fatal\n"})
    world.git("config", "filter.fatal.clean", 'mkdir "$SIGNALS/once" 2>&- && kill -9 $PPID; cat')
    run = world.submit()
    assert (run.endings("A"), run.file("A.out"), (world.signals / "once").exists()) == (
        ["ok"],
        "A",
        True,
    )


def test_a_check_that_kills_its_keeper_is_not_run_for_ever(world):
    run = world.submit(
        "--no-sandbox", "--verify", 'echo $KANBAN_TASK_ID >> "$SIGNALS/runs"; kill -9 $PPID', code=1
    )
    assert run.task("check")["status"] == "unknown"
    assert (world.signals / "runs").read_text().split() == ["baseline"] * 12 + ["check"] * 12


def test_an_interrupted_proof_is_repeated_without_the_agent(world):
    check = 'mkdir "$SIGNALS/once" 2>&- || exit 0; kill $PPID; sleep 300'
    run = world.submit("--no-sandbox", plan=[task("A", verify=check)])
    assert (run.endings("A"), world.starts()) == (["ok"], ["A", "judge"])


# As on macOS: orphans go to pid 1, and the system's own programs show no environment.
NO_SUBREAPER = """
import psutil
from kanban.system import posix

posix.adopt_orphans = lambda: False
psutil.Process.environ = lambda self: {}
"""


def test_without_a_subreaper_orphans_are_ended_and_a_persons_process_is_not(world):
    world.write({"sitecustomize.py": NO_SUBREAPER}, hook := world.root / "hook")
    orphan = """sh -c '{} sleep 300 {} & echo $! > "$SIGNALS/{}"'"""
    ways = {
        "session": ("cd /;", ">&- 2>&-"),
        "output": ("cd /; setsid", ""),
        "place": ("setsid", ">&- 2>&-"),
    }
    lines = [orphan.format(*words, name) for name, words in ways.items()]
    world.script(A="\n".join([*lines, "signal A; await go"]))
    run = world.submit(
        "-d", "--no-sandbox", plan=[task("A")], env=world.env | {"PYTHONPATH": str(hook)}
    )
    world.await_signal("A")
    pids = [world.await_signal(name) for name in ways]
    if psutil.Process(pids[0]).ppid() != 1:
        pytest.skip("a process above this one adopts orphans")
    with subprocess.Popen(["cat"], cwd=run.dir / "worktrees/slot-1", stdin=subprocess.PIPE) as own:
        world.signal("go")
        assert run.finish()["passed"] and own.poll() is None
    assert not any(map(is_alive, pids))
