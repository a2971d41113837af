"""A scratch repository, and an orchestrator to time in it."""

import json
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

KANBAN = [str(Path(sys.executable).with_name("kanban"))]
AGENT = Path(__file__).with_name("agent.sh")


def median(measure, times):
    return statistics.median(measure() for _ in range(times))


def timed(argv, **options):
    began = time.perf_counter()
    subprocess.run(argv, check=True, stdout=subprocess.DEVNULL, stdin=subprocess.DEVNULL, **options)
    return time.perf_counter() - began


def filled(names, text):
    for name, value in names.items():
        text = text.replace(name, value)
    return text


def use_tool(call, words, body):
    """`words` are an MCP tool's name and then, if it takes them, a run and a task."""
    tool, *values = words.split()
    return call(tool, **body, **dict(zip(("run", "task"), values, strict=False)))


class Bench:
    def __init__(self, root, command, is_peer=False, files=20):
        self.root, self.command, self.is_peer = root, command, is_peer
        self.repo, self.runs = root / "repo", root / "runs"
        self.env = {"PATH": os.environ["PATH"], "HOME": str(root), "BENCH": str(root)}
        for number in range(files):
            path = self.repo / f"d{number % 400}" / f"f{number}.py"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(f"value_{number} = {number}\n" * 200)
        self.git("init", "-q", "-b", "main")
        self.git("add", ".")
        self.git(
            "-c",
            "user.name=b",
            "-c",
            "user.email=b@example.invalid",
            "-c",
            "gc.auto=0",
            "commit",
            "-qm",
            "b",
        )
        self.git("gc", "-q")

    def git(self, *args):
        return timed(["git", *args], cwd=self.repo, env=self.env)

    def submit_argv(self, chains, parallel):
        """`chains` are lists of seconds. The peer has no `dependsOn`, so it gets barriers."""
        named = [[f"c{c}s{n}-{s}" for n, s in enumerate(chain)] for c, chain in enumerate(chains)]
        if self.is_peer:
            levels = [[c[n] for c in named if c[n:]] for n in range(max(map(len, named)))]
            tasks = [[{"id": name, "prompt": "x"} for name in level] for level in levels]
            plan = {
                "batches": [
                    {"id": f"b{n}", "maxParallel": parallel, "tasks": t}
                    for n, t in enumerate(tasks)
                ]
            }
        else:
            links = [(name, chain[n - 1 : n]) for chain in named for n, name in enumerate(chain)]
            plan = {
                "tasks": [{"id": name, "prompt": "x", "dependsOn": after} for name, after in links]
            }
        (self.root / "plan.json").write_text(json.dumps(plan))
        (self.root / "times").write_text("")
        flags = ["--workspace", self.repo, "--runs-dir", self.runs, "--codex-bin", AGENT]
        flags += ["--max-parallel", parallel] + [
            "--poll-ms",
            1,
        ] * self.is_peer  # its fastest setting
        return [*self.command, "--json", "submit", "--task", "x", *map(str, flags)]

    def submit(self, chains, parallel=3, flags=()):
        took = timed([*self.submit_argv(chains, parallel), *flags], env=self.env)
        assert len(self.times("end")) == sum(map(len, chains))
        return took

    def run(self, chains, *flags):
        """The id of a new run."""
        done = subprocess.run(
            [*self.submit_argv(chains, 3), *flags], env=self.env, capture_output=True
        )
        return json.loads(done.stdout)["run"]["runId"]

    def train(self, runs, seconds):
        """The check gets slow only on the newer base, so that the runs are quickly made."""
        for number in range(runs):
            self.run([[]] * number + [[0]], "--verify", "test ! -f slow || sh slow")
        (self.repo / "slow").write_text(f"sleep {seconds}\n")
        (self.root / ".gitconfig").write_text("[user]\nname = b\nemail = b@example.invalid\n")
        self.git("add", "slow")
        self.git("commit", "-qm", "Make the check slow")
        argv = [*self.command, "--json", "land", "--all", "--runs-dir", self.runs]
        took = timed(argv, cwd=self.repo, env=self.env)
        assert len(list(self.repo.glob("*.txt"))) == runs
        return took

    def times(self, kind):
        lines = (line.split() for line in (self.root / "times").read_text().splitlines())
        return sorted(float(moment) for word, _, moment in lines if word == kind)

    def hand_off(self, links=15, flags=()):
        self.submit([[0] * links], flags=flags)
        pairs = zip(self.times("end"), self.times("start")[1:], strict=False)
        return statistics.median(start - end for end, start in pairs)

    def store(self, count):
        """A runs directory with `count` finished runs, as copies of a real one."""
        if (runs := self.root / f"stored-{count}").exists():
            return runs
        self.submit([[0], [0], [0]])
        real = max(self.runs.glob("run_*"), key=os.path.getmtime)
        kept = {path.name: path.read_bytes() for path in real.iterdir() if path.is_file()}
        for number in range(count):
            copy = runs / f"run_20200101T000000Z_x_{number:06x}"  # as long as the real id
            copy.mkdir(parents=True)
            for name, data in kept.items():
                (copy / name).write_bytes(data.replace(real.name.encode(), copy.name.encode()))
        return runs

    def store_one_waiting(self):
        """A runs directory with one run that has been submitted and not started."""
        runs = self.root / "waiting"
        argv = [*self.submit_argv([[0], [0], [0]], 3), "--no-auto", "--runs-dir", runs]
        subprocess.run(argv, env=self.env, capture_output=True)
        listing = [*self.command, "--json", "runs", "--active", "--runs-dir", runs]
        assert len(json.loads(subprocess.check_output(listing, env=self.env))["runs"]) == 1
        return runs
