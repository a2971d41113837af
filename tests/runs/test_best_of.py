"""`--best-of`: candidates, their tests on each other's code, the comparisons, and `choose`."""

import re

import pytest

from tests.support.mcp_client import connected
from tests.support.suite import CHECK, add_suite, ruling
from tests.support.world import reply, say, task, wait_for

# The job is a `half` that rounds up. Each solution passes the test that it brings.
RIGHT = ("(\\$1 + 1) / 2", "odd test $(sh half.sh 3) = 2\\nzero test $(sh half.sh 0) = 0")
ROUNDS_DOWN = ("\\$1 / 2", "even test $(sh half.sh 4) = 2")
ADDS_ONE = ("\\$1 / 2 + 1", "five test $(sh half.sh 5) = 3")
# It goes only by the prompt: the solution whose code passes more of the others' tests.
BY_EVIDENCE = r"""
score() {
  direct=$(grep -c "^- $1's code passes .'s tests" "$here/prompt.md")
  others=$(sed -n "s/^- $1's code passes the tests of \([0-9]\).*/\1/p" "$here/prompt.md")
  echo $((direct + ${others:-0}))
}
if [ "$(score A)" -ge "$(score B)" ]; then side=a; else side=b; fi
reply "{\"outcome\": \"$side\", \"summary\": \"It passes more tests.\"}"
"""


def solution(formula, tests):
    return f"""echo "echo \\$(({formula}))" > half.sh; printf '{tests}\\n' > tests/half.t"""


def script(world, *scripts, **more):
    """One for each candidate's workers."""
    cases = "".join(f"*candidate-{n}*) {text};;\n" for n, text in enumerate(scripts, 1))
    judge = (world.scripts / "judge").read_text()
    world.script(
        worker=f"case $KANBAN_RUN_ID in\n{cases}*) echo more >> more.txt;; esac; reply Done.",
        judge=f'if [ "$KANBAN_STAGE" = compare ]; then {BY_EVIDENCE}\nelse {judge}\nfi',
        **more,
    )


def standings(run):
    return [each["standing"] for each in run["candidates"]]


def steps(run, stage):
    return [each["id"] for each in run["steps"] if each["stage"] == stage]


@pytest.mark.parametrize("position", range(3))
def test_the_right_patch_wins_among_wrong_ones_that_pass_their_own_tests(world, position):
    add_suite(world)
    patches = [ROUNDS_DOWN, ADDS_ONE]
    patches.insert(position, RIGHT)
    script(world, *(solution(*each) for each in patches))
    run = world.submit("--best-of", 3, "--solo", *CHECK)
    right = run["candidates"][position]
    assert run["passed"] and "($1 + 1) / 2" in run.file("half.sh")
    assert right["standing"] == "chosen" and standings(run).count("lost") == 2
    assert [test["outcome"] for test in right["crossTests"]] == ["passed", "passed"]
    assert len(steps(run, "cross-test")) == 6 and steps(run, "compare") == ["compare", "compare-2"]
    assert world.starts().count("judge") == 1 and "planner" not in world.starts()
    prompts = "".join(run.read(f"compares/{name}/prompt.md") for name in steps(run, "compare"))
    assert "went wrong" in prompts and "+echo $((($1 + 1) / 2))" in prompts
    assert "candidate" not in prompts.lower() and "codex" not in prompts


def test_the_user_can_choose_another_and_it_is_proved_again(world):
    script(world, "echo 1 > one.txt", "echo 2 > two.txt")
    run = world.submit("--best-of", 2, "--solo")
    assert world.json("status")["run"]["runId"] == run.id  # and not a candidate, which is newer
    lost = standings(run).index("lost")
    loser, name = run["candidates"][lost], ["one.txt", "two.txt"][lost]
    assert "It passes more tests." in loser["reason"] and name not in run.files()
    assert name in world.cli("diff", run.id, loser["taskId"])
    assert run.do("choose", lost + 1, "--watch")["passed"]
    assert run.files() == ["a.txt", name] and standings(run)[lost] == "chosen"
    assert steps(run, "judge") == ["judge", "judge-2"]
    assert "chosen one already" in world.error("choose", run.id, lost + 1)["message"]
    assert run.read("judge/judge_input.json").count('"report"') == 1
    assert world.cli("result", run.id, "--markdown").count("Done.") == 1
    assert world.json("status")["run"]["runId"] == run.id


def test_an_agent_submits_and_chooses_through_mcp_and_the_choice_lands(world):
    script(world, "touch one", "touch two")
    with connected(world) as call:
        run_id = call("submit", task="Do it.", bestOf=2, solo=True)["runId"]
        assert call("wait", run=run_id, timeout=100)["passed"]
        lost = next(c for c in call("result", run=run_id)["candidates"] if c["standing"] == "lost")
        call("choose", run=run_id, task=lost["taskId"])
        assert call("wait", run=run_id, timeout=100)["passed"]
    world.cli("land", run_id)
    name, other = ("one", 2) if lost["taskId"] == "candidate-1" else ("two", 1)
    assert world.git("ls-files").split() == ["a.txt", name]
    assert "landed" in world.error("choose", run_id, other)["message"]


def test_those_that_fail_ask_or_change_nothing_drop_out_and_twins_count_once(world):
    add_suite(world)
    asks = reply({"outcome": "blocked", "summary": "Which way?"}) + "; complete; exit"
    right = solution(*RIGHT)
    script(world, "echo 1 > code.txt", asks, "exit 1", "true", right, right)
    run = world.submit("--best-of", 6, "--solo", *CHECK)
    assert run["passed"] and standings(run)[:4] == ["dropped"] * 4
    reasons = [each["reason"] for each in run["candidates"]]
    assert "1 test failed" in reasons[0] and "Which way?" in reasons[1]
    assert "exited with code 1" in reasons[2] and reasons[3] == "It changed nothing."
    assert sorted(standings(run)[4:]) == ["chosen", "lost"] and "identical" in "".join(reasons)
    assert not steps(run, "cross-test") and not steps(run, "compare")
    listed = world.json("runs", "--include-candidates")["runs"]
    assert len(listed) == 7 and not any(each["needsPerson"] for each in listed)
    assert [each["runId"] for each in world.json("runs")["runs"]] == [run.id]
    assert world.json("status")["run"]["runId"] == run.id


def test_with_no_survivor_the_user_can_try_again_or_take_one_as_it_is(world):
    add_suite(world)
    script(world, *["echo 1 > code.txt"] * 4)
    run = world.submit("--best-of", 2, "--solo", "--max-rounds", 0, *CHECK, code=1)
    assert run["reason"] == "Every candidate has dropped out."
    assert [each["command"].split()[1] for each in run["next"]] == ["revise", "choose", "choose"]
    assert world.error("prune", run.id)["code"] == "spared"
    run.do("tell", "Keep the 2.", "--watch", code=1)
    prompt = world.runs_dir / run["candidates"][3]["runId"] / "workers/work/prompt.md"
    assert standings(run) == ["dropped"] * 4 and prompt.read_text().count("Keep the 2.") == 1
    run.do("choose", "candidate-1", "--watch", code=1)
    assert run.file("code.txt") == "1" and run.task("check")["outcome"] == "failed"


def test_a_breach_is_evidence_and_the_last_judge_rules_on_it(world):
    add_suite(world)
    world.script(judge=ruling("accepted", "a::two"))
    drop_two = "echo 1 > code.txt; echo 'one grep -q 1 code.txt' > tests/a.t"
    script(world, drop_two, f"{drop_two}; touch other")
    run = world.submit("--best-of", 2, *CHECK)
    assert run["passed"] and [each["breaches"] for each in run["candidates"]] == [1, 1]
    assert run.read("compares/compare/prompt.md").count("a::two") == 2
    assert world.starts().count("planner") == 2 and run.answer["result"]["proof"]["breaches"]


def test_candidates_follow_the_users_plan_on_different_lanes(world):
    lanes = '[lanes.one]\nagent = "codex"\n[lanes.two]\nagent = "codex"\n'
    world.configure(f'{lanes}[roles.worker]\nlanes = ["one", "two"]\n')
    script(world, 'touch "$KANBAN_TASK_ID.1"', 'touch "$KANBAN_TASK_ID.2"')
    run = world.submit("--best-of", 2, "--max-parallel", 1, plan=[task("A"), task("B", "A")])
    assert [(each["lanes"], each["files"]) for each in run["candidates"]] == [
        (["one"], 2),
        (["two"], 2),
    ]
    assert run["passed"] and run["tokens"] == 120 * len(world.starts())


def test_they_share_one_budget_and_wait_for_more_only_if_none_has_survived(world):
    script(world, "touch one", "touch two")
    run = world.submit("--best-of", 2, "--max-tokens", 300, code=3)
    assert world.starts() == ["planner", "planner"] and run["situation"]["kind"] == "budget"
    assert run.do("resume", "--max-tokens", 3000, "--watch")["passed"]


def test_one_that_has_spent_its_share_does_not_hold_up_a_survivor(world):
    script(world, "touch one ok", "touch two")
    run = world.submit(
        "--best-of", 2, "--solo", "--max-tokens", 359, "--verify", "ls ok", code=None
    )
    assert standings(run) == ["chosen", "dropped"] and "share" in run["candidates"][1]["reason"]


def test_tell_stop_resume_and_skip_reach_the_candidates(world):
    def waiting(name):
        return f'{say("On it.")}; touch {name}; signal "{name}.$KANBAN_ATTEMPT"; await go'

    script(world, waiting("one"), f"{waiting('two')}; await never")
    run = world.submit("-d", "--best-of", 2, "--solo")

    def await_attempts(one, two):
        world.await_signal(f"one.{one}")
        world.await_signal(f"two.{two}")

    await_attempts(1, 1)
    assert world.error("choose", run.id, 1)["code"] == "cannot_choose"
    run.do("tell", "Only you.", "--task", "candidate-2")
    await_attempts(1, 2)
    run.do("stop").do("resume")
    await_attempts(2, 3)
    run.do("stop").do("tell", "Use tabs.")
    first = world.runs_dir / run["candidates"][0]["runId"] / "workers/work/prompt.md"
    wait_for(lambda: first.exists() and "Use tabs." in first.read_text())
    run.do("skip", "candidate-2")
    world.signal("go")
    assert run.finish()["passed"] and standings(run) == ["chosen", "skipped"]
    judges = run.read("judge/prompt.md")
    assert "Use tabs." in judges and "Only you." not in judges and "dropped" not in judges


@pytest.mark.parametrize("moment", ["work", "cross-test", "compare"])
def test_it_goes_on_after_a_kill(world, moment):
    hang = f'[ $KANBAN_STAGE != {moment} ] || [ -e "$SIGNALS/go" ] || {{ touch "$SIGNALS/here"; sleep 99; }}'
    add_suite(world)
    script(world, solution(*RIGHT), solution(*ROUNDS_DOWN))
    for name in ("worker", "judge"):
        world.script({name: f"{hang}\n{(world.scripts / name).read_text()}"})
    run = world.submit("-d", "--best-of", 2, "--solo", "--verify", f"{hang}; {CHECK[1]}")
    world.await_signal("here")
    world.kill()
    world.signal("go")
    assert run.do("resume", "--watch")["passed"] and standings(run) == ["chosen", "lost"]


def test_a_comparison_that_fails_can_be_left_to_the_user(world):
    script(world, "touch one", "touch two", compare="reply 'Both are fine.'")
    run = world.submit("--best-of", 2, "--solo", code=1)
    assert run["status"] == "judge_failed" and run.endings("compare") == ["invalid", "invalid"]
    assert any("choose" in each["command"] for each in run["next"])
    assert run.do("choose", 2, "--watch")["passed"] and "two" in run.files()
    assert run.flags() == []


def test_prune_removes_the_losers_and_the_candidates_runs(world):
    script(world, "touch one", "touch two")
    run = world.submit("--best-of", 2, "--solo", "--apply")
    assert len(world.git("for-each-ref", f"refs/kanban/{run.id}/candidates").splitlines()) == 2
    assert len(world.json("prune", run.id, "--yes")["removed"]) == 3
    assert world.git("for-each-ref", "--format=%(refname)") == "refs/heads/main"


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ([0], "2 to 8"),
        ([9], "2 to 8"),
        ([2, "--in-place"], "in place"),
        ([2, "--ask"], "--ask"),
        ([2, "--workflow", "dev-team"], "built-in"),
        ([2, "--plan-approval"], "approval"),
        ([2, "--no-auto"], "--no-auto"),
    ],
)
def test_what_cannot_work_is_refused(world, flags, cause):
    error = world.error("submit", "--task", "Do it.", "--best-of", *flags, code=2)
    assert error["code"] == "bad_usage" and cause in error["message"]


def test_the_terminal_shows_the_candidates_side_by_side(world):
    add_suite(world)
    script(world, solution(*ROUNDS_DOWN), solution(*RIGHT))
    run = world.submit("--best-of", 2, "--solo", *CHECK)
    for command in ("status", "result"):
        text = world.cli(command, run.id)
        assert re.search(r"candidate-2 +✓ chosen +codex +\+3 -0 .* 2 new tests", text)
        assert re.search(r"WITH TESTS OF +1 +2\n *candidate-1 +✗ 1\n *candidate-2 +✓\n", text)
        assert f"kanban choose {run.short} CANDIDATE" in text
