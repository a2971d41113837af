"""The dashboard in a real Chromium. Any error or unknown message in its console fails a test."""

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.world import program

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    chromium = program("chromium")  # first, as Playwright itself may not start on a bare system
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET)


@pytest.fixture
def page(browser, server):
    problems = []
    with browser.new_context(locale="en-US", viewport={"width": 1280, "height": 800}) as context:
        page = context.new_page()
        page.on("pageerror", lambda error: problems.append(error.stack))
        page.on("console", lambda said: "Failed to load" in said.text or problems.append(said.text))
        page.goto(server.link)
        page.visit = lambda *parts: page.goto(f"{server.url}#/{'/'.join(parts)}")
        yield page
    assert problems == []


def press(scope, name):
    scope.get_by_role("button", name=name, exact=True).click()


def await_armed(scope, name):
    """For a key or a raw click. `press` waits by itself."""
    button = scope.get_by_role("button", name=name, exact=True).first
    expect(button).to_be_enabled()
    return button


def answer(page, name, text=None):
    dialog = page.get_by_role("dialog")
    if text is not None:
        dialog.get_by_role("textbox").fill(text)
    press(dialog, name)
    expect(dialog).to_have_count(0)


def state_of(page):
    return expect(page.locator(".heading .pill").first)
