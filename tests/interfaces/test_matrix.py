"""Matrix cards through the real Apprise, to a homeserver on loopback."""

import gc
import json
import ssl
import subprocess
import threading
from contextlib import ExitStack
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import unquote

import pytest

from kanban.notify import targets
from kanban.notify.notification import Notification, Undelivered
from tests.support.world import program

pytestmark = pytest.mark.filterwarnings(
    "ignore:Unverified HTTPS request", "ignore:'imghdr' is deprecated"
)

VERSION_12 = "!" + "aB3_-" * 8 + "xyz"
WELL_KNOWN = "/.well-known/matrix/client"
MESSAGE = Notification(
    event="ended",
    id="run.1",
    run_id="run",
    label="Parser",
    status="judged",
    passed=True,
    summary="It passed.",
    link=None,
    command="kanban result run",
    at=datetime(2027, 1, 1, tzinfo=UTC),
)


class Homeserver(BaseHTTPRequestHandler):
    def do_GET(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        path = unquote(self.path)
        self.server.heard[path] = body
        usual = {
            "user_id": "@me:home.test",
            "access_token": "t",
            "room_id": "!r:x",
            "event_id": "$1",
        }
        status, answer = self.server.answers.get(path, (200, usual))
        self.send_response(status)
        self.send_header("Content-Length", str(len(data := json.dumps(answer).encode())))
        self.end_headers()
        self.wfile.write(data)

    do_POST = do_PUT = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture
def serve(tmp_path):
    """With TLS, as Apprise does discovery only then."""
    key, certificate = tmp_path / "key", tmp_path / "certificate"
    words = ["req", "-x509", "-nodes", "-subj", "/CN=test", "-newkey", "rsa:2048"]
    argv = [program("openssl"), *words, "-keyout", key, "-out", certificate]
    subprocess.run(argv, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)

    def serve():
        server = stack.enter_context(HTTPServer(("127.0.0.1", 0), Homeserver))
        server.socket = context.wrap_socket(server.socket, server_side=True)
        server.heard, server.answers = {}, {WELL_KNOWN: (404, {})}
        server.address = f"127.0.0.1:{server.server_address[1]}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        stack.callback(server.shutdown)
        return server

    with ExitStack() as stack:
        yield serve


def send(server, room="#a:x", options="", login="token"):
    url = f"matrixs://{login}@{server.address}/{room}?verify=no&{options}"
    targets.for_url(url).send(MESSAGE, {})


def cards(server):
    return [body for path, body in server.heard.items() if "/send/" in path]


def test_the_server_is_discovered_unless_that_is_turned_off_or_broken(serve):
    named, real = serve(), serve()
    named.answers[WELL_KNOWN] = 200, {"m.homeserver": {"base_url": f"https://{real.address}/"}}
    send(named)
    assert (list(named.heard), len(cards(real))) == ([WELL_KNOWN], 1)
    send(named, options="discovery=no")
    assert cards(named)
    named.heard, named.answers[WELL_KNOWN] = {}, (403, {})
    send(named)
    assert cards(named)


@pytest.mark.parametrize("login", ["token", "me:password"])
def test_rooms_are_named_as_the_server_knows_them(serve, login):
    for room, options, joined in (
        (VERSION_12, "", VERSION_12),
        ("!old", "", "!old:home.test"),
        ("!old", "hsreq=no", "!old"),
        ("agents", "", "#agents:home.test"),
        ("#agents:other.test:8448", "", "#agents:other.test:8448"),
    ):
        send(server := serve(), room, options, login)
        joins = [path for path in server.heard if "/join/" in path]
        assert joins == [f"/_matrix/client/v3/join/{joined}"]
        assert cards(server)[0]["msgtype"] == "m.notice"


def test_the_api_version_and_message_type_are_the_urls_and_the_device_stays_logged_in(serve):
    send(server := serve(), options="v=2&msgtype=text", login="me:password")
    gc.collect()
    assert server.heard["/_matrix/client/r0/login"]["device_id"] == "kanban"
    assert cards(server)[0]["msgtype"] == "m.text"
    assert not any("/v3/" in path or "logout" in path for path in server.heard)


def test_a_missing_room_is_created_and_a_refusal_is_reported(serve):
    server, join = serve(), "/_matrix/client/v3/join/#a:x"
    server.answers[join] = 404, {"errcode": "M_NOT_FOUND"}
    send(server)
    assert cards(server) and "initial_state" not in server.heard["/_matrix/client/v3/createRoom"]
    server.answers[join] = 403, {"errcode": "M_FORBIDDEN"}
    with pytest.raises(Undelivered, match="403 to join"):
        send(server)


@pytest.mark.parametrize(
    ("options", "keeps_card"),
    [("e2ee=no", True), ("e2ee=yes", False), ("autoverify=yes", False), ("mode=slack", False)],
)
def test_a_url_that_a_card_cannot_serve_is_left_to_apprise(options, keeps_card):
    assert targets.for_url(f"matrixs://token@127.0.0.1:1/#a:x?{options}").keeps_card == keeps_card
