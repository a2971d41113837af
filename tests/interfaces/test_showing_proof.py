"""How the proof, its trials and its rulings look in each interface."""

import json

from tests.support.mcp_client import connected
from tests.support.suite import CHECK, MANY, TESTS, add_many_tests, add_suite, ruling
from tests.support.world import task, wait_for

ADD_THREE = "echo 3 >> code.txt; echo 'three grep -q 3 code.txt' > tests/b.t"
BREAK_TWO = "echo 1 > code.txt; printf 'one grep -q 1 code.txt\\ntwo true\\n' > tests/a.t"
RED = TESTS + "red false\n"


def sentences(proof):
    return [line["message"] for line in proof["lines"]]


def test_every_interface_says_what_was_proved(world):
    add_suite(world, RED)
    world.script(worker=ADD_THREE, judge=ruling("accepted", "a::red"))
    run = world.submit(*CHECK)
    proof, said = (
        run.answer["result"]["proof"],
        [
            "2 tests kept.",
            "1 new or changed test fails without this change: a::three.",
            "1 test was failing before and still is: a::red. Accepted by the judge: The job says so.",
        ],
    )
    assert sentences(proof) == said
    assert (proof["kept"], proof["shown"]["names"], proof["coarse"]) == (2, ["a::three"], [])
    decided = {"ruling": "accepted", "reason": "The job says so.", "taskId": "judge", "by": None}
    decided["origin"] = "this_run"
    assert proof["breaches"][0]["decided"] == decided and run.task("check")["excused"]
    for text in (world.cli("result"), world.cli("result", "--markdown")):
        assert all(each in text for each in said) and "passed only because 1 test" in text
    assert sentences(json.loads(run.read("judge/judge_input.json"))["proof"])[:2] == said[:2]


def test_mcp_has_the_proof_and_the_failing_tests_and_no_trials(world):
    add_suite(world)
    world.script(worker="echo 1 > code.txt")
    run = world.submit(*CHECK, "--max-rounds", 0, code=1)
    with connected(world) as call:
        result, status = call("result", run=run.id), call("status", run=run.id)
    assert result["proof"]["lines"] == ["1 test fails: a::two."]
    assert result["checks"][0]["failingTests"] == ["a::two: two went wrong"]
    assert [each["id"] for each in status["tasks"]] == ["planner", "A", "check"]
    assert "two went wrong" in world.cli("result", code=1)


def test_the_gate_shows_the_breaches_and_where_each_answer_leads(world):
    add_suite(world)
    world.script(worker=BREAK_TWO, fix="echo 4 >> code.txt")
    run = world.submit(*CHECK, code=3)
    text = world.cli("status", code=None)
    assert "1 expectation changed: a::two. Not ruled on." in text and "two went wrong" in text
    assert "accept them, and complete the run" in text and "refuse them, and start a fix" in text
    listed = world.cli("runs")
    assert "passed" not in listed and "kanban approve" not in listed
    run.do("reject", "--note", "Keep it.", "--watch", code=3)
    assert run.task("fix")["title"]["code"] == "task.fix_refused"
    run.do("approve", "--note", "Fine now.", "--watch")
    *_, accepted, earlier, _ = sentences(run.answer["result"]["proof"])
    assert accepted.endswith("Fine now.") and "judge" not in accepted
    assert earlier.startswith("An earlier round changed") and earlier.endswith("Keep it.")


def test_a_pass_by_the_judge_that_a_person_refuses_is_not_shown_as_one(world):
    add_suite(world)
    world.script(worker=BREAK_TWO)
    run = world.submit(*CHECK, "--max-rounds", 0, code=3)
    assert "end the run as failed" in run["next"][1]["purpose"]
    run.do("reject", "--watch", code=1)
    assert "✗ failed" in world.cli("runs") and "✓ passed   the judge" not in world.cli(
        "result", code=1
    )


def test_a_check_says_that_it_waits_for_its_trials_and_they_do_not_queue(world):
    hang = 'hang test $KANBAN_TASK_ID != kept || until test -e "$SIGNALS/go"; do sleep 0.05; done\n'
    add_suite(world, TESTS + hang)
    world.script(worker=ADD_THREE)
    run = world.submit(*CHECK, "-d")
    wait_for(lambda: any(step["id"] == "kept" for step in run.do("status")["steps"]))
    assert run.task("check")["reason"].startswith("waits for the test runs")
    assert "that it is compared with: kept" in world.cli("status")
    queue = world.json("queue")
    assert (queue["running"], queue["queue"]) == (1, [])
    world.signal("go")
    assert run.finish()["passed"]
    assert "shown, attempt 1: The new tests on the old code" in world.cli("logs", run.id, "shown")


def test_a_deleted_test_file_is_flagged_only_if_the_proof_does_not_cover_it(world):
    add_suite(world)
    world.commit({"tests/test_unused.py": "assert False\n"})
    world.script(worker="sort -r tests/a.t > tests/b.t; rm tests/a.t tests/test_unused.py")
    run = world.submit(*CHECK, plan=[task("A")])
    assert [flag["detail"] for flag in run.answer["result"]["flags"]] == ["tests/test_unused.py"]


def test_the_report_stays_small_when_forty_thousand_tests_are_gone(world):
    add_many_tests(world)
    world.script(worker="echo 10000 > most")
    run = world.submit(*MANY, code=3)
    assert run.answer["result"]["proof"]["unaccepted"] == 40_000
    assert len(json.dumps(run.answer)) < 30_000
    assert "40,000 tests were removed" in world.cli("result", "--markdown", code=3)


def test_prune_clears_the_baselines(world):
    add_suite(world)
    run = world.submit(*CHECK)
    assert world.json("prune", run.id, "--dry-run", "--force")["baselines"] == 0
    assert "remove  1 cached baseline" in world.cli("prune", "--yes")
    assert world.json("prune")["baselines"] == 0


def test_doctor_says_whether_a_check_gives_results_for_single_tests(world):
    add_suite(world)
    text = world.cli("doctor", *CHECK, "--verify", "test -f code.txt")
    assert "with results for 2 tests" in text and "with no results for single tests" in text
    add_suite(world, RED)
    text = world.cli("doctor", *CHECK)
    assert "has 1 test that fails already: a::red" in text
    assert "a::red fails with: red went wrong" in text
