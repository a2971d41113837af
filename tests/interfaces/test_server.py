"""The API, its guards and the scheduler."""

import json
import re
import stat
import sys
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote

import pytest

from kanban.server import markup
from kanban.server.change_feed import ChangeFeed
from kanban.store.index import Index
from kanban.system import locks
from tests.support.server import Server
from tests.support.world import is_alive, say, task, wait_for

NO_TOKEN = {"Authorization": None}


def test_a_run_goes_through_and_is_the_same_view_as_in_the_cli(world, server):
    run = server.submit(label="From the API", maxParallel=2, verify=["true"]).finish()
    assert run["passed"]
    assert server.get(f"runs/{run.id}/status")["run"] == run.answer["run"]
    assert server.get(f"runs/{run.id}/result")["result"] == run.answer["result"]
    assert server.get("runs")["runs"] == world.json("runs")["runs"]
    assert server.get(f"runs/{run.id}/task-text") == "Do the job.\n"
    assert server.get(f"runs/{run.id}/tasks/A/file") == "Did A."
    assert server.post(f"runs/{run.id}/apply")["files"] == ["A.out"]
    assert server.post("prune", {"runs": [run.id]})["removed"] == []
    assert len(server.post("prune", {"runs": [run.id], "confirm": True})["removed"]) == 1


def test_a_run_can_be_taken_step_by_step(world, server):
    world.script({"judge.1": "true", "judge.2": "true"})
    run = server.submit(auto=False)
    assert (run.finish()["status"], run["stalled"], world.starts()) == ("created", False, [])
    server.post(f"runs/{run.id}/plan", status=202)
    assert run.finish()["status"] == "planned"
    server.post(f"runs/{run.id}/judge", status=409)
    server.post(f"runs/{run.id}/dispatch", status=202)
    assert run.finish()["status"] == "judge_failed"
    server.post(f"runs/{run.id}/judge", status=202)
    assert run.finish()["passed"]


@pytest.mark.parametrize(
    ("body", "code"),
    [
        ({}, "empty_task"),
        (b"{", "bad_request"),
        (b'{"taskText": "\xff"}', "bad_request"),
        ({"taskText": " "}, "empty_task"),
        ({"taskText": "x", "codexBin": "/bin/sh"}, "bad_request"),
        ({"taskText": "x", "maxParallel": 0}, "bad_setting"),
        ({"taskText": "x", "workspace": "/no/where"}, "bad_workspace"),
        ({"taskText": "x", "plan": {"tasks": [{"id": "A"}]}}, "invalid_plan"),
    ],
)
def test_bad_input_is_400_and_creates_nothing(server, body, code):
    assert server.post("runs", body, status=400)["error"]["code"] == code
    assert server.get("runs")["count"] == 0


def test_every_route_is_guarded_and_described(world, server):
    run = world.submit("--no-auto")
    document = server.get("openapi.json")
    routes = [(m.upper(), path) for path, methods in document["paths"].items() for m in methods]
    assert ("GET", "/api/events") in routes
    for method, path in routes:
        path = path.format(runId=run.id, taskId="A", lane="codex")
        if path != "/api/health":
            server.request(method, path, status=401, headers=NO_TOKEN)
            server.request(method, path, status=401, headers={"Authorization": "Bearer wrong"})
        for foreign in (
            {"Origin": "http://localhost:1"},
            {"Origin": "null"},
            {"Host": "evil.example"},
            {"Sec-Fetch-Site": "same-site"},
        ):
            server.request(method, path, status=403, headers=foreign)
    server.request(
        "GET", "/", status=403, headers={"Host": f"127.0.0.1.evil.example:{server.port}"}
    )
    assert run.do("status")["status"] == "planned"
    assert set(server.get("health", headers=NO_TOKEN)) == {"ok", "version"}
    for name in re.findall(r'"#/components/schemas/([^"]+)"', json.dumps(document)):
        assert name in document["components"]["schemas"]
    assert "taskText" in document["components"]["schemas"]["NewRun"]["properties"]


def test_the_link_is_exchanged_for_a_cookie_and_a_browsers_link_works_once(world, server):
    def log_in(link):
        with server.open("GET", "/?" + link.partition("?")[2], headers=NO_TOKEN) as response:
            assert response.status == 303
            assert "default-src 'none'" in response.headers["Content-Security-Policy"]
            return response.headers["Set-Cookie"], response.headers["Location"]

    cookie, place = log_in(server.link)
    assert "HttpOnly" in cookie and "SameSite=strict" in cookie and server.token not in cookie
    with_cookie = NO_TOKEN | {"Cookie": cookie.partition(";")[0]}
    key = place.removeprefix("/?key=")
    server.get("runs", headers=with_cookie | {"Page-Key": key})
    server.get(f"runs?key={key}", headers=with_cookie)
    server.get("runs", headers=with_cookie, status=401)  # which servers on other ports get too
    server.get(f"runs?key={key}", headers=NO_TOKEN, status=401)
    assert log_in("?token=wrong") == (None, "/?refused")
    assert stat.S_IMODE((world.runs_dir / ".server/token").stat().st_mode) == 0o600

    world.write({"browser": '#!/bin/sh\necho "$1" > "$SIGNALS/link"\n'}, world.scripts)
    (world.scripts / "browser").chmod(0o755)
    assert (
        world.cli("open", env=world.env | {"BROWSER": str(world.scripts / "browser")})
        == server.link + "\n"
    )
    opened = (world.signals / "link").read_text().strip()
    assert server.token not in opened
    assert [log_in(opened)[1], log_in(opened)[1]] == [place, "/?refused"]


def test_a_huge_body_is_refused(server):
    server.request("POST", "/api/runs", status=413, headers={"Content-Length": str(2**30)})


def test_no_file_outside_a_run_is_served(world, server):
    world.write({"secret": "hunter2"}, world.home)
    world.script(
        A='cd "$KANBAN_OUTPUT_DIR"; echo "<b>" > ok.html; ln -s ~/secret link; ln -s ~ dir; mkfifo pipe'
    )
    run = world.submit()
    files = f"runs/{run.id}/tasks/A/file?name="
    with server.open("GET", f"/api/{files}outputs/ok.html") as response:
        assert (response.read(), response.headers.get_content_type()) == (b"<b>\n", "text/plain")
    for name in ("outputs/link", "outputs/dir/secret", "outputs/pipe", "artifacts", "nothing"):
        server.get(files + name, status=404)
    for name in (
        "../../../../secret",
        f"{world.home}/secret",
        "outputs/../../../../../secret",
        "a%00",
    ):
        server.get(files + name, status=400)
    listed = [each["name"] for each in server.get(f"runs/{run.id}/tasks/A")["files"]]
    assert [name for name in listed if name.startswith("outputs")] == ["outputs/ok.html"]

    for name in ("task.md", "workers/A/events.jsonl"):
        (run.dir / name).unlink()
        (run.dir / name).symlink_to(world.home / "secret")
    server.get(f"runs/{run.id}/task-text", status=404)
    assert server.get(files + "events.pretty") == ""
    for path in ("/../pyproject.toml", "/%2e%2e/pyproject.toml", "/api/runs/..%2f..%2f/status"):
        server.request("GET", path, status=404)


def test_gets_take_no_lock_and_change_nothing(world, server):
    run = world.submit()
    paths = [
        path for path, methods in server.get("openapi.json")["paths"].items() if "get" in methods
    ]
    with locks.locked(run.dir / "run_state.lock"):
        before = {path: path.stat().st_mtime_ns for path in run.dir.rglob("*")}
        for path in set(paths) - {"/api/events"}:
            query = "?path=A.out" if "diff" in path else ""
            server.request("GET", path.format(runId=run.id, taskId="A", lane="codex") + query)
        assert {path: path.stat().st_mtime_ns for path in run.dir.rglob("*")} == before


def test_lists_are_filtered_and_paged(world, server):
    runs = [world.submit("--label", label) for label in ("Red fox", "Blue fox", "Red hen")]
    server.post(f"runs/{runs[2].id}/archive")
    server.request("PATCH", f"/api/runs/{runs[1].id}/label", {"label": "Grey fox"})

    def labels(query):
        answer = server.get(f"runs?{query}")
        return [run["label"] for run in answer["runs"]], answer["hasMore"]

    assert labels("limit=1") == (["Grey fox"], True)
    assert labels("limit=1&offset=1") == (["Red fox"], False)
    assert labels("includeArchived=1&search=RED") == (["Red hen", "Red fox"], False)
    assert labels("search=grey") == (["Grey fox"], False)
    assert labels("workspace=/elsewhere") == labels("active=true") == ([], False)
    server.get("runs?limit=-1", status=400)


def test_activity_is_paged_without_gaps_or_repeats(world, server):
    event = '{\\"type\\":\\"item.completed\\",\\"item\\":{\\"type\\":\\"agent_message\\",\\"text\\":\\"$n\\"}}'
    world.script(A=f'for n in $(seq 400); do event "{event}"; done')
    path = f"runs/{world.submit().id}/tasks/A/activity"
    pages = [server.get(path)]
    while pages[0]["start"]:
        pages.insert(0, server.get(f"{path}?before={pages[0]['start']}"))
    assert len(pages) == 3
    assert [item["html"] for page in pages for item in page["items"]] == [
        f"<p>{n}</p>\n" for n in range(1, 401)
    ]
    assert server.get(f"{path}?after={pages[-1]['end']}")["items"] == []


def test_a_diff_has_the_right_numbers_and_is_paged(world, server):
    world.script(
        A="sed 's/^line 10$/-- <b>/' a.txt > n; mv n a.txt; seq 1500 > big.py; for n in $(seq 250); do touch z$n; done"
    )
    path = f"runs/{world.submit().id}/diff"
    assert [
        (len(p["files"]), p["total"]) for p in (server.get(path), server.get(f"{path}?offset=200"))
    ] == [(200, 252), (52, 252)]
    changed = [
        line for line in server.get(f"{path}/file?path=a.txt")["lines"] if line["kind"] != "same"
    ][1:]
    assert [(each["old"], each["new"], each["html"]) for each in changed] == [
        (10, None, "line 10"),
        (None, 10, "-- &lt;b&gt;"),
    ]
    last = server.get(f"{path}/file?path=big.py&offset=1000")
    assert (last["hasMore"], last["lines"][-1]["html"]) == (
        False,
        '<span class="number">1500</span>',
    )


def test_a_diff_stays_the_runs_own_across_an_update_with_a_conflict(world, server):
    world.script(
        A="sed '1s/$/ by the run/' a.txt > n; mv n a.txt; echo kept > kept",
        update="sed -e '/^[<=>]/d' -e '/user/d' a.txt > n; mv n a.txt",
    )
    run = world.submit()
    path, seen = f"runs/{run.id}/diff", run["commit"]
    before = server.get(path)
    theirs = (world.repo / "a.txt").read_text().replace("line 1\n", "by the user\n")
    world.commit({"a.txt": theirs, "main.txt": "newer"})
    run.do("update", "--watch")
    assert server.get(f"{path}?commit={seen}") == before
    since = server.get(f"{path}?since={seen}")
    assert [each["path"] for each in since["files"]] == ["a.txt"] and "conflict" in since["note"]
    lines = server.get(f"{path}/file?path=a.txt&since={seen}")["lines"]
    assert "by the user" in [each["text"] for each in lines if each["kind"] == "removed"]
    server.get(f"{path}?since={world.git('rev-parse', 'main')}", status=409)
    server.get(f"{path}?since={seen}&task=A", status=400)
    server.get(f"{path}/context?path=/a.txt", status=400)


def test_a_hunk_that_begins_inside_a_string_is_highlighted_as_in_its_file(world, server):
    world.commit({"a.py": '"""\n' + "if words\n" * 9 + '"""\nimport os\n'})
    world.script(A="sed 's/os/io/' a.py > n; mv n a.py")
    path = f"runs/{world.submit().id}/diff"
    diff = server.get(f"{path}/file?path=a.py")
    hunk, words, *_, removed, added = diff["lines"]
    assert hunk["gap"] == {"old": 1, "new": 1, "count": 8} and not diff["outline"]["rest"]["count"]
    assert all(line["html"].startswith('<span class="keyword">') for line in (removed, added))
    (context,) = server.get(f"{path}/context?path=a.py&offset=4&limit=1")["lines"]
    assert context["new"] == 5
    assert context["html"] == words["html"] == '<span class="string">if words</span>'


def test_a_files_diff_is_that_files_alone(world, server):
    world.commit({"thing": "was a file\n"})
    world.script(
        A=r"""rm thing; mkdir thing; echo inside > thing/in; echo odd > "$(printf 'caf\351')"; echo star > 'a*]'"""
    )
    path = f"runs/{world.submit().id}/diff"
    texts = {}
    for each in server.get(path)["files"]:
        lines = server.get(f"{path}/file?path={quote(each['path'])}")["lines"]
        texts[each["path"]] = [line["text"] for line in lines if line["old"] or line["new"]]
    assert texts == {
        "a*]": ["star"],
        "caf\ufffd": ["odd"],
        "thing": ["was a file"],
        "thing/in": ["inside"],
    }
    server.get(f"{path}/file?path=../x", status=400)


def test_a_run_that_stalls_is_streamed_although_its_journal_is_unchanged(world):
    world.script(A="signal A; await never")
    run = world.submit("-d")
    world.await_signal("A")
    world.reboot()
    feed, told = ChangeFeed(Index(world.runs_dir)), []
    with feed.subscribed(told.append):
        feed._poll()
        told.clear()
        feed._report_stalls()
        feed._report_stalls()
        assert [news.runs for news in told] == [{run.id}]
        run.do("resume")
        feed._report_stalls()
        assert [news.runs for news in told] == [{run.id}, {run.id}]


def test_changes_made_by_any_process_are_streamed(world, server):
    world.script(A=f"await go; {say('hello')}; await never")
    with server.open("GET", "/api/events") as response:
        news = (json.loads(line[5:]) for line in response if line.startswith(b"data:"))
        assert next(news)["everything"]
        run = world.submit("-d", plan=[task("A")])
        next(each for each in news if run.id in each["runs"])
        world.signal("go")
        next(each for each in news if run.id in each["activity"])
        run.do("rename", "x")
        next(each for each in news if run.id in each["runs"])


def test_a_moved_branch_is_streamed_although_no_run_has_changed(world, server):
    world.submit(plan=[task("A")])
    with server.open("GET", "/api/events") as response:
        news = (json.loads(line[5:]) for line in response if line.startswith(b"data:"))
        assert next(news)["everything"] and server.get("runs")["runs"][0]["standing"] == "ready"
        world.commit({"b.txt": "newer"})
        assert next(each for each in news if each["everything"])
        assert server.get("runs")["runs"][0]["standing"] == "outdated"


def test_the_scheduler_revives_a_stalled_run_and_leaves_a_held_one(world):
    world.script({"A.1": "signal A; await never"})
    held, stalled = world.submit("--no-auto"), world.submit("-d", plan=[task("A")])
    world.await_signal("A")
    world.kill()
    server = Server(world)
    wait_for(lambda: stalled.state()["status"] == "judged")
    server.stop()
    assert (held.do("status")["status"], world.starts()) == (
        "planned",
        ["planner", "A", "A", "judge"],
    )


def test_one_server_at_a_time_and_stopping_it_stops_no_agent(world, server):
    error = world.error("serve", "--port", 0)
    assert (error["code"], server.url in error["message"]) == ("server_running", True)
    assert (
        "another --port"
        in world.error("serve", "--port", server.port, "--runs-dir", world.root / "other")[
            "message"
        ]
    )
    world.script(A="signal A; await go")
    run = server.submit()
    agent = world.await_signal("A")
    server.stop()
    assert is_alive(agent)
    assert world.error("open")["code"] == "no_server"
    world.signal("go")
    assert run.finish().endings("A") == ["ok"]


def test_the_environment_sets_the_token_and_a_host_name_is_ignored(world):
    world.env |= {"HOST": "x86_64-conda-linux-gnu", "KANBAN_TOKEN": "my-token"}
    world.script(A='echo "token: $KANBAN_TOKEN" > seen')
    server = Server(world)
    assert server.link == f"http://127.0.0.1:{server.port}/?token=my-token"
    assert server.submit().finish().file("seen") == "token: "
    server.stop()


def test_markdown_is_the_same_when_its_first_uses_come_at_once():
    text, before = "*a* [b](c)\n\n|a|\n|-:|\n|b|", sys.getswitchinterval()
    right = markup.markdown(text)
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(4) as pool:
            for _ in range(500):
                markup._parser.cache_clear()
                markup._parser()
                assert set(pool.map(markup.markdown, [text] * 4, timeout=30)) == {right}
    finally:
        sys.setswitchinterval(before)


@pytest.mark.slow
def test_doctor_and_simulate_have_routes(world, server):
    examined = server.post("doctor", {"workspace": str(world.repo), "verify": ["false"]})
    states = {check["name"]: check["state"] for check in examined["checks"]}
    assert states["worktree"] == "ok" and states["check"] != "ok"
    plan = {"tasks": [task("A"), task("B", "A")], "finalJudgeRequired": False}
    assert server.post("simulate", {"plan": plan})["simulation"]["finishSeconds"] == 1200
