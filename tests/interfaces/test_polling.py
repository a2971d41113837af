"""`--json runs --active` repeats its last answer only while that is true."""

import json
import shutil
import subprocess
import sys

from tests.support.world import wait_for


def poll(world, *flags):
    """Its runs, and the modules that it imported."""
    argv = [sys.executable, "-X", "importtime", "-m", "kanban", "--json", "runs", "--active"]
    done = subprocess.run([*argv, *flags], env=world.env, capture_output=True, text=True)
    return json.loads(done.stdout)["runs"], set(done.stderr.split())


def saved(world, *flags):
    """Poll until the answer is a saved one, and compare it with a fresh one."""
    wait_for(lambda: "msgspec" not in poll(world, *flags)[1])
    runs = poll(world, *flags)[0]
    assert runs == world.json("runs", "--active", "--limit", 0, *flags)["runs"]
    return runs


def test_a_first_poll_imports_nothing_heavy(world):
    assert "kanban.core.model" not in poll(world)[1]
    assert world.json("runs", "--active") == world.json("runs", "--active", "--limit", "0")
    world.submit("--no-auto")
    modules = poll(world)[1]
    assert "kanban.views.run_summary" in modules
    assert not {"typer", "rich", "hashlib", "psutil", "kanban.workspace.git"} & modules


def test_each_change_to_a_run_shows_in_the_next_poll(world):
    run = world.submit("--no-auto")
    assert len(saved(world)) == 1
    run.do("rename", "Another name")
    assert poll(world)[0][0]["label"] == saved(world)[0]["label"] == "Another name"
    run.do("auto")
    assert poll(world)[0] == saved(world) == []
    world.script(revise="await go")
    run.do("revise", "More.")
    assert poll(world)[0][0]["runId"] == run.id


def test_a_run_whose_processes_die_shows_as_stalled(world):
    world.script(A="signal A; await go")
    world.submit("-d")
    world.await_signal("A")
    assert not saved(world)[0]["stalled"]
    world.kill()
    assert poll(world)[0][0]["stalled"]


def test_a_saved_answer_is_only_for_the_same_question(world):
    run = world.submit("--no-auto")
    flags = "--runs-dir", str(world.runs_dir)
    assert "--runs-dir" not in saved(world, *flags)[0]["next"][0]["command"]
    copy = shutil.copytree(world.runs_dir, world.root / "copy", ignore=lambda *_: [run.id])
    assert poll(world, "--runs-dir", copy)[0] == []
    world.env["KANBAN_RUNS_DIR"] = str(copy)
    assert "--runs-dir" in poll(world, *flags)[0][0]["next"][0]["command"]


def test_a_damaged_answer_is_made_again(world):
    world.submit("--no-auto")
    runs, place = saved(world), world.runs_dir / ".index/poll"
    whole = place.read_bytes()
    for damaged in (b"", whole[:-9], bytes(len(whole)), b"junk"):
        place.write_bytes(damaged)
        assert poll(world)[0] == runs
