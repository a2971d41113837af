"""The journal, the snapshot and the index, damaged and moved by hand."""

import json
import os
import resource
import shutil
import subprocess

import pytest

from kanban.system import locks
from tests.support.world import KANBAN, program, task, wait_for


def listed(world, *args):
    return [(run["runId"], run["status"]) for run in world.json("runs", *args)["runs"]]


@pytest.mark.parametrize("damage", [lambda text: text[:200], lambda text: "", lambda text: "[]"])
def test_a_damaged_snapshot_is_read_from_the_journal_and_rebuilt(world, damage):
    run = world.submit()
    whole = run.read("run_state.json")
    (run.dir / "run_state.json").write_text(damage(whole))
    assert run.do("status")["passed"]
    assert run.read("run_state.json") == damage(whole), "reading must change nothing"
    assert run.do("rebuild").read("run_state.json") == whole


def test_a_snapshot_that_is_behind_catches_up(world):
    run = world.submit("--no-auto")
    old = run.read("run_state.json")
    run.do("rename", "New name")
    (run.dir / "run_state.json").write_text(old)
    assert run.do("status")["label"] == "New name"


@pytest.mark.parametrize("torn", ['{"format":1,"seq":99,"ev', "\0" * 40 + "\n"])
def test_a_torn_last_line_is_dropped(world, torn):
    run = world.submit("--no-auto")
    with open(run.dir / "journal.jsonl", "a") as journal:
        journal.write(torn)
    assert run.do("auto")["passed"]
    assert [json.loads(line)["seq"] for line in run.read("journal.jsonl").splitlines()][:3] == [
        1,
        2,
        3,
    ]


def test_other_damage_marks_only_that_run(world):
    damaged, sound = world.submit(), world.submit()
    (damaged.dir / "run_state.json").unlink()
    (damaged.dir / "journal.jsonl").write_text(
        damaged.read("journal.jsonl").replace('"seq":2', "oops")
    )
    assert listed(world) == [(sound.id, "judged"), (damaged.id, "load_failed")]
    assert world.error("status", damaged.id)["code"] == "load_failed"


def test_a_run_of_a_newer_format_is_not_touched(world):
    run = world.submit()
    for name in ("run_state.json", "journal.jsonl"):
        (run.dir / name).write_text(
            run.read(name).replace('"format": 1', '"format": 2').replace('"format":1', '"format":2')
        )
    assert "newer kanban" in world.error("rename", run.id, "x")["message"]


@pytest.mark.parametrize("full", ["run_state.json", "journal.jsonl"])
def test_a_full_disk_gives_a_clear_error_and_writes_nothing(world, full):
    run = world.submit("--no-auto", plan=[task("A")])
    for _ in range(6 if full == "journal.jsonl" else 0):
        run.do("rename", "名" * 200)
    before = {path.name: path.read_bytes() for path in run.dir.iterdir() if path.is_file()}
    limit = len(before[full]) + 20

    def fill():
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))

    assert world.error("rename", run.id, "y" * 200, preexec_fn=fill)["code"] == "system_error"
    assert {path.name: path.read_bytes() for path in run.dir.iterdir() if path.is_file()} == before
    assert run.do("auto")["passed"]


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="it needs /dev/full")
def test_a_keeper_that_meets_a_full_disk_is_followed_by_another(world):
    run = world.submit("--no-auto", plan=[task("A")])
    (run.dir / "workers/A/artifacts").mkdir(parents=True)
    (notes := run.dir / "workers/A/keeper.jsonl").symlink_to("/dev/full")
    run.do("auto", "-d")
    wait_for(lambda: "No space left" in run.read("supervisor.log"))
    notes.unlink()
    assert run.do("wait", "--timeout", 20).endings("A") == ["ok"]


def test_a_read_only_runs_directory_is_read_and_refuses_changes_clearly(world):
    done, held = world.submit(), world.submit("--no-auto")
    shutil.rmtree(world.runs_dir / ".index", ignore_errors=True)
    mount = ["sh", "-c", 'mount --bind -o ro "$0" "$0" && exec "$@"', world.runs_dir]
    wrapper = [program("unshare"), "--map-root-user", "--mount", *mount]
    if subprocess.run([*wrapper, "true"]).returncode:
        pytest.skip("this machine allows no mount namespace")

    def answer(*words):
        options = {"env": world.env, "cwd": world.repo, "capture_output": True}
        said = subprocess.run([*wrapper, *KANBAN, "--json", *words], **options)
        assert not said.stderr
        return json.loads(said.stdout)

    assert [run["runId"] for run in answer("runs", "--active")["runs"]] == [held.id]
    for command in ("status", "result", "wait", "plan", "logs", "events", "diff"):
        assert answer(command, done.id)["ok"], command
    for words in (
        ["submit", "--task", "x"],
        ["auto", held.id],
        ["stop", held.id],
        ["rename", done.id, "x"],
    ):
        assert "Read-only file system" in answer(*words)["error"]["message"]
    assert not answer("prune", done.id, "--yes", "--force")["ok"] and done.file("A.out") == "A"
    assert held.do("auto")["passed"]


def test_reading_takes_no_lock_and_changes_nothing(world):
    run = world.submit("--no-auto")
    with locks.locked(run.dir / "run_state.lock"):
        before = {path: path.stat().st_mtime_ns for path in run.dir.rglob("*")}
        for command in ("runs", "status", "result", "plan", "logs", "events", "diff"):
            world.cli(command, code=3 if command == "result" else 0)
        assert {path: path.stat().st_mtime_ns for path in run.dir.rglob("*")} == before
    assert world.starts() == ["planner"]


def test_the_index_is_only_a_cache(world):
    done, held = world.submit(), world.submit("--no-auto")
    assert listed(world, "--active") == [(held.id, "planned")]

    copy = held.dir.with_name("run_20200101T000000Z_copy_abcdef")
    shutil.copytree(held.dir, copy)
    assert sorted(listed(world, "--active")) == [(copy.name, "planned"), (held.id, "planned")]
    shutil.rmtree(held.dir)
    assert listed(world, "--active") == [(copy.name, "planned")]

    for spoil in (shutil.rmtree, lambda index: (index / "active").write_text("junk")):
        spoil(world.runs_dir / ".index")
        assert listed(world, "--active") == [(copy.name, "planned")]

    world.script(revise="await go")
    done.do("revise", "More.")
    assert (done.id, "running") in listed(world, "--active")


def test_archived_runs_are_hidden_and_refuse_changes(world):
    world.script(A="exit 1")
    run = world.submit(code=1)
    assert listed(world, "--active") == [(run.id, "batch_blocked")]
    run.do("archive")
    assert listed(world) == listed(world, "--active") == []
    assert listed(world, "--include-archived") == [(run.id, "batch_blocked")]
    assert world.error("retry", run.id)["code"] == "archived"
    run.do("archive", "--undo")
    assert listed(world, "--active") == [(run.id, "batch_blocked")]


def test_one_repository_by_two_paths_is_one_workspace(world):
    link, other = world.root / "link", world.root / "other"
    link.symlink_to(world.repo)
    other.mkdir()
    runs = [world.submit("--workspace", path, "--no-auto") for path in (world.repo, link, other)]
    assert [each[0] for each in listed(world, "--repo", link)] == [runs[1].id, runs[0].id]
    answer = world.json("runs", "--limit", 1)
    assert (answer["count"], answer["hasMore"], answer["runs"][0]["runId"]) == (1, True, runs[2].id)


@pytest.mark.slow
def test_a_large_runs_snapshot_catches_up_while_an_agent_works(world):
    world.script(slow="signal working; await go")
    rest = [task(f"t{n}", "slow") for n in range(300)]
    plan = [task("A"), task("B", "A"), task("slow", "B"), *rest]
    run = world.submit("-d", plan=plan)
    world.await_signal("working")
    wait_for(lambda: run.state()["tasks"]["slow"]["status"] == "running")
    assert run.state()["seq"] == len(run.read("journal.jsonl").splitlines())
    assert run.do("stop").finish().state()["status"] == "stopped"


def test_a_journal_that_was_cut_short_is_noticed_and_the_run_goes_on_from_what_is_left(world):
    run = world.submit()
    lines = run.read("journal.jsonl").splitlines(keepends=True)
    (run.dir / "journal.jsonl").write_text("".join(lines[:-2]))
    error = world.error("status", run.id)
    assert error["code"] == "load_failed" and "kanban rebuild" in error["message"]
    assert run.do("rebuild").do("resume", "--watch")["passed"]
