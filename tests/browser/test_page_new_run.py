"""A run that is started from the form gets the settings that the form shows."""

import json
from datetime import datetime

from playwright.sync_api import expect

from tests.support.browser import press, state_of
from tests.support.flows import END, flow, stage
from tests.support.pictures import png
from tests.support.world import Run


def open_form(page):
    page.visit("new")
    page.get_by_label("The job").fill("Write the thing")


def start(world, page):
    """The settings of the run that starts."""
    with page.expect_response("**/api/runs") as created:
        press(page, "Start the run")
    return Run(world, created.value.json()).state()["settings"]


def test_ignoring_a_config_ends_with_its_workspace(world, page):
    other = world.root / "other"
    world.write({".kanban/config.toml": "setup = 'true'"}, other)
    world.write({".kanban/config.toml": "verify = ['false']\nmax_rounds = 0"})
    world.cli("trust", "--yes")
    open_form(page)
    page.get_by_label("Workspace").fill(str(other))
    expect(page.get_by_role("button", name="Start the run")).to_be_disabled()
    page.get_by_label("Ignore the project's config").check()
    expect(page.get_by_role("button", name="Start the run")).to_be_enabled()
    expect(page.get_by_label("Ignore the project's config")).to_be_checked()
    page.get_by_label("Workspace").fill(str(world.repo))
    expect(page.get_by_role("textbox", name="Checks")).to_have_value("false")
    assert start(world, page)["verify"] == ["false"]
    state_of(page).to_have_text("Failed")


def test_cleared_commands_do_not_run_and_cancel_forgets_the_form(world, page):
    world.configure("install = 'false'\nsetup = 'false'\nverify = ['false']\nsandbox = false")
    open_form(page)
    page.get_by_label("Workers may").select_option("danger-full-access")
    page.get_by_text("Agents, budgets and inputs").click()
    page.get_by_label("Most tokens").fill("1")
    page.reload()
    expect(page.get_by_label("Most tokens")).to_be_visible()
    press(page, "Cancel")
    expect(page.get_by_text("No runs yet")).to_be_visible()

    open_form(page)
    expect(page.get_by_text("The sandbox is off")).to_be_visible()
    for name in ("Install command", "Set-up command", "Checks"):
        expect(page.get_by_role("textbox", name=name)).to_have_value("false")
        page.get_by_role("textbox", name=name).fill("")
    got = start(world, page)
    assert (got["setup"], got["verify"], got["maxTokens"]) == (None, [], None)
    assert (got["install"], got["workerSandbox"]) == (None, "workspace-write")


def test_a_config_that_changes_behind_the_form_starts_nothing(world, page):
    open_form(page)
    expect(page.locator("form")).to_contain_text("Your files change only when you land")
    for config, said in (("apply", "applied to your files"), ("in_place", "your files directly")):
        world.configure(f"{config} = true")
        press(page, "Start the run")
        expect(page.locator("form")).to_contain_text(said)
        expect(page.get_by_role("alert")).to_contain_text("The settings have changed")
    assert world.json("runs")["count"] == 0
    assert start(world, page)["inPlace"]


def test_the_run_gets_all_that_was_previewed_with_what_its_workflow_sets(world, page):
    definition = flow(stage("do", "done"), END, priority=7, key="k-${what}", params={"what": None})
    world.write({".kanban/workflows/flow.json": json.dumps(definition)}, world.home)
    world.configure("deadline = '2h'\nmax_tokens = '2m'")
    open_form(page)
    page.get_by_label("Workflow").select_option("flow")
    expect(page.get_by_label("Priority")).to_have_attribute("placeholder", "As configured: 7")
    expect(page.get_by_label("Most tokens")).to_be_visible()
    with page.expect_response("**/api/preview") as previewed:
        page.get_by_label("what", exact=True).fill("it")
    expect(page.locator(".settings")).to_contain_text("keyk-it")
    shown, got = previewed.value.json()["settings"], start(world, page)
    for each in (shown, got):
        each["deadline"] = datetime.fromisoformat(each["deadline"])
    assert got == shown


def test_a_late_answer_for_earlier_choices_starts_nothing(world, page):
    open_form(page)
    button, held = page.get_by_role("button", name="Start the run"), []
    expect(button).to_be_enabled()
    page.route("**/api/preview", lambda route: held.append(route))
    with page.expect_request("**/api/preview"):
        page.get_by_role("textbox", name="Checks").fill("echo early")
    page.get_by_role("textbox", name="Checks").fill("echo late")
    expect(page.locator("form")).to_contain_text("Checking the settings")
    with page.expect_request("**/api/preview"):
        held[0].continue_()
    expect(page.locator(".settings")).to_contain_text("echo early")
    page.keyboard.press("Control+Enter")
    expect(page.locator("#toasts")).to_contain_text("That button had just appeared or moved")
    held[1].continue_()
    assert start(world, page)["verify"] == ["echo late"]


def test_a_list_whose_reply_was_lost_is_started_once(world, server, page):
    server.post("pause")
    open_form(page)
    page.get_by_label("The job").fill("- One\n- Two")
    page.get_by_label("It is a list").check()
    page.get_by_label("Small job").check()
    page.route("**/api/runs", lambda route: (route.fetch(), route.abort()), times=1)
    press(page, "Start the runs")
    expect(page.get_by_role("alert")).to_contain_text("cannot be reached")
    page.reload()
    press(page, "Start the runs")
    expect(page.locator(".card h3")).to_have_text(["Two", "One"])
    assert [run["total"] for run in world.json("runs")["runs"]] == [1, 1]


def test_the_form_gives_the_size_the_start_and_pictures(world, server, page):
    server.post("pause")
    world.git("branch", "older")

    def submit(size, start_from):
        open_form(page)
        page.get_by_label(size).check()
        page.get_by_text("Starting point and label").click()
        page.get_by_label("Start from").select_option(label=start_from)
        if start_from == "A branch or a commit":
            page.get_by_label("Branch, tag or commit").fill("older")
        with page.expect_file_chooser() as chooser:
            page.locator(".pictures button").click()
        chooser.value.set_files({"name": "a.png", "mimeType": "image/png", "buffer": png()})
        with page.expect_response("**/api/runs") as created:
            press(page, "Start the run")
        expect(page.locator(".heading")).to_be_visible()
        run = Run(world, created.value.json())
        assert [path.read_bytes() for path in run.dir.rglob("*.png")] == [png()]
        return run

    first = submit("Best of several", "A branch or a commit")
    assert (first.state()["bestOf"], first["baseBranch"]) == (3, "older")
    second = submit("Question", "The result of: Write the thing")
    assert (second["isQuestion"], second["after"]) == (True, first.id)


def test_the_forms_errors_name_its_fields_and_go_once_they_are_mended(world, page):
    good = json.dumps(flow(stage("do", "done"), END, params={"what": None}))
    world.write({".kanban/workflows/flow.json": "{"})
    world.write({"other/a.txt": ""}, world.root)
    open_form(page)
    page.get_by_label("Workflow").select_option(label="flow (cannot be used)")
    expect(page.get_by_role("alert")).to_contain_text("flow.json")
    world.write({".kanban/workflows/flow.json": good})
    page.get_by_label("what", exact=True).fill(" ")
    expect(page.get_by_role("alert")).to_have_count(0)
    expect(page.locator("input:invalid")).to_have_attribute("name", "param what")

    page.get_by_label("Workspace").first.fill(str(world.root / "other"))
    expect(page.locator("form")).to_contain_text("This workspace has no workflow flow")
    page.get_by_text("Agents, budgets and inputs").click()
    page.get_by_label("Most tokens").fill("many")
    expect(page.get_by_role("alert")).to_contain_text("Most tokens: 'many' is not an amount")
    page.get_by_label("Most tokens").fill("1m")
    assert start(world, page)["maxTokens"] == 10**6
