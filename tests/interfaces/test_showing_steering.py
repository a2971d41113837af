"""What a user sees of messages, questions, answers and skipped tasks."""

import shlex

from tests.support.mcp_client import connected
from tests.support.terminal import Terminal
from tests.support.world import reply, say, task

LONG = "# Title\n\n" + "It is **so**, in `List<int>` and Map<K>.\n" * 100 + "\nThe end."
WAIT = f'{say("Starting.")}; signal "$KANBAN_TASK_ID"; await never'


def names(actions):
    return [action["name"] for action in actions]


def test_an_answer_is_whole_in_every_interface(world, server):
    world.script(answer=reply({"outcome": "done", "summary": LONG}), worker=reply("Because."))
    with world.start("submit", "--ask", "--task", "Is it?") as asking:
        assert asking.communicate()[0] == f"{LONG}\n"
    run_id = world.json("runs")["runs"][0]["runId"]
    with connected(world) as call:
        assert call("result", run=run_id)["summary"] == LONG
        assert call("report", run=run_id, task="answer")["text"] == LONG
    run = world.json("tell", run_id, "Why?", "--watch")["run"]
    assert names(run["actions"]) == ["rename", "archive", "tell"] and len(run["next"]) == 1
    result = server.get(f"runs/{run_id}/result")["result"]
    asked = [(each["question"], each["answer"]) for each in result["conversation"]]
    assert asked == [("Is it?", LONG), ("Why?", "Because.")] and result["answer"] == "Because."


def test_a_terminal_gets_rendered_markdown_and_none_of_the_agents_escapes(world):
    summary = "**Bold** Map<K> \x1b]0;title\x07 &#x202e; [link](http://localhost/x)"
    world.script(answer=reply({"outcome": "done", "summary": summary}))
    with Terminal(world, "result", world.submit("--ask").id) as terminal:
        assert terminal.exit_code() == 0
    assert "\x1b[1mBold" in terminal.seen and "Map<K>" in terminal.seen
    assert "\x1b]" not in terminal.seen and "\u202e" not in terminal.seen


def test_every_report_can_be_read_whole(world):
    world.script(
        planner=reply({"summary": LONG, "tasks": [task("A"), task("B")]}), worker=reply(LONG)
    )
    run = world.submit()
    assert run.answer["result"]["reports"] == {"A": LONG, "B": LONG}
    assert f"All of it: kanban result {run.short} A" in world.cli("result")
    assert world.cli("result", run.id, "A") == world.cli("result", run.id, "planner") == f"{LONG}\n"


def test_a_question_is_whole_and_its_first_way_out_answers_it(world):
    world.script({"A.1": reply({"outcome": "blocked", "summary": LONG})})
    run = world.submit(code=1)
    assert run["situation"]["detail"] == LONG and "The end." in world.cli("status")
    words = shlex.split(run["next"][0]["command"].replace("...", "Yes."))[1:]
    assert words[0] == "tell" and world.json(*words, "--watch")["run"]["passed"]


def test_refusals_name_tell_which_says_who_gets_the_message(world):
    world.script({"A.1": WAIT})
    run = world.submit("-d", plan=[task("A"), task("B", "A")])
    world.await_signal("A")
    assert names(run.do("status").task("B")["actions"]) == ["tell", "skip"]
    for command, *rest in (
        ["revise", "x"],
        ["plan", "--redo", "x"],
        ["retry", "--reason", "x"],
        ["retry", "A", "--reason", "x"],
    ):
        assert f"kanban tell {run.short}" in world.cli(command, run.id, *rest, code=1)
    run.do("stop")
    assert f"kanban tell {run.short}" in world.cli("revise", run.id, "x", code=1)
    assert "B will get it on starting." in world.cli("tell", run.id, "Use tabs.")
    (message,) = run.finish()["messages"]
    assert (message["receivedBy"], message["awaitedBy"]) == (["A", "B", "judge"], [])
    assert world.cli("tell", run.id, "And a test.").startswith("A revision has started.")


def test_a_skipped_task_is_neither_done_nor_failed(world):
    world.script(A="exit 1")
    run = world.submit(plan=[task("A"), task("B")], code=1)
    assert f"kanban skip {run.short} A" in [step["command"] for step in run["next"]]
    run.do("skip", "A", "--watch")
    assert [run[key] for key in ("total", "completed", "skipped", "failed")] == [2, 1, 1, 0]
    assert "1/2 tasks · 1 skipped" in world.cli("result") and "A skipped by" in world.cli("events")
