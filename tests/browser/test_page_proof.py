"""The proof, its trials and the gate for rulings, on the page."""

import json

from playwright.sync_api import expect

from tests.support.browser import answer, press, state_of
from tests.support.suite import CHECK, add_suite


def test_a_person_rules_on_a_breach_and_then_reads_the_proof(world, page):
    add_suite(world)
    world.script(worker="echo 1 > code.txt; echo 'one true' > tests/a.t")
    run = world.submit(*CHECK, code=3)
    page.visit("runs", run.id)
    expect(page.locator(".situation")).to_contain_text("removed or did not run: a::two.")
    expect(page.get_by_text("two went wrong").first).to_be_visible()
    expect(page.locator(".proof h2 .pill")).to_have_text("Not proved")
    press(page, "Accept and complete the run")
    answer(page, "Accept and complete the run", "It is <b>meant</b>.")
    state_of(page).to_have_text("Passed")
    expect(page.locator(".proof > .panel").first).to_contain_text("It is <b>meant</b>.")
    expect(page.locator(".card.task", has_text="baseline")).to_have_count(0)

    page.visit("runs", run.id, "timeline")
    expect(page.locator(".span.phase-trial")).to_have_count(3)
    page.visit("runs", run.id)
    page.get_by_text("3 trials for the proof").click()
    page.get_by_role("link", name="The original tests on the new code").click()
    state_of(page).to_have_text("Ran")
    expect(page.locator("aside")).to_contain_text("1 test passed, and 1 failed.")
    press(page, "中文")
    expect(page.locator("aside")).to_contain_text("1 个测试通过，1 个失败。")


def test_a_workflows_board_shows_a_run_that_waits_for_a_ruling(world, page):
    add_suite(world)
    world.script(worker="echo 1 > code.txt; echo 'one true' > tests/a.t")
    stages = [{"id": "code", "role": "worker", "prompt": "Do it."}]
    (flow := world.root / "flow.json").write_text(json.dumps({"name": "plain", "stages": stages}))
    run = world.submit(*CHECK, "--workflow", flow, code=3)
    page.visit("workflows", "plain")
    expect(page.locator(".card", has_text="Do the job")).to_contain_text("Waiting for you")
    page.visit("runs", run.id, "graph")
    expect(page.locator(".node")).to_have_count(3)
    press(page, "Refuse and end the run")
    answer(page, "Refuse and end the run")
    state_of(page).to_have_text("Failed")
