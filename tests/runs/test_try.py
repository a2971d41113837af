"""`try`: a shell or a command in a throwaway copy of a run's code."""

import os
import signal
import sys
import termios
from urllib.request import ProxyHandler, build_opener

import psutil
import pytest

from tests.support.machine import needs_namespaces, needs_rules, without_namespaces
from tests.support.terminal import Terminal
from tests.support.world import program, task, wait_for

SERVE = """\
import http.server as h, os
server = h.HTTPServer(("127.0.0.1", 0), h.SimpleHTTPRequestHandler)
print(server.server_port, flush=True)
server.serve_forever()
"""


@pytest.fixture(
    params=[
        pytest.param("namespaces", marks=needs_namespaces),
        pytest.param("rules", marks=needs_rules),
        "none",
    ]
)
def kind(request, world):
    if request.param == "rules":
        without_namespaces(world)
    world.configure("sandbox = false\n" if request.param == "none" else "")
    return request.param


def is_clean(world):
    return not list(world.runs_dir.glob(".tries/*/")) and not world.processes()


def files_of(*folders):
    return {path: path.read_bytes() for top in folders for path in top.rglob("*") if path.is_file()}


def test_a_command_runs_on_the_runs_code_and_nothing_is_kept(world):
    world.commit({".gitignore": "node_modules\nbuilt\n", "package.json": "{}"})
    world.write({"node_modules/dep.js": "a dependency\n"})
    run = world.submit("--solo", "--setup", "echo made > built")
    wait_for(lambda: not world.processes())
    before = files_of(world.repo, run.dir)
    script = "cat work.out built node_modules/dep.js -; echo x | tee a.txt node_modules/dep.js"
    said = world.cli("try", run.short, "--", f"{script}; exit 7", input="typed\n", code=7)
    assert said.startswith("work\nmade\na dependency\ntyped\n")
    assert files_of(world.repo, run.dir) == before and is_clean(world)
    assert f"kanban try {run.short}" in [step["command"] for step in run["next"]]


def test_a_shell_has_a_terminal_with_job_control(world, kind):
    world.env["SHELL"] = program("bash")
    run = world.submit("--solo")
    with Terminal(world, "try", run.id) as terminal:
        usual = termios.tcgetattr(terminal.device)
        terminal.type("echo in $PWD.; stty size\n")
        terminal.expect(f"in {world.repo}." if kind == "namespaces" else "/top.")
        terminal.expect("30 100")
        terminal.type("sh -c 'echo is $((6 * 7)); exec sleep 600'\n")
        terminal.expect("is 42")
        terminal.type("\x1a")
        terminal.expect("Stopped")
        terminal.type("kill -9 %1; sh -c 'echo is $((7 * 7)); exec sleep 600'\n")
        terminal.expect("is 49")
        terminal.type("\x03")
        terminal.expect("^C")
        terminal.type("echo code $?; nohup sleep 600 >/dev/null 2>&1 & exit 5\n")
        terminal.expect("code 130")
        assert terminal.exit_code() == 5 and "job control" not in terminal.seen
        assert termios.tcgetattr(terminal.device) == usual
    wait_for(lambda: is_clean(world))


def test_a_browser_reaches_a_dev_server_until_ctrl_c(world, kind):
    run = world.submit("--solo")
    python = os.path.realpath(sys.executable)
    with world.start("try", run.id, "--", python, "-c", SERVE) as trying:
        url = f"http://127.0.0.1:{int(trying.stdout.readline())}/work.out"
        with build_opener(ProxyHandler({})).open(url) as page:
            assert page.read() == b"work\n"
        trying.send_signal(signal.SIGINT)
        assert trying.wait(60) == 130
    wait_for(lambda: is_clean(world))


@pytest.mark.parametrize("killed", ["command", "keeper", "both"])
def test_nothing_is_left_after_a_kill(world, killed):
    run = world.submit("--solo")
    with world.start("try", run.id, "--", "echo ready; sleep 600") as trying:
        assert trying.stdout.readline() == "ready\n"
        keeper = psutil.Process(trying.pid).children()[0].pid
        pids = {"command": [trying.pid], "keeper": [keeper], "both": [trying.pid, keeper]}[killed]
        world.kill(lambda process: process.pid in pids)
    if killed == "both":
        world.cli("try", run.id, "--", "true")
    wait_for(lambda: is_clean(world))


def test_it_works_while_the_run_goes_on_and_for_a_failed_tasks_edits(world):
    world.script(B="echo half > half.txt; signal working; await go; exit 1")
    run = world.submit("-d", "--max-retries", 0, plan=[task("A"), task("B", "A")])
    world.await_signal("working")
    said = world.cli("try", run.id, "--", "ls")
    assert said.split("kanban:")[0].split() in (["A.out", "a.txt"], ["a.txt", "A.out"])
    assert "still editing" in said
    assert "no saved edits" in world.cli("try", run.id, "--task", "B", "--", "true", code=1)
    world.signal("go")
    run.finish()
    assert "edits of B are not included" in world.cli("try", run.id, "--", "true")
    assert world.cli("try", run.id, "--task", "B", "--", "cat", "half.txt").startswith("half\n")


def test_it_opens_a_candidate_and_uses_the_result_of_install(world):
    world.commit({".gitignore": "node_modules\n", "package.json": "{}"})
    world.script(worker='echo "$KANBAN_RUN_ID" > who; reply Done.')
    install = "mkdir node_modules; echo installed > node_modules/dep.js"
    run = world.submit("--best-of", 2, "--solo", "--install", install, code=None)
    for each in run["candidates"]:
        said = world.cli("try", run.id, "--task", each["taskId"], "--", "cat who node_modules/*")
        assert said.startswith(f"{each['runId']}\ninstalled\n")
    assert len(run["candidates"]) == 2


def test_what_goes_wrong_is_said(world):
    run = world.submit("--solo", "--setup", "echo no luck; false", code=1)
    said = world.cli("try", run.id, "--", "no-such-program", code=127)
    assert "no luck" in said and "no-such-program: No such file" in said
    assert world.error("try", run.id, code=2)["code"] == "bad_usage"
    assert "place" in world.cli("try", world.submit("--in-place").id, code=1)
