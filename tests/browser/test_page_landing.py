"""Getting a run's work in from the page: land, a pull request, update and apply."""

import re
import subprocess

from playwright.sync_api import expect

from tests.support.browser import answer, press, state_of
from tests.support.github import Project
from tests.support.world import task


def test_a_run_on_an_older_base_is_proved_again_lands_and_can_be_undone(world, page):
    hold = 'test ! -f b.txt || until [ -e "$SIGNALS/go" ]; do sleep 0.05; done'
    run = world.submit("--verify", hold, plan=[task("A")])
    page.visit("runs", run.id)
    expect(page.locator(".situation")).to_contain_text("It has passed")
    expect(page.locator(".situation .primary")).to_have_text("Land")
    world.commit({"b.txt": "mine"})
    expect(page.locator(".situation")).to_contain_text("main has moved by 1 commit")
    before = world.git("rev-parse", "HEAD")

    press(page, "Land")
    dialog = page.get_by_role("dialog")
    dialog.get_by_label("Branch").fill("no good")
    press(dialog, "Land")
    expect(dialog.get_by_role("alert")).to_contain_text("no good")
    dialog.get_by_label("Branch").fill("")
    dialog.get_by_label("Commit message").fill("Add the thing")
    dialog.get_by_label("Signed-off-by").check()
    answer(page, "Land")
    expect(page.locator(".landing")).to_contain_text("It is being proved again")
    world.signal("go")
    expect(page.locator(".landed")).to_contain_text("Add the thing")
    expect(page.locator(".landing")).to_have_count(0)
    assert "Signed-off-by: Test" in world.git("log", "-1")
    assert world.git("rev-parse", "HEAD~") == before

    world.commit({"c.txt": "later"})  # moving the branch back would now lose this
    undo = page.locator(".landed .command")
    expect(undo).to_contain_text("git revert")
    subprocess.run(undo.inner_text(), shell=True, cwd=world.repo, env=world.env, check=True)
    assert world.git("ls-files").split() == ["a.txt", "b.txt", "c.txt"]


def test_a_conflict_in_apply_offers_an_update_or_markers(world, page):
    world.script(A="echo theirs > a.txt; reply Done.", worker="echo both > a.txt; reply Done.")
    first, second = (world.submit(plan=[task("A")]) for _ in range(2))
    world.write({"a.txt": "mine\n"})
    dialog = page.get_by_role("dialog")
    page.visit("runs", first.id)
    press(page, "Apply")
    press(dialog, "Apply")
    expect(dialog.get_by_role("alert")).to_contain_text("conflict with the run's in a.txt")
    expect(dialog).not_to_contain_text("--")
    answer(page, "Update")
    assert first.finish().file("a.txt") == "both"

    page.visit("runs", second.id)
    press(page, "Apply")
    press(dialog, "Apply")
    answer(page, "Write conflict markers")
    expect(page.locator(".toast")).to_contain_text("Resolve the conflict markers in a.txt")
    assert "<<<<<<<" in (world.repo / "a.txt").read_text()
    world.git("checkout", "a.txt")
    press(page, "Apply again")
    answer(page, "Apply again")
    assert (world.repo / "a.txt").read_text() == "theirs\n"


def test_unfinished_work_can_be_applied_anyway(world, page):
    world.script(B="exit 1")
    run = world.submit(plan=[task("A"), task("B")], code=1)
    page.visit("runs", run.id)
    press(page, "Apply anyway")
    expect(page.get_by_role("dialog")).to_contain_text("This run has not passed.")
    answer(page, "Apply anyway")
    assert (world.repo / "A.out").exists()


def test_a_pull_request_is_opened_followed_and_let_go(world, github, request):
    project = Project(world, github)
    page = request.getfixturevalue("page")  # its server needs the environment for `gh`
    page.visit("runs", world.submit(plan=[task("A")]).id)
    press(page, "Open a pull request")
    page.get_by_label("Branch").fill("my-feature")
    answer(page, "Open a pull request")
    expect(page.locator(".situation")).to_contain_text(re.compile("follows its pull.*CI / test"))
    expect(page.locator(".heading a[href$='/o/r/pull/1']")).to_be_visible()
    assert [each["headRefName"] for each in project.opened] == ["my-feature"]
    press(page, "Stop following")
    expect(page.get_by_role("dialog")).to_contain_text("the pull request stays open")
    answer(page, "Stop following")
    state_of(page).to_have_text("Passed")
    expect(page.locator(".situation .primary")).to_have_text("Land")
