"""How commands are run, and what counts as passing."""

import re
import sys

from tests.support.world import task

GENERATE = "cp schema.txt client.txt"
STALE = {"schema.txt": "new\n", "client.txt": "old\n"}


def test_commands_run_as_in_ci_and_each_attempt_has_its_own_compose_project(world):
    world.env["COMPOSE_PROJECT_NAME"] = "mine"
    note = 'echo "$KANBAN_TASK_ID=${CI:-no} $COMPOSE_PROJECT_NAME" >> "$SIGNALS/seen"'
    world.script(worker=note)
    for _ in range(2):
        world.submit("--verify", note, plan=[task("A")])
    seen = [line.split() for line in (world.signals / "seen").read_text().splitlines()]
    assert sorted(ci for ci, _ in seen) == ["A=no", "A=no", "baseline=true", *["check=true"] * 2]
    assert len({name for _, name in seen if re.fullmatch("kanban-[a-z0-9-]+", name)}) == 5


def test_a_check_that_changes_tracked_files_goes_to_a_fixer(world):
    world.commit(STALE)
    world.script(fix=GENERATE)
    run = world.submit("--verify", GENERATE, "--verify", "grep new client.txt", plan=[task("A")])
    assert "as they are: client.txt" in run.read("workers/fix/prompt.md")
    assert run.task("check-2")["outcome"] == "failed"  # it saw the commit's own file
    assert (run["passed"], run.file("client.txt")) == (True, "new")


def test_so_does_a_tasks_own_check_and_the_change_does_not_land(world):
    world.script({"A.1": "echo one > b.txt", "A.2": "echo two > b.txt"})
    run = world.submit(plan=[task("A", verify=["echo two > b.txt"])])
    assert run.endings("A") == ["unmet", "ok"]
    assert "as they are: b.txt" in run.read("workers/A/prompt.md")


def test_a_run_stage_may_change_tracked_files_and_the_result_says_so(world):
    world.commit(STALE)
    stage = f'[[stages]]\nid = "build"\nrun = ["{GENERATE}", "grep new client.txt"]\n'
    world.write({"flow.toml": f'name = "flow"\n{stage}'}, world.root)
    run = world.submit("--workflow", world.root / "flow.toml")
    assert (run["status"], run.flags()) == ("completed", [("rewritten", "build")])
    assert run["commit"] == run["baseCommit"]


def test_a_stage_with_full_access_can_push_and_the_result_says_so(world):
    world.git("init", "-q", "--bare", str(remote := world.root / "origin.git"))
    world.git("remote", "add", "origin", str(remote))
    push = """run = 'git push origin "${KANBAN_PUSH_BRANCH:?}"'\nsandbox = "danger-full-access"\n"""
    work = 'role = "worker"\nprompt = "Work."\non = { complete = "push" }\n'
    stages = f'[[stages]]\nid = "work"\n{work}[[stages]]\nid = "push"\n{push}'
    world.write({"flow.toml": f'name = "flow"\n[[roles]]\nid = "worker"\n{stages}'}, world.root)
    run = world.submit("--workflow", world.root / "flow.toml")
    assert world.git("rev-parse", run["branch"], cwd=remote) == run["commit"]
    assert "ran with your own rights" in world.cli("result", run.id)


def test_a_command_that_prints_without_end_is_ended_and_goes_to_a_fixer(world):
    flood = f"{sys.executable} -c 'import os; os.ftruncate(1, 2**30 + 999)'"  # it takes no space
    world.script(fix="rm A.out")
    run = world.submit("--verify", f"if [ -e A.out ]; then {flood}; sleep 600; fi")
    assert "printed more than 1 GiB" in run.read("workers/fix/prompt.md")
    assert run["passed"]


def test_a_check_that_takes_too_long_is_ended_and_goes_to_a_fixer(world):
    world.script(fix="rm A.out")
    check = "test ! -e A.out || sleep 600"
    run = world.submit("--verify", check, "--verify-timeout", "1s", plan=[task("A")])
    assert run["passed"] and "1s" in run.task("check")["summary"]
    assert run.task("check")["summary"] in run.read("workers/fix/prompt.md")


def test_a_folder_that_a_check_made_read_only_is_removed_with_its_worktree(world):
    check = "mkdir -p made/inner; touch made/inner/file; chmod 500 made/inner made"
    run = world.submit("--verify", check, plan=[task("A")])
    assert not list(run.dir.glob("worktrees*"))
