"""Moving the user's branch, and the worktree that has it."""

import os
import subprocess
import sys
from unittest.mock import patch

import pytest

from kanban.core.errors import Refused
from kanban.locales import explain
from kanban.workspace.advancing import advance_branch, undo_command
from tests.support.checkouts import all_but_objects, tree_with

LINES = "".join(f"line {n}\n" for n in range(1, 21))
WORK = {"a.txt": LINES.replace("line 1\n", "the run's\n"), "new/file": "new\n", "gone": None}


class Landing:
    def __init__(self, world):
        world.commit({"gone": "old\n", "mine": "1\n", "staged": "1\n"})
        self.world, self.old = world, world.git("rev-parse", "HEAD")
        self.new = world.git("commit-tree", tree_with(world, WORK), "-p", "HEAD", "-m", "Work")

    def advance(self, branch="main"):
        old, scratch = self.old if branch == "main" else None, self.world.root / "scratch"
        with patch.dict(os.environ, self.world.env, clear=True):
            advance_branch(self.world.repo, scratch, branch, old, self.new)
            return undo_command(self.world.repo, branch, old, self.new)

    def refusal(self):
        def state():
            found = all_but_objects(self.world.repo)
            del found[self.world.repo / ".git/index"]
            return found, self.world.git("ls-files", "--stage")

        before = state()
        with pytest.raises(Refused) as raised:
            self.advance()
        assert state() == before
        return explain(raised.value)

    def status(self, cwd=None):
        return self.world.git("status", "--porcelain=2", cwd=cwd)


@pytest.fixture
def landing(world):
    return Landing(world)


def test_uncommitted_work_stays_through_landing_and_undoing(world, landing):
    world.write({"staged": "2\n", "intended": ""})
    world.git("add", "staged")
    world.git("add", "-N", "intended")
    world.write({"mine": "2\n", "staged": "3\n", "new/untracked": "x"})
    before = world.git("status", "--porcelain=2", "-uall")
    undo = landing.advance()
    assert world.git("diff-files", "--name-only").split() == ["intended", "mine", "staged"]
    assert world.git("status", "--porcelain=2", "-uall") == before
    assert world.git("reflog", "-1", "--format=%H %gs") == f"{landing.new} kanban land"
    assert landing.advance() == undo
    subprocess.run(undo, shell=True, check=True, env=world.env)
    assert world.git("rev-parse", "main") == landing.old
    assert world.git("status", "--porcelain=2", "-uall") == before


@pytest.mark.parametrize("more", ["", "the user's\n"])
@pytest.mark.parametrize("is_staged", [False, True])
def test_work_that_was_applied_lands(world, landing, is_staged, more):
    world.write({"a.txt": WORK["a.txt"] + more, "new/file": "new\n"})
    (world.repo / "gone").unlink()
    if is_staged:
        world.git("add", "-A")
    landing.advance()
    assert (world.repo / "a.txt").read_text() == WORK["a.txt"] + more
    assert world.git("status", "--short").split() == (["M", "a.txt"] if more else [])
    assert bool(world.git("diff", "--cached")) == bool(is_staged and more)


@pytest.mark.parametrize(
    ("script", "named"),
    [
        ("echo mine >> a.txt", "a.txt"),
        ("echo mine >> a.txt; git add a.txt; git restore -s HEAD a.txt", "a.txt"),
        ("rm a.txt", "a.txt"),
        ("echo mine >> gone", "gone"),
        ("mkdir new; echo mine > new/file; echo new > .git/info/exclude", "new/file"),
        ("echo mine > new", "new is in the way"),
        ("touch .git/index.lock", "index.lock"),
        ("git commit -q --allow-empty -m Newer", "main has moved"),
        ("git bisect start; git switch -q --detach", "git bisect reset"),
        ("git rebase -x false HEAD^", "git rebase --abort"),
        ("git merge --no-ff --no-commit $(git commit-tree -p @ -m x @:)", "git merge --abort"),
    ],
)
def test_what_is_in_the_way_is_named_and_nothing_changes(world, landing, script, named):
    subprocess.run(script, shell=True, cwd=world.repo, env=world.env, capture_output=True)
    assert named in landing.refusal()


def test_a_branch_in_another_worktree_or_in_none(world, landing):
    world.git("switch", "-qc", "other")
    world.git("worktree", "add", "-q", linked := str(world.root / "linked"), "main")
    assert linked in landing.advance()
    assert (world.root / "linked/new/file").exists() and not landing.status(linked)
    assert landing.advance("fresh").endswith("branch -D fresh")
    assert world.git("rev-parse", "main", "fresh").split() == [landing.new] * 2
    assert not (world.repo / "new").exists() and not landing.status()


def test_a_sparse_checkout_stays_sparse(world, landing):
    world.git("sparse-checkout", "set", "--no-cone", "/mine", "/new")
    landing.advance()
    assert sorted(os.listdir(world.repo)) == [".git", "mine", "new"] and not landing.status()


def test_what_a_killed_call_wrote_is_taken_back_before_other_work_lands(world, landing):
    script = (
        "import os, sys, pathlib; from kanban.workspace import advancing, apply; write = apply.write"
        "\napply.write = lambda *args: (write(*args), os._exit(9))"
        "\nadvancing.advance_branch(*map(pathlib.Path, sys.argv[1:3]), 'main', *sys.argv[3:])"
    )
    arguments = [world.repo, world.root / "scratch", landing.old, landing.new]
    assert subprocess.run([sys.executable, "-c", script, *arguments], env=world.env).returncode == 9
    assert world.git("rev-parse", "main") == landing.old and (world.repo / "new/file").exists()
    world.write({"new/file": "edited since"})
    other = tree_with(world, {"a.txt": "other work"})
    landing.new = world.git("commit-tree", other, "-p", "HEAD", "-m", "Other")
    landing.advance()
    assert world.git("status", "--short", "-uall") == "?? new/file"
