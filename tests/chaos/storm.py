"""Many runs at once, with users and pull workers racing, while processes are killed at random.

The seed fixes each actor's choices. The order in which they meet is the machine's.
"""

import json
import random
import socket
import threading
import time
from collections import Counter, defaultdict
from contextlib import contextmanager, suppress
from http.client import HTTPConnection, HTTPException
from itertools import count
from pathlib import Path

import psutil

from tests.chaos import audit
from tests.support.flows import END, flow, save, stage
from tests.support.world import is_alive, reply, task, verdict

CONFIG = """global_limit = 4
max_parallel = 2
[lanes.a]
agent = "codex"
concurrency = 3
env = { LANE = "a" }
[lanes.b]
agent = "codex"
concurrency = 3
env = { LANE = "b" }
"""
PLAN = [task("clash-1"), task("clash-2"), task("flaky"), task("last", "clash-1", "flaky")]
WORKFLOW = flow(
    stage("build", "review"),
    stage("review", "parts", role="hand"),
    stage("parts", "done", workflow="default", units=["A part."]),
    END,
    roles=[
        {"id": "worker", "providers": ["a", "b"]},
        {"id": "hand", "providers": ["desk"], "instances": 2},
    ],
    providers=[{"id": name} for name in ("a", "b", "desk")],
    gates=[{"id": "sign", "after": "review", "checkpoint": True}],
    policies={"leaseSeconds": 5, "retry": {"backoffSeconds": [0.1]}},
)
VICTIMS = ["supervisor", "keeper", "agent", "git"] * 3
VICTIMS += ["forkserver", "scheduler", "scheduler's fork", "command"] * 2 + ["server"]
# The workers' test passes on their code and fails on the starting code, so every trial is needed.
CHECK = "test -f shared; test ! -f tests/new.sh || sh tests/new.sh"
# Last of all, so that an agent which is killed on the way has not heard its prompt.
HEAR = 'cat >> "$SIGNALS/heard" || exit 1'
LIVE_RUNS = 5
TOKEN = "chaos"
# Every Python of the run loads this. Each fsync burns a byte of the fuse, and the last one kills.
TRIPWIRE = """
import fcntl, os

def fsync(descriptor, real=os.fsync):
    real(descriptor)
    if "/.index/" not in os.readlink(f"/proc/self/fd/{descriptor}"):
        with open(os.environ["SIGNALS"] + "/fuse", "ab") as fuse:
            fcntl.flock(fuse, fcntl.LOCK_EX)
            if (length := os.fstat(fuse.fileno()).st_size) and not fuse.truncate(length - 1):
                os.kill(os.getpid(), 9)

os.fsync = fsync
"""


class Storm:
    def __init__(self, world, seed):
        self.world, self._seed = world, seed
        self.kills, self.faults = Counter(), []
        self.acknowledged = defaultdict(list)  # by run: what its journal must hold
        self._is_raging, self._is_over = True, False
        self._active = []
        world.configure(CONFIG)
        world.commit({"shared": "first\n"})
        world.script(
            planner=reply({"tasks": PLAN}),
            worker=Path(__file__).with_name("worker.sh").read_text() + HEAR,
            judge=f"{verdict('passed')}; {HEAR}",
        )
        world.env["KANBAN_TOKEN"] = TOKEN
        # Only the poll notices a keeper that dies after its fork server was killed.
        world.env["KANBAN_AUTO_POLL_MS"] = "10000"
        self._workflow = save(world, WORKFLOW)
        with socket.create_server(("127.0.0.1", 0)) as free:
            self._port = free.getsockname()[1]
        self._server = None

    def at_random(self, kills, more=()):
        with self._raging(self._submit, self._meddle, self._steer, *more):
            dice = random.Random(self._seed)
            while self.kills.total() < kills and not self.faults:
                time.sleep(dice.uniform(0, 0.3))
                self._kill(dice)

    def at_each_commit(self):
        """One run for each fsync that a run has, in whichever process. It dies just after it."""
        self.world.write({"sitecustomize.py": TRIPWIRE}, hook := self.world.root / "hook")
        self.world.env["PYTHONPATH"] = str(hook)
        fuse = self.world.signals / "fuse"
        with self._raging():
            for workflow in ([], ["--workflow", self._workflow]):
                for length in count(1):
                    fuse.write_bytes(bytes(length))
                    self._cli("submit", "-d", "--task", "x", *workflow)
                    self._await_rest()
                    if fuse.stat().st_size or self.faults:
                        break
                    self.kills["at a commit"] += 1
            fuse.write_bytes(b"")

    def audit(self):
        return audit.faults(self.world, self.acknowledged)

    @contextmanager
    def _raging(self, *more):
        """Ends when no run is active, or there is no progress."""
        actors = [self._serve, self._attend, self._pull, self._pull, *more]
        threads = [threading.Thread(target=self._repeat, args=each) for each in enumerate(actors)]
        for thread in threads:
            thread.start()
        try:
            yield
            self._is_raging = False
            time.sleep(2)  # for the submits that are under way
            self._await_rest()
        finally:
            self._is_raging, self._is_over = False, True
            for thread in threads:
                thread.join()
            self._server.terminate()
            self._finish(self._server)

    @property
    def is_raging(self):
        return self._is_raging

    def _repeat(self, number, actor):
        dice = random.Random(f"{self._seed} {number}")
        while not self._is_over:
            try:
                actor(dice)
            except Exception as error:
                self.faults.append(f"{actor.__name__}: {error!r}")
            time.sleep(dice.uniform(0.1, 0.6))

    def _await_rest(self):
        seen, since = None, time.monotonic()
        while (runs := self._unfinished()) and time.monotonic() < since + 90:
            if (state := [run["updatedAt"] for run in runs]) != seen:
                seen, since = state, time.monotonic()
            time.sleep(0.3)
        self.faults += [f"{run['runId']} is stuck: {run['reason']}" for run in runs]

    def _unfinished(self):
        """A run that is stopped for a moment is not active, and one that has ended may still be."""
        midway = [run for run in self._cli("runs", "--limit", 0)["runs"] if run["stage"]]
        return midway or self._cli("runs", "--active")["runs"]

    def _kill(self, dice):
        if dice.random() < 0.02:
            self.world.kill()
            self.kills["everything"] += 1
            return
        kind, deadline = dice.choice(VICTIMS), time.monotonic() + 0.5
        while time.monotonic() < deadline:  # some kinds live for only milliseconds
            for process in dice.sample(everyone := self.world.processes(), len(everyone)):
                with suppress(psutil.Error, IndexError):
                    if _kind(process) == kind:
                        process.kill()
                        self.kills[kind] += 1
                        return
            time.sleep(0.005)

    def _serve(self, dice):
        if not (self._server and is_alive(self._server.pid)):
            self._server and self._finish(self._server)
            self._server = self.world.start("serve", "--port", self._port)

    def _submit(self, dice):
        if self._is_raging and len(self._active) < LIVE_RUNS:
            workflow = dice.choice([None, None, str(self._workflow)])
            if dice.random() < 0.5:
                how = ["--workflow", workflow] if workflow else []
                answer = self._cli("submit", "-d", "--task", "x", "--verify", CHECK, *how)
            else:
                answer = self._http("runs", {"taskText": "x", "workflow": workflow})
            if answer.get("ok"):
                self.acknowledged[answer["run"]["runId"]].append("x")

    def _meddle(self, dice):
        if not (self._is_raging and (runs := self._active)):
            return
        run, label = dice.choice(runs)["runId"], f"label {dice.random()}"
        verb = dice.choice(["rename"] * 4 + ["status", "result", "retry", "auto", "stop", "pause"])
        if verb == "rename":
            if self._cli("rename", run, label).get("ok"):
                self.acknowledged[run].append(label)
        elif verb in ("status", "result", "auto"):
            self._cli(verb, run, *["-d"] * (verb == "auto"))
        else:
            self._do(dice, verb, run)
            self._do(dice, "resume", run)

    def _steer(self, dice):
        if not (self._is_raging and (runs := self._active)):
            return
        run, text = dice.choice(runs)["runId"], f"message {dice.random()}."
        if dice.random() < 0.25:
            answer, text = self._http(f"runs/{run}/tasks/clash-2/skip", {}), "TaskSkipped"
        elif dice.random() < 0.3:
            answer = self._cli("tell", run, text)
        else:
            answer = self._http(f"runs/{run}/tell", {"text": text})
        if answer.get("ok"):
            self.acknowledged[run].append(text)

    def _attend(self, dice):
        """A person, who does only what a run asks for. No one resumes a run that has stalled."""
        runs = self._cli("runs", "--limit", 0).get("runs", [])
        self._active = [run for run in runs if run["stage"]]
        for run in self._active:
            if run["status"] == "stopped" or "paused" in run["reason"]:
                self._do(dice, "resume", run["runId"])
            elif run["needsPerson"]:
                self._do(dice, "approve" if run["status"] == "waiting" else "retry", run["runId"])

    def _pull(self, dice):
        who = {"role": "hand", "member": f"m{dice.randrange(3)}"}
        if not (claim := self._call(dice, "claim", who).get("claim")):
            return
        line = f"pulled {dice.random()}"
        with suppress(OSError):  # its run was stopped, or the disk is full
            Path(claim["workdir"], "pulled").write_text(line)
            if self._is_raging and dice.random() < 0.15:
                return  # it dies
            news = self._call(dice, "heartbeat", {"attempt": claim["attempt"]})
            with open(self.world.signals / "heard", "a") as heard:
                print(claim["prompt"], news, file=heard)
            for _ in range(dice.choice([1, 2])):
                answer = self._call(dice, "complete", {"attempt": claim["attempt"], "result": line})
                if answer.get("ok") and answer["receipt"]["ending"] == "ok":
                    self.acknowledged[claim["runId"]].append(line)

    def _call(self, dice, verb, fields):
        if dice.random() < 0.5:
            return self._http(verb, fields)
        return self._cli(verb, *(word for k, v in fields.items() for word in (f"--{k}", v)))

    def _do(self, dice, verb, run):
        return self._http(f"runs/{run}/{verb}", {}) if dice.random() < 0.5 else self._cli(verb, run)

    def _cli(self, *args):
        """Its answer, which is empty if it was killed."""
        process = self.world.start("--json", *args)
        said = self._finish(process)
        return json.loads(said) if process.returncode >= 0 else {}

    def _finish(self, process):
        said, complaint = process.communicate(timeout=180)
        if "Traceback" in complaint:
            self.faults.append(complaint)
        return said

    def _http(self, path, body):
        connection = HTTPConnection("127.0.0.1", self._port, timeout=180)
        try:
            headers = {"Authorization": f"Bearer {TOKEN}"}
            connection.request("POST", f"/api/{path}", json.dumps(body), headers)
            return json.loads(connection.getresponse().read())
        except (ConnectionError, HTTPException):
            return {}
        finally:
            connection.close()


def _kind(process):
    words = process.cmdline()
    if Path(words[0]).name == "git":
        return "git"
    if "-m" not in words:
        return "agent"
    name = words[words.index("-m") + 1].rpartition(".")[2]
    if name == "kanban":
        return "server" if "serve" in words else "command"
    is_fork = (parent := process.parent()) and parent.cmdline() == words
    return (
        {"forkserver": "keeper", "scheduler": "scheduler's fork"}.get(name, name)
        if is_fork
        else name
    )
