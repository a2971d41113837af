"""Checkouts whose files are not simply those of a commit: filtered, sparse and partial ones."""

import pytest

from tests.support.world import program, task

PLAN = {"tasks": [task("A")], "finalJudgeRequired": False}
IS_CLEAN = 'test -z "$(git status --short 2>&1)"'


def clone(world, *options):
    """Make the checkout a clone of itself. Returns its origin."""
    origin = world.repo.rename(world.root / "origin")
    world.git("config", "uploadpack.allowFilter", "true", cwd=origin)
    world.git("clone", "-q", *options, origin.as_uri(), str(world.repo), cwd=world.root)
    return origin


@pytest.mark.parametrize("tool", ["git-crypt", "git-lfs"])
def test_filtered_files_are_plain_in_a_worktree_and_filtered_on_the_branch(world, tool):
    program(tool)
    name = tool.removeprefix("git-")
    world.git(name, *(["init"] if name == "crypt" else ["install", "--local"]))
    rule = f"*.key filter={tool if name == 'crypt' else name}\n"
    world.commit({".gitattributes": rule, "old.key": "plain\n"})
    restore = "rm old.key && git checkout -q -- old.key"
    world.script(A=f"{restore} && {IS_CLEAN} && cat old.key old.key > new.key || exit 1")
    check = f"{restore} && {IS_CLEAN} && grep -q plain old.key && grep -q plain new.key"
    run = world.submit("--verify", check, "--apply", plan=PLAN)
    assert "plain" not in run.file("new.key")
    assert (world.repo / "new.key").read_text() == "plain\nplain\n"


def test_a_large_file_that_was_never_fetched_stays_a_pointer_offline(world):
    program("git-lfs")
    world.git("lfs", "install")
    world.commit({".gitattributes": "*.bin filter=lfs\n", "big.bin": "content\n"})
    world.env["GIT_LFS_SKIP_SMUDGE"] = "1"
    clone(world).rename(world.root / "away")
    del world.env["GIT_LFS_SKIP_SMUDGE"]
    run = world.submit("--verify", "grep -q '^oid sha256:' big.bin", "--apply", plan=PLAN)
    assert world.git("diff", "--name-only", "main", run["branch"]) == "A.out"


@pytest.mark.parametrize(
    "options",
    [["--sparse"], ["--sparse", "--filter=blob:none", "-c", "index.sparse=true"]],
    ids=["sparse", "partial"],
)
def test_what_a_sparse_checkout_leaves_out_is_left_out_and_kept(world, options):
    world.commit({"app/main": "app", "assets/big": "big", "assets/other": "other"})
    origin = clone(world, *options)
    world.git("sparse-checkout", "set", "app")
    origin.rename(world.root / "away")
    world.write({"app/uncommitted": ""})
    world.script(
        A=f"{IS_CLEAN} && test ! -e assets || exit 1; mkdir new; touch new/a new/b; git add new/a; git commit -qm A",
        B="rm new/b || exit 1; echo more >> app/main",
    )
    check = f"{IS_CLEAN} && test -e new/a && test ! -e assets"
    run = world.submit("--verify", check, "--apply", plan=[task("A"), task("B", "A")])
    assert run.files() == [
        *("a.txt", "app/main", "app/uncommitted", "assets/big", "assets/other", "new/a")
    ]
    assert (world.repo / "new/a").exists() and not (world.repo / "assets").exists()


def test_a_file_outside_a_sparse_checkout_can_be_written_and_then_deleted(world):
    world.commit({"in/a": "a", "out/b": "b", "out/c": "c"})
    world.git("sparse-checkout", "set", "in")
    world.script(A="mkdir out; echo new | tee out/b > out/c", B="rm out/c")
    plan = [task("A"), task("B", "A")]
    run = world.submit("--verify", "grep -q new out/b", plan=plan)
    assert (run.files(), run.file("out/b")) == (["a.txt", "in/a", "out/b"], "new")


def test_a_partial_clone_without_its_history_works_offline(world):
    world.commit({"a.txt": "second\n"})
    clone(world, "--filter=tree:0").rename(world.root / "away")
    world.script(A="echo third >> a.txt; git commit -qam Mine")
    run = world.submit("--verify", IS_CLEAN, "--apply", plan=PLAN)
    assert (world.repo / "a.txt").read_text() == "second\nthird\n"
    assert "Mine" in world.git("log", f"refs/kanban/{run.id}/attempts/A/01-own-commits")


def test_a_linked_worktree_inside_the_checkout_is_left_out(world):
    world.git("worktree", "add", "-q", "--detach", ".claude/worktrees/other")
    run = world.submit(plan=PLAN)
    assert (run.files(), run["baseCommit"]) == (["A.out", "a.txt"], world.git("rev-parse", "HEAD"))
    world.cli("land", run.id)
    assert world.git("status", "--short") == "?? .claude/"


def test_a_branch_wins_over_a_tag_of_the_same_name(world):
    world.git("tag", "main")
    world.commit({"newer": ""})
    assert "newer" in world.submit("--base", "main", plan=PLAN).files()
    assert "newer" not in world.submit("--base", "tags/main", plan=PLAN).files()


def test_a_file_that_was_committed_against_the_rule_for_line_ends_is_no_edit(world):
    world.commit({"old.bat": "a\r\n", "edited.bat": "a\r\n"})
    world.write({".gitattributes": "* text\n"})
    world.git("add", ".gitattributes")
    world.git("commit", "-qm", "Add a rule")
    touch = "touch -t 200001010000 old.bat"  # or git might not read it
    world.script(A=f"{touch}; echo b >> edited.bat")
    run = world.submit("--base", "main", "--verify", touch, plan=PLAN)
    assert world.git("diff", "--name-only", "main", run["branch"]) == "edited.bat"
    assert run.task("check")["outcome"] == "passed"


def test_a_run_lands_once_its_removed_worktree_is_back(world):
    linked = str(world.root / "linked")
    world.git("worktree", "add", "-q", "-b", "feature", linked)
    run = world.submit("--workspace", linked, plan=PLAN)
    world.git("worktree", "remove", linked)
    assert "git worktree add" in world.error("land", run.id)["message"]
    world.git("worktree", "add", "-q", linked, "feature")
    world.cli("land", run.id)
    assert world.git("show", "feature:A.out") == "A"
