"""Work that the user merged by hand, and then took out again, has not landed."""

import pytest

from tests.support.world import task
from tests.workspace.test_land import fates, land
from tests.workspace.test_standing import QUICK, lands_with_all, standings
from tests.workspace.test_update import EDIT, RESOLVE, changed, edit_first_line


def merge_and_revert(world, run):
    world.git("merge", "--no-ff", "--no-edit", run["branch"])
    world.git("revert", "--no-edit", "-m", "1", "HEAD")


@pytest.mark.parametrize(
    ("how", "is_recorded", "undo"),
    [
        ("--no-ff", False, ["revert", "-n", "-m", "1", "HEAD"]),
        ("--no-ff", True, ["revert", "--no-edit", "-m", "1", "HEAD"]),
        ("--ff-only", False, ["revert", "--no-edit", "HEAD"]),
        ("--squash", True, ["rm", "A.out"]),
    ],
)
def test_it_is_shown_as_reverted_and_lands_only_by_name(world, how, is_recorded, undo):
    run = world.submit(plan=QUICK)
    world.git("merge", how, "--no-edit", run["branch"])
    if how == "--squash":
        world.commit({})
    assert standings(world) == ["landed"]
    if is_recorded:
        assert fates(land(world, run.id)) == ["already_landed"]
    world.git(*undo)
    world.commit({"c.txt": "later"})
    assert standings(world) == ["outdated"] and run.do("status")["reverted"]
    assert not lands_with_all(world)
    assert fates(land(world, "--all")) == [] and fates(land(world, run.id)) == ["landed"]
    assert (world.repo / "A.out").exists() and standings(world) == ["landed"]
    assert fates(land(world, run.id)) == ["already_landed"]


def test_a_revert_is_seen_after_later_edits_and_so_is_its_own_revert(world):
    world.script(A=EDIT)
    run = world.submit(plan=QUICK)
    merge_and_revert(world, run)
    for state in ("outdated", "landed"):
        world.commit({"a.txt": (world.repo / "a.txt").read_text() + "one more\n"})
        assert standings(world) == [state]
        if state == "outdated":
            world.git("revert", "--no-edit", "HEAD~")
    assert fates(land(world, run.id)) == ["already_landed"]


def test_a_merge_whose_lines_were_only_edited_stays_landed(world):
    run = world.submit(plan=[task("A"), task("B")])
    world.git("merge", "--no-ff", "--no-edit", run["branch"])
    world.git("rm", "B.out")
    world.commit({"A.out": "edited since"})
    assert standings(world) == ["landed"] and fates(land(world, run.id)) == ["already_landed"]


def test_an_update_and_a_revision_keep_the_reverted_work(world):
    world.script(revise="echo more > more.txt")
    run = world.submit()
    merge_and_revert(world, run)
    world.commit({"b.txt": "later"})
    run.do("revise", "More", "--watch")
    run.do("update", "--watch")
    assert changed(run) == ["A.out", "more.txt"] and standings(world) == ["ready"]


@pytest.mark.parametrize("by_hand", [True, False])
def test_reverted_work_that_now_conflicts_goes_to_a_worker(world, by_hand):
    world.script(A=EDIT, update=RESOLVE)
    run = world.submit()
    if by_hand:
        merge_and_revert(world, run)
    else:
        land(world, run.id)
        world.git("revert", "--no-edit", "HEAD")
    edit_first_line(world)
    world.commit({})
    assert fates(land(world, run.id)) == ["landed"] and "update" in world.starts()
    assert (world.repo / "a.txt").read_text().startswith("by the user\nby the run\n")
    world.git("merge-base", "--is-ancestor", run.do("status")["baseCommit"], run["branch"])
