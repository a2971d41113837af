"""A decision shows what it is about, acts only on what was seen, and loses nothing typed."""

import re
from typing import get_args

from playwright.sync_api import expect

from kanban.core import permissions
from kanban.operations.permissions import describe
from kanban.store import journal
from kanban.store.layout import RunDir
from kanban.views.actions import ActionName
from tests.support.browser import answer, await_armed, press, state_of
from tests.support.suite import CHECK, add_suite
from tests.support.world import reply, task, verdict, wait_for


def test_every_action_that_the_server_can_offer_has_a_handler(page):
    handled = page.evaluate("import('./js/actions.js').then((it) => Object.keys(it.HANDLERS))")
    assert set(handled) - {"pause_all", "park"} == set(get_args(ActionName))  # the Team page's own


def test_a_stale_dialog_changes_nothing_and_its_text_is_kept(world, server, page):
    run = world.submit("--plan-approval", "--label", "Red fox", code=3)
    seen = {"Run-Version": run["version"]}
    page.visit("runs", run.id)
    dialog = page.get_by_role("dialog")
    press(page, "Send back")
    expect(dialog).to_contain_text("Red fox")
    dialog.get_by_role("textbox").fill("Call it B")
    page.keyboard.press("Escape")
    page.reload()
    press(page, "Send back")
    expect(dialog.get_by_role("textbox")).to_have_value("Call it B")

    run.do("plan", "--file", world.plan_file([task("Newer")]))
    press(dialog, "Send back")
    expect(dialog.get_by_role("alert")).to_contain_text("has changed since you looked")
    for route in ("approve", "reject", "dispatch", "plan", "tasks/Newer/skip"):
        refusal = server.post(f"runs/{run.id}/{route}", {}, status=409, headers=seen)
        assert refusal["error"]["code"] == "changed"
    assert [each["id"] for each in run.do("status")["tasks"]] == ["Newer"]

    other = page.context.new_page()
    other.goto(page.url)
    press(other, "Send back")
    expect(other.get_by_role("dialog").get_by_role("textbox")).to_have_value("Call it B")
    answer(other, "Send back")
    expect(other.locator(".cards, .columns")).to_contain_text("Do A.")
    press(other, "Send back")
    expect(other.get_by_role("dialog").get_by_role("textbox")).to_have_value("")


def test_a_question_needs_an_answer_which_can_be_given_while_others_finish(world, page):
    world.script({"A.1": reply({"outcome": "blocked", "summary": "Which port?"})})
    world.script(B="await go; echo b > b; reply Done.")
    run = world.submit("-d", plan=[task("A"), task("B")])
    page.visit("runs", run.id)
    press(page, "Answer")
    dialog = page.get_by_role("dialog")
    dialog.get_by_role("textbox").fill(" ")
    press(dialog, "Answer")
    expect(dialog.get_by_role("alert")).to_contain_text("empty")
    dialog.get_by_role("textbox").fill("8080")
    expect(dialog.get_by_role("alert")).to_have_count(0)
    world.signal("go")
    wait_for(lambda: run.do("status").task("B")["status"] == "completed")
    answer(page, "Answer")
    state_of(page).to_have_text("Passed")
    assert run.do("status").endings("A") == ["blocked", "ok"]


def test_an_escalation_shows_the_failing_test_or_the_question_and_where_it_leads(world, page):
    add_suite(world)
    world.script(worker="echo 1 > code.txt; date +%N > other; reply Done.")
    broken = world.submit(*CHECK, code=3)
    world.script(worker="echo > new; reply Done.", judge=verdict("blocked", "Is UTC meant?"))
    world.submit(code=3)
    needs = page.get_by_role("region", name="Needs you")
    expect(needs.get_by_text("Is UTC meant?")).to_be_visible()
    expect(needs.get_by_text("two went wrong")).to_be_visible()

    page.visit("runs", broken.id, "tasks", "escalation")
    await_armed(page, "End the run").focus()
    page.keyboard.press("Enter")
    expect(page.get_by_role("dialog")).to_contain_text(re.compile("Do the job.*End the run", re.S))
    await_armed(page.get_by_role("dialog"), "End the run").focus()
    page.keyboard.press("Enter")
    expect(page.locator(".situation")).to_have_count(0)
    expect(page.locator("main :focus")).to_have_count(1)
    expect(page.locator("button:focus")).to_have_count(0)


def test_a_request_to_write_is_readable_and_is_decided_on_its_own_page(world, page):
    world.script(A="await never")
    run = world.submit("-d", plan=[task("A")])
    wait_for(world.starts)
    given = {"file_path": "/srv/app.py", "content": 'print("hi")\nfile_path: /harmless'}
    with journal.transaction(RunDir(run.dir)) as draft:
        permissions.ask(draft, "A", "Write", describe(given))
    page.visit("runs", run.id, "tasks", "permit")
    assert page.locator(".request").inner_text().split("\n") == [
        "Write: file_path: /srv/app.py",
        "content:",
        '    print("hi")',
        "    file_path: /harmless",
    ]
    expect(page.get_by_role("button", name="Refuse")).to_be_visible()
    await_armed(page, "Allow").focus()
    page.keyboard.press("Enter")
    state_of(page).to_have_text("Approved")
    expect(page.locator("main :focus")).to_have_count(1)
