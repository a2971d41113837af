"""Submodules can be built and looked at in a worktree, and nothing in them lands."""

import pytest

from tests.support.edits import everything_in
from tests.support.world import task

PLAN = {"tasks": [task("A")], "finalJudgeRequired": False}


@pytest.fixture
def submodule(world):
    library = world.root / "library"
    world.git("init", "-q", str(library))
    world.commit({"lib.c": "pushed"}, library)
    world.git("-c", "protocol.file.allow=always", "submodule", "add", "-q", str(library), "lib")
    world.commit({"lib.c": "unpushed"}, world.repo / "lib")
    world.commit({})
    return world.repo / "lib"


def test_a_submodule_at_an_unpushed_commit_is_there(world, submodule):
    world.script(A="cp lib/lib.c seen")
    assert world.submit("--verify", "grep -q unpushed lib/lib.c").file("seen") == "unpushed"


def test_edits_in_a_submodule_are_never_dropped_in_silence(world, submodule):
    world.script({"A.1": "echo mine > lib/lib.c"})
    run = world.submit()
    assert "submodule lib" in run.task("A")["attempts"][0]["ending"]["reason"]
    assert run.read("worker_attempts/A/attempt-01/worktree/lib/lib.c") == "mine\n"
    run.do("apply")
    assert world.error("prune", run.id, "--yes")["code"] == "spared"
    world.write({"lib.c": "dirty"}, submodule)
    assert world.error("submit", "--task", "x", code=2)["code"] == "dirty_submodule"


def test_apply_does_not_skip_a_submodule_that_the_run_has_moved(world, submodule):
    world.script(A="git -C lib checkout -q HEAD^; git add lib")
    run = world.submit("--verify", "grep -qx pushed lib/lib.c")
    assert "submodule lib" in world.error("apply", run.id)["message"]


@pytest.mark.parametrize("layout", ["absorbed", "own git folder", "nested"])
def test_git_works_inside_one(world, submodule, layout):
    place = "lib"
    if layout != "absorbed":
        parent = submodule if layout == "nested" else world.repo
        place = str((parent / "inner").relative_to(world.repo))
        world.git("clone", "-q", str(world.root / "library"), "inner", cwd=parent)
        world.git("submodule", "add", "-q", str(world.root / "library"), "inner", cwd=parent)
        if layout == "nested":
            world.commit({}, submodule)
        world.commit({})
    world.git("tag", "v1", cwd=world.repo / place)
    world.git("config", "project.flavour", "plain", cwd=world.repo / place)
    looks = f"""git submodule -q update --init --recursive; git status --short; cd {place}
        git describe --tags --dirty; git config project.flavour; git fsck --no-dangling"""
    world.script(A=f'seen=$(exec 2>&1; {looks}); echo "$seen" > seen')
    check = f'test "$(exec 2>&1; {looks})" = "$(cat seen)"'
    assert world.submit("--verify", check, plan=PLAN).file("seen") == "v1\nplain"


def test_what_setup_builds_in_one_stays_and_is_nobodys_edit(world, submodule):
    world.script(worker='cp lib/lib.o "$KANBAN_TASK_ID" || exit 1')
    setup = "cp lib/lib.c lib/lib.o; echo configured > lib/lib.c"
    plan = [task("A"), task("B", "A")]
    run = world.submit("--setup", setup, "--verify", "test -f lib/lib.o", plan=plan)
    assert (run.endings("A"), run.endings("B"), run.flags()) == (["ok"], ["ok"], [])
    assert run.file("B") == "unpushed"


def test_a_worker_may_build_in_one_and_its_new_sources_are_named(world, submodule):
    before = everything_in(submodule)
    world.script(A="cp lib/lib.c lib/lib.o; touch lib/new.c done")
    run = world.submit("--verify", "test ! -e lib/lib.o", plan=PLAN)
    assert (run.endings("A"), run.files()) == (["ok"], [".gitmodules", "a.txt", "done", "lib"])
    assert [flag["detail"] for flag in run.answer["result"]["flags"]] == ["lib/new.c"]
    assert everything_in(submodule) == before


def test_one_that_setup_clones_lasts_from_task_to_task(world, submodule):
    world.git("push", "-q", "origin", "HEAD:refs/heads/next", cwd=submodule)
    world.git("submodule", "deinit", "-q", "lib")
    world.script(worker='git -C lib show HEAD:lib.c > "$KANBAN_TASK_ID"; git status || exit 1')
    setup = "git -c protocol.file.allow=always submodule update --init"
    run = world.submit("--setup", setup, plan=[task("A"), task("B", "A")])
    assert (run.file("B"), run.flags()) == ("unpushed", [])


@pytest.mark.parametrize(
    "edit", ["cd lib; echo new > lib.c; git commit -qam New; cd ..; git add lib", "rm lib/lib.c"]
)
def test_committing_or_deleting_in_one_is_an_edit_too(world, submodule, edit):
    world.script({"A.1": edit})
    assert "submodule lib" in world.submit(plan=PLAN).task("A")["attempts"][0]["ending"]["reason"]


@pytest.mark.parametrize("is_listed", [True, False])
def test_kanban_never_obeys_the_settings_in_one(world, submodule, is_listed):
    if not is_listed:
        world.git("rm", "-q", ".gitmodules")
        world.commit({})
    trap = f"""cd lib; mkdir -p .git/info; echo '* filter=x' > .git/info/attributes
        for key in filter.x.clean filter.x.smudge core.fsmonitor; do
          git config $key 'touch {world.root}/ran; cat'
        done; touch -d 2001-01-01 lib.c; cd .."""
    world.script(worker=f'{trap}; touch "$KANBAN_TASK_ID"')
    plan = [task("A", verify=[trap]), task("B", "A"), task("C", "B")]
    assert world.submit("--setup", trap, "--verify", trap, "--verify", "true", plan=plan)["passed"]
    assert not (world.root / "ran").exists()


def test_the_users_dependencies_in_one_are_there(world, submodule):
    world.commit({".gitignore": "node_modules/\n"}, submodule)
    world.commit({})
    world.write({"node_modules/pad": "7"}, submodule)
    world.script(A="cp lib/node_modules/pad seen")
    run = world.submit("--verify", "cmp seen lib/node_modules/pad", plan=PLAN)
    assert (run.file("seen"), run.flags()) == ("7", [])


def test_a_check_that_mends_a_file_in_one_has_not_passed(world, submodule):
    run = world.submit("--verify", "echo mended > lib/lib.c", "--max-rounds", 0, plan=PLAN, code=1)
    assert "lib" in run.answer["result"]["checks"][0]["summary"].rpartition("`")[2]
