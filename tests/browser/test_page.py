"""The dashboard, for runs of the built-in workflow."""

import json
import re
import shlex

from playwright.sync_api import expect

from tests.support.browser import answer, await_armed, press, state_of
from tests.support.server import Server
from tests.support.world import Run, reply, say, task, verdict


def test_from_an_empty_board_to_applied_changes(world, page):
    page.get_by_role("link", name="Start the first run").click()
    page.get_by_label("The job").fill("Write the thing")
    page.get_by_role("textbox", name="Checks").fill("test -f B.out\n")
    page.get_by_label("Let me approve").check()
    page.reload()
    page.get_by_label("Workspace").fill("/no/where")
    expect(page.get_by_role("alert")).to_contain_text("does not exist")
    page.get_by_label("Workspace").fill(str(world.repo))
    press(page, "Start the run")

    page.get_by_role("link", name="Read the plan").click()
    world.script(planner=reply({"tasks": [task("B")]}))
    press(page, "Send back")
    answer(page, "Send back", "Call it B")
    expect(page.locator(".planned")).to_contain_text("Do B.")
    press(page, "Edit the plan")
    press(page, "Add a task")
    page.get_by_label("Prompt").nth(1).fill("My own task")
    page.get_by_label("After").nth(1).fill("nothing")
    press(page, "Save the plan")
    expect(page.get_by_role("alert")).to_contain_text("unknown task 'nothing'")
    page.get_by_label("After").nth(1).fill("B")
    press(page, "Save the plan")
    expect(page.locator(".planned")).to_have_count(2)
    press(page, "Approve")
    state_of(page).to_have_text("Passed")

    page.get_by_role("link", name="Tasks", exact=True).click()
    expect(page.locator(".proof")).to_contain_text(re.compile("It passed.*test -f B.out", re.S))
    press(page, "Apply")
    answer(page, "Apply")
    expect(page.locator(".heading")).to_contain_text("Applied")
    assert sorted(path.name for path in world.repo.glob("*.out")) == ["B.out", "T-2.out"]


def test_needs_you_has_each_blocked_task_and_escalation_with_its_buttons(world, page):
    world.script(
        {
            "A.1": reply({"outcome": "blocked", "summary": "Which port?"}),
            "B": "touch half; exit 1",
            "judge.1": verdict("blocked"),
        }
    )
    run = world.submit(plan=[task("A"), task("B")], code=1)
    needs = page.get_by_role("region", name="Needs you")
    expect(needs.get_by_role("article")).to_have_count(2)
    expect(page).to_have_title(re.compile(r"^\(1\) Needs you"))
    press(needs.get_by_role("article").filter(has_text="B failed"), "Mark completed")
    answer(page, "Mark completed", "Fine by me")
    expect(needs).to_contain_text("Which port?")
    press(needs, "Answer")
    answer(page, "Answer", "8080")
    expect(needs).to_contain_text("The judge cannot decide without you.")
    press(needs, "One more round")
    expect(page.get_by_role("region", name="Finished")).to_contain_text("Passed")
    expect(needs).to_have_count(0)
    assert "8080" in run.read("workers/A/prompt.md")
    assert "half" in run.do("status").files()


def test_stop_resume_rename_archive_and_search(world, page):
    world.script({"A.1": "await never"})
    run, _ = world.submit("-d"), world.submit("--no-auto", "--label", "Another")
    page.get_by_role("region", name="Working").get_by_role("link").click()
    press(page, "Stop")
    answer(page, "Stop")
    state_of(page).to_have_text("Stopped")
    press(page, "Resume")
    state_of(page).to_have_text("Passed")
    press(page, "Rename")
    page.get_by_role("dialog").get_by_role("textbox").fill(" ")
    await_armed(page.get_by_role("dialog"), "Rename")
    page.keyboard.press("Enter")
    expect(page.get_by_role("dialog")).to_contain_text("The label is empty")
    answer(page, "Rename", "Red fox")
    expect(page.get_by_role("heading", level=1)).to_have_text("Red fox")
    press(page, "Archive")
    expect(page.get_by_role("button", name="Unarchive")).to_be_visible()

    page.visit()
    expect(page.locator(".card")).to_have_count(1)
    page.keyboard.press("/")
    page.keyboard.type("red fox")
    expect(page.get_by_text("No run matches")).to_be_visible()
    page.get_by_label("Archived").check()
    page.reload()
    expect(page.locator(".card")).to_have_attribute("href", f"#/runs/{run.id}")


def test_line_comments_are_sent_as_one_revision(world, page):
    world.script(
        A="printf 'def one():\\n    return 1\\n' > one.py; sed -i.bak 1d a.txt; rm a.txt.bak"
    )
    run = world.submit()
    page.visit("runs", run.id, "review")
    expect(page.locator(".diff .keyword").first).to_have_text("def")
    for place, text in (("one.py:2", "Return two"), ("a.txt:1 (removed)", "Keep this")):
        press(page, f"Comment on {place}")
        page.keyboard.type(text)
        page.keyboard.press("Control+Enter")
    page.reload()
    press(page, "Send comments (2)")
    answer(page, "Send comments (2)")
    expect(page.locator(".diff > summary")).to_contain_text(["revise.out"])
    expect(page.locator(".remark")).to_have_count(0)
    assert "one.py:2\n> return 1\nReturn two\n\na.txt:1 (removed)\n> line 1\nKeep this" in run.read(
        "workers/revise/prompt.md"
    )


def test_activity_is_live_and_readable_and_takes_nothing_from_the_reader(world, page):
    def command(event, **fields):
        item = {
            "id": "c",
            "type": "command_execution",
            "command": "/bin/bash -lc 'make all'",
            **fields,
        }
        return f"event {shlex.quote(json.dumps({'type': event, 'item': item}))}"

    many = f"for n in $(seq 60); do {say('A **bold** step')}; done"
    ended = command("item.completed", aggregated_output="it built", status="completed")
    world.script(
        {
            "A.1": "echo oops >&2; exit 1",
            "A": f"{many}; {command('item.started')}; await one; {ended}; await two; {say('The end')}; await never",
        }
    )
    run = world.submit("-d")
    page.visit("runs", run.id)
    expect(page.locator(".card.task").filter(has_text="Do A.")).to_contain_text("$ make all")
    page.get_by_text("Do A.").click()
    expect(page.locator(".step")).to_be_in_viewport()
    expect(page.get_by_text("codex resume thread-A-2")).to_be_visible()
    world.signal("one")
    expect(page.locator(".step .mark")).to_have_attribute("title", "Succeeded")
    expect(page.get_by_text("it built")).to_be_hidden()
    page.get_by_text("make all").click()

    page.locator(".feed").evaluate(
        "feed => { feed.scrollTop = 30; getSelection().selectAllChildren(feed.querySelector('strong')) }"
    )
    world.signal("two")
    run.do("rename", "Renamed")
    expect(page.locator(".feed")).to_contain_text("The end")
    expect(page.locator(".crumbs")).to_contain_text("Renamed")
    seen = "feed => new Promise(done => requestAnimationFrame(() => done([feed.scrollTop, String(getSelection()), feed.querySelector('details').open])))"
    assert page.locator(".feed").evaluate(seen) == [30, "bold", True]

    page.get_by_role("link", name="Attempt 1").click()
    page.get_by_role("link", name="Standard error").click()
    page.reload()
    expect(page.locator(".viewer pre")).to_have_text("oops")
    page.get_by_role("link", name="Files").click()
    page.get_by_role("link", name=re.compile("^prompt.md")).click()
    expect(page.locator(".viewer pre")).to_contain_text("Do A.")


def test_typing_survives_updates(world, page):
    run = world.submit("--plan-approval", code=3)
    page.visit("runs", run.id, "plan")
    press(page, "Edit the plan")
    page.get_by_label("Prompt").fill("Half")
    run.do("rename", "Renamed")
    expect(page.get_by_role("heading", level=1)).to_have_text("Renamed")
    page.keyboard.type(" typed")
    page.reload()
    expect(page.get_by_label("Prompt")).to_have_value("Half typed")
    expect(page.get_by_role("button", name="Approve")).to_have_count(0)


def test_the_graph_and_the_timeline_follow_the_run(world, page):
    world.script({"B.1": "exit 1", "C": "await go"})
    run = world.submit("-d", plan=[task("A"), task("B"), task("C", "A", "B")])
    page.visit("runs", run.id, "graph")
    expect(page.locator(".node.busy small")).to_have_text(["C"])
    expect(page.locator(".graph > div > svg path")).to_have_count(2)
    a, b, c = (
        page.locator(".node").filter(has_text=f"Do {name}.").bounding_box() for name in "ABC"
    )
    assert a["x"] == b["x"] < c["x"]
    world.signal("go")
    expect(page.locator(".node.good")).to_have_count(4)
    page.get_by_role("link", name="Timeline").click()
    expect(page.locator(".span")).to_have_count(5)
    page.get_by_role("link", name="B · Attempt 1 · Failed").click()
    expect(page.locator(".ending")).to_contain_text("exited with code 1")


def test_every_view_keeps_hostile_text_as_text_in_chinese_on_a_phone(world, page):
    nasty = '<img src=x onerror=alert(1)><b id="in">' + "w" * 90
    markdown = f"{nasty} [link](javascript:alert(1)) [api](/api/runs) ![i](http://127.0.0.1:1/x)\n\n|a|\n|-:|\n|b|"
    world.script(
        planner=reply({"summary": nasty, "tasks": [task("A", name=nasty, prompt=markdown)]}),
        A=f"{say(markdown)}; echo '{nasty}' > '{nasty}.html'",
        judge=verdict("failed", nasty, file=nasty),
    )
    run = Run(world, world.json("submit", "--task", nasty, "--verify", f"echo '{nasty}'", code=3))
    page.set_viewport_size({"width": 375, "height": 700})
    press(page, "中文")
    press(page, "切换浅色和深色")
    tabs = [
        "",
        "graph",
        "timeline",
        "plan",
        "review",
        "history",
        "tasks/A",
        "tasks/A?tab=prompt",
        "tasks/A?tab=files",
        "tasks/check",
    ]
    for parts in [(), ("new",), *(("runs", run.id, tab) for tab in tabs)]:
        page.visit(*parts)
        page.reload()
        expect(page.locator("main")).to_contain_text(
            "新建运行" if parts == ("new",) else "<img src=x"
        )
        expect(page.locator(".loading")).to_have_count(0)
        expect(page.locator("main img, main b, .prose a[href]:not([href^=http])")).to_have_count(0)
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth"), parts
    assert page.evaluate(
        "[document.documentElement.lang, getComputedStyle(document.body).colorScheme]"
    ) == ["zh-CN", "dark"]


def test_locked_missing_and_disconnected_states(world, server, page):
    page.visit("runs", "run_nothing")
    expect(page.get_by_role("alert")).to_contain_text("No run's id contains")
    run = world.submit("--no-auto")
    page.visit()
    expect(page.locator(".card")).to_have_count(1)
    server.stop()
    expect(page.get_by_role("alert")).to_contain_text("Disconnected")
    expect(page.locator(".card")).to_have_count(1)
    run.do("rename", "While it was away")
    again = Server(world, server.port)
    expect(page.locator(".card")).to_contain_text("While it was away")
    expect(page.get_by_role("alert")).to_have_count(0)

    page.context.clear_cookies()
    page.reload()
    expect(page.locator("main")).to_contain_text(re.compile("locked.*kanban open", re.S))
    again.stop()


def test_the_demo_fills_the_board(world, page):
    world.env |= {"KANBAN_DEMO_PACE": "0", "TMPDIR": str(world.root)}
    with world.start("--json", "demo", "--serve", "--no-open") as demo:
        try:
            page.goto(json.loads(demo.stdout.readline())["url"])
            expect(
                page.get_by_role("region", name="Needs you").get_by_role("article")
            ).to_have_count(3, timeout=90_000)
            expect(page.get_by_role("region", name="Finished")).to_contain_text("Passed")
        finally:
            demo.terminate()


def test_lanes_the_queue_and_a_budget_from_the_page(world, page):
    world.configure("[lanes.main]\nagent = 'codex'\n[lanes.spare]\nagent = 'codex'")
    page.get_by_role("link", name="Team").click()
    spare = page.get_by_role("region", name="Lanes").get_by_role("article").filter(has_text="spare")
    press(spare, "Park")
    answer(page, "Park")
    expect(spare).to_contain_text("Parked")

    page.get_by_role("link", name="New run").click()
    page.get_by_label("The job").fill("Once only")
    page.get_by_text("Agents, budgets and inputs").click()
    page.locator("[name=lane]").select_option("spare")
    page.get_by_label("Most tokens").fill("100")
    page.get_by_label("Most dollars").fill("5")
    page.get_by_label("Most dollars").fill("")
    await_armed(page, "Start the run")
    page.keyboard.press("Control+Enter")
    page.keyboard.press("Control+Enter")
    expect(page.locator(".situation")).to_contain_text("The lane spare is parked")
    assert world.json("runs")["count"] == 1

    page.get_by_role("link", name="Team").click()
    expect(page.get_by_role("region", name="Queue")).to_contain_text(
        "Waits for the parked lane spare"
    )
    press(page, "Pause everything")
    press(spare, "Unpark")
    expect(page.get_by_role("region", name="Queue")).to_contain_text("you to resume everything")
    page.visit()
    press(page, "Resume everything")
    press(page, "Raise it")
    answer(page, "Raise it", "1m")
    expect(page.get_by_role("region", name="Finished")).to_contain_text("Passed")


def test_a_diff_that_is_being_read_stays_and_only_what_was_shown_can_be_applied(
    world, server, page
):
    world.script(A="seq 200 > long.txt", revise="sed -i.bak 1d long.txt; rm long.txt.bak")
    run = world.submit()
    other = page.context.new_page()
    for tab, place in ((other, "long.txt:7"), (page, "long.txt:150")):
        tab.goto(f"{server.url}#/runs/{run.id}/review")
        press(tab, f"Comment on {place}")
        tab.keyboard.type("Mine")
        press(tab, "Save")
    seen, top = run["commit"], page.evaluate("scrollY")
    run.do("revise", "x", "--watch")
    expect(page.get_by_role("button", name="Send comments (2)")).to_be_visible()
    expect(page.get_by_role("button", name="Show the newer changes")).to_be_visible()
    expect(page.get_by_role("button", name="Apply")).to_have_count(0)
    assert abs(page.evaluate("scrollY") - top) < 5
    assert (
        server.post(f"runs/{run.id}/apply", {"commit": seen}, status=409)["error"]["code"]
        == "changed"
    )

    press(page, "Show the newer changes")
    expect(page.locator(".diff-line.added")).to_have_count(199)
    expect(page.locator(".remark")).to_have_count(0)
    page.get_by_text("Your comments").click()
    expect(page.get_by_role("button", name="Remove")).to_have_count(2)
