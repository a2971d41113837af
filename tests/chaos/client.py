"""How the storm's people reach kanban: by its commands or its server, any of which may die."""

import json
import re
import threading
import time
from collections import Counter
from http.client import HTTPConnection, HTTPException
from urllib.parse import urlsplit

from kanban.store import journal, server_address
from kanban.store.layout import RunDir

TOKEN = "chaos"
STALENESS = 0.1  # seconds, the most that `runs` is behind


class Client:
    """An answer is empty if the process that was to give it has been killed."""

    def __init__(self, world):
        self._world = world
        self.faults, self.refusals = [], Counter()
        self.commands = set()  # the processes of those that are under way
        # Held to start a process or to use the disks, and throughout a power cut.
        self.power = threading.RLock()
        self._server = None
        self._runs, self._read_at = [], 0
        world.env["KANBAN_TOKEN"] = TOKEN

    def runs(self):
        """Read from the disk, and not too often, or looking would take most of the processor."""
        with self.power:
            if time.monotonic() > self._read_at + STALENESS:
                folders = self._world.runs_dir.glob("run_*")
                self._runs = [journal.load(RunDir(path)) for path in folders]
                self._read_at = time.monotonic()
            return self._runs

    def cli(self, *args):
        with self.power:
            process = self._world.start("--json", *args)
            self.commands.add(process)
        said, complaint = process.communicate()
        with self.power:
            self.commands.remove(process)
        if "Traceback" in complaint:
            self.faults.append(complaint)
        return self._read(said) if process.returncode >= 0 else {}

    def http(self, path, body):
        with self.power:
            address = server_address.read(self._world.runs_dir)
        if not (address and self._is_serving() and address.pid == self._server.pid):
            return {}
        connection = HTTPConnection(urlsplit(address.url).netloc)
        try:
            headers = {"Authorization": f"Bearer {TOKEN}"}
            connection.request("POST", f"/api/{path}", json.dumps(body), headers)
            return self._read(connection.getresponse().read())
        except (ConnectionError, HTTPException):
            return {}
        finally:
            connection.close()

    def either(self, dice, verb, run_id=None, **fields):
        """An operation whose flags and JSON fields have the same names."""
        if dice.random() < 0.6:
            return self.http(f"runs/{run_id}/{verb}" if run_id else verb, fields)
        return self.cli(verb, *filter(None, [run_id]), *_flags(fields))

    def submit(self, text, fields, by_http):
        if not by_http:
            return self.cli("submit", "-d", "--task", text, *_flags(fields))
        body = {re.sub(r"-(.)", lambda m: m[1].upper(), name): v for name, v in fields.items()}
        return self.http("runs", {"taskText": text, **body})

    def keep_serving(self):
        with self.power:
            if not self._is_serving():
                self.stop_serving()
                self._server = self._world.start("serve", "--port", 0)

    def stop_serving(self):
        if self._server:
            self._server.terminate()
            if "Traceback" in (complaint := self._server.communicate()[1]):
                self.faults.append(complaint)
        self._server = None

    def _read(self, text):
        answer = json.loads(text)
        if error := answer.get("error"):
            self.refusals[error["code"]] += 1
        return answer

    def _is_serving(self):
        return self._server and self._server.poll() is None


def _flags(fields):
    return [f"--{name}" if value is True else f"--{name}={value}" for name, value in fields.items()]
