"""`land` with several runs."""

import pytest

from kanban.sandbox import choice
from kanban.workspace import rebasing
from kanban.workspace.git import Git
from tests.support.machine import missing
from tests.support.suite import CHECK, add_suite, ruling
from tests.support.world import reply, task
from tests.workspace.test_land import commits, fates, files, hook, land
from tests.workspace.test_update import RESOLVE


def submit(world, names, *args):
    return [world.submit("--label", name, *args, plan=[task(name)]) for name in names]


def stacks(world):
    return sorted(world.runs_dir.glob("run_*_proof-for-landing_*"))


def test_runs_are_proved_together_with_all_their_checks_and_get_a_commit_each(world):
    world.script(worker='echo > $KANBAN_TASK_ID.out; echo "- $KANBAN_TASK_ID" >> CHANGELOG.md')
    world.commit({"CHANGELOG.md": "# Changes\n"})
    for name in "ABC":
        submit(world, name, "--verify", f"test -f {name}.out")
    agents = world.starts()
    answer = land(world, "--all")
    assert [(each["label"], len(each["commits"])) for each in answer["runs"]] == [
        (name, 1) for name in "ABC"
    ]
    assert (world.repo / "CHANGELOG.md").read_text() == "# Changes\n- A\n- B\n- C\n"
    (stack,) = stacks(world)
    proof = world.json("result", stack.name)
    assert [check["outcome"] for check in proof["result"]["checks"]] == ["passed"] * 3
    assert world.git("diff", "main", proof["run"]["commit"]) == "" and proof["run"]["archived"]
    assert world.starts() == agents and fates(land(world, "--all")) == []


def test_the_run_at_fault_is_found_and_fixed_after_the_others_have_landed(world):
    world.script(fix="mv D.out fixed.out")
    submit(world, "ABCDEF", "--verify", "! test -f A.out -a -f D.out")
    assert fates(land(world, "--all")) == ["landed"] * 6 and len(stacks(world)) <= 5
    assert world.starts().count("fix") == 1 and "D.out" not in files(world)
    assert world.git("show", "--name-only", "--format=") == "fixed.out"


def test_a_run_that_breaks_only_anothers_check_is_held_to_that_too(world):
    world.script(fix="mv B.out fixed.out")
    submit(world, "A", "--verify", "test -f A.out -a ! -f B.out")
    submit(world, "B", "--verify", "true")
    assert fates(land(world, "--all")) == ["landed"] * 2
    assert "fixed.out" in files(world) and "B.out" not in files(world)


def test_a_run_that_no_fix_mends_waits_for_the_user(world):
    world.script(fix="true")
    submit(world, "ABC", "--verify", "! test -f A.out -a -f B.out")
    answer = land(world, "--all", code=3)
    assert fates(answer) == ["landed", "waiting", "landed"]
    assert any("approve" in command for command in answer["runs"][1]["next"])
    assert fates(land(world, "--all", code=3)) == ["waiting"]


def test_a_run_that_conflicts_with_another_goes_to_a_worker(world):
    world.script(worker="echo $KANBAN_TASK_ID >> a.txt", C="touch C.out", update=RESOLVE)
    submit(world, "ABC", "--verify", "true")
    assert fates(land(world, "--all")) == ["landed"] * 3 and world.starts().count("update") == 1
    assert (world.repo / "a.txt").read_text().endswith("line 20\nA\nB\n")


def test_a_stack_inherits_rulings_and_excuses_what_the_branch_fails_by_itself(world):
    add_suite(world)
    world.script(A="echo 'one true' > tests/a.t; echo 1 > code.txt")
    world.script(judge=ruling("accepted", "tests/a.t"))
    submit(world, "AB", *CHECK)
    world.commit({"tests/b.t": "red false\n"})
    agents = world.starts()
    assert fates(land(world, "--all")) == ["landed"] * 2
    (stack,) = stacks(world)
    assert world.starts() == agents
    assert "a::two. Accepted in its own run: The job says so." in world.cli("result", stack.name)


def test_a_breach_that_only_the_stack_has_needs_a_ruling(world):
    add_suite(world)
    world.script(A="sed -i.old 's|tests/\\*.t|tests/a.t|' run-tests.sh; rm run-tests.sh.old")
    world.script(judge=reply({"verdict": "passed", "summary": "Fine."}))
    submit(world, "AB", *CHECK)
    world.commit({"tests/b.t": "newer true\n"})
    assert fates(land(world, "--all", code=3)) == ["waiting", "landed"]


def test_a_stack_runs_the_original_tests_and_does_not_show_the_new_ones_again(world):
    if choice.choose(world.root).kind == "none":
        missing("this machine has no sandbox")
    world.write({".kanban/config.toml": ""}, world.home)  # with `expose` they would take turns
    add_suite(world)
    world.script(A="echo 3 >> code.txt; echo 'three grep -q 3 code.txt' >> tests/a.t")
    submit(world, "AB", *CHECK)
    steps = world.json("status", land(world, "--all")["runs"][0]["provedBy"])["run"]["steps"]
    assert {step["id"] for step in steps} == {"baseline", "check", "kept"}


def test_runs_with_different_set_ups_are_proved_apart(world):
    for name in "AB":
        submit(world, name, "--setup", f"touch {name}.built", "--verify", f"test -f {name}.built")
    world.commit({".gitignore": "*.built\n"})
    assert fates(land(world, "--all")) == ["landed"] * 2 and len(stacks(world)) == 2


def test_a_run_that_a_hook_refuses_holds_up_no_other(world):
    hook(world, "pre-commit", "test ! -f A.out")
    submit(world, "ABC")
    assert fates(land(world, "--all", code=1)) == ["not_landed", "landed", "landed"]


def test_all_leaves_out_a_run_whose_branch_is_gone(world):
    world.git("switch", "-qc", "old")
    (stale,) = submit(world, "A")
    world.git("switch", "-q", "main")
    world.git("branch", "-D", "old")
    submit(world, "B")
    assert [each["label"] for each in land(world, "--all")["runs"]] == ["B"]
    assert world.error("land", stale.id)["code"] == "no_branch"


def test_archived_applied_and_empty_runs_are_taken_only_by_name(world):
    world.script(C="true")
    archived, applied, empty, _ = submit(world, "ABCD")
    archived.do("archive")
    applied.do("apply")
    assert [each["label"] for each in land(world, "--all")["runs"]] == ["D"]
    answer = land(world, archived.id, applied.id, empty.id)
    assert fates(answer) == ["landed", "landed", "no_changes"]


@pytest.mark.parametrize("has_moved", [False, True])
def test_a_stacks_proof_outlives_a_kill_but_not_a_move_of_the_branch(world, has_moved):
    wait = 'touch "$SIGNALS/in"; until [ -e "$SIGNALS/go" ]; do sleep .02; done'
    submit(world, "AB", "--verify", f"if [ -e A.out -a -e B.out ]; then {wait}; fi")
    with world.start("land", "--all") as first:
        world.await_signal("in")
        if has_moved:
            world.commit({"b.txt": "b"})
        else:
            first.kill()
        world.signal("go")
        first.communicate(timeout=60)
    assert fates(land(world, "--all")) == ([] if has_moved else ["landed"] * 2)
    assert {"A.out", "B.out"} < set(files(world)) and ("b.txt" in files(world)) == has_moved
    assert len(stacks(world)) == (2 if has_moved else 1)


def test_a_run_lands_after_the_one_that_it_builds_on(world):
    (first,) = submit(world, "A")
    (second,) = submit(world, "B", "--after", first.id, "--verify", "test -f A.out")
    assert world.error("land", second.id)["code"] == "lands_after" and commits(world) == 1
    assert [each["label"] for each in land(world, second.id, first.id)["runs"]] == ["A", "B"]
    assert world.git("show", "--name-only", "--format=") == "B.out"


@pytest.mark.parametrize(
    ("name", "ours", "theirs", "merged"),
    [
        ("NEWS.rst", "- a\n", "- b\n  more\n", "- a\n- b\n  more\n"),
        ("docs/CHANGES", "- a\r\n", "- b\r\n", "- a\r\n- b\r\n"),
        ("CHANGELOG.md", "## Next\n- a\n\n", "## Next\n- b\n\n", "## Next\n- a\n- b\n\n"),
        ("CHANGELOG.md", "## 1.2\n- a\n", "- b\n", None),
        ("CHANGELOG.md", "- a\n- b\n- c\n", "- b\n", "- a\n- b\n- c\n"),
        ("history.py", "a\n", "b\n", None),
    ],
)
def test_entries_at_one_place_in_a_changelog_are_both_kept(world, name, ours, theirs, merged):
    sides = []
    for added in ("", ours, theirs):
        world.git("switch", "-q", "--detach", *sides[:1])
        world.commit({name: f"Title\n{added}Older\n"})
        sides.append(world.git("rev-parse", "HEAD"))
    carried = rebasing.carry(Git(world.repo, world.repo / ".git"), sides[0], sides[2], sides[1])
    if merged:
        assert world.git("show", f"{carried.tree}:{name}") == f"Title\n{merged}Older"
    assert carried.conflicts == ([] if merged else [name])


def test_uncommitted_edits_hold_up_only_the_runs_that_change_them_and_cost_no_proof(world):
    world.script(A="echo A > a.txt")
    submit(world, "ABCD", "--verify", "true")
    world.write({"a.txt": "mine", "C.out": "mine"})
    runs = land(world, "--all", code=1)["runs"]
    assert [each["fate"] for each in runs] == ["not_landed", "landed"] * 2
    assert "changes to a.txt are" in runs[0]["reason"] and "to C.out are" in runs[2]["reason"]
    assert len(stacks(world)) == 1 and (world.repo / "a.txt").read_text() == "mine"
    assert world.json("status", runs[0]["runId"])["run"]["standing"] == "outdated"


def test_runs_that_were_taken_back_are_not_shown_as_landed_but_reworded_ones_are(world):
    def standings():
        return {each["label"]: each["standing"] for each in world.json("runs")["runs"]}

    submit(world, "ABC")
    land(world, "--all")
    world.git("reset", "--hard", "HEAD~2")
    world.git("commit", "--amend", "-m", "In my own words")
    world.commit({"b.txt": "b"})
    assert standings() == {"A": "landed", "B": "outdated", "C": "outdated"}
    assert fates(land(world, "--all")) == ["landed"] * 2
    assert set(standings().values()) == {"landed"}
