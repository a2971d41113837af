"""The page shows commands, verdicts and next steps as they are."""

import re

import msgspec
from playwright.sync_api import expect

from kanban.core import permissions
from kanban.store import journal
from kanban.store.layout import RunDir
from kanban.views import advice, run_summary
from tests.support.browser import answer, press, state_of
from tests.support.flows import END, flow, stage, start
from tests.support.world import task, verdict, wait_for

COMMAND = "echo  `a` __b__ build/*/cache/*\t\u202egnp.x\r\u200b\u00a0\x1b[8m\n\n  # <b>end</b>"
SHOWN = (
    "echo  `a` __b__ build/*/cache/*\t⟨U+202E⟩gnp.x⟨U+000D⟩⟨U+200B⟩⟨U+00A0⟩⟨U+001B⟩[8m"
    "\n\n  # <b>end</b>"
)


def test_a_request_and_a_check_are_shown_verbatim(world, page):
    world.script(A="await never")
    check = "true  '*a*' \u202e"
    run = world.submit("-d", plan=[task("A", verify=[check])])
    wait_for(world.starts)
    with journal.transaction(RunDir(run.dir)) as draft:
        permissions.ask(draft, "A", "Bash", COMMAND)
    for parts in ((), ("runs", run.id), ("runs", run.id, "tasks", "permit")):
        page.visit(*parts)
        page.reload()
        assert page.locator(".request").inner_text() == f"Bash: {SHOWN}"
        assert not re.search("[\u202e\u200b\x1b]", page.locator("main").inner_text())
    page.visit("runs", run.id, "history")
    expect(page.locator(".history")).to_contain_text("⟨U+202E⟩gnp.x")
    page.visit("runs", run.id, "plan")
    expect(page.locator(".planned .command")).to_have_js_property(
        "innerText", "true  '*a*' ⟨U+202E⟩"
    )


def test_a_lost_environment_says_what_to_type(world, page, monkeypatch):
    monkeypatch.setenv("KANBAN_RUNS_DIR", str(world.runs_dir))
    run = world.submit("--no-auto")

    def stall(route):
        reply = route.fetch().json()
        found = run_summary.advice_fields(
            RunDir(run.dir), advice.for_lost_environment(["DATABASE_URL"])
        )
        reply["run"] |= msgspec.to_builtins(found) | {"stalled": True}
        route.fulfill(json=reply)

    page.route("**/status", stall)
    page.visit("runs", run.id)
    said = page.locator(".situation")
    expect(said).to_contain_text(re.compile("environment was lost.*DATABASE_URL.*project's shell"))
    expect(said.locator("code")).to_have_text(f"kanban resume {run.short}")
    expect(said.locator(".buttons")).to_have_text("Resume with the server's variables")
    page.unroute_all(behavior="wait")


def test_a_branch_with_uncommitted_files_is_not_offered(world, page):
    world.git("remote", "add", "origin", str(world.root / "remote"))
    world.write({"notes.txt": "private"})
    run = world.submit()
    page.visit("runs", run.id)
    expect(page.locator(".proof")).to_contain_text("It passed.")
    expect(page.locator(".heading")).to_contain_text("To use its work, land it or apply it.")
    for words in ("git push", run["branch"]):
        expect(page.locator("main")).not_to_contain_text(words)
    press(page, "Apply")
    answer(page, "Apply")
    expect(page.locator(".heading")).to_contain_text("Commit the applied changes yourself.")


def test_the_proof_has_the_latest_verdict_of_each_judge_stage(world, page):
    world.script(
        {
            "style": verdict("failed", "Too long"),
            "style-2": verdict("passed"),
            "safety": verdict("failed", "It leaks"),
        }
    )
    stages = (
        stage("build", "style"),
        stage("style", {"passed": "safety", "failed": "build"}, role="judge"),
        stage("safety", {"passed": "done"}, role="judge"),
    )
    page.visit("runs", start(world, flow(*stages, END), code=1).id)
    state_of(page).to_have_text("Failed")
    expect(page.locator(".verdict")).to_have_text(
        [re.compile("^stylePassed.*It passed.$"), re.compile("^safetyFailed.*It leaks$")]
    )


def test_a_person_changes_the_checks_and_the_page_records_it(world, page):
    run = world.submit("--verify", "false", "--max-rounds", 0, code=1)
    page.visit("runs", run.id)
    press(page, "Change the checks")
    page.get_by_role("dialog").get_by_role("textbox").first.fill("true")
    answer(page, "Change the checks")
    expect(page.locator(".proof")).to_contain_text("It passed.")
    expect(page.locator(".proof")).to_contain_text('changed verify from ["false"] to ["true"]')
    assert [change["name"] for change in run.state()["settingChanges"]] == ["verify"]
