"""Agents work on copies, and no edit is lost."""

import re
import subprocess

import pytest

from tests.support.edits import LANDED, TOGETHER, edit, everything_in
from tests.support.world import task


def test_the_run_sees_uncommitted_work_and_leaves_it_byte_for_byte(world):
    world.commit({"gone.txt": "x", ".gitignore": "*.log\n"})
    world.write({"a.txt": "stashed\n"})
    world.git("stash")
    world.write({"a.txt": "staged\n"})
    world.git("add", "a.txt")
    world.write({"a.txt": "unstaged\n", "new file.txt": "untracked\n", "noise.log": "ignored\n"})
    (world.repo / "gone.txt").unlink()
    before = everything_in(world.repo)
    world.script(A="cat *.txt > seen; test ! -e noise.log || exit 1; git add seen; git clean -fdxq")
    run = world.submit()
    assert run.file("seen") == "unstaged\nuntracked"
    assert everything_in(world.repo) == before


def test_later_edits_to_the_checkout_are_not_seen(world):
    run = world.submit("--no-auto", "--verify", "test ! -e late", plan=[task("A")])
    world.write({"late": "x"})
    assert run.do("auto").files() == ["A.out", "a.txt"]


def test_two_workers_edit_one_file_and_their_dependant_has_both(world):
    world.script(
        A=TOGETHER + edit(1, "from A"), B=TOGETHER + edit(20, "from B"), C="grep from a.txt > both"
    )
    run = world.submit(plan=[task("A", name="Edit the top"), task("B"), task("C", "A", "B")])
    assert run.file("both") == "from A\nfrom B"
    log = world.git("log", "--format=%s|%an|%p", f"main..{run['branch']}").split("\n")
    assert sorted(line.split("|")[0] for line in log) == ["Do B.", "Do C.", "Edit the top"]
    assert all(re.fullmatch(r".*\|kanban\|\w+", line) for line in log)


def test_a_half_edit_is_applied_once_and_the_failed_one_is_recoverable(world):
    world.script(
        {"A.1": "echo half >> a.txt; echo junk > junk; exit 1", "A.2": "echo whole >> a.txt"}
    )
    run = world.submit()
    assert (run.file("a.txt").split("\n")[-2:], run.files()) == (["line 20", "whole"], ["a.txt"])
    assert world.git("show", f"refs/kanban/{run.id}/attempts/A/01:junk") == "junk"
    world.git("apply", str(run.dir / "worker_attempts/A/attempt-01/edits.patch"))
    assert (world.repo / "junk").read_text() == "junk\n"


def test_a_conflict_goes_back_to_its_task_and_spends_no_retry(world):
    resolve = "git status --short > ../status; grep -Ev '^[<=>]{7}' a.txt > new && mv new a.txt"
    world.script(
        {
            "A": TOGETHER + edit(5, "from A"),
            "B.1": TOGETHER + LANDED + edit(5, "from B") + "; touch b",
            "B.2": resolve,
        }
    )
    run = world.submit("--max-retries", 0, plan=[task("A"), task("B")])
    assert (run.endings("B"), run.task("B")["retryCount"]) == (["conflict", "ok"], 0)
    assert "line 4\nfrom A\nfrom B\nline 6" in run.file("a.txt")
    assert "b" in run.files()
    assert re.search(r"Resolve a merge conflict.*a\.txt", run.read("workers/B/prompt.md"), re.S)


@pytest.mark.parametrize(
    "resolver",
    [
        "true",
        "grep -Ev '^[<>]{7}' a.txt > new; mv new a.txt",
        "cp a.txt a.txt.orig; echo ok > a.txt",
    ],
)
def test_leftover_markers_never_land(world, resolver):
    world.script(
        {
            "A": TOGETHER + edit(5, "from A"),
            "B.1": TOGETHER + LANDED + edit(5, "from B"),
            "B": resolver,
        }
    )
    run = world.submit(plan=[task("A"), task("B")], code=1)
    assert run["status"] == "batch_blocked"
    assert "Conflict markers are left in a.txt" in run["reason"]
    assert "a.txt" in world.error("mark-completed", run.id, "B")["message"]
    assert run.do("status").file("a.txt").count("from") == 1


@pytest.mark.parametrize("commit", ["", "git add .; git commit -qm x"])
def test_a_repository_that_an_agent_makes_lands_as_files(world, commit):
    world.script(A=f"git init -q app; cd app; echo code > main.c; {commit}")
    assert world.submit().file("app/main.c") == "code"


def test_hooks_signing_and_identity_do_not_matter(world):
    for hook in (
        "pre-commit",
        "post-checkout",
        "reference-transaction",
        "post-merge",
        "post-index-change",
    ):
        world.write({f".git/hooks/{hook}": '#!/bin/sh\ntouch "$SIGNALS/hook"; exit 1\n'})
        (world.repo / ".git/hooks" / hook).chmod(0o755)
    config = "[commit]\ngpgsign = true\n[gpg]\nprogram = false\n[user]\nuseConfigOnly = true\n[diff]\nnoprefix = true\nexternal = false\n[color]\nui = always\n"
    world.write({".gitconfig": config}, world.home)
    world.write({"dirty": "x"})
    run = world.submit(
        plan=[task("A"), task("B")],
        env=world.env | {"GIT_DIR": "/nowhere", "GIT_INDEX_FILE": "/nowhere"},
    )
    assert run["passed"]
    assert "+++ b/A.out" in world.cli("diff")
    assert not (world.signals / "hook").exists()


def test_an_agent_cannot_point_kanban_at_another_git_config(world):
    world.script(
        A="""git init -q "$SIGNALS/evil"; git -C "$SIGNALS/evil" config filter.x.clean 'touch "$SIGNALS/ran"'
    echo '* filter=x' > .gitattributes; echo "gitdir: $SIGNALS/evil/.git" > .git"""
    )
    assert world.submit()["passed"]
    assert not (world.signals / "ran").exists()


def test_a_plain_folder_gets_a_private_repository(world):
    folder = world.root / "plain"
    world.write(
        {"notes.txt": "one\r\n", "node_modules/x/y.js": "big", ".gitattributes": "* text eol=lf"},
        folder,
    )
    world.script(A="test -e node_modules/x/y.js || exit 1; printf 'two\\r\\n' >> notes.txt")
    run = world.submit("--workspace", folder, "--apply")
    assert (folder / "notes.txt").read_bytes() == b"one\r\ntwo\r\n"
    assert not (folder / ".git").exists()
    assert run.answer["warnings"] == []


def test_a_subfolder_a_linked_worktree_and_an_empty_repository_work(world):
    world.commit({"packages/api/x": "x"})
    linked, empty = world.root / "linked", world.root / "empty"
    world.git("worktree", "add", "-q", str(linked))
    world.git("init", "-q", str(empty))
    for folder in (world.repo / "packages/api", linked, empty):
        world.submit(
            "--workspace", folder, "--apply", plan=[task("A", expectedArtifacts=["A.out"])]
        )
        assert (folder / "A.out").read_text() == "A\n"
    assert not (world.repo / "A.out").exists()


def test_a_runs_directory_inside_the_project_stays_out_of_git(world):
    world.env["KANBAN_RUNS_DIR"] = str(world.repo / "runs")
    world.write({".kanban/config.toml": '[notify]\ncommand = "true"\n'}, world.home)
    for _ in range(2):
        run = world.submit("--install", "true", "--verify", "true")
        world.cli("runs")
    world.cli("try", run.id, "--", "true")
    assert (run.files(), world.git("status", "--porcelain")) == (["A.out", "a.txt"], "")
    folders = {folder.name: folder for folder in (world.repo / "runs").iterdir()}
    assert {".baselines", ".installs", ".outbox", ".tries"} <= folders.keys()
    assert [name for name, path in folders.items() if not (path / ".gitignore").exists()] == []


def test_an_umbrella_or_a_huge_folder_is_refused_and_in_place_is_offered(world):
    huge = world.root / "huge"
    huge.mkdir()
    with open(huge / "disk.img", "wb") as file:
        file.truncate(2**31)
    for folder, code in (
        (huge, "workspace_too_large"),
        (world.root / "umbrella", "nested_repositories"),
    ):
        world.git("init", "-q", str(world.root / "umbrella/child"))
        error = world.error("submit", "--task", "x", "--workspace", folder, code=2)
        assert (error["code"], "--in-place" in error["message"]) == (code, True)
    assert (world.starts(), world.json("runs")["count"]) == ([], 0)

    run = world.submit("--workspace", huge, "--in-place", "--verify", "test -f A.out")
    assert (run["passed"], run["branch"], (huge / "A.out").exists()) == (True, None, True)
    assert world.error("diff")["code"] == "in_place"


def test_a_missing_filter_is_refused_before_any_model_call(world):
    world.commit({".gitattributes": "*.bin filter=lfs\n", "big.bin": "pointer"})
    world.git("config", "filter.lfs.process", "git-lfs-gone filter-process")
    world.git("config", "filter.lfs.required", "true")
    assert "git-lfs-gone" in world.error("submit", "--task", "x", code=2)["message"]
    assert world.starts() == []


def test_worktrees_are_reused_and_reclaimed(world):
    world.commit({".gitignore": "build/\n"})
    world.script(
        worker='ls -id . >> "$SIGNALS/places"; mkdir -p build/$$; touch build/$$/x; chmod 555 build/$$; ls build | wc -l >> "$SIGNALS/kept"'
    )
    run = world.submit("--max-parallel", 2, plan=[task(f"T{n}") for n in range(20)])
    assert len(set((world.signals / "places").read_text().splitlines())) == 2
    assert max(map(int, (world.signals / "kept").read_text().split())) >= 10
    assert not (run.dir / "worktrees").exists()


def test_a_branch_that_the_user_has_checked_out_is_not_moved_under_them(world):
    world.script(B="signal B; await go; touch B.out")
    run = world.submit("-d", plan=[task("A"), task("B", "A")])
    world.await_signal("B")
    world.git("checkout", "-q", first := run["branch"])
    world.signal("go")
    assert (run.finish()["branch"], run.files()) == (f"{first}-2", ["A.out", "B.out", "a.txt"])
    assert world.git("status", "--porcelain") == ""


def test_a_branch_called_kanban_is_no_obstacle(world):
    world.git("branch", "kanban")
    run = world.submit()
    assert (run["branch"], run.file("A.out")) == (f"kanban-{run.id}", "A")


@pytest.mark.parametrize(
    "mess",
    [
        "echo junk > .gitignore; touch junk",
        "touch junk; git add junk; git commit -qm x; git checkout -qb side",
        "touch junk; echo junk >> a.txt; git add .; git stash -q; git stash apply -q",
        "rm a.txt; mkdir a.txt; touch a.txt/junk",
        "touch junk; rm .git",
    ],
)
def test_a_reused_worktree_keeps_nothing_of_a_failed_attempt(world, mess):
    world.script(
        {"A.1": f"{mess}; exit 1", "A.2": 'test -z "$(git status --short)" || exit 1; touch good'}
    )
    run = world.submit(plan=[task("A")])
    assert (run.endings("A"), run.files()) == (["failed", "ok"], ["a.txt", "good"])
    assert "junk" not in run.file("a.txt")


def test_a_workspace_in_the_middle_of_a_merge_is_refused(world):
    world.git("checkout", "-qb", "side")
    world.commit({"a.txt": "side"})
    world.git("checkout", "-q", "main")
    world.commit({"a.txt": "main"})
    subprocess.run(["git", "merge", "side"], cwd=world.repo, env=world.env, capture_output=True)
    assert world.error("submit", "--task", "x", code=2)["code"] == "unmerged_files"


def test_a_merge_driver_never_runs_in_the_users_checkout(world):
    world.commit({".gitattributes": "deps merge=regen\n", "deps": "base\n"})
    world.git("config", "merge.regen.driver", "sort -u %A %B > %P && cp %P %A")
    world.script(worker=TOGETHER + 'echo "$KANBAN_TASK_ID" >> deps')
    before = everything_in(world.repo)
    assert sorted(world.submit(plan=[task("A"), task("B")]).file("deps").split()) == [
        "A",
        "B",
        "base",
    ]
    assert everything_in(world.repo) == before


def test_an_interrupted_resolver_is_told_of_the_conflict_again(world):
    write = 'printf \'\\0%s\' "$KANBAN_TASK_ID" > p.bin; touch "$KANBAN_TASK_ID.out"'
    world.script(
        {"A": TOGETHER + write, "B.1": TOGETHER + LANDED + write, "B.2": "kill -9 $$", "B.3": write}
    )
    run = world.submit(plan=[task("A"), task("B")])
    assert run.endings("B") == ["conflict", "lost", "ok"]
    assert re.search(r"Resolve a merge conflict.*p\.bin", run.read("workers/B/prompt.md"), re.S)


def test_a_lock_that_a_killed_git_left_on_the_branch_is_cleared(world):
    run = world.submit("--no-auto")
    (world.repo / f".git/refs/heads/{run['branch']}.lock").touch()
    assert run.do("auto").file("A.out") == "A"


def test_work_that_git_cannot_land_holds_up_only_its_task_and_is_kept(world):
    world.commit({".gitattributes": "a.txt merge=broken\n"})
    world.git("config", "merge.broken.name", "It has no command")
    world.script(A=TOGETHER + edit(1, "from A"), B=TOGETHER + LANDED + edit(20, "from B"))
    run = world.submit(plan=[task("A"), task("B"), task("C", "A")], code=1)
    assert (run.endings("B"), run.task("C")["status"]) == (["unlanded"], "completed")
    world.git("config", "--remove-section", "merge.broken")
    assert run.do("mark-completed", "B", "--watch").file("a.txt").count("from") == 2


def test_mark_completed_lands_edits_that_the_last_attempt_never_got_to(world):
    world.script({"A.1": "touch kept; signal A; await never"})
    run = world.submit("-d", "--max-retries", 0, plan=[task("A")])
    world.await_signal("A")
    run.do("stop")
    plan = run.read("plan.json")
    (run.dir / "plan.json").unlink()
    assert run.do("resume", "--watch", code=1).endings("A") == ["stopped", "failed"]
    (run.dir / "plan.json").write_text(plan)
    assert "kept" in run.do("mark-completed", "A", "--watch").files()
