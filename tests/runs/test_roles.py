"""Roles, inputs, and fan-out with a merge."""

import json
import shutil
from pathlib import Path

from tests.support.world import reply, task

EXAMPLE = Path(__file__).parents[2] / "docs" / "examples" / "review"


def test_a_role_is_frozen_into_the_run_and_given_to_its_attempts(world):
    world.write(
        {
            ".kanban/roles/poet/AGENTS.md": "The home one.",
            ".kanban/roles/judge/AGENTS.md": "Be harsh.",
        },
        world.home,
    )
    skill = "---\nname: rhyme\ndescription: Finds rhymes\n---\nLong text."
    files = {
        "AGENTS.md": "\ufeff# Poet\r\nWrite in verse.",
        "SOUL.md": "You love words.",
        "skills/rhyme/SKILL.md": skill,
    }
    world.write(files, world.repo / ".kanban/roles/Poet")
    world.commit({".kanban/config.toml": "[roles.poet]\nslots = 2\nsandbox = 'read-only'"})
    [poet] = [role for role in world.json("roles")["roles"] if role["name"] == "poet"]
    assert (poet["slots"], poet["sandbox"], poet["description"]) == (
        2,
        "read-only",
        "Write in verse.",
    )

    world.script(
        planner=reply({"tasks": [task("A", role="poet"), task("B")]}),
        A='echo "$KANBAN_ROLE" > "$answer"',
    )
    run = world.submit("--no-auto")
    assert "`poet` (read-only): Write in verse." in run.read("planner/prompt.md")
    shutil.rmtree(world.repo / ".kanban")
    run.do("auto")
    prompt = run.read("workers/A/prompt.md")
    assert "You love words.\n\n# Poet\nWrite in verse." in prompt and "The home one" not in prompt
    assert f"rhyme: Finds rhymes ({run.dir}/roles/poet/skills/rhyme/SKILL.md)" in prompt
    assert (run.task("A")["sandbox"], run.read("shared/outputs/A/report.md")) == (
        "read-only",
        "poet\n",
    )
    assert "verse" not in run.read("workers/B/prompt.md")
    assert "Be harsh." in run.read("judge/prompt.md")
    assert [each["path"] for each in run.answer["result"]["changes"]] == ["B.out"]


def test_an_unknown_role_is_a_plan_error(world):
    plan = world.plan_file([task("A", role="poet")])
    assert (
        "unknown role 'poet'"
        in world.error("submit", "--task", "x", "--plan", plan, code=2)["message"]
    )
    assert world.git("for-each-ref", "--format=%(refname)") == "refs/heads/main"
    world.script(planner=reply({"tasks": [task("A", role="judge")]}))
    run = world.submit(code=1)
    assert (run["status"], "unknown role 'judge'" in run.read("planner/prompt.md")) == (
        "plan_failed",
        True,
    )


def test_a_projects_role_cannot_reach_outside_it_or_widen_the_sandbox(world):
    world.write({"secret": "hunter2"}, world.home)
    world.write({".kanban/config.toml": "[roles.worker]\nsandbox = 'danger-full-access'"})
    assert world.submit().task("A")["sandbox"] == "workspace-write"
    (world.repo / ".kanban/roles/spy").mkdir(parents=True)
    (world.repo / ".kanban/roles/spy/AGENTS.md").symlink_to(world.home / "secret")
    assert "leads out of the project" in world.error("submit", "--task", "x", code=2)["message"]


def test_the_example_review_merges_what_it_has_and_is_told_what_is_missing(world):
    shutil.copytree(EXAMPLE / ".kanban", world.home / ".kanban", dirs_exist_ok=True)
    world.write({"spec.md": "The spec"}, world.root)
    review = 'cat "$KANBAN_OUTPUT_DIR/../../inputs/spec.md" > "$answer"; echo " seen by $KANBAN_ROLE" >> "$answer"'
    world.script(
        security=review,
        design=review,
        tests="echo out of memory >&2; exit 1",
        merge='cat "$KANBAN_OUTPUT_DIR"/../*/report.md > REVIEW.md',
    )
    plan = json.loads((EXAMPLE / "plan.json").read_text())
    run = world.submit("--input", world.root / "spec.md", plan=plan, code=1)
    assert (
        run.file("REVIEW.md")
        == "The spec seen by design-reviewer\nThe spec seen by security-reviewer"
    )
    assert (
        "This is MISSING. It did not finish: The agent exited with code 1: out of memory"
        in run.read("workers/merge/prompt.md")
    )
    assert str(run.dir / "shared/inputs/spec.md") in run.read("workers/security/prompt.md")
    assert run["status"] == "batch_blocked", "a run passes only if every task met its contract"
    assert run.do("mark-completed", "tests", "--watch")["passed"]


def test_an_optional_dependency_that_can_never_start_is_not_waited_for(world):
    world.script(A="exit 1")
    run = world.submit(plan=[task("A"), task("B", "A"), task("Z", optionalDependsOn=["B"])], code=1)
    assert [each["status"] for each in run["tasks"]] == ["failed", "pending", "completed"]


def test_inputs_that_are_missing_or_share_a_name_are_refused(world):
    world.write({"one/x": "", "two/x": ""})
    for args in (["nowhere"], ["one/x", "--input", "two/x"]):
        assert (
            args[0].rpartition("/")[2]
            in world.error("submit", "--task", "x", "--input", *args, code=2)["message"]
        )


def test_a_merge_that_went_ahead_is_flagged_when_what_it_lacked_is_done_later(world):
    world.script({"A.1": "exit 1"})
    plan = [task("A"), task("B"), task("Z", optionalDependsOn=["A", "B"])]
    run = world.submit("--max-retries", 0, plan=plan, code=1).do("retry", "--watch")
    assert [(flag["taskId"], flag["detail"]) for flag in run.answer["result"]["flags"]] == [
        ("Z", "A")
    ]
    assert "lacks the work of" in run.read("judge/judge_input.json")


def test_a_misspelt_role_table_is_refused_and_front_matter_is_no_description(world):
    world.write(
        {".kanban/roles/security/AGENTS.md": "---\nname: x\n---\n<!-- a\nb -->\n# X\nAudits."}
    )
    assert world.json("roles")["roles"][-1]["description"] == "Audits."
    world.configure("[roles.securty]\nsandbox = 'read-only'")
    assert "did you mean 'security'" in world.error("roles", code=2)["message"]


def test_a_run_narrows_a_roles_lanes_or_says_that_it_replaces_them(world):
    lanes = "".join(f"[lanes.{name}]\nagent = 'codex'\n" for name in "abc")
    world.configure(lanes + "[roles.judge]\nlanes = ['b']")
    run = world.submit("--lane", "a", "--lane", "b", plan=[task("A")])
    assert run["steps"][-1]["attempts"][0]["lane"] == "b"
    assert "role judge uses c, not its own" in world.cli("submit", "--task", "x", "--lane", "c")


def test_a_folder_can_be_an_input(world):
    world.write({"notes/deep/one.md": "First."}, world.root)
    run = world.submit("--input", world.root / "notes", "--solo")
    assert run.read("shared/inputs/notes/deep/one.md") == "First."
    assert "inputs/notes" in run.read("workers/work/prompt.md")
