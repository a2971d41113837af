"""Notifications, to a command and to servers on loopback."""

import json
import os
import signal
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.support.world import task, wait_for

COMMAND = "command = 'cat >> \"$SIGNALS/told\"'"


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.heard.append((self.path, self.headers["Authorization"], body))
        if len(self.server.heard) <= self.server.unanswered:
            self.rfile.read()  # until the client gives up
            return
        answer = {
            "room_id": "!r:x",
            "event_id": f"${len(self.server.heard)}",
            "access_token": "from-login",
        }
        self.send_response(self.server.status)
        self.send_header("Content-Length", str(len(data := json.dumps(answer).encode())))
        self.end_headers()
        self.wfile.write(data)

    do_PUT = do_POST

    def log_message(self, *_):
        pass


@pytest.fixture
def service():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.heard, server.status, server.address = (
            [],
            200,
            f"127.0.0.1:{server.server_address[1]}",
        )
        server.unanswered = 0
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield server
        server.shutdown()


def told(world):
    """Once every notifier has finished."""
    wait_for(lambda: not any("kanban.notify.sender" in words for words in world.command_lines()))
    path = world.signals / "told"
    return list(map(json.loads, path.read_text().splitlines())) if path.exists() else []


def test_each_need_and_the_end_are_told_once_with_nothing_of_prompts_or_logs(world, server):
    world.configure(f"[notify]\n{COMMAND}")
    world.script({"A.1": "echo SECRET >&2; exit 1"})
    run = world.submit("--plan-approval", "--max-retries", 0, "--label", "Parser", code=3)
    assert len(told(world)) == 1
    rivals = [world.start("auto", run.id) for _ in range(4)]
    assert [rival.communicate() and rival.returncode for rival in rivals] == [3] * 4
    (run.dir / "notices/last").unlink()  # as if it was killed before it noted the notifier
    run.do("auto", code=3).do("approve", "--watch", code=1)
    assert len(told(world)) == 2
    run.do("retry", "--watch")
    messages = told(world)
    assert [(each["event"], each["passed"]) for each in messages] == [
        ("needs_you", False),
        ("needs_you", False),
        ("ended", True),
    ]
    assert messages[-1]["link"] == f"{server.url}#/runs/{run.id}"
    assert not any(word in json.dumps(messages) for word in ("SECRET", "Do the job", server.token))


@pytest.mark.parametrize(("flag", "code"), [("--plan-approval", 3), ("--no-auto", None)])
def test_a_run_that_is_held_from_its_start_is_told_of(world, flag, code):
    world.configure(f"[notify]\n{COMMAND}")
    world.submit(flag, plan=[task("A")], code=code)
    assert [each["event"] for each in told(world)] == ["needs_you"]


def test_a_target_that_does_not_answer_is_sent_it_again(world, service):
    service.unanswered = 1
    world.configure(f"[notify]\nurls = 'json://{service.address}?rto=1'")
    world.submit()
    wait_for(lambda: len(service.heard) > 1)
    assert service.heard[0] == service.heard[1]


@pytest.mark.parametrize("is_reboot", [False, True])
def test_a_notice_is_sent_again_if_its_sender_is_killed(world, is_reboot):
    hang = 'cd "$SIGNALS"; [ -e sender ] || { echo $PPID > pid; mv pid sender; exec sleep 600; }'
    world.configure(f"[notify]\ncommand = '{hang}; cat >> told'")
    run = world.submit()
    sender = world.await_signal("sender")
    if is_reboot:
        world.reboot()
        world.submit()  # any run will do
    else:
        os.kill(sender, signal.SIGKILL)
    assert [each["runId"] for each in told(world)].count(run.id) == 1
    assert not list(world.runs_dir.glob(".outbox/run_*"))


def test_a_need_that_has_been_met_is_not_tried_again(world):
    refuse = (
        'cd "$SIGNALS"; cat >> told; echo > tried; until [ -e met ]; do sleep 0.05; done; false'
    )
    world.configure(f"[notify]\ncommand = '{refuse}'\non = ['needs_you']")
    run = world.submit("--plan-approval", code=3)
    wait_for((world.signals / "tried").exists)
    run.do("approve")
    world.signal("met")
    assert len(told(world)) == 1


def test_a_lane_that_holds_up_many_runs_is_told_once(world):
    world.configure(f"[notify]\n{COMMAND}")
    world.script(worker="await go; refuse 'unexpected status 401 Unauthorized: key sk-SECRET'")
    runs = [world.submit("-d", plan=[task("A")]) for _ in range(3)]
    world.signal("go")
    wait_for(lambda: all(run.state()["status"] == "waiting" for run in runs))
    (message,) = wait_for(lambda: told(world))
    assert (message["event"], "codex is not logged in" in message["summary"]) == (
        "lanes_parked",
        True,
    )
    assert "SECRET" not in message["summary"]


def test_a_slow_or_broken_target_holds_up_neither_the_run_nor_the_others(world, service):
    urls = ["nonsense://SECRET", "json://127.0.0.1:1/SECRET", f"json://{service.address}/${{HOOK}}"]
    world.configure(
        f"[notify]\ncommand = 'sleep 600'\nurls = {json.dumps(urls)}\nlink = 'https://board.invalid/?token=SECRET'"
    )
    run = world.submit("--label", "Parser", env=world.env | {"HOOK": "hook"})
    ((path, _, body),) = wait_for(lambda: service.heard)
    assert (path, body["title"], body["type"]) == ("/hook", "kanban: Parser", "success")
    assert body["message"].endswith(f"https://board.invalid/#/runs/{run.id}")
    wait_for(lambda: "was not told" in run.read("notices/log"))
    assert "nonsense" in run.read("notices/log") and "SECRET" not in run.read("notices/log")


@pytest.mark.parametrize(("login", "token"), [("token", "token"), ("me:password", "from-login")])
def test_matrix_has_one_card_for_a_run_which_is_edited_in_place(world, service, login, token):
    world.configure(f"[notify]\nurls = 'matrix://{login}@{service.address}/#room:x'")
    run = world.submit("--plan-approval", code=3)
    told(world)
    run.do("approve", "--watch")
    told(world)
    first, *edits = [each for each in service.heard if "/send/" in each[0]]
    assert "m.relates_to" not in first[2] and {each[1] for each in edits} == {f"Bearer {token}"}
    original = {"rel_type": "m.replace", "event_id": f"${service.heard.index(first) + 1}"}
    assert all(body["m.relates_to"] == original for _, _, body in edits)
    assert "The verdict is passed" in edits[-1][2]["m.new_content"]["body"]


def test_the_config_is_the_users_alone_and_doctor_tries_it(world, service):
    world.configure(f"[notify]\n{COMMAND}\nurls = ['json://{service.address}']\non = 'needs_you'")
    assert world.submit()["passed"] and told(world) == []
    assert [each["state"] for each in world.json("doctor", "--notify")["checks"]] == ["ok", "ok"]
    service.status = 500
    world.cli("doctor", "--notify", code=1)
    world.write({".kanban/config.toml": f"[notify]\n{COMMAND}"})
    assert "can be set only in" in world.cli("submit", "--task", "x", code=2)
    world.configure("[notify]\ncomand = 'x'")
    assert "did you mean 'command'" in world.cli(
        "submit", "--task", "x", "--no-workspace-config", code=2
    )


def test_the_page_raises_one_browser_notification_for_each(world, page):
    page.add_init_script("""window.raised = []; window.Notification = class {
        static permission = "granted"; static requestPermission = async () => "granted";
        constructor(title) { raised.push(title); } }""")
    page.reload()
    page.get_by_role("button", name="Notify me in this browser").click()
    run = world.submit("--label", "Parser", "--plan-approval", code=3)
    wait_for(lambda: page.evaluate("raised") == ["Needs you: Parser"])
    run.do("approve", "--watch")
    wait_for(lambda: page.evaluate("raised") == ["Needs you: Parser", "The run has ended: Parser"])
