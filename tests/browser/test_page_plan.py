"""The plan's editor, and the graphs."""

from playwright.sync_api import expect

from tests.support.browser import press
from tests.support.world import task

CROSSINGS = """async () => {
  const { layOut } = await import("./js/views/layout.js");
  let seed = 1;
  const random = (below) => (seed = (seed * 48271) % 2147483647) % below;
  const path = document.createElementNS("http://www.w3.org/2000/svg", "path");
  const found = [];
  for (let round = 0; round < 40; round += 1) {
    const n = 3 + random(24);
    const given = Array.from({ length: n }, (_, id) => ({ id, width: 120, height: 50 }));
    const pairs = Array.from({ length: n + 3 }, () => ({ from: random(n), to: random(n) }));
    const { boxes, links } = layOut(given, pairs, 40);
    const at = (x, y) =>
      boxes.filter((b) => x > b.x + 1 && x < b.x + 119 && y > b.y - 1 && y < b.y + 51);
    found.push(...boxes.filter((box) => at(box.x + 9, box.y).length !== 1).map(() => round));
    for (const link of links) {
      path.setAttribute("d", link.path);
      for (let length = path.getTotalLength(); length > 0; length -= 25) {
        const { x, y } = path.getPointAtLength(length);
        if (at(x, y).length) found.push(round);
      }
    }
  }
  return found;
}"""


def field(page, task_id, name):
    return page.get_by_role("group", name=task_id, exact=True).get_by_label(name, exact=True)


def test_no_line_crosses_a_box_and_no_boxes_overlap(page):
    assert page.evaluate(CROSSINGS) == []


def test_removing_a_task_keeps_the_order_and_a_name_follows_its_prompt(world, server, page):
    plan = [task("A"), task("X"), task("B", "A", optionalDependsOn=["X"]), task("C", "B")]
    run = world.submit("--no-auto", plan=[*plan, task("D", name="Mine")])
    page.visit("runs", run.id, "plan")
    press(page, "Edit the plan")
    press(page.get_by_role("group", name="B", exact=True), "Remove")
    expect(field(page, "C", "After")).to_have_value("A")
    expect(field(page, "C", "Follows, even if they fail")).to_have_value("X")
    for task_id in "AD":
        field(page, task_id, "Prompt").fill("Something else")
    press(page, "Save the plan")
    expect(page.locator(".planned h2")).to_have_text(
        ["ASomething else", "XDo X.", "CDo C.", "DMine"]
    )
    assert run.do("status").task("C")["dependsOn"] == ["A", "X"]


def test_edits_are_shared_by_tabs_and_outlive_a_newer_plan_and_the_start(world, server, page):
    run, other = world.submit("--no-auto", plan=[task("A"), task("B")]), page.context.new_page()
    for tab in (page, other):
        tab.goto(f"{server.url}#/runs/{run.id}/plan")
    press(page, "Edit the plan")
    field(page, "A", "Prompt").fill("From one tab")
    expect(field(other, "A", "Prompt")).to_have_value("From one tab")
    field(other, "B", "Prompt").fill("From the other")
    expect(field(page, "B", "Prompt")).to_have_value("From the other")
    other.close()

    server.post(f"runs/{run.id}/plan", {"plan": {"tasks": [task("N")]}}, status=202)
    expect(page.locator("form")).to_contain_text("The plan has changed since you began")
    expect(page.locator(".planned")).to_contain_text("Do N.")
    press(page, "Replace it with mine")
    expect(page.locator(".planned p")).to_have_text(["From one tab", "From the other"])

    press(page, "Edit the plan")
    field(page, "A", "Prompt").fill("Too late")
    server.post(f"runs/{run.id}/dispatch", status=202)
    run.finish()
    page.reload()
    expect(page.locator("form")).to_contain_text("your edits were not saved")
    expect(field(page, "A", "Prompt")).to_have_value("Too late")
    press(page, "Discard my edits")
    expect(page.locator("fieldset")).to_have_count(0)
