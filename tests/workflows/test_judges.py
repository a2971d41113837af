"""Workflows with more than one judge."""

from tests.support.flows import END, flow, stage, start
from tests.support.world import verdict


def test_judges_that_overlap_are_each_settled_from_their_own_answer(world):
    world.script(
        style="signal style; await security; " + verdict("passed"),
        security='signal security; until [ -e "$here/../style/verdict.json" ]; do sleep 0.02; done; '
        + verdict("failed", "It leaks."),
    )
    definition = flow(
        stage("build"),
        stage("style", role="judge", dependsOn="build"),
        stage("lint", run='until [ -e "$SIGNALS/style" ]; do sleep 0.02; done', dependsOn="build"),
        stage("security", role="judge", dependsOn="lint"),
        {"id": "done", "dependsOn": ["security", "style"]},
    )
    run = start(world, definition, code=1)
    assert (run["verdict"], run["passed"]) == ("failed", False)
    assert [run.task(name)["outcome"] for name in ("style", "security")] == ["passed", "failed"]
    assert run.answer["result"]["verdict"]["findings"][0]["issue"] == "It leaks."
    assert "failed" in run.read("judges/security/verdict.json")
    said = world.cli("result", code=1)
    assert "review at style" in said and "review at security" in said


def in_a_row(world, **options):
    definition = flow(
        stage("build", "security"),
        stage("security", {"passed": "polish"}, role="judge"),
        stage("polish", "style"),
        stage("style", {"passed": "done"}, role="judge"),
        END,
    )
    return start(world, definition, **options)


def test_an_earlier_judge_is_asked_again_about_the_final_commit(world):
    run = in_a_row(world)
    assert world.starts() == ["build", "security", "polish", "style", "security-2"]
    assert run["passed"] and run.task("security-2")["commit"] == run["commit"]


def test_a_later_judges_pass_does_not_stand_for_an_earlier_one(world):
    world.script({"security-2": verdict("failed", "The polish broke it.")})
    run = in_a_row(world, code=1)
    assert (run["verdict"], run["passed"]) == ("failed", False)


def test_a_workflows_only_judge_keeps_the_usual_directory(world):
    run = start(
        world, flow(stage("build", "look"), stage("look", {"passed": "done"}, "judge"), END)
    )
    assert "passed" in run.read("judge/verdict.json")
