"""Messages, skipping, questions and candidates, on the page."""

import re

from playwright.sync_api import expect

from tests.support.browser import answer, press, state_of
from tests.support.pictures import png
from tests.support.world import reply, task, verdict

PASTE = """(box, bytes) => {
  const clipboardData = new DataTransfer();
  clipboardData.items.add(new File([new Uint8Array(bytes)], "shot.png", { type: "image/png" }));
  box.dispatchEvent(new ClipboardEvent("paste", { clipboardData, cancelable: true }));
}"""


def test_a_message_with_a_picture_reaches_the_agents_and_a_task_is_skipped(world, page):
    world.script({"A.1": "signal A; await never", "B": "signal B; await never"})
    run = world.submit("-d", plan=[task("A"), task("B")])
    world.await_signal("A"), world.await_signal("B")
    page.visit("runs", run.id)
    box, messages = page.get_by_role("textbox"), page.locator(".messages li")
    box.evaluate(PASTE, list(png()))
    box.fill("Make it look like this")
    expect(page.get_by_alt_text("shot.png")).to_have_js_property("naturalWidth", 16)
    page.reload()
    expect(page.get_by_alt_text("shot.png")).to_be_visible()
    press(page, "Send a message")
    expect(messages).to_contain_text([re.compile("like this.*A, B got it")])
    expect(box).to_have_value("")
    expect(page.locator(".picture")).to_have_count(0)
    assert [each.read_bytes() for each in run.dir.glob("shared/attachments/**/*.png")] == [png()]

    page.visit("runs", run.id, "tasks", "B")
    expect(page.get_by_role("heading", level=1)).to_have_text("Do B.")
    box.fill("Hurry")
    press(page, "Send a message")
    expect(messages.last).to_contain_text(re.compile("Hurry.*Only for B.*B got it"))
    press(page, "Skip")
    answer(page, "Skip")
    state_of(page).to_have_text("Skipped")
    assert run.finish()["passed"]


def test_a_question_has_its_whole_answer_and_a_follow_up(world, page):
    world.script(worker=reply(f"{'Much to say. ' * 500}\n\nIt is in `a.txt`."))
    page.visit("runs", world.submit("--ask").id)
    expect(page.locator(".whole-report code")).to_have_text("a.txt")
    world.script(worker=reply("Line **20**."))
    page.get_by_role("textbox").fill("Which line?")
    press(page, "Ask more")
    expect(page.locator(".whole-report")).to_have_count(2)
    expect(page.locator(".whole-report").last).to_contain_text("Which line?Line 20.")
    expect(page.locator(".messages")).to_have_count(0)


def test_candidates_are_side_by_side_and_another_can_be_chosen(world, page):
    better = reply({"outcome": "a", "summary": "It is plainer."})
    world.script(
        worker='echo "$KANBAN_RUN_ID" > mine.txt; reply Done.',
        judge=f'if [ "$KANBAN_STAGE" = compare ]; then {better}; else {verdict("passed")}; fi',
    )
    run = world.submit("--best-of", 2, "--solo")
    loser = next(each for each in run["candidates"] if each["standing"] == "lost")
    page.visit("runs", run.id)
    card = page.get_by_role("article", name=loser["taskId"])
    expect(card).to_contain_text(re.compile("Not chosen.*1 file.*It is plainer."))
    assert len({each.bounding_box()["y"] for each in page.locator(".candidate").all()}) == 1
    press(card, "Try it")
    expect(page.get_by_role("dialog")).to_contain_text(f"try {run.short} --task {loser['taskId']}")
    press(page, "Close")
    press(card, "Choose this one")
    answer(page, "Choose this one")
    expect(card).to_contain_text("You chose it.")
    assert run.finish().file("mine.txt") == loser["runId"]
