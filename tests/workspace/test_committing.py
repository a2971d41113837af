"""Commits as the user: their identity, signing and hooks."""

import os
import subprocess
from unittest.mock import patch

import pytest

from kanban.core.errors import Refused
from kanban.locales import explain
from kanban.workspace.committing import Committer, Piece
from tests.support.checkouts import all_but_objects, install_hook, tree_with
from tests.support.world import program


def commit(world, files, message="Add it\n", branch="main", signoff=False):
    tree, head = tree_with(world, files), world.git("rev-parse", "HEAD")
    before = all_but_objects(world.repo)
    try:
        with patch.dict(os.environ, world.env, clear=True):
            committer = Committer(world.repo, world.root / "scratch", branch, signoff)
            (made,) = committer.commit(head, [Piece(tree, message)])
    finally:
        assert all_but_objects(world.repo) == before and not os.listdir(world.root / "scratch")
    assert world.git("rev-parse", f"{made}^{{tree}}", f"{made}^").split() == [tree, head]
    return made


def refusal(world, files):
    with pytest.raises(Refused) as raised:
        commit(world, files)
    return raised.value.code, explain(raised.value)


def test_hooks_see_the_work_and_the_branch_and_may_edit_the_message(world):
    log = world.root / "log"
    for event in ("pre-commit", "prepare-commit-msg", "post-commit"):
        seen = f"{event} $(cat new) $(git branch --show-current)"
        install_hook(world, f".git/hooks/{event}", f"echo {seen} >> {log}")
    install_hook(world, ".git/hooks/commit-msg", 'echo "Change-Id: I1" >> "$1"')
    world.git("config", "commit.cleanup", "strip")
    made = commit(world, {"new": "work"}, "#1 first\n\n# kept\n", signoff=True, branch="topic")
    assert world.git("log", "-1", "--format=%an%n%B", made).strip() == (
        "Test\n#1 first\n\n# kept\n\nSigned-off-by: Test <test@example.invalid>\nChange-Id: I1"
    )
    assert log.read_text().splitlines() == [
        f"{event} work topic" for event in ("pre-commit", "prepare-commit-msg", "post-commit")
    ]


@pytest.mark.parametrize(
    ("event", "script", "code", "said"),
    [
        ("pre-commit", "echo too ugly; exit 7", "hook_refused", "too ugly"),
        ("commit-msg", "echo bad subject >&2; exit 1", "hook_refused", "bad subject"),
        ("pre-commit", "echo x >> new; git add new", "hook_rewrote", "changed new"),
        ("pre-commit", "echo x >> new; exit 1", "hook_rewrote", "changed new"),
        ("pre-commit", "echo x >> a.txt; git stash -q; exit 1", "hook_rewrote", "changed new"),
        ("post-commit", "git commit-tree -p @ -m x @: | xargs git reset", "hook_rewrote", "made"),
    ],
)
def test_a_hook_that_refuses_or_rewrites_gives_no_commit(world, event, script, code, said):
    install_hook(world, f".git/hooks/{event}", script)
    found, message = refusal(world, {"new": "work\n"})
    assert found == code and said in message


@pytest.mark.parametrize("is_applied", [False, True])
@pytest.mark.parametrize("kind", ["hooks path", "link", "named script"])
def test_the_runs_version_of_a_hook_never_runs(world, kind, is_applied):
    install_hook(
        world, "tools/pre-commit", 'cd "$(git rev-parse --show-toplevel)"; cat new; exit 1'
    )
    world.commit({})
    if kind == "hooks path":
        world.git("config", "core.hooksPath", "tools")
    elif kind == "link":
        (world.repo / ".git/hooks/pre-commit").symlink_to("../../tools/pre-commit")
    else:
        install_hook(
            world, ".git/hooks/pre-commit", 'exec "$(dirname "$0")/../../tools/pre-commit"'
        )
    files = {"new": "seen by the user's", "tools/pre-commit": "#!/bin/sh\nexit 0\n"}
    if is_applied:
        world.write(files)
    code, message = refusal(world, files)
    assert code == "hook_refused" and "seen by the user's" in message


@pytest.mark.parametrize("theirs", ['{"scripts": {"lint": "true"}}', None])
def test_hooks_get_the_users_package_scripts(world, theirs):
    world.commit({"package.json": '{"scripts": {"lint": "eslint"}}'})
    install_hook(world, ".git/hooks/pre-commit", "grep eslint package.json")
    commit(world, {"package.json": theirs})


def test_a_hook_that_the_run_adds_does_not_run_and_ignored_tools_are_there(world):
    install_hook(
        world, ".husky/_/pre-commit", "sh .husky/pre-commit && sh -c '. .husky/added' || :"
    )
    install_hook(world, "node_modules/.bin/lint", f"git status --short > {world.root}/log")
    world.write({".husky/_/.gitignore": "*", ".gitignore": "node_modules/"})
    world.commit({".husky/pre-commit": "node_modules/.bin/lint"})
    world.git("config", "core.hooksPath", ".husky/_")
    commit(world, {".husky/added": f"rm {world.root}/log"})
    assert (world.root / "log").read_text() == "A  .husky/added\n"


def test_an_identity_for_this_folder_is_used_and_none_is_refused(world):
    world.write({"work": "[user]\nemail = work@example.invalid\n"}, world.home)
    world.git("config", "--global", f"includeIf.gitdir:{world.repo}/.git.path", "work")
    made = commit(world, {"new": ""})
    assert world.git("log", "-1", "--format=%ae %ce", made).split() == ["work@example.invalid"] * 2
    world.write({".gitconfig": "[user]\nuseConfigOnly = true\n"}, world.home)
    assert refusal(world, {"new": ""})[0] == "no_identity"


def test_a_commit_is_signed_or_not_made(world):
    key = world.home / "key"
    world.git("config", "commit.gpgSign", "true")
    world.git("config", "gpg.format", "ssh")
    world.git("config", "user.signingKey", str(key))
    keygen = program("ssh-keygen")
    assert refusal(world, {"new": ""})[0] == "commit_failed"
    subprocess.run([keygen, "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
    world.write({"signers": f"* {key.with_suffix('.pub').read_text()}"}, world.home)
    world.git("config", "gpg.ssh.allowedSignersFile", str(world.home / "signers"))
    assert world.git("log", "-1", "--format=%G?", commit(world, {"new": ""})) == "G"
