"""Getting a run's work in from the page: land, a pull request, update and apply."""

import re
import subprocess

from playwright.sync_api import expect

from tests.support.browser import answer, await_armed, press, state_of
from tests.support.github import Project, check
from tests.support.world import task, wait_for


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


def test_a_pull_request_that_has_passed_is_followed_until_it_is_merged(world, github, request):
    project = Project(world, github)
    project.checks = lambda head: [check("SUCCESS")]
    run = world.submit(plan=[task("A")])
    page = request.getfixturevalue("page")
    page.visit("runs", run.id)
    press(page, "Open a pull request")
    answer(page, "Open a pull request")
    await_armed(page, "Follow the pull request")
    project.fields[1] = {"state": "MERGED"}
    press(page, "Follow the pull request")
    expect(page.locator(".situation")).to_contain_text("Its work is on your branch")
    assert len(project.opened) == 1


def test_update_proves_the_run_on_the_newer_branch(world, page):
    run = world.submit("--verify", "true", plan=[task("A")])
    world.commit({"b.txt": "mine"})
    page.visit("runs", run.id)
    expect(page.locator(".situation")).to_contain_text("main has moved by 1 commit")
    press(page, "Update")
    answer(page, "Update")
    expect(page.locator(".situation")).to_contain_text("It has passed")
    expect(page.get_by_role("button", name="Update")).to_have_count(0)
    assert run.finish().files() == ["A.out", "a.txt", "b.txt"]
    assert not (world.repo / "A.out").exists()


def test_land_makes_a_commit_for_each_task(world, page):
    page.visit("runs", world.submit(plan=[task("A"), task("B", "A")]).id)
    press(page, "Land")
    page.get_by_label("One commit for each task").check()
    answer(page, "Land")
    expect(page.locator(".landed p")).to_have_count(2)
    assert world.git("log", "-2", "--format=", "--name-only").split() == ["B.out", "A.out"]


def test_land_sends_a_hooks_refusal_to_a_worker(world, page):
    world.script(revise='grep -q "needs a fix" && touch fixed')
    run = world.submit(plan=[task("A")])
    hook = world.repo / ".git/hooks/pre-commit"
    hook.write_text("#!/bin/sh\ntest -f fixed || { echo needs a fix; exit 1; }\n")
    hook.chmod(0o755)
    page.visit("runs", run.id)
    press(page, "Land")
    dialog = page.get_by_role("dialog")
    press(dialog, "Land")
    expect(dialog.get_by_role("alert")).to_contain_text("needs a fix")
    expect(dialog.get_by_role("alert")).not_to_contain_text("--")
    dialog.get_by_label("If a git hook refuses").check()
    answer(page, "Land")
    expect(page.locator(".landed")).to_be_visible()
    assert world.git("ls-files").split() == ["A.out", "a.txt", "fixed"]


def test_a_push_that_a_sandboxed_hook_keeps_refusing_can_be_made_as_the_user(
    world, github, request
):
    project = Project(world, github)
    world.script(revise="touch more")
    run = world.submit(plan=[task("A")])
    world.cli("land", run.id, "--pr", "--branch", "feature")
    hook = world.repo / ".git/hooks/pre-push"
    hook.write_text('#!/bin/sh\ntest -z "$KANBAN_RUN_ID"\n')
    hook.chmod(0o755)
    run.do("revise", "More.")
    wait_for(lambda: world.cli("resume", run.id, code=None) and run.do("status")["needsPerson"])
    page = request.getfixturevalue("page")
    page.visit("runs", run.id)
    press(page, "Push it as you")
    expect(page.get_by_role("dialog")).to_contain_text("with your rights")
    answer(page, "Push it as you")
    expect(page.locator(".situation")).to_contain_text("CI / test")
    assert "more" in project.git("ls-tree", "--name-only", "feature").split()
