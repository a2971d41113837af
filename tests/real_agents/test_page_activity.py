"""What the page shows of each real agent: its steps as they happen, and why it was tried again."""

import json

from playwright.sync_api import expect

from tests.real_agents.test_threads import HANG, ONE_TASK, REPORT, model  # noqa: F401
from tests.support.browser import answer, press, state_of

REFUSAL = {"status": 400, "error": {"message": "The flux capacitor is offline."}}


def test_steps_are_live_and_a_retry_gives_its_reason_to_the_page_and_the_model(world, model, page):  # noqa: F811
    model.steps = [{"shell": "echo $((6 * 7))"}, HANG]
    run = world.submit("-d", plan=ONE_TASK)
    page.visit("runs", run.id, "tasks", "A")
    model.await_open_request()
    step = page.locator(".feed .step")
    expect(step.locator(".command")).to_have_text("echo $((6 * 7))")
    expect(step.locator(".mark")).to_have_attribute("title", "Succeeded")
    expect(step.locator("pre")).to_contain_text("42")
    expect(page.locator(".feed .loading")).to_be_visible()

    model.steps = [REFUSAL] * 10
    page.get_by_role("textbox").fill("Go on.")
    press(page, "Send a message")
    state_of(page).to_have_text("Failed")
    expect(page.locator(".ending")).to_contain_text("flux capacitor")

    model.steps = [{"edit": "b.txt"}, {"message": json.dumps(REPORT | {"summary": "**Mended**"})}]
    press(page, "Retry")
    answer(page, "Retry", "Use the spare one.")
    state_of(page).to_have_text("Completed")
    expect(page.locator(".feed .edits")).to_contain_text("b.txt")
    expect(page.locator("aside strong")).to_have_text("Mended")
    assert model.times("Use the spare one.") == 1
    marks = page.locator(".chip .mark").evaluate_all("all => all.map((it) => it.title)")
    # In between, opencode is first given a new thread.
    assert [marks[0], *marks[-2:]] == ["Interrupted with a message", "Failed", "Succeeded"]
