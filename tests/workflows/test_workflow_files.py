"""The commands that list, write, check and trust workflow files."""

import json
from pathlib import Path

import jsonschema
import pytest

from tests.support.flows import END, flow, save, stage, start

A = stage("a", "done")


def test_the_published_schema_is_current_and_takes_the_shipped_workflows(world):
    published = json.loads((Path(__file__).parents[2] / "docs/workflow.schema.json").read_text())
    assert world.json("workflow", "schema")["schema"] == published
    for entry in world.json("workflow", "list")["workflows"]:
        jsonschema.validate(entry["definition"], published)
    jsonschema.validate(flow(stage("a", {"passed": "done"}, run="true"), END), published)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(flow(A | {"promt": ""}, END), published)


def test_init_writes_one_that_is_listed_shown_and_never_overwritten(world):
    world.write({".kanban/workflows/broken.json": "{"})
    assert "kanban submit --workflow mine" in world.cli(
        "workflow", "init", "mine", "--from", "factory"
    )
    assert world.error("workflow", "init", "mine")["code"] == "workflow_exists"
    listed = {each["name"]: each for each in world.json("workflow", "list")["workflows"]}
    assert (listed["mine"]["origin"], listed["mine"]["definition"]["name"]) == ("project", "mine")
    assert "not valid JSON" in listed["broken"]["error"]
    assert "is valid: 7 stages" in world.cli("workflow", "validate", "mine")
    assert "gate plan-checkpoint" in world.cli("workflow", "show", "mine")
    assert "did you mean 'mine'" in world.cli("workflow", "show", "mien", code=2)


def test_a_projects_workflow_runs_no_command_until_it_is_trusted(world):
    def define(command):
        definition = flow(stage("a", {"passed": "done"}, run=command), END)
        world.write({".kanban/workflows/ours.json": json.dumps(definition)})
        return world.error("submit", "--task", "x", "--workflow", "ours", code=2)["code"]

    assert define("true") == "untrusted_workflow"
    assert '["true"]' in world.cli("trust", "--yes")
    assert world.submit("--workflow", "ours")["status"] == "completed"
    assert define("touch pwned") == "untrusted_workflow"


def test_parameters_are_checked_before_a_run_exists(world):
    path = save(world, flow(A, END, params={"ticket": None}))
    for given_, said in (([], "needs --param ticket=..."), (["--param", "tiket=1"], "'ticket'?")):
        assert said in world.cli("submit", "--task", "x", "--workflow", path, *given_, code=2)
    assert not list(world.runs_dir.glob("run_*"))
    assert start(world, flow(A, END, params={"ticket": None}), "--param", "ticket=1")["total"] == 1


@pytest.mark.slow
def test_a_childs_parameters_are_checked_before_anything_runs(world):
    child = flow(stage("do", "done", prompt="Fix ${ticket}."), END, params={"ticket": None})
    save(world, child, "unit")

    def parent(**params):
        return flow(stage("all", "done", workflow="unit", params=params), END)

    for params in ({}, {"tiket": "42"}):
        error = world.error(
            "submit", "--task", "x", "--workflow", save(world, parent(**params)), code=2
        )
        assert "ticket" in error["message"] and not world.starts()
    world.script(do='cp "$here/prompt.md" prompt.txt')
    assert "Fix 42." in start(world, parent(ticket="42")).file("prompt.txt")
