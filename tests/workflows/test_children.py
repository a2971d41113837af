"""Stages that run other workflows."""

import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.flows import END, answer, claim, flow, pulled, save, stage, start, until
from tests.support.world import is_alive, wait_for

WRITES = 'unit=$(sed -n "/<job>/{n;p;q}" "$here/prompt.md"); cat *.unit > "seen-$unit" 2>&-; echo "$unit" > "$unit.unit"'
UNIT = flow(stage("do", "done"), END) | {"name": "unit"}


def stack(world, unit=UNIT, then="done", **fields):
    save(world, unit, "unit")
    return flow(stage("all", then, workflow="unit", **{"units": ["one", "two"], **fields}), END)


def child_of(world, run, task_id="all"):
    child_id = wait_for(lambda: run.do("status").task(task_id)["childId"])
    wait_for((world.runs_dir / child_id).exists)
    return type(run)(world, world.json("status", child_id))


def test_each_unit_of_a_stack_builds_on_the_one_before(world):
    world.configure("global_limit = 1")
    world.script(worker=WRITES)
    run = start(world, stack(world), "--key", "k")
    assert (run.file("seen-two"), run["tokens"], run["total"]) == ("one", 240, 2)
    assert world.git("log", "--format=%s", f"main..{run['branch']}").split() == ["two", "one"]
    child = child_of(world, run)
    assert (child["parentId"], child["workflow"]) == (run.id, "unit")
    assert world.error("apply", child.id)["code"] == "child"


def test_units_come_from_an_agent_and_run_side_by_side_in_the_built_in_workflow(world):
    world.script(split=answer("complete", units=["left", "right"]))
    world.script(
        worker='echo x > "$KANBAN_RUN_ID"; signal "$KANBAN_RUN_ID"; until [ $(ls "$SIGNALS" | grep -c ^run_) = 2 ]; do sleep 0.02; done'
    )
    children = stage("all", "done", workflow="default", unitsFrom="split", parallel=True)
    shutil.rmtree(world.repo / ".git")
    run = start(world, flow(stage("split", "all"), children, END))
    assert len(run.answer["result"]["changes"]) == 2
    assert child_of(world, run, "all-2")["passed"]


def test_a_childs_ending_routes_its_parent_and_a_failed_one_lands_nothing(world):
    world.script(do=WRITES + "; " + answer("no", "It cannot be done.", "The API is gone."))
    unit = flow(
        stage("do", {"yes": "done", "no": "hopeless"}), END, {"id": "hopeless", "result": "failed"}
    )
    definition = stack(world, unit, {"complete": "done", "hopeless": "rethink"})
    definition["stages"].append(stage("rethink", "done"))
    run = start(world, definition)
    assert (world.starts(), run.files()) == (["do", "rethink"], ["a.txt", "rethink.out"])
    assert "The API is gone." in run.read("workers/rethink/prompt.md")
    assert start(world, stack(world, unit), code=1)["status"] == "failed"


def test_a_parent_waits_for_a_child_that_waits_for_a_person(world):
    run = start(
        world, stack(world, UNIT | {"gates": [{"id": "g", "after": "do"}]}, units=[]), code=3
    )
    child = child_of(world, run)
    assert child.short in run["next"][0]["command"] and child["needsPerson"]
    assert world.error("prune", child.id, "--force", "--yes")["code"] == "spared"
    child.do("approve")
    assert "do.out" in until(run, status="completed").files()


def test_stop_reaches_grandchildren_and_resume_goes_on_with_the_same_runs(world):
    world.script({"do.1": "echo kept > kept; signal agent; await never"})
    save(world, stack(world, units=[]), "middle")
    run = start(world, flow(stage("all", "done", workflow="middle"), END), "-d")
    agent = world.await_signal("agent")
    assert run.do("stop")["status"] == "stopped" and not is_alive(agent)
    assert [each["status"] for each in world.json("runs")["runs"]] == ["stopped"] * 3
    wait_for(lambda: not world.processes())
    assert run.do("resume", "--watch").file("kept") == "kept"
    assert world.json("runs")["count"] == 3


def test_a_child_that_is_removed_by_hand_costs_one_retry(world):
    world.script(do='[ -e "$SIGNALS/agent" ] || { signal agent; await never; }')
    run = start(world, stack(world, units=[]), "-d")
    world.await_signal("agent")
    child = child_of(world, run)
    world.kill(lambda process: child.id in " ".join(process.cmdline()))
    shutil.rmtree(child.dir)
    assert until(run, status="completed").endings("all") == ["failed", "ok"]


def test_depth_is_bounded_before_anything_runs(world):
    def refusal(name):
        return world.error("workflow", "validate", world.root / f"{name}.json", code=2)["message"]

    for level in range(6):
        save(
            world,
            flow(stage("a", "done", workflow=f"w{level + 1}"), END) if level < 5 else UNIT,
            f"w{level}",
        )
    assert "at most 4 deep" in refusal("w0")
    world.cli("workflow", "validate", world.root / "w1.json")
    save(world, flow(stage("a", "done", workflow="w4"), END), "w5")
    assert "would run itself" in refusal("w4")


DYING_PARENT = """
import os, sys
from pathlib import Path
from kanban.engine import spawn, supervisor
from kanban.engine.executors import child_run, places
from kanban.core import commands
from kanban.engine.transactions import transaction
from kanban.store.layout import RunDir
from kanban.workspace.repository import Repository

owner, name = eval(sys.argv[2])
real = getattr(owner, name)
setattr(owner, name, lambda *args: (real(*args), os.kill(os.getpid(), 9)))
directory = RunDir(Path(sys.argv[1]))
with transaction(directory) as draft:
    commands.release(draft)
supervisor.drive(directory)
"""


@pytest.mark.parametrize(
    "after",
    ["places, 'make_directory'", "Repository, 'start_branch'", "child_run, '_create'", "spawn, 'ensure_driver'", "Repository, 'merge_edits'"],
)  # fmt: skip
def test_a_crash_makes_no_second_child(world, after):
    run = start(world, stack(world, units=[]), "--no-auto")
    argv = [sys.executable, "-c", DYING_PARENT, str(run.dir), after]
    assert subprocess.run(argv, env=world.env, cwd=world.root).returncode == -9
    until(run, status="completed")
    assert (world.starts(), len(list(world.runs_dir.glob("*run_*")))) == (["do"], 2)
    assert world.git("rev-list", "--count", f"main..{run['branch']}") == "1"


def test_a_child_is_made_and_noticed_whoever_else_decides_for_its_parent(world):
    save(world, stack(world, units=[]), "middle")
    assert start(world, flow(stage("all", "done", workflow="middle"), END))["status"] == "completed"

    branches = stage("own", dependsOn="fork"), stage("all", workflow="unit", dependsOn="fork")
    definition = pulled(
        {"id": "fork", "dispatch": "manual"}, *branches, END | {"dependsOn": ["own", "all"]}
    )
    run = start(world, definition, code=3)
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(claim, world, "--wait")
        run.do("approve")
        waiting.result().complete()
    until(run, status="completed")


def test_a_raised_budget_reaches_a_child_less_what_its_parent_has_spent(world):
    save(world, flow(stage("do", "again"), stage("again", "done"), END), "unit")
    parent = flow(stage("first", "all"), stage("all", "done", workflow="unit"), END)
    run = start(world, parent, "--max-tokens", 200, code=3)
    assert child_of(world, run)["maxTokens"] == 80
    run.do("resume", "--max-tokens", 1000)
    assert child_of(world, run)["maxTokens"] == 880


def test_a_child_that_has_ended_cannot_be_revised(world):
    run = start(world, stack(world, units=["one"]))
    child = child_of(world, run)
    assert f"kanban revise {run.short}" in world.error("revise", child.id, "More.")["message"]
    assert child["next"][-1]["command"] == f"kanban status {run.short}"


def test_a_child_cannot_land_and_is_not_the_latest_run(world):
    run = start(world, stack(world, units=[]))
    error = world.error("land", child_of(world, run).id)
    assert error["code"] == "child" and f"kanban land {run.short}" in error["message"]
    assert world.git("rev-list", "--count", "main") == "1"
    assert world.json("status")["run"]["runId"] == run.id


@pytest.mark.slow
def test_children_that_run_side_by_side_share_the_budget(world):
    run = start(world, stack(world, parallel=True), "--max-tokens", 1000)
    first, second = (child_of(world, run, each)["maxTokens"] for each in ("all", "all-2"))
    assert (first, second) == (500, 500)


def test_a_child_that_conflicts_with_another_is_run_again_on_its_work(world):
    both_started = 'until [ $(wc -l < "$SIGNALS/starts") -ge 2 ]; do sleep 0.02; done'
    world.script(worker=f'{both_started}; echo "$KANBAN_RUN_ID" >> a.txt')
    run = start(world, stack(world, parallel=True))
    assert sorted(run.endings(each) for each in ("all", "all-2")) == [["conflict", "ok"], ["ok"]]
    assert run.file("a.txt").count("run_") == 2


def test_a_pause_reaches_a_child(world):
    world.script(do="signal began; await go")
    unit = flow(stage("do", "more"), stage("more", "done"), END)
    run = start(world, stack(world, unit, units=[]), "-d")
    world.await_signal("began")
    run.do("pause")
    world.signal("go")
    child = until(child_of(world, run), completed=1)
    assert "paused" in child["reason"] and world.starts() == ["do"]
    assert until(run.do("resume"), status="completed") and world.starts() == ["do", "more"]
