"""`diff`, `apply` and `prune`."""

import os
import re
import shutil
import subprocess
import sys

import pytest

from tests.support.edits import edit, everything_in
from tests.support.world import reply, task, verdict

EVERY_KIND = r"""
printf '\000\001\377' > blob.bin; mv old.txt renamed.txt; ln -s a.txt link; chmod +x run.sh
printf 'two\r\n' >> dos.txt; rm doomed; rm -r was_dir; echo file > was_dir; echo x > '名 "字".txt'
"""


@pytest.mark.parametrize("how", ["apply", "patch"])
def test_binary_files_renames_links_modes_and_crlf_survive(world, how):
    world.commit(
        {
            "old.txt": "keep\n" * 9,
            "run.sh": "",
            "dos.txt": "one\r\n",
            "doomed": "x",
            "was_dir/f": "y",
        }
    )
    world.script(A=EVERY_KIND)
    run = world.submit()
    if how == "apply":
        run.do("apply")
    else:
        with (
            open(world.root / "patch", "wb") as patch,
            world.start("diff", stdout=patch) as process,
        ):
            process.communicate()
        world.git("apply", str(world.root / "patch"))
    repo = world.repo
    assert (repo / "blob.bin").read_bytes() == b"\0\1\xff"
    assert (repo / "dos.txt").read_bytes() == b"one\r\ntwo\r\n"
    assert (os.readlink(repo / "link"), os.access(repo / "run.sh", os.X_OK)) == ("a.txt", True)
    assert sorted(set(os.listdir(repo)) - {".git"}) == sorted(run.files())
    assert world.git("diff", "--cached") == ""
    renamed = [each for each in world.json("diff", "--stat")["files"] if each["renamedFrom"]]
    assert [(each["renamedFrom"], each["path"]) for each in renamed] == [("old.txt", "renamed.txt")]


def test_autocrlf_checkouts_stay_crlf(world):
    world.git("config", "core.autocrlf", "true")
    world.commit({"dos.txt": "one\r\n"})
    world.script(A=r"printf 'two\r\n' >> dos.txt")
    world.submit("--apply")
    assert (world.repo / "dos.txt").read_bytes() == b"one\r\ntwo\r\n"


def test_apply_keeps_edits_made_since_and_is_safe_to_repeat(world):
    path = world.repo / "a.txt"
    world.write({"a.txt": path.read_text().replace("line 10\n", "before\n")})
    world.script(A=edit(1, "theirs") + "; touch new")
    run = world.submit()
    world.commit({"a.txt": path.read_text().replace("line 20", "since")})
    assert run.do("apply").answer["files"] == ["a.txt", "new"]
    assert [line for line in path.read_text().split("\n") if line[:4] != "line"] == [
        "theirs",
        "before",
        "since",
        "",
    ]

    world.write({"a.txt": path.read_text().replace("theirs", "polished")})
    before = everything_in(world.repo)
    assert run.do("apply").answer["files"] == []
    assert everything_in(world.repo) == before


def test_apply_works_again_after_it_was_undone_and_after_a_revision(world):
    world.script(A=edit(1, "first"), revise="sed s/first/second/ a.txt > new; mv new a.txt")
    run = world.submit("--apply")
    world.git("checkout", ".")
    assert run.do("apply").answer["files"] == ["a.txt"]
    assert run.do("revise", "Again.", "--watch")["applied"]
    assert (world.repo / "a.txt").read_text().startswith("second\n")


@pytest.mark.parametrize(
    ("mine", "named"),
    [
        ({"a.txt": "rewritten\n"}, "a.txt"),
        ({"new/file": "mine\n"}, "new/file"),
        ({"new/file": "mine\n", ".git/info/exclude": "new\n"}, "new/file"),
        ({"new": "mine\n", ".git/info/exclude": "new\n"}, "new"),
        ({"new/file/deep": "mine\n", ".git/info/exclude": "new\n"}, "new/file/deep"),
    ],
)
def test_a_conflict_names_the_files_and_changes_nothing(world, mine, named):
    world.script(A=edit(1, "theirs") + "; mkdir new; echo theirs > new/file; touch harmless")
    run = world.submit()
    world.write(mine)
    before = everything_in(world.repo)
    error = world.error("apply", run.id)
    assert (error["code"], named in error["message"]) == ("apply_conflict", True)
    assert everything_in(world.repo) == before


def test_a_conflict_offers_an_update_or_markers(world):
    world.script(A=edit(1, "theirs") + "; touch harmless")
    run = world.submit()
    world.write({"a.txt": (world.repo / "a.txt").read_text().replace("line 1\n", "mine\n")})
    said = world.cli("apply", run.id, code=1)
    assert "kanban update" in said and "--markers" in said
    run.do("apply", "--markers")
    assert (run.answer["files"], run.answer["conflicts"]) == (["a.txt", "harmless"], ["a.txt"])
    marked = (world.repo / "a.txt").read_text()
    assert re.match("<{7} yours.*\nmine\n={7}\ntheirs\n>{7} run.*\nline 2\n", marked)
    assert run.do("apply", "--markers").answer["files"] == []


def test_a_file_replaces_a_folder_only_if_nothing_of_the_users_is_in_it(world):
    world.commit({"d/e/f": "", ".gitignore": "*.log"})
    world.script(A="rm -r d; echo file > d")
    run = world.submit()
    world.write({"d/logs/mine.log": ""})
    assert "mine.log is in the way" in world.error("apply", run.id)["message"]
    (world.repo / "d/logs/mine.log").unlink()
    run.do("apply")
    assert (world.repo / "d").read_text() == "file\n"


def test_applying_is_offered_after_a_revert_and_for_unfinished_work(world):
    def offered(run):
        return [each["name"] for each in run["actions"] if "apply" in each["name"]]

    world.script(B=reply({"outcome": "blocked"}))
    run = world.submit().do("apply")
    assert "land" in [each["name"] for each in run["actions"]]
    (world.repo / "A.out").unlink()
    assert offered(run) == ["apply"] and run.do("apply").answer["files"] == ["A.out"]
    blocked = world.submit(plan=[task("C"), task("B", "C")], code=None)
    assert offered(blocked) == offered(blocked.do("stop")) == ["force_apply"]
    assert blocked.do("apply", "--force").answer["files"] == ["C.out"]


def test_submit_apply_reports_a_conflict(world):
    world.script(A=f"echo theirs > a.txt; echo mine > '{world.repo}/a.txt'")
    run = world.submit("--apply", "--no-sandbox", code=1)
    assert (run["passed"], run["applied"], run.answer["error"]["code"]) == (
        True,
        False,
        "not_applied",
    )
    assert (world.repo / "a.txt").read_text() == "mine\n"


def test_a_run_that_did_not_pass_needs_force(world):
    world.script(judge=verdict("failed"))
    run = world.submit("--apply", "--max-rounds", 0, code=1)
    assert world.error("apply", run.id)["code"] == "not_passed"
    assert not (world.repo / "A.out").exists()
    assert run.do("apply", "--force").answer["files"] == ["A.out"]


def test_diff_shows_one_task_even_a_failed_one(world):
    world.script(B="touch half; exit 1")
    run = world.submit(plan=[task("A"), task("B", "A"), task("C", "B")], code=1)
    for task_id, paths in (("A", ["A.out"]), ("B", ["half"]), ("C", [])):
        assert [each["path"] for each in world.json("diff", run.id, task_id)["files"]] == paths


def test_prune_shows_first_and_spares_unapplied_work(world):
    world.script({"A.1": "touch junk; exit 1"})
    merged, applied, unapplied = (world.submit(plan=[task("A"), task(name)]) for name in "XYZ")
    waiting = world.submit("--no-auto")
    world.git("merge", "-q", merged["branch"])
    applied.do("apply")

    def ids(answer, key):
        return {each["runId"] for each in answer[key]}

    assert ids(world.json("prune", "--yes"), "removed") == set(), "none is 30 days old"
    shown = world.json("prune", "--older-than", "0s")
    assert (ids(shown, "wouldRemove"), ids(shown, "spared")) == (
        {merged.id, applied.id},
        {unapplied.id, waiting.id},
    )
    assert world.json("runs")["count"] == 4
    assert ids(world.json("prune", "--older-than", "0s", "--yes"), "removed") == {
        merged.id,
        applied.id,
    }
    assert world.error("prune", unapplied.id, "--yes")["code"] == "spared"

    world.git("checkout", "-qf", unapplied["branch"])
    world.json("prune", "--older-than", "0s", "--yes", "--force")
    assert world.git("for-each-ref", "--format=%(refname:short)").split() == [
        unapplied["branch"],
        "main",
    ]
    assert sorted(os.listdir(world.runs_dir)) == [".admission", ".index"]


def test_prune_clears_what_a_killed_one_left_once_that_is_a_day_old(world):
    world.cli("prune", "--yes")
    world.write({".old-run_1/journal.jsonl": ""}, world.runs_dir)
    world.cli("prune", "--yes")
    assert (world.runs_dir / ".old-run_1").exists()
    later = (
        "import datetime, runpy; from kanban.system import clock; now = clock.now;"
        "clock.now = lambda: now() + datetime.timedelta(days=2);"
        "runpy.run_module('kanban', run_name='__main__')"
    )
    subprocess.run([sys.executable, "-c", later, "prune", "--yes"], env=world.env, check=True)
    assert not (world.runs_dir / ".old-run_1").exists()


def test_prune_never_takes_a_run_that_is_going(world):
    world.script(A="await go")
    run = world.submit("-d")
    assert "stop it first" in world.error("prune", run.id, "--yes", "--force")["message"]


def test_permissions_and_line_ends_on_disk_are_kept(world):
    world.git("config", "core.autocrlf", "input")
    world.commit({"secret": "one\n", "tool": "x\n", "dos.bat": "one\r\n"})
    (world.repo / "secret").chmod(0o600)
    (world.repo / "tool").chmod(0o640)
    world.script(A="echo two >> secret; chmod +x tool; echo two >> dos.bat")
    world.submit("--apply")
    assert [(world.repo / name).stat().st_mode & 0o777 for name in ("secret", "tool")] == [
        0o600,
        0o750,
    ]
    assert (world.repo / "dos.bat").read_bytes() == b"one\r\ntwo\r\n"


def test_apply_brings_back_what_a_reset_took_away(world):
    world.script(A=edit(1, "theirs") + "; touch new")
    run = world.submit("--apply")
    world.git("reset", "--hard")
    assert run.do("apply").answer["files"] == ["a.txt"]


def test_edits_that_git_was_told_not_to_see_are_seen_and_kept(world):
    world.commit({"local.cfg": "committed\n"})
    world.git("update-index", "--assume-unchanged", "local.cfg")
    world.git("update-index", "--skip-worktree", "a.txt")
    world.write({"local.cfg": "mine\n", "a.txt": "mine\n"})
    world.script(A="cat local.cfg >> a.txt")
    world.submit("--apply")
    assert [(world.repo / name).read_text() for name in ("local.cfg", "a.txt")] == [
        "mine\n",
        "mine\nmine\n",
    ]


def test_a_filter_that_fails_changes_nothing(world):
    world.commit({".gitattributes": "*.big filter=big\n"})
    world.script(A=edit(1, "theirs") + "; echo x > z.big")
    run = world.submit()
    for key, value in (
        ("smudge", "if true; then false; fi"),
        ("clean", "cat"),
        ("required", "true"),
    ):
        world.git("config", f"filter.big.{key}", value)
    before = everything_in(world.repo)
    assert "smudge" in world.error("apply", run.id)["message"]
    assert everything_in(world.repo) == before


# Nothing keeps root from renaming a file, so the last rename is made to fail.
FULL_DISK = """
from kanban.system import posix

def rename(source, target, exchange, real=posix.rename_atomically):
    if target.name == "z.txt":
        raise OSError(28, "No space left on device")
    real(source, target, exchange)

posix.rename_atomically = rename
"""


def test_a_write_that_fails_midway_is_rolled_back(world):
    world.commit({"doomed/x": "x", "z.txt": "z\n"})
    world.script(A=edit(1, "theirs") + "; rm -r doomed; mkdir new; touch new/x; echo short > z.txt")
    run = world.submit()
    before = {path: data for path, (data, _) in everything_in(world.repo).items()}

    world.write({"sitecustomize.py": FULL_DISK}, hook := world.root / "hook")
    env = world.env | {"PYTHONPATH": str(hook)}
    assert "z.txt cannot be written" in world.error("apply", run.id, env=env)["message"]
    assert {path: data for path, (data, _) in everything_in(world.repo).items()} == before
    assert not (world.repo / "new").exists()


def test_saved_edits_are_pointed_to_when_nothing_has_landed(world):
    world.script(A="touch half; exit 1")
    run = world.submit(code=1)
    assert f"kanban diff {run.short} A" in world.error("apply", run.id, "--force")["message"]


@pytest.mark.parametrize(
    ("rule", "on_disk"),
    [("autocrlf", b"one\n"), ("attribute", b"one\r\n"), ("autocrlf", b"one\r\n")],
)
def test_a_file_keeps_line_ends_that_git_would_not_write(world, rule, on_disk):
    world.git("config", "core.autocrlf", str(rule == "autocrlf"))
    world.commit({"sub/.gitattributes": "* text=auto" * (rule == "attribute"), "sub/f": on_disk})
    world.script(A="echo two >> sub/f")
    world.submit("--apply")
    assert (world.repo / "sub/f").read_bytes() == on_disk + on_disk.replace(b"one", b"two")


def test_apply_refuses_to_lose_what_a_filter_hides_from_git(world):
    world.git("config", "filter.x.clean", "sed /LOCAL/d")
    world.commit({".gitattributes": "f filter=x", "f": "one\nLOCAL\n"})
    world.script(A="echo two >> f")
    assert "would lose a part of f" in world.error("apply", world.submit().id)["message"]
    assert (world.repo / "f").read_text() == "one\nLOCAL\n"


def test_apply_does_not_claim_a_deletion_outside_a_sparse_checkout(world):
    world.commit({"in/a": "a", "out/b": "b"})
    world.script(A="rm out/b")
    run = world.submit()
    world.git("sparse-checkout", "set", "in")
    assert "sparse checkout" in world.error("apply", run.id)["message"]


@pytest.mark.parametrize(
    ("rule", "before"),
    [("ident", b"$Id$\n"), ("text working-tree-encoding=UTF-16", "one\r\n".encode("utf-16"))],
)
def test_a_conversion_that_loses_nothing_does_not_hold_up_apply(world, rule, before):
    world.commit({".gitattributes": f"f {rule}", "f": before})
    world.script(A="tail -c 2 f > end; cat end >> f")
    assert "f" in world.submit().do("apply").answer["files"]


def test_a_runs_new_rule_for_line_ends_wins(world):
    world.commit({".gitattributes": "* text=auto\n", "w.sh": "one\r\n"})
    world.script(A="echo '*.sh text eol=lf' >> .gitattributes; echo two >> w.sh")
    world.submit("--apply")
    assert (world.repo / "w.sh").read_bytes() == b"one\ntwo\n"


def test_a_prune_that_git_refuses_can_be_repeated(world):
    run = world.submit()
    (lock := world.repo / ".git/packed-refs.lock").touch()
    world.cli("prune", run.id, "--yes", "--force", code=1)
    lock.unlink()
    world.cli("prune", run.id, "--yes", "--force")
    assert "kanban" not in world.git("for-each-ref") and not run.dir.exists()


@pytest.mark.parametrize("step", ["merge-tree", "check-attr"])
@pytest.mark.parametrize("save", ["sed -i '1i mine' a.txt", "echo mine > new"])
def test_a_save_during_apply_is_never_overwritten(world, step, save):
    world.script(A="echo theirs >> a.txt; echo theirs > new")
    run = world.submit()
    editor = f'case "$*" in *" {step} "*) mkdir "$SIGNALS/once" 2>&- && (cd "{world.repo}"; {save});; esac'
    world.write({"bin/git": f'#!/bin/sh\n{editor}\nexec {shutil.which("git")} "$@"\n'}, world.root)
    (world.root / "bin/git").chmod(0o755)
    env = world.env | {"PATH": f"{world.root}/bin:{world.env['PATH']}"}
    if "a.txt" in save:
        run.do("apply", env=env)
        lines = (world.repo / "a.txt").read_text().splitlines()
        assert (lines[0], lines[-1]) == ("mine", "theirs")
    else:
        assert "conflict" in world.error("apply", run.id, env=env)["message"]
        assert (world.repo / "new").read_text() == "mine\n"
        assert world.git("status", "--porcelain") == "?? new"


def test_no_push_is_suggested_for_a_branch_that_holds_uncommitted_files(world):
    world.git("remote", "add", "origin", str(world.root / "origin.git"))
    check = ("--verify", 'echo "[$KANBAN_PUSH_BRANCH]"')
    clean = world.submit(*check)
    assert f"[{clean['branch']}]" in clean.answer["result"]["checks"][0]["outputTail"]
    world.write({"notes.txt": "Mine.\n"})
    result = world.submit(*check).answer["result"]
    assert result["checks"][0]["outputTail"].endswith("[]\n")
    said = world.cli("result")
    assert "git push" not in said and "do not push or merge it" in said
