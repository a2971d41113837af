"""A mock of GitHub for the real `gh`."""

import json
import threading
from http.server import BaseHTTPRequestHandler
from socketserver import UnixStreamServer
from tempfile import TemporaryDirectory

import pytest

from tests.support.world import program


class GitHub(BaseHTTPRequestHandler):
    """Its GraphQL API, as far as `gh pr view BRANCH` and `gh issue view` use it."""

    def do_POST(self):
        asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        branch = asked["variables"].get("headRefName")
        nodes = [self.server.pull() | {"headRefName": branch}] if self.server.pull else []
        data = {
            "repository": {"pullRequests": {"nodes": nodes}, "defaultBranchRef": {"name": "main"}}
        }
        data["repository"] |= {"hasIssuesEnabled": True, "issue": self.server.issue}
        if "node(" in asked["query"]:  # an issue's comments
            data = {"node": {"comments": self.server.issue["comments"]}}
        body = json.dumps({"data": data}).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def github(world):
    """The real `gh`, with all of its traffic sent to a socket."""
    program("gh")
    with TemporaryDirectory() as short, UnixStreamServer(f"{short}/s", GitHub) as server:
        server.pull = server.issue = None
        world.write(
            {".config/gh/config.yml": f'version: "1"\nhttp_unix_socket: {short}/s\n'}, world.home
        )
        world.env |= {"GH_TOKEN": "none", "GH_NO_UPDATE_NOTIFIER": "1", "GH_REPO": "o/r"}
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()
