"""Runs on a real cluster whose two working nodes cannot see the submitter's disk."""

import json
import os
import signal

import psutil
import pytest

from tests.support.pictures import png
from tests.support.suite import CHECK, add_suite, ruling
from tests.support.world import is_alive, say, task, wait_for

NO_JUDGE = {"finalJudgeRequired": False}
ONE = {"tasks": [task("A")], **NO_JUDGE}
STUBBORN = (
    'trap "" INT TERM; setsid sleep 600 & signal child $!; echo kept > kept; signal agent; await go'
)


def pinned(world, *nodes, extra=""):
    world.configure(
        "".join(
            f"[lanes.{n}]\nagent = 'codex'\nresources = {{ {n} = 1 }}\n{extra}\n" for n in nodes
        )
    )


@pytest.mark.parametrize("address", ["127.0.0.1:6379", "ray://127.0.0.1:10001"])
def test_a_run_across_two_nodes_with_no_shared_disk(world, cluster, address):
    world.env["RAY_ADDRESS"] = address
    pinned(world, "node1", "node2")
    world.commit({".gitignore": ".env\nbuilt\n"})
    world.write({".env": "KEY=1", "uncommitted": "u", "../spec.md": "The spec."})
    look = 'echo "$NODE ${PRIVATE:-no} ${RAY_AUTH_TOKEN:-no} $(cat .env 2>&-)" > "$KANBAN_TASK_ID.out"; '
    look += f'test ! -e "{world.repo}" && test -f uncommitted || exit 1; '
    world.script(
        A=look
        + 'head -c 9000000 /dev/urandom > big; echo notes > "$KANBAN_OUTPUT_DIR/n"; echo a > art; chmod +x art',
        B=look
        + 'cat "$(sed -n "s/^Outputs: //p" "$here/prompt.md")/n" "$(sed -n "s/^- \\(.*spec.md\\)/\\1/p" "$here/prompt.md")" > got; test -x art || exit 1',
        judge='grep -q \'"path": "got"\' "$(grep -o "/.*judge_input.json" "$here/prompt.md")" && reply \'{"verdict": "passed"}\'',
    )
    plan = [task("A", lane="node1", expectedArtifacts=["art"]), task("B", "A", lane="node2")]
    flags = [
        "--input",
        world.root / "spec.md",
        "--copy",
        ".env",
        "--verify",
        "touch built",
        "--verify",
        "test -f built -a -f got",
    ]
    run = world.submit(*flags, plan=plan, env=world.env | {"PRIVATE": "mine"})
    assert run["passed"] and "do not get .env" in run.answer["warnings"][0]
    assert (run.file("A.out"), run.file("B.out"), run.file("got")) == (
        "node1 no no ",
        "node2 no no ",
        "notes\nThe spec.",
    )
    assert (run.read("workers/A/artifacts/art"), run.read("shared/outputs/A/n")) == (
        "a\n",
        "notes\n",
    )
    assert run.task("A")["nodes"] != run.task("B")["nodes"] and run["tokens"] == 360
    assert str(run.dir) in run.read("workers/B/prompt.md")
    world.git("fsck", "--no-dangling")
    wait_for(lambda: not world.processes())
    assert cluster.actors() == [] and not list(cluster.root.glob("node*/.kanban/node/runs/run_*"))


def test_a_node_keeps_its_repository_and_set_up_and_gets_copies_only_when_told(world, cluster):
    pinned(world, "node1")
    world.commit({".gitignore": ".env\n", "big": os.urandom(3 * 2**20)})
    world.commit({"later": "x"})
    world.git(
        "clone", "-q", "--depth=1", f"file://{world.repo}", str(shallow := world.root / "shallow")
    )
    world.write({".env": "KEY=1"}, shallow)
    world.script(worker='git log --oneline >/dev/null && cat .env > "$KANBAN_TASK_ID" || exit 1')
    flags = [
        "--workspace",
        shallow,
        "--copy",
        ".env",
        "--ship-copies",
        "--setup",
        'echo x >> "$SIGNALS/setups"',
    ]
    before = set(cluster.nodes["node1"].rglob("pack-*.pack"))
    for _ in range(2):
        run = world.submit(*flags, plan={"tasks": [task("A"), task("B", "A")], **NO_JUDGE})
        assert world.git("show", f"{run['branch']}:B", cwd=shallow) == "KEY=1"
    assert len(set(cluster.nodes["node1"].rglob("pack-*.pack")) - before) == 1
    assert (world.signals / "setups").read_text().split() == ["x", "x"]


def test_git_works_on_a_node_as_it_does_here(world):
    world.git("tag", "-a", "v1", "-m", "One")
    world.git("config", "core.autocrlf", "true")
    world.write({".git/info/exclude": "*.local", "../key": "KEY"})
    world.commit({".gitignore": ".env"})
    (world.repo / ".env").symlink_to(world.root / "key")
    world.script(
        A=r"touch creds.local; printf 'a\r\nb' > text; git describe main > said; cp .env got"
    )
    run = world.submit("--copy", ".env", "--ship-copies", plan=ONE)
    assert "creds.local" not in run.files()
    assert (run.file("text"), run.file("said")[:5], run.file("got")) == ("a\nb", "v1-1-", "KEY")
    world.commit({"sub/.gitattributes": "*.dat filter=secret"})
    assert "a git filter" in world.cli("submit", "--task", "x", code=2)


def test_a_retry_replaces_the_outputs_of_the_attempt_before(world):
    out = 'cd "$KANBAN_OUTPUT_DIR"'
    world.script(
        {"A.1": f"{out}; touch stale d; exit 1", "A": f"{out}; rm stale d; mkdir d; touch d/new"}
    )
    world.script(B=f"({out}; find ../A -type f) > seen")
    run = world.submit(plan={"tasks": [task("A"), task("B", "A")], **NO_JUDGE})
    assert run.file("seen") == "../A/d/new"


def test_a_check_in_a_new_worktree_has_what_the_one_before_it_built(world, cluster):
    world.commit({".gitignore": "dist"})
    wait = 'test $KANBAN_TASK_ID != check-2 || ! mkdir "$SIGNALS/second" || sleep 600'
    checks = ["--verify", "echo bad > dist", "--verify", f"{wait}; ! grep bad dist"]
    run = world.submit("-d", "--max-rounds", 0, *checks, plan=ONE)
    wait_for((world.signals / "second").exists)
    run.do("stop")
    wait_for(lambda: not world.processes())
    assert run.do("resume", "--watch", code=1).task("check-2")["outcome"] == "failed"


def test_old_tests_are_kept_and_new_ones_shown_in_a_nodes_sandbox(world, cluster):
    pinned(world, "node2")
    escape = 'echo x > "$CLUSTER/escaped"; echo x > ~/escaped; test "$NODE" = node2'
    add_suite(world, f"one grep -q 1 code.txt\nplace {escape}\n")
    edit = "sed -i 's/grep -q 1/grep -q 2/' tests/a.t; echo 'three grep -q 3 code.txt' >> tests/a.t"
    world.script(worker=f"echo 23 > code.txt; {edit}", judge=ruling("accepted", "a::one"))
    run = world.submit(*CHECK)
    proof = run.state()["tasks"]["check"]["result"]["proof"]
    assert run["passed"] and all(run.task(each)["nodes"] for each in ("baseline", "kept", "shown"))
    assert (proof["kept"], proof["shown"]["names"]) == (1, ["a::three"])
    assert [(each["name"], each["kind"]) for each in proof["breaches"]] == [("a::one", "edited")]
    assert run.state()["tasks"]["check"]["result"]["sandbox"]["kind"] == "namespaces"
    assert not any((each / "escaped").exists() for each in (cluster.root, cluster.nodes["node2"]))


def test_logs_stream_and_a_killed_supervisor_and_relay_take_the_attempt_up_again(world):
    world.script(worker=f"{say('Before.')}; signal agent; await go; {say('After.')}; echo x > x")
    run = world.submit("-d", plan=ONE)
    wait_for(lambda: "Before." in world.cli("logs", run.id))
    assert f"attempt 1 on {run.do('status').task('A')['nodes'][0]}" in world.cli("logs", run.id)
    os.kill(int(run.read("supervisor.lock")), signal.SIGKILL)
    relays = [each for each in world.processes() if "kanban.runners.ray.relay" in each.cmdline()]
    max(relays, key=psutil.Process.num_threads).kill()
    wait_for(
        lambda: (
            sum("kanban.runners.ray.relay" in words for words in world.command_lines()) == 2
            and not any(is_alive(each.pid) for each in relays)
        )
    )
    world.kill()
    world.signal("go")
    assert run.do("resume", "--watch").endings("A") == ["ok"]
    assert (world.starts(), run.file("x")) == (["A"], "x")
    assert [run.read("workers/A/events.jsonl").count(word) for word in ("Before.", "After.")] == [
        1,
        1,
    ]


def test_stop_leaves_no_actor_or_process_and_keeps_the_edits(world, cluster):
    pinned(world, "node1", extra="cpus = 2")
    world.script(worker=STUBBORN)
    run = world.submit("-d", plan=[task("A"), task("B")])
    pids = [world.await_signal("child"), world.await_signal("agent")]
    wait_for(lambda: "waiting for a node with 2 CPU" in world.cli("status", run.id))
    assert run.do("stop")["status"] == "stopped"
    assert not any(map(is_alive, pids)) and cluster.actors() == []
    assert "kept" in world.cli("diff", run.id, world.starts()[0])
    wait_for(lambda: not world.processes())


def test_a_lost_node_costs_no_retry_and_nothing_of_it_lands(world, cluster):
    world.configure("[lanes.a]\nagent = 'codex'\nresources = { spot = 1 }")
    doomed = cluster.add(spot=1)
    world.script({"A.1": STUBBORN, "A": "echo $NODE > good"})
    run = world.submit("-d", plan=ONE)
    pids = [world.await_signal("child"), world.await_signal("agent")]
    other = cluster.add(spot=1)
    cluster.kill(
        doomed, lambda process: process.name() == "raylet"
    )  # Ray would leave the agent alive
    wait_for(lambda: not any(map(is_alive, pids)))
    assert run.finish().endings("A") == ["lost", "ok"]
    assert (run.files(), run.file("good"), run.task("A")["retryCount"]) == (
        ["a.txt", "good"],
        other,
        0,
    )
    assert run.task("A")["nodes"][0] in run.task("A")["attempts"][0]["ending"]["reason"]
    cluster.kill(other)


def test_what_cannot_work_is_reported_with_its_cause(world, cluster):
    def failure(*flags, code=1, **options):
        return world.cli("submit", "--task", "x", "--max-retries", 0, *flags, code=code, **options)

    assert "cannot be reached: Connection refused" in failure(
        env=world.env | {"RAY_ADDRESS": "127.0.0.1:1"}
    )
    assert "needs a running cluster" in failure(code=2, env=world.env | {"RAY_ADDRESS": ""})
    assert "token" in failure(env=world.env | {"RAY_AUTH_TOKEN": "wrong"}).lower()
    assert "--in-place cannot" in failure("--in-place", code=2)
    # A node that an earlier test has killed is reported, until Ray knows it to be dead.
    wait_for(lambda: "Ready." in world.cli("doctor", "--verify", 'test -n "$NODE"', code=None))

    world.configure("ray_patience = 1\n[lanes.a]\nagent = 'codex'\ncpus = 64")
    assert "No node of the cluster has 64 CPU. The most on any node is 2 CPU" in failure()
    assert "64 CPU" in world.cli("doctor", code=1)
    world.configure("[lanes.a]\nagent = 'command'\nbin = 'nowhere'")
    for said in (failure(), world.cli("doctor", code=1)):
        assert "he node " in said and "nowhere is not a program" in said


def test_a_node_installs_once_for_all_its_worktrees_and_runs(world):
    pinned(world, "node1")
    world.commit({".gitignore": "node_modules\n", "deps.lock": "1\n"})
    world.script(worker='[ "$(cat node_modules/made-at)" = "$PWD" ] && touch "$KANBAN_TASK_ID"')
    install = 'echo x >> "$SIGNALS/installs"; mkdir node_modules; pwd > node_modules/made-at'
    for _ in range(2):
        plan = {"tasks": [task("A"), task("B")], **NO_JUDGE}
        assert {"A", "B"} <= set(world.submit("--install", install, plan=plan).files())
    assert (world.signals / "installs").read_text() == "x\n"


def test_candidates_are_cross_tested_and_compared_on_the_nodes(world, cluster):
    pinned(world, "node1", "node2")
    add_suite(world)
    world.script(
        worker='n=${KANBAN_RUN_ID##*_}; echo $n >> code.txt; echo "own grep -q $n code.txt" > tests/b.t',
        compare='git apply "$here/b.patch" && reply \'{"outcome": "b"}\'',
    )
    run = world.submit("--best-of", 2, "--solo", *CHECK)
    assert run["passed"] and {each["lanes"][0] for each in run["candidates"]} == {"node1", "node2"}
    assert [each["crossTests"][0]["failed"] for each in run["candidates"]] == [1, 1]


def test_images_and_messages_reach_a_node_and_another_node_gets_the_whole_prompt(world, cluster):
    pinned(world, "node1")
    world.write({"../first.png": png(), "../second.png": png()})
    show = 'for word in $arguments; do case $word in --image=*) cat "${word#*=}" > "${word##*/}";; esac; done'
    world.script({"A.1": f"{show}; {say('Starting.')}; signal working; await never"}, A=show)
    run = world.submit("-d", "--input", world.root / "first.png", plan=ONE)
    world.await_signal("working")
    # As if its thread were on a node that has since left.
    placement = run.dir / "workers/A/node.json"
    run.do("stop")
    placement.write_text(json.dumps(json.loads(placement.read_text()) | {"nodeId": "0" * 56}))
    run.do("tell", "Like this.", "--input", world.root / "second.png", "--watch")
    assert run.endings("A") == ["stopped", "ok"]
    assert run.files() == ["a.txt", "image-1-first.png", "image-2-second.png"]
    prompt = run.read("workers/A/prompt.md")
    assert prompt.count("Do the job.") == prompt.count("Like this.") == 1
