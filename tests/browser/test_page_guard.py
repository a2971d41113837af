"""No click or key acts on a button that has just appeared, moved or changed its subject."""

import pytest
from playwright.sync_api import expect

from tests.support.browser import press
from tests.support.world import task, wait_for

NOT_READY = "That button had just appeared or moved"


class Held:
    """Runs that wait for a click on Start, on a page whose clock moves only when it is told to."""

    def __init__(self, server, page):
        self.page, self.server, self.posts = page, server, []
        page.on("request", lambda sent: sent.method == "POST" and self.posts.append(sent.url))
        page.clock.install(time=0)
        page.reload()
        page.clock.pause_at(3600)
        self.rows = page.locator(".situation")

    def add(self):
        count = self.rows.count()
        run = self.server.submit(auto=False, plan={"tasks": [task("A")]})
        expect(self.rows).to_have_count(count + 1)
        return run

    def point_at(self, name, scope=None):
        """On a slow machine a late answer can still move the button, which disarms it again."""
        button = (scope or self.page).get_by_role("button", name=name, exact=True).first

        def is_armed_under_pointer():
            self.page.clock.run_for(600)
            button.hover(force=True)
            return button.is_enabled()

        wait_for(is_armed_under_pointer)

    def click(self, count=1):
        self.page.mouse.down(click_count=count)
        self.page.mouse.up(click_count=count)

    def assert_refused(self, posts):
        expect(self.page.locator("#toasts")).to_contain_text(NOT_READY)
        assert len(self.posts) == posts


@pytest.fixture
def held(server, page):
    return Held(server, page)


def test_a_second_click_does_not_decide_the_next_item(held, page):
    held.add(), held.add()
    held.point_at("Start")
    held.click()
    expect(held.rows).to_have_count(1)
    page.clock.run_for(400)
    expect(held.rows.get_by_role("button", name="Start")).to_be_disabled()
    held.click()
    held.assert_refused(posts=1)

    held.point_at("Start")
    held.click(count=2)  # however slow the system's double click is
    held.assert_refused(posts=1)
    held.point_at("Start")
    held.click()
    expect(held.rows).to_have_count(0)


def test_a_click_acts_on_nothing_that_arrived_moved_or_changed(held, server, page):
    held.add()
    held.point_at("Start")
    top = held.add()
    for row in held.rows.all():
        expect(row.get_by_role("button", name="Start")).to_be_disabled()
    held.click()
    held.assert_refused(posts=0)

    held.point_at("Start")
    page.clock.run_for(3000)  # the toast goes
    page.mouse.down()
    server.post(f"runs/{top.id}/plan", {"plan": {"tasks": [task("B")]}}, status=202)
    expect(held.rows.first.get_by_role("button", name="Start")).to_be_disabled()
    held.point_at("Start")
    page.mouse.up()
    held.assert_refused(posts=0)


def test_dialogs_and_held_keys_are_guarded_too(held, page):
    page.visit("runs", held.add().id)
    dialog = page.get_by_role("dialog")
    expect(page.get_by_role("button", name="Rename")).to_be_disabled()
    held.point_at("Rename")
    page.get_by_role("button", name="Rename").focus()
    page.keyboard.down("Enter")
    expect(dialog.get_by_role("button", name="Rename")).to_be_disabled()
    held.point_at("Rename", dialog)
    page.keyboard.down("Enter")  # a repeat, as it is still down
    page.keyboard.up("Enter")
    for _ in range(4):
        page.clock.run_for(300)
        page.keyboard.press("Enter")
    held.assert_refused(posts=0)

    held.point_at("Cancel", dialog)
    press(dialog, "Cancel")
    expect(dialog).to_have_count(0)
    expect(page.get_by_role("button", name="Start")).to_be_disabled()


def test_scrolling_disarms_nothing_but_a_page_that_shrinks_does(held, page):
    page.set_viewport_size({"width": 900, "height": 300})
    held.add(), held.add()
    held.point_at("Start")
    start = held.rows.first.get_by_role("button", name="Start")
    page.evaluate("scrollTo(0, 1e6), new Promise(done => (onscroll = done))")
    expect(start).to_be_enabled()
    page.evaluate("document.querySelector('.columns').style.display = 'none'")
    expect(start).to_be_disabled()
