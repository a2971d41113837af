"""The Review tab."""

import json
import re

from playwright.sync_api import expect

from tests.runs.test_best_of import RIGHT, ROUNDS_DOWN, script, solution
from tests.support.browser import answer, press
from tests.support.suite import CHECK, add_suite
from tests.support.world import reply

CODE = "".join(f"value_{n} = compute({n}, scale)\n" for n in range(1, 201))


def edit(path, commands):
    return f"sed '{commands}' {path} > edited; mv edited {path}"


def file(page, path):
    return page.locator(f'.diff[data-path="{path}"]')


def line(page, place):
    return page.get_by_role("button", name=f"Comment on {place}", exact=True)


def comment(page, place, text):
    line(page, place).click()
    page.keyboard.type(text)
    page.keyboard.press("Control+Enter")


def keys(page, *names):
    for name in names:
        page.keyboard.press(name)


def test_a_diff_is_read_and_commented_on_with_keys_alone(world, page):
    world.commit({"b.py": CODE})
    changes = "50s/scale/width/; 150s/compute/guess/"
    world.script(A=f"{edit('a.txt', '1d')}; {edit('b.py', changes)}; echo new > c.txt")
    run = world.submit()
    page.visit("runs", run.id, "review")
    expect(page.locator(".diff mark")).to_have_text(["scale", "width", "compute", "guess"])
    keys(page, "?")
    expect(page.get_by_role("note", name="Keys")).to_contain_text("Next or previous file")
    keys(page, "Escape", "j", "v")
    expect(file(page, "a.txt").locator(".diff-line")).to_have_count(0)
    expect(file(page, "b.py").locator("summary")).to_be_focused()

    keys(page, "]", "]", "[", "ArrowDown")
    expect(line(page, "b.py:50")).to_be_focused()
    keys(page, "e")
    expect(file(page, "b.py").locator("[data-row]")).to_have_count(16 + 2 * 20)
    press(page, "Show 73 unchanged lines")
    expect(page.locator(".diff-line", has_text="value_100 ")).to_contain_text("100100")
    line(page, "b.py:50").focus()
    keys(page, "s")
    expect(line(page, "b.py:50")).to_be_focused()
    old, new = (line(page, each).bounding_box() for each in ("b.py:50 (removed)", "b.py:50"))
    assert old["y"] == new["y"] and old["x"] < new["x"]

    comment(page, "b.py:100", "Even this")
    page.reload()
    expect(page.locator(".diff-pair + .remark")).to_contain_text("Even this")
    expect(file(page, "a.txt").get_by_label("Viewed")).to_be_checked()
    keys(page, "/", "c", ".", "t", "Enter")
    expect(page.locator(".diff > summary")).to_be_focused()
    keys(page, "c", *"jk?", "Escape", "r")
    answer(page, "Send comments (2)", "And in general")
    said = "And in general\n\nb.py:100\n> value_100 = compute(100, scale)\nEven this\n\nc.txt:1\n> new\njk?"
    assert said in run.do("wait").read("workers/revise/prompt.md")


def test_what_changed_since_the_last_look_is_the_runs_alone(world, page):
    world.script(
        A=f"{edit('a.txt', '1s/.*/first/')}; echo same > same.txt",
        revise=edit("a.txt", "2s/.*/second/"),
    )
    run = world.submit()
    page.visit("runs", run.id, "review")
    for path in ("a.txt", "same.txt"):
        file(page, path).get_by_label("Viewed").check()
    expect(page.get_by_role("button", name="Since your last look")).to_have_count(0)
    page.visit()

    theirs = (world.repo / "a.txt").read_text().replace("line 10\n", "by the user\n")
    world.commit({"a.txt": theirs, "main.txt": "newer"})
    run.do("update", "--watch").do("revise", "More", "--watch")
    page.visit("runs", run.id, "review")
    expect(file(page, "a.txt")).to_contain_text("Changed since you viewed it")
    expect(page.locator(".files")).to_contain_text("1 of 2 viewed")
    expect(page.locator(".diff-line.added code")).to_have_text(["first", "second"])
    page.reload()
    press(page, "Since your last look")
    expect(page.locator(".diff-line.added code")).to_have_text(["second"])
    expect(page.locator(".diff")).to_have_count(1)


def test_findings_and_rulings_are_on_their_lines_and_links_open_them(world, page):
    add_suite(world)
    world.commit({"old.py": CODE, "same.py": CODE})
    tests = r"printf 'one true\nthree grep -q 3 code.txt\n' > tests/a.t"
    places = {"big.txt": 2500, "./old.py": 120, "same.py": 7, "code.txt": None}
    findings = [
        {"severity": "minor", "file": path, "line": number, "issue": f"<b>See</b> {path}"}
        for path, number in places.items()
    ]
    rulings = [{"tests": ["a::two"], "ruling": "accepted", "reason": "The job says so."}]
    world.script(
        A=f"printf '1\\n3\\n' > code.txt; {tests}; seq 6000 > big.txt; {edit('old.py', '1d')}",
        judge=reply({"verdict": "passed", "findings": findings, "rulings": rulings}),
    )
    run = world.submit(*CHECK)

    def said_at(place):
        return page.locator("[data-row]", has=line(page, place)).locator(".annotation")

    page.visit("runs", run.id, "review?file=big.txt&line=2500")
    expect(line(page, "big.txt:2500")).to_be_focused()
    expect(said_at("big.txt:2500")).to_be_in_viewport()
    assert page.locator("[data-row]").count() < 1000
    keys(page, ".")
    expect(file(page, "code.txt").get_by_text("<b>See</b> code.txt")).to_be_in_viewport()
    for place, numbers in (("old.py:120", "121120"), ("same.py:7", "77")):  # in no hunk
        keys(page, ".")
        expect(said_at(place)).to_be_in_viewport()
        expect(line(page, place)).to_have_text(numbers)
    page.get_by_role("link", name="tests/a.t:2 (removed)").click()
    expect(line(page, "tests/a.t:2 (removed)")).to_be_in_viewport()
    expect(said_at("tests/a.t:2 (removed)")).to_contain_text(
        "did not run: a::two. Accepted by the judge: The job says so."
    )
    expect(said_at("tests/a.t:2")).to_contain_text("a::three fails without this change")


def test_unsent_comments_are_mentioned_and_never_lost(world, page):
    world.script(A="seq 9 > n.txt")
    run = world.submit()
    page.visit("runs", run.id, "review")
    comment(page, "n.txt:1", "Sent")
    other = page.context.new_page()
    other.goto(page.url)
    press(page, "Send comments (1)")
    comment(other, "n.txt:2", "Meanwhile")
    answer(page, "Send comments (1)")
    prompt = run.do("wait").read("workers/revise/prompt.md")
    assert "Sent" in prompt and "Meanwhile" not in prompt
    expect(page.locator(".remark")).to_contain_text(["Meanwhile"])

    with other.expect_event("dialog") as asked:
        other.close(run_before_unload=True)
    assert asked.value.type == "beforeunload"
    asked.value.accept()

    page.get_by_role("link", name="Tasks", exact=True).click()
    expect(page.locator(".tabs")).to_contain_text("1 unsent")
    for action in ("Apply", "Land", "Archive"):
        press(page, action)
        expect(page.get_by_role("dialog")).to_contain_text("1 comment on this run's code")
        press(page, "Cancel")
    assert not run.do("status")["archived"]
    page.visit("overview")
    page.get_by_role("button", name="Land all").click()
    expect(page.get_by_role("dialog")).to_contain_text("1 comment on this run's code")
    page.visit("runs", run.id)
    press(page, "Archive")
    answer(page, "Archive")
    expect(page.get_by_role("button", name="Unarchive")).to_be_visible()


def test_approving_mentions_unsent_comments_and_leads_back_to_them(world, page):
    stages = [{"id": "code", "role": "worker", "prompt": "Do it."}]
    flow = {"name": "gated", "stages": stages, "gates": [{"id": "look", "after": "code"}]}
    world.write({"flow.json": json.dumps(flow)}, world.root)
    run = world.submit("--workflow", world.root / "flow.json", code=3)
    page.visit("runs", run.id, "review")
    comment(page, "code.out:1", "Not yet")
    page.visit()
    page.get_by_role("button", name="Approve").click()
    page.get_by_role("dialog").get_by_role("link", name="Go to the review").click()
    expect(page.locator(".remark")).to_contain_text("Not yet")
    assert run.do("status")["status"] == "waiting"


def test_a_candidate_is_read_and_chosen(world, page):
    add_suite(world)
    script(world, solution(*RIGHT), solution(*ROUNDS_DOWN))
    run = world.submit(*CHECK, "--best-of", 2)
    (lost,) = (each["taskId"] for each in run["candidates"] if each["standing"] == "lost")
    page.visit("runs", run.id)
    page.locator(f'a[href$="review?task={lost}"]').click()
    expect(file(page, "tests/half.t")).to_contain_text("even test")
    page.locator(".dock").get_by_role("button").click()
    answer(page, page.get_by_role("dialog").get_attribute("aria-label"))
    assert "even test" in run.do("wait").file("tests/half.t")


def test_a_working_agents_edits_are_followed_and_comments_reach_it(world, page):
    world.script({"A.1": "echo one > w.txt; await more; echo two >> w.txt; touch x; await never"})
    run = world.submit("-d")
    page.visit("runs", run.id, "review?task=A")
    expect(page.locator(".diff-line.added code")).to_have_text(["one"])
    expect(page.locator(".review")).to_contain_text("the unfinished edits of A")
    world.signal("more")
    expect(page.locator(".diff-line.added code")).to_have_text(["one", "two"])
    expect(page.locator(".diff")).to_have_count(2)
    page.get_by_role("link", name="Show all").click()
    expect(page.locator(".review")).to_contain_text("Nothing has changed yet")
    press(page, "With unfinished edits")
    expect(page.locator(".diff")).to_have_count(2)

    page.visit("runs", run.id, "review?task=A")
    expect(page.locator(".review")).to_contain_text("Only the changes of A")
    comment(page, "w.txt:2", "Not two")
    press(page, "Send comments (1)")
    answer(page, "Send comments (1)")
    (message,) = run.do("wait")["messages"]
    assert message["taskId"] == "A" and re.search("^w.txt:2 .*\n> two\nNot two$", message["text"])
    expect(page.locator(".review")).not_to_contain_text("unfinished")


def test_a_diff_of_thousands_of_files_is_drawn_only_near_the_screen(world, page):
    world.script(A="mkdir m; for n in $(seq 1000 3999); do echo $n > m/$n; done")
    page.visit("runs", world.submit().id, "review?file=m/3500&line=1")
    expect(line(page, "m/3500:1")).to_be_in_viewport()
    expect(page.get_by_role("link", name="m/3500")).to_be_in_viewport()
    keys(page, *"j" * 30, "]")
    expect(line(page, "m/3530:1")).to_be_focused()
    keys(page, "End")
    expect(line(page, "m/3999:1")).to_be_attached()
    assert page.locator(".diff").count() <= 150 and page.locator(".entries a").count() <= 150
