"""`tell`, `skip`, `--solo`, `--ask`, and handing a thread on."""

from tests.support.world import reply, say, task, verdict

WORK_AND_WAIT = f"{say('Starting.')}; echo early > early.txt; signal working; await never"


def resumed(run, task_id):
    return [attempt["resumes"] for attempt in run.task(task_id)["attempts"]]


def test_a_working_agent_is_resumed_with_the_message_its_edits_and_no_retry_spent(world):
    world.script({"A.1": WORK_AND_WAIT})
    run = world.submit("-d", "--max-retries", 0, plan=[task("A"), task("B", "A")])
    world.await_signal("working")
    assert run.do("tell", "Use tabs.", "--watch")["passed"]
    assert run.endings("A") == ["told", "ok"] and resumed(run, "A") == [None, "thread-A-1"]
    assert run.file("early.txt") == "early" and run.task("A")["retryCount"] == 0
    assert "Do the job" not in run.read("workers/A/prompt.md")
    for folder in ("workers/A", "workers/B", "judge"):
        assert run.read(f"{folder}/prompt.md").count("Use tabs.") == 1


def test_a_message_for_one_task_reaches_only_that_and_the_judge(world):
    world.script({"A.1": WORK_AND_WAIT}, B="signal b; await go", A="signal go")
    run = world.submit("-d", plan=[task("A"), task("B")])
    world.await_signal("working")
    world.await_signal("b")
    assert run.do("tell", "Only you.", "--task", "A", "--watch")["passed"]
    assert run.endings("B") == ["ok"] and "For A: Only you." in run.read("judge/prompt.md")


def test_it_redirects_a_planner_and_answers_its_question(world):
    asking = reply({"tasks": [], "question": "Which database?"})
    world.script({"planner.1": f"{say('Hm.')}; {asking}"})
    run = world.submit(code=3)
    assert run["status"] == "waiting" and "Which database?" in run["reason"]
    assert [each["runId"] for each in world.json("runs", "--active")["runs"]] == [run.id]
    assert run.do("tell", "SQLite.", "--watch")["passed"]
    assert resumed(run, "planner") == [None, "thread-planner-1"]
    assert "SQLite." in run.read("planner/prompt.md")


def test_it_restarts_a_stopped_run_and_revises_a_finished_one(world):
    world.script({"A.1": WORK_AND_WAIT})
    run = world.submit("-d")
    world.await_signal("working")
    run.do("stop")
    assert run.do("tell", "Not like that.", "--watch")["passed"]
    assert "Not like that." in run.read("workers/A/prompt.md")
    assert run.do("tell", "And a test.", "--watch")["passed"]
    assert run.read("workers/revise/prompt.md").count("And a test.") == 1


def test_it_approves_nothing(world):
    run = world.submit("--plan-approval", code=3)
    run.do("tell", "Yes, go ahead.", "--watch", code=3)
    assert world.starts() == ["planner", "planner-2"] and run["status"] == "waiting"


def test_a_judge_that_is_at_work_gets_it_as_a_part_of_the_job(world):
    world.script({"judge.1": "signal judging; await never"})
    run = world.submit("-d")
    world.await_signal("judging")
    assert run.do("tell", "It must be blue.", "--watch")["passed"]
    assert run.endings("judge") == ["told", "ok"] and "blue" in run.read("judge/prompt.md")


def test_a_message_that_comes_too_late_for_every_agent_starts_a_revision(world):
    check = 'test ! -e A.out || { touch "$SIGNALS/checking"; until [ -e "$SIGNALS/go" ]; do sleep 0.02; done; }'
    plan = {"tasks": [task("A")], "finalJudgeRequired": False}
    run = world.submit("-d", "--verify", check, plan=plan)
    world.await_signal("checking")
    run.do("tell", "One more thing.")
    world.signal("go")
    assert run.finish()["status"] == "completed" and world.starts() == ["A", "revise"]


def test_skip_drops_a_task_and_what_needs_it_and_the_rest_is_judged(world):
    world.script(A=WORK_AND_WAIT)
    plan = [task("A"), task("B", "A"), task("C"), task("D", optionalDependsOn=["A"])]
    run = world.submit("-d", plan=plan)
    world.await_signal("working")
    assert run.do("skip", "A", "--watch")["passed"]
    assert [each["status"] for each in run["tasks"]] == [
        "skipped",
        "skipped",
        "completed",
        "completed",
    ]
    assert run.files() == ["C.out", "D.out", "a.txt"]
    assert "2 tasks skipped" in world.cli("overview")
    assert run.answer["result"]["verdict"]["skipped"] == ["A", "B"]
    assert ("skipped", "B") in run.flags() and "dropped" in run.read("judge/prompt.md")
    assert world.error("skip", run.id, "judge")["code"] == "cannot_skip"


def test_skip_gets_past_a_task_that_has_failed(world):
    world.script(A="exit 1")
    run = world.submit(plan=[task("A"), task("B")], code=1)
    assert run.do("skip", "A", "--watch")["passed"]


def test_one_thread_plans_works_and_fixes_and_the_judge_starts_fresh(world):
    world.script({"judge.1": verdict("partial", "More.")})
    run = world.submit()
    assert resumed(run, "A") == ["thread-planner-1"] and resumed(run, "fix") == ["thread-A-1"]
    assert resumed(run, "judge") == resumed(run, "judge-2") == [None]


def test_workers_that_run_side_by_side_start_fresh(world):
    world.script(planner=reply({"tasks": [task("A"), task("B")]}))
    run = world.submit()
    assert resumed(run, "A") == resumed(run, "B") == [None]


def test_solo_has_no_planner(world):
    assert world.submit("--solo")["passed"] and world.starts() == ["work", "judge"]
    assert world.error("submit", "--task", "x", "--solo", "--ask", code=2)["code"] == "bad_usage"


def test_a_question_has_one_agent_and_no_branch_and_can_be_followed_up(world):
    world.configure('verify = ["false"]\n')
    run = world.submit("--ask")
    assert run["status"] == "completed" and run["branch"] is None
    assert "answered" in world.cli("overview")
    assert world.git("branch", "--list", "kanban*") == ""
    run.do("tell", "And why?", "--watch")
    assert world.starts() == ["answer", "answer-2"]
    assert resumed(run, "answer-2") == ["thread-answer-1"]
    assert "And why?" in run.read("workers/answer-2/prompt.md")
