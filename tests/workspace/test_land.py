"""`land`: one run's way onto the user's branch."""

import json
import shlex

import pytest

from kanban.cli.output import printable
from tests.support.mcp_client import connected
from tests.support.server import Server
from tests.support.terminal import Terminal
from tests.support.world import task, verdict, wait_for
from tests.workspace.test_update import EDIT, RESOLVE, edit_first_line


def land(world, *args, **options):
    return world.json("land", *args, **options)


def fates(answer):
    return [each["fate"] for each in answer["runs"]]


def files(world, ref="main"):
    return world.git("ls-tree", "-r", "--name-only", ref).split("\n")


def commits(world):
    return int(world.git("rev-list", "--count", "main"))


def hook(world, name, text):
    world.write({f".git/hooks/{name}": f"#!/bin/sh\n{text}\n"})
    (world.repo / ".git/hooks" / name).chmod(0o755)


def obey(world, command):
    """Run a command that was printed."""
    program, *words = shlex.split(command)
    return world.git(*words) if program == "git" else world.cli(*words)


def test_a_run_lands_once_as_the_users_commit_and_can_be_undone(world):
    run = world.submit("--verify", "test -f A.out")
    answer = land(world, run.id, "--signoff", "-m", "Add A")
    (fate,) = answer["runs"]
    assert fate["commits"] == [{"id": world.git("rev-parse", "main"), "subject": "Add A"}]
    assert world.git("log", "-1", "--format=%an %b").startswith("Test Signed-off-by: Test")
    assert not world.git("status", "--porcelain") and (world.repo / "A.out").exists()
    assert len(run.do("status")["steps"]) == len(run["steps"]) and fate["provedBy"] is None
    assert "Already on main" in world.cli("land", run.id) and commits(world) == 2
    obey(world, answer["undo"][0])
    assert files(world) == ["a.txt"] and fates(land(world, "--all")) == ["landed"]
    assert world.json("prune", run.id)["wouldRemove"]


def test_on_a_branch_that_has_moved_it_is_proved_again(world):
    world.script(worker=EDIT, update=RESOLVE)
    run = world.submit("--verify", "true")
    edit_first_line(world)
    world.commit({})
    assert fates(land(world, run.id)) == ["landed"] and world.starts()[-2:] == ["update", "judge-2"]
    assert world.git("diff", "main", run.do("status")["commit"]) == "" and commits(world) == 3


def test_in_a_pipe_it_says_when_an_agent_resolves_conflicts(world):
    hold = 'until [ -e "$SIGNALS/go" ]; do sleep .02; done; '
    world.script(worker=EDIT, update=hold + RESOLVE)
    run = world.submit("--verify", "true")
    edit_first_line(world)
    world.commit({})
    log = world.root / "land.log"
    with log.open("w") as file, world.start("land", run.id, stderr=file) as landing:
        try:
            wait_for(lambda: "An agent is at work: Resolve the conflicts" in log.read_text())
        finally:
            world.signal("go")
        assert landing.wait(60) == 0
    assert log.read_text().count("An agent is at work") == 2  # the other is the judge


def test_in_a_terminal_long_lines_break_between_words(world):
    run = world.submit("--verify", "true", "--label", "unbroken " * 20)
    with Terminal(world, "land", run.id) as terminal:
        assert terminal.exit_code() == 0
    lines = printable(terminal.seen).splitlines()
    assert terminal.seen.count("unbroken") >= 20 and max(map(len, lines)) <= 100


def test_if_the_branch_moves_during_the_proof_it_goes_round_again(world):
    check = 'test ! -e b.txt || { touch "$SIGNALS/in"; until [ -e "$SIGNALS/go" ]; do sleep .02; done; }'
    run = world.submit("--verify", check)
    world.commit({"b.txt": "b"})
    with world.start("land", run.id) as first:
        world.await_signal("in")
        first.kill()
    with world.start("land", run.id) as second, world.start("land", "--all") as third:
        world.commit({"c.txt": "c"})
        world.signal("go")
        assert (second.wait(60), third.wait(60)) == (0, 0)
    assert world.git("diff", "main", run.do("status")["commit"]) == "" and commits(world) == 4


def test_a_kill_after_the_branch_moved_does_not_land_it_twice(world):
    run = world.submit()
    made = land(world, run.id)["runs"][0]["commits"]
    *kept, last = run.read("journal.jsonl").splitlines(keepends=True)
    assert "RunLanded" in last
    (run.dir / "journal.jsonl").write_text("".join(kept))
    (run.dir / "run_state.json").unlink()
    world.commit({"A.out": "edited since"})
    (fate,) = land(world, run.id)["runs"]
    assert (fate["fate"], fate["commits"]) == ("already_landed", made)


def test_landing_again_brings_the_snapshot_of_a_killed_land_up_to_date(world):
    run = world.submit()
    before = run.read("run_state.json")
    land(world, run.id)
    after = run.read("run_state.json")
    (run.dir / "run_state.json").write_text(before)
    assert fates(land(world, run.id)) == ["already_landed"]
    assert run.read("run_state.json") == after != before


@pytest.mark.parametrize("has_moved", [False, True])
def test_a_revised_run_lands_only_what_is_new(world, has_moved):
    world.script(revise="echo revised > A.out")
    run = world.submit("--verify", "true")
    land(world, run.id)
    if has_moved:
        world.commit({"b.txt": "b"})
    run.do("revise", "More", "--watch")
    assert fates(land(world, "--all")) == ["landed"] and "update" not in world.starts()
    assert (world.repo / "A.out").read_text() == "revised\n" and commits(world) == 3 + has_moved


def test_a_reverted_run_lands_again_only_by_name(world):
    run = world.submit()
    land(world, run.id)
    world.git("revert", "--no-edit", "HEAD")
    assert fates(land(world, "--all")) == [] and fates(land(world, run.id)) == ["landed"]
    world.git("commit", "--amend", "-m", "Reworded")
    world.commit({"A.out": "edited since"})
    assert fates(land(world, run.id)) == ["already_landed"]


def test_a_landing_that_an_update_took_into_the_base_is_not_lost_in_silence(world):
    run = world.submit()
    (commit,) = land(world, run.id)["runs"][0]["commits"]
    run.do("update", "--watch")
    world.git("reset", "--hard", "HEAD^")
    assert f"git cherry-pick {commit['id'][:12]}" in world.error("land", run.id)["message"]
    world.git("cherry-pick", commit["id"])
    assert fates(land(world, run.id)) == ["already_landed"]


def test_a_run_that_the_user_merged_counts_as_landed(world):
    run = world.submit()
    world.git("merge", "--squash", run["branch"])
    world.commit({})
    world.commit({"A.out": "edited since"})
    assert fates(land(world, run.id)) == ["already_landed"] and commits(world) == 3
    assert fates(land(world, "--all")) == [] and world.json("prune", run.id)["wouldRemove"]


def test_the_users_commits_on_the_runs_branch_are_proved_and_land(world):
    run = world.submit("--verify", "true")
    world.git("switch", "-q", run["branch"])
    world.commit({"by-hand.txt": "x"})
    world.git("switch", "-q", "main")
    land(world, run.id)
    assert "by-hand.txt" in files(world) and run.do("status").task("check-2")["outcome"] == "passed"


def test_a_snapshots_file_that_the_user_took_off_the_branch_is_not_the_runs_deletion(world):
    world.write({"private.txt": "mine", "note.txt": "mine"})
    run, other = world.submit(), world.root / "other"
    world.git("worktree", "add", "-q", other, run["branch"])
    (other / "private.txt").unlink()
    world.commit({}, other)
    land(world, run.id)
    assert files(world) == ["A.out", "a.txt"] and run.do("apply").answer["files"] == []


def test_uncommitted_work_never_lands(world):
    world.write({"private.txt": "mine"})
    run = world.submit("--verify", "test -f A.out")
    assert land(world, run.id)["runs"][0]["provedBy"] and files(world) == ["A.out", "a.txt"]
    assert world.git("status", "--porcelain") == "?? private.txt"
    assert [each["runId"] for each in world.json("runs")["runs"]] == [run.id]


@pytest.mark.parametrize(
    ("worker", "check"), [("echo more >> mine.txt", "true"), ("echo > A.out", "test -f mine.txt")]
)
def test_work_that_needs_uncommitted_files_names_them(world, worker, check):
    world.script(worker=worker)
    world.write({"mine.txt": "mine\n", "a-note.txt": "", "z-note.txt": ""})
    run = world.submit("--verify", check)
    world.git("commit", "--allow-empty", "-m", "Newer")
    before = run.read("journal.jsonl")
    error = world.error("land", run.id)
    assert error["code"] == "needs_uncommitted" and "mine.txt" in error["message"]
    assert "note.txt" not in error["message"]
    assert run.read("journal.jsonl") == before
    world.commit({})
    assert fates(land(world, run.id)) == ["landed"]


def test_before_the_first_commit_it_names_the_files_that_the_work_needs(world):
    world.git("switch", "-q", "--orphan", "new")
    world.write({"mine.txt": "", "note.txt": ""})
    error = world.error("land", world.submit("--verify", "test -f mine.txt").id)
    assert error["code"] == "needs_uncommitted" and "note.txt" not in error["message"]


def test_a_hooks_refusal_lands_nothing_and_can_go_to_a_fix(world):
    hook(world, "pre-commit", "test -f fixed || { echo needs a fix; exit 1; }")
    world.script(revise='grep -q "needs a fix" && touch fixed')
    run = world.submit()
    (fate,) = land(world, run.id, code=1)["runs"]
    assert fate["code"] == "hook_refused" and commits(world) == 1
    obey(world, fate["next"][0])
    assert files(world) == ["A.out", "a.txt", "fixed"]


def test_it_lands_on_a_new_branch_or_in_a_new_repository(world):
    run = world.submit()
    world.git("switch", "-q", "--detach")
    detached = world.submit()
    assert world.error("land", detached.id)["code"] == "no_branch"
    assert world.error("land", run.id, "--branch", "a..b", code=2)["code"] == "bad_usage"
    land(world, detached.id, "--branch", "topic")
    assert files(world, "topic") == ["A.out", "a.txt"] and files(world) == ["a.txt"]
    world.git("switch", "-q", "--orphan", "new")
    land(world, world.submit("--verify", "true").id)
    assert files(world, "new") == ["A.out"]


def test_what_cannot_land_is_refused_with_the_cause(world):
    folder = world.root / "plain"
    folder.mkdir()
    good = world.submit()
    runs = {"no_repository": world.submit(cwd=folder), "in_place": world.submit("--in-place")}
    world.script(judge=verdict("failed", "No."))
    runs["not_passed"] = world.submit("--max-rounds", 0, code=1)
    for code, run in runs.items():
        assert world.error("land", good.id, run.id)["code"] == code
    inside = world.env | {"KANBAN_RUN_ID": good.id}
    assert world.error("land", good.id, env=inside)["code"] == "needs_person"
    assert world.error("land", code=2)["code"] == "bad_usage" and commits(world) == 1


def test_a_workflows_run_is_proved_by_a_stack(world):
    flow = world.root / "flow.json"
    stages = [{"id": "code", "role": "worker", "prompt": "Do it."}]
    flow.write_text(json.dumps({"name": "plain", "stages": stages}))
    run = world.submit("--workflow", flow, "--verify", "true")
    world.commit({"b.txt": "b"})
    assert land(world, run.id)["runs"][0]["provedBy"] and "code.out" in files(world)


def test_a_run_that_the_first_release_stored_lands(world):
    world.write({"private.txt": "mine"})
    run = world.submit("--verify", "true")
    first, rest = run.read("journal.jsonl").split("\n", 1)
    entry = json.loads(first)
    del entry["events"][0]["source"]["head"], entry["events"][0]["source"]["branch"]
    (run.dir / "journal.jsonl").write_text(f"{json.dumps(entry)}\n{rest}")
    land(world, run.do("rebuild").id)
    assert files(world) == ["A.out", "a.txt"]


def test_the_api_and_mcp_land_too(world):
    first, second = (world.submit("--verify", "true", plan=[task(name)]) for name in "AB")
    with connected(world) as call:
        assert "land" not in call.tools
    with connected(world, "--allow-land") as call:
        assert fates(call("land", runs=[first.id])) == ["landed"]
    server = Server(world)
    asked = {"runs": [second.id], "wait": 0}
    assert fates(server.post("land", asked)) == ["proving"]
    wait_for(lambda: fates(server.post("land", asked)) == ["landed"])
    server.stop()
    assert files(world) == ["A.out", "B.out", "a.txt"]


def test_a_bare_command_means_the_users_run_and_not_the_proof_for_landing(world):
    runs = [world.submit("--verify", "true", plan=[task(name)]) for name in "AB"]
    land(world, "--all")
    assert world.json("runs", "--include-archived")["count"] == 3
    assert {world.json(each)["run"]["runId"] for each in ("status", "result")} == {runs[1].id}
    assert "B.out" in world.cli("diff") and "A.out" not in world.cli("diff")


def test_a_reverted_landing_is_not_shown_as_landed(world):
    first, second = (world.submit(plan=[task(name)]) for name in "AB")
    land(world, "--all")

    def standings():
        return [each["standing"] for each in reversed(world.json("runs")["runs"])]

    world.git("revert", "--no-edit", "HEAD~")
    assert standings() == ["outdated", "landed"]
    overview = world.json("overview")
    assert first.short in overview["groups"][0]["entries"][0]["next"]["command"]
    assert overview["next"] == []  # `land --all` leaves it out
    world.git("revert", "--no-edit", "HEAD")
    assert standings() == ["landed", "landed"]
    world.git("revert", "--no-edit", "HEAD~2")
    assert standings() == ["landed", "outdated"]
    land(world, second.id)
    assert standings() == ["landed", "landed"]
