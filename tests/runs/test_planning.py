"""The planner, and what a person can do with a plan before work starts."""

import pytest

from tests.support.world import reply, task


@pytest.mark.parametrize(
    ("plan", "error"),
    [
        ({"tasks": [task("A"), task("A")]}, "two tasks have the id 'A'"),
        ({"tasks": [task("A", "B"), task("B", "A")]}, "cycle"),
        ({"tasks": [task("A", "Z")]}, "'Z'"),
        ({"tasks": [task("A", role="wizard")]}, "'wizard'"),
        (
            '{"batches": [{"tasks": [{"id": "A", "prompt": "x"}]}, {"tasks": [{"id": "B", "pro',
            "cut off",
        ),
    ],
)
def test_an_invalid_plan_gets_one_repair_round_with_the_error(world, plan, error):
    world.script(planner=reply(plan))
    run = world.submit(code=1)
    assert (run["status"], run["tasks"], world.starts()) == ("plan_failed", [], ["planner"] * 2)
    assert error in run.read("planner/prompt.md")
    assert error not in run.read("planner_attempts/attempt-01/prompt.md")
    assert error in run["reason"]


def test_a_repaired_plan_runs(world):
    world.script({"planner.1": reply("I would split it in two.")})
    assert world.submit()["passed"]


def test_no_tasks_is_plan_empty(world):
    world.script(planner=reply({"summary": "It is done already.", "tasks": []}))
    assert world.submit(code=1)["status"] == "plan_empty"
    assert "It is done already." in world.cli("result", code=1)


def test_a_planner_cannot_widen_a_sandbox_name_a_command_or_skip_the_judge(world):
    greedy = task("A", sandbox="danger-full-access", verify=['touch "$SIGNALS/ran"'])
    record = 'echo "$arguments" > "$KANBAN_OUTPUT_DIR/arguments"; '
    world.script(
        planner=record + reply({"tasks": [greedy], "finalJudgeRequired": False}), A=record + "true"
    )
    run = world.submit()
    assert "outputs/planner" not in run.read("shared/outputs/planner/arguments")
    assert '{"."="write"}' in run.read("shared/outputs/A/arguments")
    assert not (world.signals / "ran").exists()
    assert run["verdict"] == "passed"


def test_odd_ids_work_as_directories_and_refs(world):
    ids = ["../../up", "judge", "添加 功能", "a.lock", "A.LOCK", "-x", 7, "fix", "check"]
    world.script(worker='echo x > "f$$"; [ "$KANBAN_ATTEMPT" = 2 ] || exit 1')
    run = world.submit("--verify", "true", plan=[task(each) for each in ids])
    assert (run["passed"], len(run.files())) == (True, len(ids) + 1)
    assert len(list((run.dir / "workers").iterdir())) == len(ids)


def test_no_auto_plans_and_holds(world):
    run = world.submit("--no-auto")
    assert (run["status"], world.starts()) == ("planned", ["planner"])
    assert world.json("runs", "--active")["count"] == 1
    assert "Do A." in world.cli("plan")
    assert run.do("auto")["passed"]


def test_plan_approval_waits_and_can_be_sent_back(world):
    run = world.submit("--plan-approval", code=3)
    assert (run["status"], world.starts()) == ("waiting", ["planner"])

    world.script(planner=reply({"tasks": [task("B")]}))
    run.do("plan", "--redo", "Call it B.", "--watch", code=3)
    assert [each["id"] for each in run["tasks"]] == ["B"]
    assert "Call it B." in run.read("planner/prompt.md")
    assert (run.dir / "planner_attempts/attempt-01/last_message.md").exists()

    assert run.do("approve", "--note", "Mind the gap.", "--watch")["passed"]
    assert "Mind the gap." in run.read("workers/B/prompt.md")
    assert world.error("plan", run.id, "--redo")["code"] == "work_started"
    assert world.error("approve", run.id)["code"] == "no_gate"


def test_a_rejected_plan_never_runs_but_can_be_replaced(world):
    run = world.submit("--plan-approval", code=3).do("reject")
    assert (run["status"], world.starts()) == ("failed", ["planner"])
    run.do("plan", "--file", world.plan_file([task("mine")]))
    assert run.do("approve", "--watch").files() == ["a.txt", "mine.out"]


def test_an_agent_cannot_decide_a_gate(world):
    run = world.submit("--plan-approval", code=3)
    env = world.env | {"KANBAN_RUN_ID": run.id}
    assert world.error("approve", run.id, env=env)["code"] == "needs_person"


def test_a_held_run_is_no_success_to_one_who_waits_for_it(world):
    for flags in ([], ["--workflow", "dev-team"]):
        world.submit("--no-auto", *flags).do("wait", code=3).do("result", code=3)


def test_a_plan_needs_no_job_and_may_not_repeat_a_key(world):
    path = world.plan_file({"summary": "Tidy up.", "tasks": [task("A")]})
    assert world.json("submit", "--plan", path)["run"]["label"] == "Tidy up."
    path.write_text('{"tasks": [{"id": "A", "prompt": "One.", "prompt": "Two."}]}')
    assert "'prompt' is given twice" in world.error("submit", "--plan", path, code=2)["message"]
