"""A task's page and the timeline say what each attempt came to."""

import re

from playwright.sync_api import expect

from tests.support.browser import answer, press, state_of
from tests.support.world import reply, task, verdict


def test_each_attempt_has_its_own_outcome_number_summary_and_changes(world, page):
    noise = "head -c 800000 /dev/zero | tr '\\0' x | fold >&2"
    world.script(
        {
            "A.1": f"echo > first.txt; {noise}; {reply('The first try.')}; exit 1",
            "A": f"rm -f first.txt; echo > second.txt; {reply('The **second** try.')}",
            "judge.1": verdict("partial", "Half of it"),
        }
    )
    run = world.submit("--verify", "test -f fix.out", plan=[task("A")])
    judges = [each["id"] for each in run["steps"] if each["kind"] == "judge" and each["attempts"]]
    for task_id, said in (("check", "Failed"), (judges[0], "Partly done"), (judges[1], "Passed")):
        page.visit("runs", run.id, "tasks", task_id)
        expect(page.locator(".ending .pill")).to_have_text(said)
        expect(page.locator(".chip .mark")).to_have_attribute("title", said)
        expect(page.locator(".chip")).to_contain_text("Attempt 1")

    page.visit("runs", run.id, "tasks", "A")
    expect(page.locator("aside strong")).to_have_text("second")
    page.get_by_role("link", name="Attempt 1").click()
    expect(page.locator("aside")).to_contain_text("The first try.")
    expect(page.get_by_role("link", name="Its changes")).to_have_attribute(
        "href", re.compile(r"task=A&attempt=1$")
    )
    page.get_by_role("link", name="Standard error").click()
    expect(page.locator(".viewer")).to_contain_text("Only the last 300 kB are shown.")
    page.visit("runs", run.id, "reports")
    expect(page.locator(".whole-report").first).to_contain_text("The second try.")

    page.set_viewport_size({"width": 320, "height": 700})
    page.visit("runs", run.id, "timeline")
    expect(page.get_by_role("link", name=f"{judges[0]} · Attempt 1 · Partly done")).to_be_visible()
    expect(page.locator(".lane small", has_text="Partly done")).to_be_visible()
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_a_stopped_task_does_not_look_like_one_that_is_pending(world, page):
    world.script(A="await never")
    run = world.submit("-d", plan=[task("A"), task("B", "A")])
    page.visit("runs", run.id)
    expect(page.locator(".card.task .mark.busy")).to_have_count(1)
    press(page, "Stop")
    answer(page, "Stop")
    state_of(page).to_have_text("Stopped")
    expect(page.locator(".card.task:has(.icon-stopped)")).to_contain_text(["Do A."])
    expect(page.locator(".card.task:has(.icon-idle)")).to_contain_text(["Do B."])
