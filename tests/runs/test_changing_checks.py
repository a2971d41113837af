"""`retry` and `resume` change how a run is checked, wherever it is."""

import pytest

from tests.support.mcp_client import connected
from tests.support.world import task

WORK = '[[roles]]\nid = "worker"\n[[stages]]\nid = "work"\nrole = "worker"\nprompt = "Work."\n'
CHECK = '[[stages]]\nid = "check"\nverify = true\n'
END = '[[stages]]\nid = "end"\n'
WORKFLOWS = {
    "owed": WORK,
    "one visit": f'{WORK}{CHECK}depends_on = ["work"]\n',
    "routed": f'{WORK}on = {{ complete = "check" }}\n{CHECK}on = {{ passed = "end" }}\n{END}',
}


def submit_with(world, stages, *args, **options):
    world.write({"flow.toml": f'name = "flow"\n{stages}'}, world.root)
    return world.submit("--workflow", world.root / "flow.toml", *args, **options)


def checks(run):
    return [(each["command"], each["outcome"]) for each in run.answer["result"]["checks"]]


def test_a_run_that_failed_a_wrong_check_passes_with_another(world):
    run = world.submit("--verify", "false", "--max-rounds", 0, plan=[task("A")], code=1)
    run.do("retry", "--verify", "true", "--watch")
    assert (run["passed"], checks(run), world.starts()) == (
        True,
        [("true", "passed")],
        ["A", "judge"],
    )
    [change] = run.answer["result"]["settingChanges"]
    assert (change["name"], change["before"], change["after"]) == ("verify", ["false"], ["true"])
    said = 'changed verify from ["false"] to ["true"]'
    assert said in world.cli("result", run.id) and said in world.cli("events", run.id)
    assert said in run.read("judge/prompt.md")


def test_a_run_that_has_passed_must_pass_a_new_check(world):
    world.script(fix="touch wanted")
    run = world.submit("--verify", "true", plan=[task("A")])
    run.do("resume", "--verify", "ls wanted", "--watch")
    assert (run["passed"], checks(run)) == (True, [("ls wanted", "passed")])
    assert world.starts() == ["A", "judge", "fix", "judge-2"]


def test_new_checks_replace_the_question_about_the_old_ones(world):
    run = world.submit("--verify", "false", plan=[task("A")], code=3)
    assert "resume" in run["next"][-1]["command"]
    assert run.do("resume", "--verify", "true", "--watch")["passed"]
    assert world.starts() == ["A", "fix", "judge"]


def test_a_running_check_has_to_be_stopped_first(world):
    check = '[ $KANBAN_TASK_ID = baseline ] || { touch "$SIGNALS/in"; sleep 300; }'
    run = world.submit("-d", "--verify", check, plan=[task("A")])
    world.await_signal("in")
    assert world.error("resume", run.id, "--verify", "true")["code"] == "task_running"
    run.do("stop").do("resume", "--verify", "true", "--watch")
    assert (run["passed"], checks(run)) == (True, [("true", "passed")])


def test_a_run_that_is_at_work_gets_to_the_new_checks(world):
    world.script(A="signal in; await go")
    run = world.submit("-d", "--verify", "false", plan=[task("A")])
    world.await_signal("in")
    run.do("resume", "--verify", "true")
    world.signal("go")
    assert checks(run.finish()) == [("true", "passed")]


def test_only_a_person_may(world):
    run = world.submit("--verify", "false", "--max-rounds", 0, plan=[task("A")], code=1)
    inside = world.env | {"KANBAN_RUN_ID": run.id}
    for flags in (["--verify", "true"], ["--install", "true"], ["--network"], ["--expose", "/a"]):
        assert world.error("retry", run.id, *flags, env=inside)["code"] == "needs_person"
    assert world.error("retry", run.id, "--setup", "true", env=inside)["code"] == "nothing_to_retry"


def test_mcp_may_not_whatever_it_is_allowed(world):
    run = world.submit("--verify", "false", "--max-rounds", 0, plan=[task("A")], code=1)
    with connected(world, "--allow-commands", "--allow-sandbox") as call:
        for tool in ("retry", "resume"):
            call(tool, is_error=True, run=run.id, verify=["true"])
            call(tool, is_error=True, run=run.id, network=True)
        assert len(call("result", run=run.id)["sandboxes"]) == 1
    assert run.state()["settingChanges"] == []


@pytest.mark.parametrize("shape", WORKFLOWS)
def test_a_workflow_repeats_its_checks_and_no_work(world, shape):
    run = submit_with(world, WORKFLOWS[shape], "--verify", "false", code=1)
    run.do("retry", "--verify", "true", "--verify", "ls", "--watch")
    assert (run["status"], checks(run)) == ("completed", [("true", "passed"), ("ls", "passed")])
    run.do("resume", "--verify", "exit 2", "--watch", code=1)
    assert (run["status"], checks(run)) == ("failed", [("exit 2", "failed")])
    run.do("retry", "--verify", "yes | head -1", "--watch", code=1)
    assert run["status"] == "batch_blocked"
    assert run.do("retry", "--verify", "pwd", "--watch")["status"] == "completed"
    assert (checks(run), world.starts()) == ([("pwd", "passed")], ["work"])


def test_a_run_stage_is_repeated_only_if_it_failed(world):
    once = '[[stages]]\nid = "once"\nrun = \'echo once >> "$SIGNALS/starts"\'\n'
    last = '[[stages]]\nid = "last"\ndepends_on = ["once"]\nrun = \'ls "$SIGNALS/go"\'\n'
    run = submit_with(world, once + last, code=1)
    world.signal("go")
    assert run.do("retry", "--network", "--watch")["status"] == "completed"
    assert world.starts() == ["once"]
