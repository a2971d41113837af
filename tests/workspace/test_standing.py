"""Where a finished run's work stands, and the short ids in hints."""

import shutil

from kanban.core import status
from kanban.core.model.events import RunLanded
from kanban.core.model.source import Landing
from kanban.store import journal
from kanban.store.layout import RunDir
from tests.support.world import program, task

QUICK = {"tasks": [task("A")], "finalJudgeRequired": False}


def standings(world):
    return [each["standing"] for each in reversed(world.json("runs")["runs"])]


def offered(run):
    return [action["name"] for action in run["actions"] if action["name"] in ("land", "update")]


def test_a_run_is_ready_until_its_branch_moves_and_again_once_it_is_updated(world):
    run = world.submit(plan=QUICK)
    assert (run["standing"], run["commitsBehind"], offered(run)) == ("ready", None, ["land"])
    world.commit({"b.txt": "1"})
    world.commit({"b.txt": "2"})
    assert standings(world) == ["outdated"] and "out of date" in world.cli("runs")
    assert run.do("status")["commitsBehind"] == 2 and offered(run) == ["update", "land"]
    for command in ("status", "result", "apply"):
        said = world.cli(command, run.id)
        assert "main has moved by 2 commits" in said and f"kanban update {run.short}" in said
    assert standings(world) == ["applied"]
    assert run.do("update", "--watch")["standing"] == "ready"


def test_committing_what_the_run_began_with_does_not_outdate_it(world):
    world.write({"b.txt": "not committed"})
    world.submit(plan=QUICK)
    assert standings(world) == ["ready"]
    world.commit({})
    assert standings(world) == ["ready"]


def test_a_run_that_was_merged_by_hand_has_landed_even_without_its_branch(world):
    merged, other = world.submit(plan=QUICK), world.submit(plan=[task("B")])
    world.git("merge", "-q", "--no-ff", merged["branch"])
    world.git("branch", "-d", merged["branch"])
    world.commit({"b.txt": "later"})
    assert standings(world) == ["landed", "outdated"] and offered(merged.do("status")) == []
    assert "merged into main" in world.cli("result", merged.id)

    world.git("branch", "-D", other["branch"])
    world.git("gc", "-q", "--prune=now")
    assert standings(world) == ["landed", "outdated"]


def test_a_landing_counts_until_it_is_undone(world):
    run, before = world.submit(plan=QUICK), world.git("rev-parse", "main")
    world.commit({"A.out": "A\n", "b.txt": "from another run"})
    landing = Landing(run["commit"], "main", before, (world.git("rev-parse", "main"),))
    journal.record(RunDir(run.dir), RunLanded(landing))
    assert standings(world) == ["landed"]
    world.git("reset", "-q", "--hard", before)
    assert standings(world) == ["ready"]
    shutil.rmtree(world.repo / ".git")
    assert standings(world) == ["landed"]


def test_a_list_starts_git_for_a_branch_and_not_for_a_run_and_a_poll_never_does(world):
    for _ in range(4):
        world.submit(plan=QUICK)
    world.commit({"b.txt": "newer"})
    calls = world.root / "calls"
    world.write({"git": f'#!/bin/sh\necho >> "{calls}"\nexec {program("git")} "$@"'}, world.scripts)
    (world.scripts / "git").chmod(0o755)
    world.env["PATH"] = f"{world.scripts}:{world.env['PATH']}"
    assert world.json("runs", "--active")["runs"] == [] and not calls.exists()
    assert standings(world) == ["outdated"] * 4 and len(calls.read_text()) == 4


def test_a_squash_has_landed_also_after_commits_to_other_files(world):
    run = world.submit(plan=QUICK)
    world.commit({"b.txt": "before"})
    world.git("merge", "-q", "--squash", run["branch"])
    world.commit({})
    world.commit({"b.txt": "after"})
    assert standings(world) == ["landed"]


def lands_with_all(world):
    (group,) = world.json("overview")["groups"]
    return group["entries"][0]["lands"]


def test_a_landing_that_was_reverted_by_hand_has_not_landed_but_a_renamed_one_has(world):
    run = world.submit(plan=QUICK)
    world.cli("land", run.id)
    world.git("mv", "A.out", "moved.out")
    world.commit({"b.txt": "later"})
    assert standings(world) == ["landed"]
    world.git("rm", "-q", "moved.out")
    world.commit({})
    assert standings(world) == ["outdated"] and not lands_with_all(world)
    assert world.json("land", "--all")["runs"] == []
    assert world.json("land", run.id)["runs"][0]["fate"] == "landed"


def test_a_landing_that_was_reset_is_not_pruned_and_lands_with_all(world):
    run = world.submit(plan=QUICK)
    world.cli("land", run.id)
    world.git("reset", "-q", "--hard", "HEAD~")
    assert world.error("prune", run.id, "--yes")["code"] == "spared" and lands_with_all(world)
    assert world.json("land", "--all")["runs"][0]["fate"] == "landed"


def test_a_landing_on_a_branch_that_was_deleted_has_not_landed(world):
    run = world.submit(plan=QUICK)
    world.cli("land", run.id, "--branch", "other")
    assert standings(world) == ["landed"]
    world.git("branch", "-D", "other")
    assert standings(world) == ["ready"] and not lands_with_all(world)


def test_a_run_has_its_standing_while_its_worktrees_are_still_there(world):
    run = journal.load(RunDir(world.submit(plan=QUICK).dir))
    run.has_worktrees = True
    assert status.needs_driving(run) and status.recorded_standing(run).state == "ready"


def test_an_ending_wins_over_a_label_and_is_not_used_if_two_runs_share_it(world):
    run = world.submit("--no-auto", plan=QUICK)
    world.submit("--no-auto", "--label", f"After {run.short}", plan=QUICK)
    assert world.json("status", run.short)["run"]["runId"] == run.id
    assert world.error("approve", run.id)["message"].endswith(f"kanban auto {run.short}")

    shutil.copytree(run.dir, world.runs_dir / f"run_20200101T000000Z_copy_{run.short}")
    assert run.do("status")["next"][0]["command"] == f"kanban plan {run.id}"
    assert world.error("approve", run.id)["message"].endswith(f"kanban auto {run.id}")
    assert world.error("status", run.short, code=2)["code"] == "ambiguous_run"
