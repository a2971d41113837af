"""`--base` and `--after`: where a run starts."""

import shutil
import subprocess
import sys

import pytest

from kanban.system import locks
from tests.support import flows
from tests.support.world import task, wait_for


def start(world, name, *args, **options):
    return world.submit(*args, plan=[task(name)], **options)


def cause(run):
    return ((run.do("status")["situation"] or {}).get("causes") or [None])[0]


def changed(run):
    return [each["path"] for each in run.world.json("diff", run.id, "--stat")["files"]]


def test_a_base_is_taken_as_it_is_and_is_the_branch_to_land_on_if_it_is_one(world):
    old = world.git("rev-parse", "main")
    world.git("branch", "release")
    world.commit({"b.txt": "newer"})
    world.write({"draft.txt": "not committed"})
    on_branch, on_commit = (start(world, "A", "--base", ref) for ref in ("release", "HEAD~"))
    assert on_branch["baseCommit"] == on_commit["baseCommit"] == old
    assert on_branch.files() == ["A.out", "a.txt"] and not on_branch["includesUncommitted"]
    assert (on_branch["baseBranch"], on_branch["standing"]) == ("release", "ready")
    assert (on_commit["baseBranch"], on_commit["standing"]) == ("main", "outdated")


def test_a_run_waits_without_a_process_and_starts_from_the_others_result(world):
    world.script(A="await go; echo A > A.out", B="cp A.out B.out")
    first = start(world, "A", "-d")
    second = start(world, "B", "-d", "--after", first.short)
    assert (second["status"], second["after"]) == ("created", first.id)
    assert first.short in second["reason"] and first.short in second.task("B")["reason"]
    assert not any(second.id in " ".join(line) for line in world.command_lines())
    world.signal("go")
    assert second.do("wait")["passed"] and second["baseCommit"] == first.do("status")["commit"]
    assert changed(second) == ["B.out"] and second["standing"] == "ready"
    assert f"kanban apply {first.short}" in world.error("apply", second.id)["message"]
    world.cli("apply", first.id)
    assert world.json("apply", second.id)["files"] == ["B.out"]


def test_if_the_other_has_landed_it_starts_from_the_branch(world):
    first = start(world, "A")
    world.git("merge", "-q", first["branch"])
    world.commit({"b.txt": "newer"})
    second = start(world, "B", "--after", first.id)
    assert second["baseCommit"] == world.git("rev-parse", "main") and second["standing"] == "ready"


def test_a_chain_waits_through_a_failure_and_a_stop_and_then_goes_on_by_itself(world):
    world.script({"A.1": "await go; exit 1"})
    first = start(world, "A", "-d", "--max-retries", 0)
    second = start(world, "B", "-d", "--after", first.id)
    third = world.submit("-d", "--after", second.id)
    world.signal("go")
    assert third.do("wait", code=3)["needsPerson"] and cause(second) == "waiting"
    first.do("stop")
    wait_for(lambda: cause(second) == "stopped")
    first.do("resume").do("retry")
    wait_for(lambda: third.do("status")["passed"])
    assert {"A.out", "B.out"} < set(third.files())


@pytest.mark.parametrize("removal", ["prune", "by hand"])
def test_without_the_other_it_can_start_from_the_branch(world, removal):
    first = start(world, "A", "--plan-approval", code=3).do("reject")
    second = start(world, "B", "--after", first.id, code=3)
    assert cause(second) == "failed" and second["notice"]["kind"] == "needs_you"
    if removal == "prune":
        world.cli("prune", first.id, "--force", "--yes")
    else:
        shutil.rmtree(first.dir)
    wait_for(lambda: cause(second) == "gone")
    assert second["next"][0]["command"] == f"kanban update {second.short}"
    world.commit({"b.txt": "newer"})
    assert second.do("update", "--watch")["passed"] and second["after"] is None
    assert second.files() == ["B.out", "a.txt", "b.txt"]


def test_it_survives_a_reboot_and_its_own_stop(world):
    world.script({"A.1": "signal working; await never"})
    first = start(world, "A", "-d")
    second = start(world, "B", "-d", "--after", first.id)
    stopped = start(world, "C", "-d", "--after", first.id).do("stop")
    world.await_signal("working")
    world.reboot()
    first.do("resume", "--watch")
    wait_for(lambda: second.do("status")["passed"])
    assert "C" not in world.starts() and "A.out" in stopped.do("resume", "--watch").files()


def test_an_update_keeps_the_work_that_a_run_builds_on(world):
    first = start(world, "A")
    second = start(world, "B", "--after", first.id)
    world.commit({"b.txt": "newer"})
    assert f"kanban update {first.short}" in world.error("update", second.id)["message"]
    first.do("update", "--watch")
    assert second.do("update", "--watch").files() == ["A.out", "B.out", "a.txt", "b.txt"]
    assert changed(second) == ["B.out"] and second["standing"] == "ready"


def test_each_item_of_a_list_starts_from_the_same_result(world):
    first = start(world, "B")
    made = world.json("submit", "--each", "-", "--after", first.id, input="- One\n- Two")["runs"]
    bases = {world.json("status", each["runId"])["run"]["baseCommit"] for each in made}
    assert bases == {first["commit"]}


def test_a_start_that_cannot_work_is_refused(world):
    first, in_place = start(world, "A"), start(world, "A", "--in-place")
    (plain := world.root / "plain").mkdir()
    for flags, code in (
        (("--base", "nowhere"), "ref_not_found"),
        (("--base", ""), "empty_text"),
        (("--base", "main", "--workspace", plain), "no_repository"),
        (("--base", "main", "--in-place"), "bad_usage"),
        (("--base", "main", "--after", first.id), "bad_usage"),
        (("--after", "nothing"), "run_not_found"),
        (("--after", in_place.id), "bad_usage"),
        (("--after", first.id, "--workspace", plain), "bad_usage"),
    ):
        assert world.error("submit", "--task", "x", *flags, code=2)["code"] == code
    assert world.json("runs")["count"] == 2


def test_a_chain_lands_in_its_order(world):
    first = start(world, "A")
    second = start(world, "B", "--after", first.id)
    world.commit({"b.txt": "newer"})
    world.cli(*world.json("overview")["next"][0]["command"].split()[1:])
    assert [run.do("status")["standing"] for run in (first, second)] == ["landed", "landed"]
    assert world.git("log", "-2", "--format=", "--name-only").split() == ["B.out", "A.out"]
    assert start(world, "C", "--after", second.id)["baseCommit"] == world.git("rev-parse", "main")


def test_a_run_is_not_applied_by_itself_before_the_one_that_it_builds_on(world):
    first = start(world, "A")
    second = start(world, "B", "--after", first.id, "--apply", code=1)
    assert f"kanban apply {first.short}" in second["reason"]
    assert not (world.repo / "B.out").exists()


def test_a_workflows_run_waits_too_even_if_only_pull_workers_serve_it(world):
    world.script(A="await go; echo A > A.out")
    first = start(world, "A", "-d")
    pulled = flows.pulled(flows.stage("a", "done"), flows.END)
    flows.start(world, pulled, "-d", "--after", first.id)
    assert flows.claim(world) is None
    world.signal("go")
    assert (wait_for(lambda: flows.claim(world)).workdir / "A.out").exists()


def test_candidates_start_from_the_others_result(world):
    first = start(world, "B")
    assert "B.out" in world.submit("--after", first.id, "--best-of", 2, "--solo").files()


DYING = """
import os, sys
from pathlib import Path
from kanban.engine import supervisor
from kanban.store.layout import RunDir
from kanban.workspace.repository import Repository

real = getattr(Repository, sys.argv[2])
setattr(Repository, sys.argv[2], lambda *args: (real(*args), os.kill(os.getpid(), 9)))
supervisor.drive(RunDir(Path(sys.argv[1])))
"""


@pytest.mark.parametrize("moment", ["keep", "move_branch"])
def test_a_kill_while_its_base_moves_costs_nothing_even_if_the_other_changes(world, moment):
    world.script(A="await go; echo A > A.out", B="cp revise.out B.out")
    first = start(world, "A", "-d")
    second = start(world, "B", "-d", "--after", first.id)
    with locks.locked(second.dir):  # so that nothing else moves it
        world.signal("go")
        first.finish()
        world.kill()
    argv = [sys.executable, "-c", DYING, str(second.dir), moment]
    assert subprocess.run(argv, env=world.env, cwd=world.root).returncode == -9
    assert second.state()["source"]["base"] == world.git("rev-parse", "main")

    world.script(revise="await more; echo more > revise.out")
    with locks.locked(second.dir):
        first.do("revise", "More.")
        world.signal("more")
        first.finish()
    world.cli("resume", second.id, code=None)  # the scheduler may have finished it by now
    assert second.do("wait")["passed"] and second["baseCommit"] == first["commit"]
    assert changed(second) == ["B.out"] and world.starts().count("B") == 1
    assert world.git("branch", "--list", "--format=%(refname:short)", "kanban/*").split() == sorted(
        [first["branch"], second["branch"]]
    )
