"""In Chinese the page translates all of its own words, and none of the user's."""

import re
import tarfile
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.support.browser import press, state_of
from tests.support.flows import END, flow, stage, start
from tests.support.world import reply, task

ALERTS = """window.alerts = [];
window.Notification = class {
  static permission = "granted";
  static requestPermission = async () => "granted";
  constructor(title, { body }) { alerts.push(`${title}|${body}`); }
};"""
VIEWS = ("", "graph", "timeline", "plan", "review", "history")


@pytest.fixture
def page(page):
    press(page, "中文")
    return page


def open_each_view(page, run):
    for view in VIEWS:
        page.visit("runs", run.id, view)
        expect(page.locator(".tabs [aria-current]")).to_have_attribute(
            "href", re.compile(f"{view}$")
        )
        expect(page.locator(".loading")).to_have_count(0)


def test_a_task_keeps_its_name_whatever_it_is(world, page):
    names = ["Archive", "Plan the job", "constructor", "__proto__", "state.failed"]
    plan = [task(f"T{number}", name=name) for number, name in enumerate(names)]
    world.script(constructor="await never")
    run = world.submit("-d", plan=[task("constructor"), *plan, task("last", "constructor")])
    page.visit("runs", run.id)
    for name in names:
        expect(page.get_by_role("heading", name=name, exact=True)).to_be_visible()
    expect(page.locator(".card").filter(has_text="Do last.")).to_contain_text("等待 constructor")
    expect(page.locator("main")).not_to_contain_text("native code")
    open_each_view(page, run)


def test_a_stage_a_lane_and_an_outcome_keep_their_names(world, page):
    world.configure("[lanes.constructor]\nagent = 'codex'")
    world.script(constructor=reply({"outcome": "constructor", "summary": "One"}))
    world.script(fix=reply({"outcome": "approved", "summary": "Two"}))
    stages = (
        stage("constructor", {"constructor": "fix", "other": "done"}),
        stage("fix", {"approved": "done", "other": "constructor"}),
    )
    run = start(world, flow(*stages, END))
    open_each_view(page, run)
    expect(page.locator(".history")).to_contain_text(
        re.compile("线路 constructor.*constructor constructor：One.*fix approved：Two")
    )
    page.visit("runs", run.id)
    expect(page.locator(".card h3")).to_have_text(["constructor", "fix"])
    page.visit("workflows", "flow")
    expect(page.get_by_role("region", name="constructor")).to_be_attached()
    page.visit("team")
    expect(page.get_by_role("heading", name="constructor")).to_be_visible()
    page.visit("runs", run.id, "constructor")
    state_of(page).to_have_text("已完成")


def test_the_situation_the_history_and_alerts_are_in_chinese(world, page):
    page.add_init_script(ALERTS)
    page.reload()
    press(page, "在此浏览器中通知我")
    world.script(A="exit 7")
    run = world.submit("--label", "Start", code=1)
    expect(page.locator(".situation")).to_contain_text(
        re.compile("A 失败了.*查看经过重试标记为完成", re.S)
    )
    expect(page.locator("body")).to_have_js_property("ownerDocument.defaultView.alerts.length", 1)
    assert page.evaluate("alerts") == ["待你处理: Start|1 个任务需要你处理才能继续。"]
    page.visit("runs", run.id, "history")
    expect(page.locator(".history")).to_contain_text(
        re.compile("添加了 1 个任务：A.*planner 已规划.*A 失败，用时 [0-9.]+ 秒.*A 需要你处理")
    )


def test_a_run_that_was_stored_without_codes_shows_whole(world, page):
    with tarfile.open(Path(__file__).parents[1] / "stored" / "format-1.tar.gz") as runs:
        runs.extraction_filter = getattr(tarfile, "data_filter", None)
        runs.extractall(world.runs_dir)
    gated = world.json("status", "gated")["run"]
    page.visit("runs", gated["runId"], "history")
    expect(page.locator(".situation")).to_contain_text(gated["reason"])
    expect(page.locator(".history")).to_contain_text(re.compile(f"到达关卡.*{gated['reason']}"))
    page.visit("runs", world.json("status", "finished")["run"]["runId"])
    expect(page.locator(".cards")).to_contain_text("修复评审发现的问题")


def test_errors_and_a_gates_question_are_in_chinese(world, server, page):
    page.visit("runs", "run_nothing")
    expect(page.get_by_role("alert")).to_contain_text("没有运行的 id 包含“run_nothing”")
    run = world.submit("--plan-approval", code=3)
    page.visit("runs", run.id, "plan")
    expect(page.locator(".situation")).to_contain_text("计划共 1 个任务，需要审批。")
    press(page, "编辑计划")
    page.get_by_label("依赖").fill("Archive")
    press(page, "保存计划")
    expect(page.get_by_role("alert")).to_have_text(
        "计划无法使用：A 依赖未知的任务“Archive”；可用的有：A。"
    )
    error = server.post(f"runs/{run.id}/retry", {}, status=409)["error"]
    assert error == {
        "code": "nothing_to_retry",
        "message": "No task has failed: the run is waiting.",
        "wording": {"code": "error.nothing_to_retry", "params": {"status": "waiting"}},
    }


def test_the_page_renders_every_message_in_both_languages(page):
    """Each parameter is given a value of the type that its format expects."""
    unrendered = page.evaluate(r"""async () => {
      const { t } = await import("./js/i18n.js");
      const found = [];
      for (localStorage.language of ["en", "zh"]) {
        const catalogue = await (await fetch(`locales/${localStorage.language}.json`)).json();
        for (const [code, template] of Object.entries(catalogue)) {
          const params = {};
          for (const [, name, spec = ""] of template.matchAll(/{(\w+)(?:!r|:([^}]*))?}/g))
            params[name] = spec.startsWith("%") ? "2030-01-01T00:00:00Z" : 2;
          if (/undefined|NaN|Invalid Date|{[a-z]/.test(t(code, params))) found.push(code);
        }
      }
      return found;
    }""")
    assert unrendered == []
