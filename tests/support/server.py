"""A real `kanban serve` on a free loopback port."""

import json
import signal
from http.client import HTTPConnection
from urllib.parse import urlsplit

from tests.support.world import Run


class Server:
    def __init__(self, world, port=0):
        self.world = world
        self.process = world.start("--json", "serve", "--port", port)
        self.link = json.loads(self.process.stdout.readline())["url"]
        self.port = urlsplit(self.link).port
        self.url, _, self.token = self.link.partition("?token=")
        self._stderr = None

    def stop(self):
        if self._stderr is None:
            self.process.send_signal(signal.SIGINT)
            self._stderr = self.process.communicate()[1]
        return self._stderr

    def open(self, method, path, body=None, headers=None):
        connection = HTTPConnection("127.0.0.1", self.port, timeout=60)
        given = {"Authorization": f"Bearer {self.token}", "Connection": "close"} | (headers or {})
        data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        connection.request(method, path, data, {k: v for k, v in given.items() if v is not None})
        return connection.getresponse()

    def request(self, method, path, body=None, status=200, headers=None):
        with self.open(method, path, body, headers) as response:
            text = response.read().decode()
        assert response.status == status, text
        return json.loads(text) if response.headers["Content-Type"] == "application/json" else text

    def get(self, path, **options):
        return self.request("GET", f"/api/{path}", **options)

    def post(self, path, body=None, **options):
        return self.request("POST", f"/api/{path}", body, **options)

    def submit(self, **fields):
        return Run(self.world, self.post("runs", {"taskText": "Do the job.", **fields}, status=201))
