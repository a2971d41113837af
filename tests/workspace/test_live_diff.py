"""`diff` while agents work, and for edits that did not land."""

from msgspec.structs import replace

from kanban.locales import english
from kanban.store import journal
from kanban.store.layout import RunDir
from kanban.views import diffs
from tests.support.flows import END, claim, pulled, stage, start
from tests.support.world import program, task, wait_for

WAIT = 'signal "$KANBAN_TASK_ID"; await go'


def paths(world, *args):
    return [each["path"] for each in world.json("diff", *args)["files"]]


def contents(*folders):
    found = (path for top in folders for path in top.rglob("*"))
    return {path: path.read_bytes() for path in found if path.is_file()}


def test_it_shows_working_agents_edits_and_touches_nothing(world, server):
    world.script(B=f"echo new > new.txt; {WAIT}", C=f"echo more >> a.txt; {WAIT}")
    run = world.submit("-d", plan=[task("A"), task("B", "A"), task("C", "A")])
    world.await_signal("B")
    world.await_signal("C")
    before = contents(world.repo, run.dir / "worktrees")
    assert paths(world, run.id) == ["A.out", "a.txt", "new.txt"]
    assert paths(world, run.id, "--saved") == ["A.out"]
    said = world.cli("diff", run.id, "B")
    assert "+new\n" in said and "a.txt" not in said and "unfinished edits of B" in said
    route = f"runs/{run.id}/diff"
    live = server.get(f"{route}?live=true")
    assert (live["total"], live["working"], server.get(route)["total"]) == (3, ["B", "C"], 1)
    lines = server.get(f"{route}/file?live=true&path=a.txt&commit={live['commit']}")["lines"]
    assert (lines[-1]["kind"], lines[-1]["text"]) == ("added", "more")
    assert contents(world.repo, run.dir / "worktrees") == before
    world.signal("go")
    assert run.finish()["passed"] and world.json("diff", run.id)["working"] == []


def test_links_repositories_and_settings_in_the_worktree_lead_nowhere(world):
    world.commit({"lib/x.txt": "x\n", "pipe": "a file\n", ".gitignore": ".env\n"})
    world.write({"outside/x.txt": "secret\n"}, world.root)
    world.write({".env": "secret\n"})
    world.configure('copy = [".env"]\n')
    world.script(
        A=f"""rm -r lib pipe; ln -s '{world.root}/outside' lib; mkfifo pipe
        echo '!.env' > .gitignore; echo '* filter=own' > .gitattributes; git init -q inner
        for top in . inner; do
          git -C $top config filter.own.clean 'touch "$SIGNALS/ran"; cat'
          git -C $top config core.fsmonitor 'touch "$SIGNALS/ran"'
        done
        dd if=/dev/zero of=huge bs=1 count=1 seek=30000000; {WAIT}"""
    )
    run = world.submit("-d", plan=[task("A")])
    world.await_signal("A")
    shown = world.json("diff", run.id, "A")
    changed = [each["path"] for each in shown["files"]]
    assert changed == [".gitattributes", ".gitignore", "lib", "lib/x.txt", "pipe"]
    assert "secret" not in shown["diff"] and "huge, inner/" in shown["note"]
    assert not (world.signals / "ran").exists()


def test_edits_that_conflict_are_shown_with_markers(world):
    world.script(worker=f'echo "$KANBAN_TASK_ID" > a.txt; {WAIT}')
    run = world.submit("-d", plan=[task("A"), task("B")])
    world.await_signal("A")
    world.await_signal("B")
    said = world.cli("diff", run.id)
    assert "+<<<<<<<" in said and "edits of B conflict" in said


def test_kept_edits_are_shown_by_attempt_and_after_a_skip(world):
    world.script({"A.1": "echo 1 > first; exit 1", "A.2": f"echo 2 > second; {WAIT}"})
    run = world.submit("-d", plan=[task("A"), task("B")])
    world.await_signal("A")
    assert paths(world, run.id, "A", "--attempt", 1) == ["first"]
    run.do("stop")
    assert paths(world, run.id, "A") == ["second"]
    assert "edits of A are not included" in world.json("diff", run.id)["note"]
    run.do("skip", "A")
    assert paths(world, run.id, "A") == ["second"]
    for wrong in (["A", "--attempt", 3], ["--attempt", 1]):
        assert world.error("diff", run.id, *wrong, code=2)["code"] == "attempt_not_found"


def test_it_shows_a_working_candidates_edits(world):
    world.script(worker='echo x > new.txt; signal "$KANBAN_RUN_ID"; await go')
    run = world.submit("-d", "--best-of", 2, "--solo")
    first = wait_for(lambda: run.do("status")["candidates"][:1] and run["candidates"][0]["runId"])
    world.await_signal(first)
    assert paths(world, run.id, run["candidates"][0]["taskId"]) == ["new.txt"]
    assert paths(world, run.id) == []


def test_it_shows_a_pull_workers_edits(world):
    run = start(world, pulled(stage("a", "done"), END), "-d")
    claimed = claim(world)
    world.write({"draft.txt": "so far\n"}, claimed.workdir)
    assert "+so far\n" in world.cli("diff", run.id) and paths(world, run.id, "a") == ["draft.txt"]


def test_a_large_file_of_git_lfs_is_not_stored_in_the_users_repository(world):
    program("git-lfs")
    world.git("lfs", "install", "--local")
    world.commit({".gitattributes": "*.bin filter=lfs -text\n", "old.bin": "old\n"})
    world.script(A=f"echo new > new.bin; {WAIT}")
    run = world.submit("-d", plan=[task("A")])
    world.await_signal("A")
    before = contents(world.repo)
    assert paths(world, run.id) == ["new.bin"] and "+oid sha256:" in world.cli("diff", run.id)
    assert contents(world.repo) == before


def test_on_a_cluster_it_says_why_there_are_no_edits_yet(world):
    world.script(A=f"echo new > new.txt; {WAIT}")
    directory = RunDir(world.submit("-d", plan=[task("A")]).dir)
    world.await_signal("A")
    run = journal.load(directory)
    run.settings = replace(run.settings, runner="ray")
    with diffs.opened(directory, run, "A", None, live=True) as diff:
        assert diff.repository.stat(diff.old, diff.new) == [] and "cluster" in english(diff.note)
