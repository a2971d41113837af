"""What was not synced may be gone after a reboot. Real power cuts are in tests/chaos."""

from tests.support.flows import END, claim, pulled, stage, start
from tests.support.world import task

PLAN = {"tasks": [task("A"), task("B", "A")], "finalJudgeRequired": False}


def test_what_is_found_in_a_worktree_is_kept_and_never_lands(world):
    world.script({"B.1": 'echo precious > new; reply "Done."; complete; signal B; await never'})
    run = world.submit("-d", plan=PLAN)
    world.await_signal("B")
    world.reboot()
    (run.dir / "worktrees/slot-1/A.out").write_text("")  # as ext4 leaves a file just checked out
    with open(run.dir / "workers/B/keeper.jsonl", "ab") as notes:
        notes.write(bytes(100))
    for name in ("supervisor.lock", "workers/B/spec.json"):
        (run.dir / name).write_bytes(bytes(20))

    run.do("resume", "--watch")
    assert run.endings("B") == ["lost", "ok"]
    assert (run.file("A.out"), run.files()) == ("A", ["A.out", "B.out", "a.txt"])
    assert world.git("show", f"refs/kanban/{run.id}/attempts/B/01:new") == "precious"
    patch = run.dir / "worker_attempts/B/attempt-01/edits.patch"
    assert "+precious" in patch.read_text() and str(patch) in run.read("workers/B/prompt.md")
    assert run.task("B")["attempts"][1]["resumes"] is None


def test_an_idle_worktree_is_made_and_set_up_again(world):
    world.commit({".gitignore": "tool\n"})
    world.script(A="signal A; await go; echo A > A.out", B="cat tool A.out > B.out")
    run = world.submit("-d", "--setup", "echo installed > tool", plan=PLAN)
    world.await_signal("A")
    run.do("pause")
    world.signal("go")
    run.do("wait", code=3)
    world.reboot()
    for name in ("tool", "A.out"):
        (run.dir / "worktrees/slot-1" / name).write_text("")
    assert run.do("resume", "--watch").file("B.out") == "installed\nA"


def test_a_claim_does_not_outlast_a_reboot(world):
    run = start(world, pulled(stage("build", "done"), END), "-d")
    first = claim(world)
    world.write({"a.txt": "", "new": "precious\n"}, first.workdir)
    world.reboot()
    assert first.do("complete", code=1)["error"]["code"] == "lease_lost"
    claim(world, "--timeout", "30").complete(files={"other": "x\n"})
    assert run.finish().files() == ["a.txt", "other"] and run.file("a.txt")
    assert world.git("show", f"refs/kanban/{run.id}/attempts/build/01:new") == "precious"


def test_a_late_report_is_told_of_the_reboot_that_ended_its_claim(world):
    run = start(world, pulled(stage("build", "done"), END), "-d")
    first = claim(world)
    world.reboot()
    with world.start("auto", run.id) as driver:
        claim(world, "--timeout", "60").complete()
        driver.communicate()
    assert "The machine has restarted" in first.do("complete", code=1)["error"]["message"]


def test_a_worktree_whose_git_files_were_emptied_is_made_anew(world):
    world.script({"A.1": "signal A; await never"})
    run = world.submit("-d", plan=PLAN)
    world.await_signal("A")
    world.reboot()
    for name in ("slot-1.index", "slot-1/.git/HEAD", "slot-1/.git/config", "slot-1/.git/index"):
        (run.dir / "worktrees" / name).write_text("")
    assert run.do("resume", "--watch")["status"] == "completed"
    world.git("gc", "--quiet")
