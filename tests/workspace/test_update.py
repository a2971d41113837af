"""`update`: moving a run onto the user's branch as it is now."""

import json
import shutil

import pytest

from tests.support.suite import CHECK, TESTS, add_suite

EDIT = "sed -i.old '1s/.*/by the run/' a.txt; rm a.txt.old"
RESOLVE = "sed -i.old -e '/^[<=>]\\{7\\}/d' a.txt; rm a.txt.old"


def changed(run):
    return [each["path"] for each in run.world.json("diff", run.id, "--stat")["files"]]


def edit_first_line(world):
    text = (world.repo / "a.txt").read_text()
    world.write({"a.txt": text.replace("line 1\n", "by the user\n")})


def test_a_clean_update_is_checked_again_and_keeps_its_verdict(world):
    run = world.submit("--verify", "test -f A.out")
    world.commit({"b.txt": "newer"})
    run.do("update", "--watch")
    assert run["passed"] and run["baseCommit"] == world.git("rev-parse", "main")
    assert run.task("check-2")["commit"] == run["commit"] and run.file("b.txt") == "newer"
    assert world.starts() == ["planner", "A", "judge"] and changed(run) == ["A.out"]
    assert world.json("result", run.id)["result"]["flags"] == []
    steps = len(run["steps"])
    assert len(run.do("update", "--watch")["steps"]) == steps


def test_update_says_what_it_merges_and_how_to_follow_it(world):
    world.script(worker=EDIT, update="await never")
    run = world.submit()
    assert "There is nothing new in main (" in world.cli("update", run.id)
    world.commit({"b.txt": "newer"})
    assert f"Merged main ({world.git('rev-parse', 'main')[:10]})" in world.cli("update", run.id)
    run.finish()
    edit_first_line(world)
    text = world.cli("update", run.id)
    assert "conflicts with your project as it is now" in text
    assert f"kanban status {run.short} --watch" in text


def test_a_conflict_goes_to_a_worker_and_the_judge_looks_again(world):
    world.script(worker=EDIT, update=RESOLVE)
    run = world.submit()
    edit_first_line(world)
    world.commit({"b.txt": "newer"})
    run.do("update", "--watch")
    assert run["passed"] and world.starts()[-2:] == ["update", "judge-2"]
    assert run.flags() == [("update", "update")]
    assert "resolved conflicts" in run.read("judge/prompt.md")
    assert "add tests" not in run.read("workers/update/prompt.md")
    assert run.file("a.txt").startswith("by the user\nby the run\n") and changed(run) == ["a.txt"]
    world.cli("apply", run.id)
    assert (world.repo / "a.txt").read_text().startswith("by the user\nby the run\n")


def test_until_a_conflict_is_resolved_the_branch_keeps_the_work(world):
    world.script(worker=EDIT, update="true")
    run = world.submit()
    tip = run["commit"]
    edit_first_line(world)
    world.commit({})
    assert (
        run.do("update", "--watch", code=1)["commit"]
        == tip
        == world.git("rev-parse", run["branch"])
    )
    assert world.error("mark-completed", run.id, "update")["code"] == "conflict"
    world.script(update=RESOLVE)
    assert run.do("retry", "--watch")["passed"]


def test_work_that_the_newer_base_breaks_goes_to_a_fix(world):
    add_suite(world)
    world.script(fix="rm A.out; echo > B.out")
    run = world.submit(*CHECK)
    world.commit({"tests/b.t": "tidy test ! -e A.out\n"})
    assert run.do("update", "--watch")["passed"] and world.starts()[-2:] == ["fix", "judge-2"]


def test_a_test_that_the_newer_base_fails_by_itself_holds_nothing_up(world):
    add_suite(world)
    run = world.submit(*CHECK)
    world.commit({"tests/a.t": TESTS + "red false\n"})
    assert run.do("update", "--watch")["passed"] and world.starts().count("judge-2") == 0
    assert "began on the newer base" in world.cli("result", run.id)


def test_a_test_that_the_job_fixed_and_that_fails_after_an_update_needs_a_ruling(world):
    add_suite(world, TESTS + "goal test -e A.out -a ! -e newer\n")
    run = world.submit(*CHECK)
    world.commit({"newer": ""})
    assert "a::goal" in run.do("update", "--watch", code=3)["reason"]


def test_uncommitted_edits_are_included_only_where_they_matter(world):
    world.script(worker=EDIT, update=RESOLVE)
    run = world.submit()
    world.commit({"b.txt": "newer"})
    world.write({"private.txt": "mine"})
    assert "private.txt" not in run.do("update", "--watch").files()
    edit_first_line(world)
    assert run.do("update", "--watch")["includesUncommitted"] and changed(run) == ["a.txt"]
    world.cli("apply", run.id)


def test_onto_a_commit_it_leaves_the_snapshot_behind(world):
    world.write({"private.txt": "mine"})
    run = world.submit()
    assert run.do("update", "--onto", "main", "--watch")["passed"]
    assert run.files() == ["A.out", "a.txt"]
    assert world.error("update", run.id, "--onto", "nope", code=2)["code"] == "ref_not_found"


@pytest.mark.parametrize(
    ("how", "command"),
    [
        ("rebase main", ["update"]),
        ("rebase --onto main @^", ["update"]),  # which drops the snapshot
        ("rm private.txt", ["update"]),
        ("rebase main", ["revise", "Again."]),
        ("merge main", ["revise", "Again."]),
        ("commit --amend -m Mine", ["revise", "Again."]),
    ],
)
def test_it_goes_on_from_the_users_version_of_the_branch_and_their_edits_stay(world, how, command):
    world.script(A="echo A >> a.txt", revise="echo again >> by-hand.txt")
    world.write({"private.txt": "mine"})
    edit_first_line(world)
    run = world.submit("--verify", "true")
    world.write({"b.txt": "newer"})
    world.git("add", "b.txt")
    world.git("commit", "-qm", "Newer")
    other = world.root / "other"
    world.git("worktree", "add", "-q", other, run["branch"])
    world.git(*how.split(), cwd=other)
    world.commit({"by-hand.txt": "by hand"}, other)
    assert run.do(*command, "--watch")["passed"] and changed(run) == ["a.txt", "by-hand.txt"]
    world.cli("apply", run.id)
    text = (world.repo / "a.txt").read_text()
    assert text.startswith("by the user\n") and text.endswith("A\n")
    assert (world.repo / "by-hand.txt").read_text().startswith("by hand")
    assert (world.repo / "private.txt").exists()


@pytest.mark.parametrize("is_repository", [False, True])
def test_a_project_with_no_commits_is_merged_as_it_is_now(world, is_repository):
    shutil.rmtree(world.repo / ".git")
    if is_repository:
        world.git("init", "-q")
    world.script(worker=EDIT, update=RESOLVE)
    run = world.submit()
    edit_first_line(world)
    assert run.do("update", "--watch")["passed"] and changed(run) == ["a.txt"]
    world.cli("apply", run.id)
    assert (world.repo / "a.txt").read_text().startswith("by the user\nby the run\n")


def test_a_workflows_run_is_updated_with_its_last_writer(world):
    flow = world.root / "flow.json"
    stages = [{"id": "code", "role": "worker", "prompt": "Do it."}]
    flow.write_text(json.dumps({"name": "plain", "stages": stages}))
    world.script(worker=EDIT, update=RESOLVE)
    run = world.submit("--workflow", flow, "--verify", "true")
    edit_first_line(world)
    world.commit({})
    assert run.do("update", "--watch")["status"] == "completed"
    assert run.task("verify-2")["commit"] == run["commit"] and changed(run) == ["a.txt"]
