"""The tmux runner, on a tmux server of the test's own."""

import json
import subprocess
import tempfile

import pytest

from tests.support.world import program, say, task, wait_for


@pytest.fixture
def tmux(world):
    path = program("tmux")

    def tmux(*args):
        return subprocess.run([path, *args], env=world.env, capture_output=True, text=True).stdout

    with tempfile.TemporaryDirectory() as folder:  # a socket's path must be short
        world.env["TMUX_TMPDIR"] = folder
        yield tmux
        tmux("kill-server")


def test_each_role_and_batch_has_a_window_that_stays_open(world, tmux):
    world.script(worker=say("Hello from a worker"))
    plan = {
        "batches": [
            {"id": "one", "tasks": [task("A"), task("B")]},
            {"id": "two", "tasks": [task(f"T{n}") for n in range(9)]},
        ]
    }
    world.script(planner=f"reply '{json.dumps(plan)}'")
    run = world.submit("--runner", "tmux")
    session = f"kanban-{run.id}"
    assert (run["passed"], run["attachCommand"]) == (True, f"tmux attach -t {session}")
    assert run["attachCommand"] in world.cli("status")
    windows = tmux("list-windows", "-t", session, "-F", "#{window_name} #{window_panes}")
    assert windows.split("\n")[:-1] == ["planner 1", "one 3", "two 6", "judge 1"]

    pane = json.loads(run.read("workers/A/tmux.json"))["target"]
    wait_for(lambda: "Press Enter" in tmux("capture-pane", "-p", "-t", pane))
    assert "Hello from a worker" in tmux("capture-pane", "-p", "-t", pane)
    assert (run.read("workers/A/exit_code"), "logs" in run.read("workers/A/run.sh")) == (
        "0\n",
        True,
    )


def test_panes_only_show_and_stop_removes_only_that_runs_session(world, tmux):
    world.script(A="signal A; await go", B="signal B; await never")
    run = world.submit("-d", "--runner", "tmux", plan=[task("A"), task("B", "A")])
    wait_for((run.dir / "workers/A/tmux.json").exists)
    tmux("new-session", "-d", "-s", lookalike := f"kanban-{run.id}-mine", "sleep 300")
    tmux("kill-session", "-t", f"=kanban-{run.id}")
    world.signal("go")
    wait_for((run.dir / "workers/B/tmux.json").exists)
    assert len(tmux("list-sessions").splitlines()) == 2
    assert (run.do("stop").endings("A"), run["attachCommand"]) == (["ok"], None)
    assert tmux("list-sessions", "-F", "#{session_name}").split() == [lookalike]


def test_no_tmux_is_a_clear_error(world):
    env = world.env | {"PATH": str(world.scripts)}
    assert (
        world.error("submit", "--task", "x", "--runner", "tmux", env=env, code=2)["code"]
        == "tmux_not_found"
    )


def test_a_baseline_has_a_window_that_leaves_the_planner_in_view(world, tmux):
    world.script(planner="await never")
    run = world.submit("--runner", "tmux", "--verify", "true", "-d")
    windows = ("list-windows", "-t", f"kanban-{run.id}", "-F", "#{window_name} #{window_active}")
    wait_for(lambda: "trials" in tmux(*windows))
    assert tmux(*windows).split("\n")[:-1] == ["planner 1", "trials 0"]
