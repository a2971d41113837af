"""What the board, Team and the form ask of the server."""

import shutil
from concurrent.futures import ThreadPoolExecutor

from kanban.server.auth import Access
from tests.support.flows import END, claim, flow, pulled, save, stage, start
from tests.support.server import Server
from tests.support.world import task, wait_for


def labels(server, query):
    return [run["label"] for run in server.get(f"runs?{query}")["runs"]]


def test_a_request_with_a_key_makes_its_runs_once(world, server):
    body = {"each": "- One\n- Two\n- Three", "auto": False, "idempotencyKey": "k"}

    def submit(to):
        return [run["runId"] for run in to.post("runs", body, status=201)["runs"]]

    with ThreadPoolExecutor() as pool:
        first, second = pool.map(submit, [server, server])
    server.stop()
    again = Server(world)
    assert first == second == submit(again)
    assert (
        again.post("runs", body | {"each": "- Four"}, status=409)["error"]["code"] == "key_reused"
    )

    shutil.rmtree(world.runs_dir / first[2])  # as if a kill had come before it was put in place
    assert submit(again)[:2] == first[:2]
    assert sorted(labels(again, "")) == ["One", "Three", "Two"]
    again.stop()


def test_finished_runs_are_ordered_by_their_end_and_found_by_what_is_shown(world, server):
    world.script(A="await go", B="exit 1")
    long = server.submit(taskText="Long\n\nAdd pagination 27", plan={"tasks": [task("A")]})
    short = world.submit("--label", "Short", plan=[task("C")])
    world.signal("go")
    long.finish()
    short.do("rename", "Brief")
    world.submit("--label", "Held", "--no-auto", plan=[task("B")])
    assert labels(server, "active=false") == ["Brief", "Long"]
    assert labels(server, "active=false&order=ended") == ["Long", "Brief"]
    for words, found in {
        "pagination+27": ["Long"],
        "brief+" + short.id[4:8]: [],
        short.short: ["Brief"],
        short.id: ["Brief"],
        "PASSED+project": ["Brief", "Long"],
        "%E9%80%9A%E8%BF%87": ["Brief", "Long"],
        "planned": ["Held"],
    }.items():
        assert labels(server, f"search={words}") == found


def test_a_park_by_hand_simply_ends(world, server):
    world.script(worker="await go")
    server.post("lanes/codex/park", {"duration": "1s"})
    wait_for(lambda: server.get("lanes")["lanes"][0]["health"] == "healthy")
    server.submit(plan={"tasks": [task("A"), task("B")]})
    wait_for(lambda: len(server.get("queue")["atWork"]) == 2)
    assert server.get("lanes")["lanes"][0]["parking"] is None


def test_roles_has_those_at_work_even_beside_an_untrusted_config(world, server):
    start(world, pulled(stage("a", "done", role="editor"), END, role={"id": "editor"}), "-d")
    claim(world, role="editor")
    world.write({".kanban/config.toml": "setup = 'true'"})
    roles = {each["name"]: each["running"] for each in server.get("roles")["roles"]}
    assert (roles["editor"], roles["worker"]) == (1, 0)
    assert [(each["lane"], each["member"]) for each in server.get("queue")["atWork"]] == [
        ("desk", "ann")
    ]


def test_a_required_parameter_cannot_be_blank(world, server):
    path = save(world, flow(stage("a", "done"), END, params={"what": None}))
    body = {"taskText": "x", "workflow": str(path), "params": {"what": " "}}
    assert server.post("runs", body, status=400)["error"]["code"] == "bad_param"


def test_a_one_time_link_stays_spent_after_a_restart(tmp_path):
    first = Access(tmp_path)
    first.token = "secret"
    ticket = first.ticket()
    assert [first.redeem(ticket), first.redeem(ticket)] == [True, False]
    second = Access(tmp_path)
    second.token = "secret"
    assert not second.redeem(ticket)
    assert second.redeem(second.ticket())
