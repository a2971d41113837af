"""The proof by named tests: baselines, kept and shown, rulings and reruns."""

import json
import shlex
import sys

import pytest

from tests.support.machine import needs_namespaces
from tests.support.suite import CHECK, MANY, RUNNER, TESTS, add_many_tests, add_suite, ruling
from tests.support.world import reply, task, verdict, wait_for

BREAK_TWO = "echo 1 > code.txt; sed -i.old 's/grep -q 2 code.txt/true/' tests/a.t; rm tests/*.old"
RED = TESTS + "red false\n"


def proof_of(run):
    checks = [each for each in run.state()["tasks"].values() if each["kind"] == "check"]
    return checks[-1]["result"]["proof"]


def breaches(run):
    return [(each["name"], each["kind"]) for each in proof_of(run)["breaches"]]


def trials(run):
    return [each["id"] for each in run["steps"] if each["kind"] == "trial"]


def test_old_tests_are_kept_and_a_new_one_counts_only_if_it_fails_without_the_change(world):
    add_suite(world)
    world.script(
        worker="echo 3 >> code.txt; printf 'three grep -q 3 code.txt\\nidle true\\n' >> tests/a.t"
    )
    run = world.submit(*CHECK)
    proof = proof_of(run)
    assert run["passed"] and trials(run) == ["baseline", "kept", "shown"]
    assert (proof["kept"], proof["shown"]["names"], proof["unshown"]) == (2, ["a::three"], 1)
    assert "2 tests kept" in run.read("judge/prompt.md")


def test_a_bare_pass_gets_one_repair_and_then_the_user_rules(world):
    add_suite(world)
    world.script(worker=BREAK_TWO)
    run = world.submit(*CHECK, code=3)
    assert breaches(run) == [("a::two", "edited")]
    assert run.endings("judge") == ["invalid", "ok"]
    assert not run["passed"] and run["status"] == "waiting" and "a::two" in run["reason"]
    prompt = run.read("judge/prompt.md")
    assert "two went wrong" in prompt and "-two grep -q 2 code.txt" in prompt
    assert world.error("apply", run.id)["code"] == "not_passed"
    assert run.do("approve", "--note", "It is meant.", "--watch")["passed"]


def test_a_refusal_starts_a_fix_and_an_acceptance_passes(world):
    add_suite(world)
    world.script(
        {"judge.1": ruling("refused", "a::two"), "judge.2": ruling("accepted", "tests/a.t")},
        worker=BREAK_TWO,
        fix="echo 4 >> code.txt",
    )
    run = world.submit(*CHECK)
    assert run["passed"] and world.starts().count("fix") == 1
    assert "two went wrong" in run.read("workers/fix/prompt.md")


def test_a_judge_cannot_accept_what_the_user_has_refused(world):
    add_suite(world)
    world.script(worker=BREAK_TWO, fix="echo 4 >> code.txt")
    run = world.submit(*CHECK, code=3)
    world.script(judge=ruling("accepted", "a::two"))
    assert run.do("reject", "--watch", code=3)["situation"]["causes"] == ["rulings"]
    assert run.do("approve", "--watch")["passed"]


def test_with_no_judge_the_user_rules_and_a_rejection_starts_a_fix(world):
    add_suite(world)
    world.script(worker="sed -i.old /two/d tests/a.t; rm tests/*.old")
    plan = {"tasks": [task("A")], "finalJudgeRequired": False}
    run = world.submit(*CHECK, plan=plan, code=3)
    assert breaches(run) == [("a::two", "removed")]
    world.script(fix="git show main:tests/a.t > tests/a.t")
    assert run.do("reject", "--watch")["status"] == "completed"
    assert "a::two" in run.read("workers/fix/prompt.md")


def test_a_test_that_was_red_before_starts_no_fix_and_everyone_is_told(world):
    add_suite(world, RED)
    done = 'grep -qs \'"ran"\' "$here/../journal.jsonl"'
    world.script(
        planner=f"until {done}; do sleep 0.02; done; " + reply({"tasks": [task("A")]}),
        judge=ruling("accepted", "a::red"),
    )
    run = world.submit(*CHECK)
    assert run["passed"] and world.starts() == ["planner", "A", "judge"]
    assert breaches(run) == [("a::red", "still_failing")] and trials(run) == ["baseline"]
    assert "a::red" in run.read("workers/A/prompt.md")


@pytest.mark.parametrize(
    ("was_clean", "work", "passes"),
    [(True, "touch a", True), (True, "rm clean", False), (False, "touch a", False)],
    ids=["still clean", "a new error", "an old error is a goal"],
)
def test_a_script_goes_on_after_a_test_that_was_red_before(world, was_clean, work, passes):
    tests = "import unittest\nclass A(unittest.TestCase):\n  def test_red(self): self.fail()"
    script = f"set -e\n{shlex.quote(sys.executable)} -B -m unittest\nls clean"
    world.commit({"test_a.py": tests, "check.sh": script} | ({"clean": ""} if was_clean else {}))
    world.script(A=work, judge=ruling("accepted", "test_a.A.test_red"))
    run = world.submit("--verify", "sh check.sh", "--max-rounds", 0, plan=[task("A")], code=None)
    assert run["passed"] == passes
    assert ("before the run too" in run.task("check")["summary"]) == (not was_clean)
    assert ("something else in the command" in run.task("check")["summary"]) == (not passes)


def test_a_command_that_stops_at_a_test_that_was_red_before_needs_a_ruling(world):
    add_suite(world, RED)
    world.script(judge=ruling("accepted", "a::red"))
    check = "sh run-tests.sh; false; test -e clean"
    run = world.submit("--verify", check, code=3)
    assert breaches(run) == [("a::red", "still_failing"), (check, "unreached")]
    assert "stopped after a::red" in run.read("judge/prompt.md")
    assert "did not run" in world.cli("result", run.id, code=3)


def test_an_edit_to_a_helper_outside_the_tests_needs_a_ruling(world):
    test = "import unittest, checks\nclass A(unittest.TestCase):\n  def test_a(self): checks.one()"
    world.commit({"test_a.py": test, "checks.py": "def one():\n  assert open('a.txt').read()\n"})
    world.script(A="echo 'def one(): pass' > checks.py; : > a.txt")
    check = f"{shlex.quote(sys.executable)} -B -m unittest"
    run = world.submit("--verify", check, "--verify", "true", plan=[task("A")], code=3)
    assert breaches(run) == [("checks.py", "helper")]
    prompt = run.read("judge/prompt.md")
    assert prompt.count("### checks.py") == 1 and "+def one(): pass" in prompt


def test_the_fixer_gets_a_checks_output_without_colours(world):
    world.script(fix="touch done")
    run = world.submit("--verify", r"printf '\033[31mno\033[0m file'; test -e done")
    assert "no file" in run.read("workers/fix/prompt.md")


def test_a_red_test_that_is_edited_to_pass_needs_a_ruling(world):
    add_suite(world, RED)
    world.script(worker="echo 3 >> code.txt; sed -i.old s/false/true/ tests/a.t; rm tests/*.old")
    assert breaches(world.submit(*CHECK, code=3)) == [("a::red", "edited")]


def test_the_fixer_gets_the_failing_tests_whatever_the_exit_code(world):
    add_suite(world)
    world.script(worker="echo 1 > code.txt", fix="echo 2 >> code.txt")
    run = world.submit("--verify", "sh run-tests.sh || true")
    assert run["passed"] and run.task("check")["outcome"] == "failed"
    assert "### a::two\n\n    two went wrong" in run.read("workers/fix/prompt.md")


def test_the_same_failing_tests_stop_the_loop(world):
    add_suite(world)
    world.script(worker="echo 1 > code.txt", fix="echo 9 >> code.txt")
    run = world.submit(*CHECK, code=3)
    assert run["situation"]["causes"] == ["same_checks"] and world.starts().count("fix") == 1


def test_a_check_that_runs_no_test_any_more_has_failed(world):
    add_suite(world)
    world.script(worker="echo 'exit 0' > run-tests.sh")
    run = world.submit(*CHECK, "--max-rounds", 0, code=1)
    assert "ran no test, and 2 ran before" in run.task("check")["summary"]


def test_a_failure_that_does_not_repeat_is_flaky_and_costs_no_fixer(world):
    add_suite(world, TESTS + 'moody test ! -e A.out || ! mkdir "$SIGNALS/once"\n')
    run = world.submit(*CHECK)
    assert run["passed"] and "fix" not in world.starts()
    assert proof_of(run)["flaky"]["names"] == ["a::moody"]


def test_a_goal_must_pass_and_is_said_to_have_failed_before(world):
    run = world.submit("--verify", "test -f done.txt", "--max-rounds", 0, code=1)
    assert "before the run too" in run.task("check")["summary"]
    run = world.submit("--verify", "test -f A.out")
    assert proof_of(run)["fixed"]["names"] == ["test -f A.out"]
    assert not proof_of(run)["byName"]


def test_with_no_results_the_rules_go_by_the_exit_code(world):
    world.commit({"check.sh": "grep -q 'line 1$' a.txt\n"})
    world.script(worker="echo other > a.txt; echo true > check.sh")
    assert breaches(world.submit("--verify", "sh check.sh", code=3)) == [("sh check.sh", "edited")]


def test_a_later_run_of_the_same_files_reuses_the_baseline(world):
    add_suite(world, TESTS + 'counted test -e A.out || echo >> "$SIGNALS/baselines"\n')
    counts = []
    unchanged, another_terminal = ({}, {}), ({}, {"TMUX_PANE": "%2", "KITTY_PID": "7"})
    changed = [({"b.txt": "new"}, {}), ({}, {"_JAVA_OPTIONS": "-Xmx1g"})]
    for files, variables in (unchanged, another_terminal, *changed):
        world.write(files)
        world.env |= variables
        assert proof_of(world.submit(*CHECK))["kept"] == 3
        counts.append(len((world.signals / "baselines").read_text()))
    assert counts == [1, 1, 2, 3]


@pytest.mark.parametrize("flags, code", [(("--plan-approval",), 3), ((), 1)])
def test_a_run_that_comes_to_rest_stops_its_baseline(world, flags, code):
    tasks = [task("A")] if flags else []
    world.script(planner="await began; " + reply({"tasks": tasks}))
    check = 'test -e "$SIGNALS/began" || { touch "$SIGNALS/began"; sleep 600; }'
    run = world.submit("--verify", check, *flags, code=code)
    assert run.endings("baseline") == ["stopped"]
    wait_for(lambda: not world.processes())
    if flags:
        assert run.do("approve", "--watch")["passed"]


def test_a_stop_during_a_trial_loses_nothing_of_the_proof(world):
    hang = 'hang test $KANBAN_TASK_ID != kept || ! mkdir "$SIGNALS/kept" || sleep 600\n'
    add_suite(world, TESTS + hang)
    world.script(worker=BREAK_TWO, judge=ruling("accepted", "a::two"))
    run = world.submit(*CHECK, "-d")
    wait_for((world.signals / "kept").exists)
    assert run.do("stop")["status"] == "stopped"
    assert run.do("resume", "--watch")["passed"] and breaches(run) == [("a::two", "edited")]


def test_a_workflow_with_no_judge_does_not_end_with_a_breach_that_no_one_accepted(world):
    add_suite(world)
    world.script(worker=BREAK_TWO)
    stages = [{"id": "code", "role": "worker", "prompt": "Do it."}]
    flow = world.root / "flow.json"
    flow.write_text(json.dumps({"name": "plain", "stages": stages}))
    run = world.submit(*CHECK, "--workflow", flow, code=3)
    assert run["situation"]["causes"] == ["rulings"]
    assert run.do("approve", "--watch")["status"] == "completed"


def test_in_place_failed_tests_count_and_nothing_is_compared(world):
    add_suite(world)
    world.script(worker="echo 1 > code.txt", fix="echo 2 >> code.txt", judge=verdict("passed"))
    run = world.submit("--verify", "sh run-tests.sh || true", "--in-place")
    assert run["passed"] and trials(run) == ["rerun"] and not proof_of(run)["hasBaseline"]


def test_fifty_thousand_tests_keep_the_state_and_the_prompts_small(world):
    add_many_tests(world)
    world.script(worker="echo 10000 > most")
    run = world.submit(*MANY, code=3)
    assert proof_of(run)["kept"] == 10_000
    assert sum(each["count"] for each in proof_of(run)["breaches"]) == 40_000
    assert max(len(run.read(name)) for name in ("run_state.json", "judge/prompt.md")) < 30_000


@needs_namespaces
def test_a_few_old_tests_that_need_the_network_hold_nothing_up_but_a_new_one_does(world):
    offline = "echo Temporary failure in name resolution; false\n"
    add_suite(world, "".join(f"t{n} true\n" for n in range(30)) + f"online {offline}")
    world.script(judge=ruling("accepted", "a::online"))
    assert world.submit(*CHECK)["passed"]
    world.script(worker=f"echo 'new {offline}' > tests/b.t")
    assert world.submit(*CHECK, code=1)["situation"]["causes"] == ["network"]


@pytest.mark.slow
def test_a_red_baseline_is_reused_only_once_it_has_been_seen_twice(world):
    add_suite(world, TESTS + "red false\n")
    world.script(judge=ruling("accepted", "a::red"))
    summaries = [world.submit(*CHECK).task("baseline")["summary"] for _ in range(3)]
    assert ["earlier run" in each for each in summaries] == [False, False, True]


@pytest.mark.slow
@needs_namespaces
def test_kept_and_shown_run_while_the_check_does(world):
    world.write({".kanban/config.toml": ""}, world.home)  # with `expose` they would take turns
    add_suite(world)
    endless = "three grep -q 3 code.txt && sleep 600"
    world.script(worker=f"echo 3 >> code.txt; echo '{endless}' >> tests/a.t")
    run = world.submit("-d", *CHECK)

    def have_run():
        return {id for id, task in run.state()["tasks"].items() if task["status"] == "completed"}

    wait_for(lambda: {"kept", "shown"} <= have_run())
    assert run.do("status").task("check")["status"] == "running"
    assert run.do("stop").finish()["status"] == "stopped"


@pytest.mark.slow
@needs_namespaces
def test_an_early_trial_is_redone_if_the_check_finds_tests_in_another_file(world):
    world.write({".kanban/config.toml": ""}, world.home)
    runner = RUNNER.replace("tests/*.t", "tests/*.t $(ls *.md 2>&-)")
    world.commit({"run-tests.sh": runner, "code.txt": "1\n2\n", "tests/a.t": TESTS})
    more = "echo 'idle true' >> tests/a.t; echo 'three sleep 3; grep -q 3 code.txt' > examples.md"
    world.script(worker=f"echo 3 >> code.txt; {more}")
    run = world.submit(*CHECK)
    assert run["passed"] and proof_of(run)["shown"]["names"] == ["a::three"]
