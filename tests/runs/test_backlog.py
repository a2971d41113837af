"""Several runs from one submission, and the overview of them."""

import shutil
import signal

from tests.support.mcp_client import connected
from tests.support.server import Server
from tests.support.world import Run, reply, wait_for

# It does what its run's label says.
BY_LABEL = f"""case $KANBAN_RUN_ID in
  *_ask_*) {reply({"outcome": "blocked", "summary": "Which colour?"})} ;;
  *_crash_*) exit 1 ;;
  *_hang-*) signal hanging; await never ;;
  *) echo done > "$KANBAN_RUN_ID.out"; reply Done. ;;
esac"""


def submit_each(world, text, *args, **options):
    return world.json("submit", "--each", "-", "--solo", *args, input=text, **options)


def opened(world, summary):
    return Run(world, world.json("status", summary["runId"]))


def groups(answer):
    return {g["kind"]: [each["run"]["label"] for each in g["entries"]] for g in answer["groups"]}


def test_each_item_has_a_run_on_one_snapshot_and_a_question_holds_up_no_other(world):
    world.script(worker=BY_LABEL)
    world.write({"draft.txt": "not committed"})
    text = "# Tonight\n\n- [ ] Ask\n- [x] Old\n- [ ] **Good**\n  - in detail\n"
    answer = submit_each(world, text, "--task", "Be brief.", "--verify", "true", code=1)
    assert groups(answer) == {"ready": ["Good"], "waiting": ["Ask"]}
    asking, good = (opened(world, each) for each in answer["runs"])
    assert asking["baseCommit"] == good["baseCommit"] and good.file("draft.txt")
    job = good.read("task.md")
    assert job.startswith("**Good**\n- in detail\n") and "# Tonight" in job and "Be brief." in job

    said = world.cli("overview")
    assert "Which colour?" in said and f'kanban tell {asking.short} "..."' in said
    assert "1 check passed" in said and "kanban land --all  #" in said


def test_the_overview_groups_a_workspaces_runs_in_every_interface(world):
    world.script(worker=BY_LABEL)
    first = submit_each(world, "- Merged\n- Old\n- Crash", "--max-retries", 0, code=1)
    assert first["error"] == {"code": "run_not_passed", "message": "Not passed: 1 of 3 runs."}
    world.git("merge", "-q", first["runs"][0]["branch"])
    (world.root / "other").mkdir()
    world.submit("--workspace", world.root / "other")
    server = Server(world)
    try:
        made = server.post("runs", {"each": "1. New\n2. Hang on", "solo": True}, status=201)
        assert [each["label"] for each in made["runs"]] == ["New", "Hang on"]
        world.cli("wait", made["runId"])
        served = server.get(f"overview?workspace={str(world.repo).replace(' ', '%20')}")
        assert server.get("overview")["count"] == 6
    finally:
        server.stop()
    expected = {"ready": ["New"], "outdated": ["Old"], "failed": ["Crash"]}
    expected |= {"working": ["Hang on"], "landed": ["Merged"]}
    assert groups(world.json("overview")) == groups(served) == expected
    assert served["next"][0]["command"] == f"kanban land --all --workspace '{world.repo}'"
    assert list(groups(world.json("overview", "--since", "0"))) == ["failed", "working"]
    with connected(world) as call:
        assert call("overview")["counts"] == dict.fromkeys(expected, 1)
        made = call("submit", task="", each="- One\n- Two", solo=True)
        assert [each["label"] for each in made["runs"]] == ["One", "Two"]


def test_it_exits_with_3_if_runs_only_wait_and_with_0_if_they_are_held(world):
    world.write({"list.md": "- One\n- Two\n"})
    waiting = world.json("submit", "--each", "list.md", "--plan-approval", code=3)
    assert groups(waiting) == {"waiting": ["One", "Two"]}
    assert "Waiting for you (2)" in world.cli("submit", "--each", "list.md", "--no-auto")


def test_ctrl_c_stops_them_all_and_starts_none_that_was_queued(world):
    world.script(worker=BY_LABEL)
    world.write({"list.md": "- Hang 1\n- Hang 2\n- Hang 3\n"})
    with world.start("submit", "--each", "list.md", "--solo", "--key", "one") as process:
        world.await_signal("hanging")
        process.send_signal(signal.SIGINT)
        said = process.communicate(timeout=60)[0]
    assert process.returncode == 1 and "Failed or stopped (3)" in said and len(world.starts()) == 1
    wait_for(lambda: not world.processes())


def test_a_plain_folder_gives_each_run_its_own_repository(world):
    shutil.rmtree(world.repo / ".git")
    first, second = submit_each(world, "- One\n- Two")["runs"]
    world.cli("prune", first["runId"], "--force", "--yes")
    assert world.json("apply", second["runId"])["files"]


def test_a_refusal_leaves_no_run_and_no_branch(world):
    for text, *flags in (
        ("No list.",),
        ("- a\n- b", "--label", "x"),
        ("- a\n- b", "--issue", "1"),
        ("- a\n- b", "--base", "nowhere"),
        (f"- a\n- {'b' * 499_000}", "--task", "c" * 2000),
    ):
        assert not submit_each(world, text, *flags, code=2)["ok"]
    assert not list(world.runs_dir.glob("*run_*"))
    assert world.git("for-each-ref", "--format=%(refname)") == "refs/heads/main"


def test_detached_runs_are_listed_and_wait_in_the_queue(world):
    world.cli("pause", "--all")
    started = world.cli("submit", "--each", "-", "--solo", "-d", input="- One\n- Two\n")
    runs = world.json("runs")["runs"]
    assert all(f"{run['shortId']}  {run['label']}" in started for run in runs) and len(runs) == 2
    queue = world.cli("queue")
    assert "Everything is paused" in queue and all(run["shortId"] in queue for run in runs)
    world.cli("resume", "--all")
    assert all(opened(world, run).finish()["passed"] for run in runs)
