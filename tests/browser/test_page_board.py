"""The board, the overview and Team."""

import re

from playwright.sync_api import expect

from tests.support.browser import answer, press
from tests.support.flows import END, flow, save, stage, start
from tests.support.world import task


def region(page, name):
    return page.get_by_role("region", name=name, exact=True)


def card(page, label):
    return page.locator(".card").filter(has=page.get_by_role("heading", name=label, exact=True))


def test_the_board_and_team_say_what_runs_and_what_holds_it_up(world, server, page):
    world.configure("[lanes.main]\nagent = 'codex'\nconcurrency = 1")
    world.script(A="await go", planner="refuse 'You’ve hit your usage limit. Try again later.'")
    server.submit(label="First", plan={"tasks": [task("A")]})
    server.submit(label="Second")
    expect(card(page, "Second")).to_contain_text(re.compile("Queued.*slot of the lane main"))

    page.visit("team")
    expect(region(page, "Lanes").get_by_role("listitem")).to_contain_text("A First")
    queued = region(page, "Queue").get_by_role("listitem")
    expect(queued).to_contain_text("Second")
    expect(queued).not_to_have_text(queued.text_content())
    server.post("lanes/main/park", {"duration": "3s"})
    expect(region(page, "Lanes")).to_contain_text("Parked")
    expect(region(page, "Lanes")).to_contain_text("Healthy")

    page.visit()
    server.post("pause")
    world.signal("go")
    expect(region(page, "Pauses")).to_contain_text("Everything is paused")
    expect(card(page, "Second")).to_contain_text("Paused")
    expect(region(page, "Needs you")).to_have_count(0)
    press(page, "Resume everything")
    expect(region(page, "Pauses")).to_contain_text("The usage limit of the lane main is reached")


def test_a_long_list_says_what_is_left_and_back_keeps_its_place(world, server, page):
    server.submit(taskText=None, each="".join(f"- Job {n}\n" for n in range(62)), auto=False)
    needs = region(page, "Needs you")
    press(needs, "Show more (2 left)")
    last = needs.get_by_role("link", name="Job 0", exact=True)
    last.scroll_into_view_if_needed()
    page.evaluate("new Promise(requestAnimationFrame)")  # the scroll event comes with a frame
    top = last.bounding_box()["y"]
    last.click()
    expect(page.get_by_role("heading", level=1)).to_have_text("Job 0")
    page.go_back()
    expect(last).to_be_in_viewport()
    assert abs(last.bounding_box()["y"] - top) < 5


def test_children_at_gates_need_attention_and_columns_have_no_runs_parameter(world, page):
    save(world, flow(stage("do", "done", dispatch="manual"), END) | {"name": "unit"}, "unit")
    parts = stage("all", "done", workflow="unit", units=["The parser"], name="Build ${what}")
    run = start(world, flow(parts, END, params={"what": None}), "--param", "what=fox", code=3)
    page.visit("runs", run.id)
    expect(region(page, "Needs attention")).to_contain_text(
        re.compile("The parser.*Its child run waits for you")
    )
    expect(page.locator(".situation")).to_contain_text("The child run of The parser needs you")
    page.visit("workflows", "flow")
    expect(page.locator(".step-node strong")).to_have_text(["all", "done"])


def test_cards_say_where_the_work_stands_and_the_overview_lands_it_all(world, server, page):
    world.submit("--label", "Old", plan=[task("A")])
    world.commit({"mine.txt": "x"})
    world.submit("--label", "New", plan=[task("B")])
    world.submit("--label", "Shelved", plan=[task("C")]).do("archive")
    page.get_by_label("Archived").check()
    for label, said in {
        "Old": "Out of date",
        "New": "Ready to land",
        "Shelved": "Archived",
    }.items():
        expect(card(page, label)).to_contain_text(said)

    page.set_viewport_size({"width": 360, "height": 700})
    page.get_by_role("link", name="Overview").click()
    expect(region(page, "Ready to land")).to_contain_text(re.compile("New.*the judge passed it"))
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    press(page, "Land all (2)")
    answer(page, "Land all")
    expect(region(page, "Land all")).to_contain_text(
        re.compile("OldIt is on main.NewIt is on main.*To undo it")
    )
    assert sorted(path.name for path in world.repo.glob("*.out")) == ["A.out", "B.out"]
    page.visit()
    expect(card(page, "Old")).to_contain_text("Landed")


def test_a_refused_link_says_so(server, page):
    page.context.clear_cookies()
    page.goto(f"{server.url}?token=spent")
    expect(page.get_by_role("alert")).to_contain_text("That link was refused")


def test_land_all_says_which_run_was_left_out(world, page):
    for name in "AB":
        world.submit("--label", f"Add {name}", plan=[task(name)])
    hook = world.repo / ".git/hooks/pre-commit"
    hook.write_text("#!/bin/sh\n! git diff --cached --name-only | grep B.out\n")
    hook.chmod(0o755)
    page.visit("overview")
    press(page, "Land all (2)")
    answer(page, "Land all")
    expect(region(page, "Land all")).to_contain_text(
        re.compile("Add AIt is on main.Add BIt has not landed.*B.out", re.S)
    )
    expect(region(page, "Landed or applied").get_by_role("link")).to_have_text(["Add A"])
    assert [path.name for path in world.repo.glob("*.out")] == ["A.out"]
