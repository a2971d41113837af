"""Git inside a worktree: it works as in the user's checkout, and changes nothing of theirs."""

import shutil

import pytest

from tests.support.world import task


def state_of(world):
    """The user's git folder, without the objects and refs that kanban itself adds."""
    folder = world.repo / ".git"
    paths = (path for path in folder.rglob("*") if path.is_file())
    names = {str(path.relative_to(folder)): path for path in paths}
    return {
        name: path.read_bytes()
        for name, path in names.items()
        if not name.startswith("objects/") and "/kanban/" not in name
    }


@pytest.mark.parametrize("has_hooks_path", [False, True])
def test_hooks_settings_refs_and_the_stash_are_not_shared(world, has_hooks_path):
    world.git("tag", "v1")
    world.git("branch", "topic")
    if has_hooks_path:
        world.git("config", "core.hooksPath", str(world.repo / ".git/hooks"))
    world.write({"a.txt": "stashed\n"})
    world.git("stash")
    before = state_of(world)
    meddle = """set -e
        echo 'exit 1' > "$(git rev-parse --git-path hooks)/pre-commit"
        git config core.hooksPath .husky/_; git config user.name Other
        git tag -f v1 HEAD; git tag -d v1; git branch -D topic; git stash clear; git gc -q --prune=now
    """
    world.script(A="git branch new; git tag v2; touch done")
    run = world.submit("--setup", meddle, "--verify", "test -e done", plan=[task("A")])
    assert run.files() == ["a.txt", "done"]
    assert state_of(world) == before
    world.git("fsck")


def test_history_tags_branches_and_settings_are_there(world):
    world.git("tag", "-a", "-m", "First", "v1")
    world.git("update-ref", "refs/remotes/origin/main", "HEAD")
    world.git("config", "project.flavour", "plain")
    world.commit({"b.txt": "b\n"})
    looks = "git describe; git diff --name-only origin/main main; git config project.flavour"
    world.script(A=f'seen=$({looks}; git status --short); echo "$seen" > seen')
    lines = world.submit(plan=[task("A")]).file("seen").splitlines()
    assert lines[0].startswith("v1-1-g") and lines[1:] == ["b.txt", "plain"]


@pytest.mark.parametrize("kind", ["shallow", "sha256"])
def test_other_kinds_of_repository(world, kind):
    world.commit({"b.txt": "b\n"})
    full = world.repo.rename(world.root / "full")
    if kind == "shallow":
        world.git("clone", "-q", "--depth=1", full.as_uri(), str(world.repo), cwd=world.root)
    else:
        shutil.copytree(full, world.repo, ignore=shutil.ignore_patterns(".git"))
        world.git("init", "-q", "--object-format=sha256")
        world.commit({})
    world.script(A="touch c; git add c; git commit -qm Mine; git rev-list --count HEAD > count")
    assert world.submit(plan=[task("A")]).file("count") == "2"


def test_what_an_agent_commits_or_stashes_is_kept(world):
    world.script(
        A="echo 1 > one; git add one; git commit -qm 'My own'; git checkout -qb agents; echo 2 > two",
        B="""git checkout -qb side; touch aside; git add aside; git commit -qm Aside
             git checkout -q --detach HEAD~; echo more >> one; git stash push -qm Later; touch three""",
    )
    run = world.submit(plan=[task("A"), task("B", "A")])
    assert run.files() == ["a.txt", "one", "three", "two"]
    kept = f"refs/kanban/{run.id}/attempts/%s/01-own-commits"
    assert world.git("log", "-1", "--format=%s", kept % "A") == "My own"
    subjects = world.git("log", "--format=%s", kept % "B")
    assert "Aside" in subjects and "Later" in subjects
    assert world.git("branch", "--list", "agents", "side") == world.git("stash", "list") == ""
    world.git("fsck")


def test_what_an_agent_stages_counts(world):
    world.commit({"local.cfg": "tracked by mistake\n"})
    world.commit({".gitignore": "*.cfg\n"})
    world.script(A="git rm -q --cached local.cfg; touch a.cfg b.cfg; git add --force a.cfg")
    assert world.submit(plan=[task("A")]).files() == [".gitignore", "a.cfg", "a.txt"]


@pytest.mark.parametrize(
    "damage",
    [
        "rm -rf .git",
        "echo junk > .git/index; echo junk > .git/HEAD",
        'rm -rf .git; ln -s "$USERS" .git',
        'rm -rf .git; echo "gitdir: $USERS" > .git',
        'echo "$USERS" > .git/commondir',
        """git config core.fsmonitor 'touch "$SIGNALS/ran"'; git config remote.x.promisor true""",
    ],
)
def test_nothing_that_an_agent_does_to_it_reaches_kanban(world, damage):
    world.env["USERS"] = str(world.repo / ".git")
    before = state_of(world)
    world.script(
        A=f"touch one; git add one; git commit -qm One; {damage}; touch two",
        B="git status --short > status",
    )
    run = world.submit(plan=[task("A"), task("B", "A")])
    assert run.files() == ["a.txt", "one", "status", "two"] and run.file("status") == "?? status"
    assert state_of(world) == before and not (world.signals / "ran").exists()
