"""The dashboard, for runs of a user's workflow."""

import json

from playwright.sync_api import expect

from tests.support.browser import answer, press, state_of
from tests.support.flows import END, claim, flow, pulled, save, stage, start


def test_a_card_moves_through_the_stages_to_a_gate(world, page):
    stages = stage("build", "review"), stage("review", {"pass": "done", "again": "build"})
    gate = {"id": "merge", "after": "review", "outcome": "pass", "prompt": "<b>Merge ${what}?</b>"}
    definition = pulled(*stages, END, gates=[gate], params={"what": None})
    world.write({".kanban/workflows/flow.json": json.dumps(definition)}, world.home)
    page.visit("new")
    page.get_by_label("The job").fill("Write the thing")
    page.get_by_label("Workflow").select_option("flow")
    page.get_by_label("what", exact=True).fill("it")
    press(page, "Start the run")
    expect(page.locator(".situation")).to_contain_text("kanban claim --role worker")
    page.locator(".crumbs").get_by_text("flow").click()

    expect(page.locator(".step-node strong")).to_have_text(["build", "review", "merge", "done"])
    mine = claim(world)
    expect(page.get_by_role("region", name="build")).to_contain_text("anndeskAttempt 1")
    mine.complete(files={"f": "x"})
    expect(page.get_by_role("region", name="review")).to_contain_text("Queued")
    claim(world).complete("--outcome", "pass", "--result", "It is fine.")
    needs = page.get_by_role("region", name="Needs you")
    expect(needs).to_contain_text("<b>Merge it?</b>review: It is fine.")
    press(needs, "Reject")
    expect(page.get_by_role("dialog")).to_contain_text(
        "Write the thing · mergeEnd the run as failed."
    )
    press(page, "Cancel")
    press(needs, "Approve")
    answer(page, "Approve", "Ship it")
    page.get_by_role("region", name="done").get_by_role("link").click()
    state_of(page).to_have_text("Completed")
    expect(page.locator(".decisions")).to_contain_text("Ship it")
    for tab in ("Graph", "Timeline", "Workflow", "Review", "History"):
        page.get_by_role("link", name=tab, exact=True).click()
        expect(page.locator(".loading")).to_have_count(0)


def test_a_parent_and_its_child_link_to_each_other(world, page):
    save(world, flow(stage("do", "done", dispatch="manual"), END), "unit")
    run = start(world, flow(stage("all", "done", workflow="unit", units="A part"), END), code=3)
    page.visit("runs", run.id)
    page.get_by_role("link", name="Open the child run").click()
    press(page, "Start")
    answer(page, "Start")
    page.get_by_role("link", name="Its parent run").click()
    state_of(page).to_have_text("Completed")
