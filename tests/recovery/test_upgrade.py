"""A project whose runs an earlier release left behind at a reboot. See tests/stored/release.py."""

import shutil

import pytest

from tests.stored import FOLDER, ROOT, replace_in, unpack, use_own_agent
from tests.support.flows import claim, until
from tests.support.mcp_client import connected
from tests.support.world import Run

STATUSES = {
    "finished": "judged",
    "failed": "failed",
    "gated": "waiting",
    "parent": "waiting",
    "child": "waiting",
    "pulled": "running",
    "paused": "waiting",
    "editing": "running",
    "checking": "batches_completed",
}


@pytest.fixture(params=sorted(path.name for path in FOLDER.glob("release-*")))
def stored(request, world):
    shutil.rmtree(world.repo)
    unpack(request.param, world.root)
    replace_in(world.root, ROOT, world.root)
    for snapshot in world.runs_dir.glob("*/run_state.json"):
        snapshot.unlink()  # it holds an offset into the journal, whose length has changed
    use_own_agent(world)
    return lambda slug: Run(world, world.json("status", f"_{slug}_"))


def changes(run):
    return [each["path"] for each in run.answer["result"]["changes"]]


def has_worktree(world, run):
    return run.id in world.git("worktree", "list")


def test_every_run_opens_in_every_interface(world, stored, server):
    with connected(world) as call:
        for slug, status in STATUSES.items():
            run = stored(slug)
            assert run["status"] == server.get(f"runs/{run.id}/status")["run"]["status"] == status
            assert run.id in str(call("status", run=run.id))
            assert "result" in server.get(f"runs/{run.id}/result")
    assert "1 check passed, the judge passed it" in world.cli("overview", "--since", "36000d")


def test_a_run_that_was_cut_off_keeps_its_edits_and_goes_on(world, stored):
    run = stored("editing")
    assert run["stalled"] and has_worktree(world, run)
    assert "+unsaved" in world.cli("diff", run.id)
    run.do("resume", "--watch")
    assert (run["passed"], run.endings("B"), world.starts()) == (
        True,
        ["lost", "ok"],
        ["B", "judge"],
    )
    assert "+unsaved" in run.read("worker_attempts/B/attempt-01/edits.patch")
    assert "edits.patch" in run.read("workers/B/prompt.md")
    assert not has_worktree(world, run)


def test_a_check_that_was_cut_off_runs_again(world, stored):
    world.signal("go")
    run = stored("checking").do("resume", "--watch")
    assert (run["passed"], changes(run), world.starts()) == (True, ["C.out"], ["judge"])
    assert not has_worktree(world, run)


def test_paused_and_failed_runs_go_on(stored):
    assert changes(stored("paused").do("resume", "--watch")) == ["P.out", "Q.out"]
    assert stored("failed").do("revise", "Add it.", "--watch")["passed"]


def test_a_claim_is_void_and_its_edits_are_kept(world, stored):
    run, attempt = stored("pulled").do("resume"), (world.root / "attempt").read_text()
    assert world.error("complete", "--attempt", attempt)["code"] == "lease_lost"
    receipt = claim(world, "--wait", member="bob").complete(files={"done.txt": "Done.\n"})
    assert receipt["runStatus"] == "completed"
    assert "+Half done." in run.read("worker_attempts/pull/attempt-01/edits.patch")


def test_a_parent_asks_to_be_resumed_and_takes_its_childs_work(world, stored):
    stored("child").do("approve", "--watch")
    parent = until(stored("parent"), stalled=True)
    assert parent["next"][0]["command"] == f"kanban resume {parent.short}"
    assert changes(parent.do("resume", "--watch")) == ["g.out"]


def test_a_finished_run_is_updated_landed_and_pruned(world, stored):
    world.write({"later.txt": "Later.\n"})
    world.git("add", "later.txt")
    world.git("commit", "-m", "Move on")
    run = stored("finished").do("update", "--watch")
    world.cli("land", run.id)
    assert world.git("ls-tree", "--name-only", "main").split() == ["F.out", "a.txt", "later.txt"]
    assert world.git("status", "--short") == "?? private.txt"
    world.cli("prune", run.id, "--yes")
    assert run.id not in world.git("for-each-ref")


def test_pruning_a_waiting_run_removes_only_its_own_worktrees(world, stored):
    world.git("worktree", "add", "--detach", world.root / "unmounted")
    shutil.rmtree(world.root / "unmounted")
    run, other = stored("gated"), stored("child")
    world.cli("prune", run.id, "--force", "--yes")
    assert not has_worktree(world, run) and has_worktree(world, other)
    assert "unmounted" in world.git("worktree", "list")
