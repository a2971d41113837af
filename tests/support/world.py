"""A scratch home, a real repository and a scripted agent, used through the real CLI."""

import json
import os
import shlex
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil

from kanban.sandbox import choice
from kanban.system import durable
from tests.support.machine import missing

AGENT = Path(__file__).with_name("agent.sh")
KANBAN = [sys.executable, "-P", "-m", "kanban"]


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition was never met"
        time.sleep(0.02)
    return value


def program(name):
    """Its path. Without it the test is skipped, except in CI."""
    path = shutil.which(name)
    if not path:
        missing(f"{name} is not installed")
    return path


def is_alive(pid):
    with suppress(psutil.Error):
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    return False


def task(task_id, *depends_on, **fields):
    return {"id": task_id, "prompt": f"Do {task_id}.", "dependsOn": list(depends_on), **fields}


def reply(answer):
    return f"reply {shlex.quote(answer if isinstance(answer, str) else json.dumps(answer))}"


def say(text):
    event = {"type": "item.completed", "item": {"type": "agent_message", "text": text}}
    return f"event {shlex.quote(json.dumps(event))}"


def verdict(word, *issues, file="a.txt"):
    findings = [{"severity": "major", "file": file, "line": 1, "issue": text} for text in issues]
    return reply({"verdict": word, "summary": f"It {word}.", "findings": findings})


class World:
    def __init__(self, root):
        self.root = root = Path(os.path.realpath(root))
        self.home, self.repo = root / "home", root / "my project"
        self.scripts, self.signals = root / "scripts", root / "signals"
        self.runs_dir = self.home / ".kanban" / "runs"
        for folder in (self.home, self.repo, self.scripts, self.signals):
            folder.mkdir()
        self.env = {
            "PATH": os.environ["PATH"],
            "HOME": str(self.home),
            "LANG": "C.UTF-8",
            "GIT_CONFIG_NOSYSTEM": "1",
            "KANBAN_CODEX_BIN": str(AGENT),
            # So long that a test which leaned on the poll would fail.
            "KANBAN_AUTO_POLL_MS": "600000",
            "SCRIPTS": str(self.scripts),
            "SIGNALS": str(self.signals),
        }
        identity = "[user]\nname = Test\nemail = test@example.invalid\n"
        (self.home / ".gitconfig").write_text(identity + "[init]\ndefaultBranch = main\n")
        self.configure("")
        self.git("init", "-q")
        self.commit({"a.txt": "".join(f"line {n}\n" for n in range(1, 21))})
        self.script(
            planner=reply({"tasks": [task("A")]}),
            worker='echo "$KANBAN_TASK_ID" > "$KANBAN_TASK_ID.out"; reply "Did $KANBAN_TASK_ID."',
            judge=verdict("passed"),
        )

    def script(self, scripts=None, /, **more):
        for name, text in {**(scripts or {}), **more}.items():
            (self.scripts / name).write_text(text + "\n")

    def configure(self, text):
        """Checks can signal too. On a machine with no sandbox, they do without."""
        base = f"expose = {json.dumps([str(self.signals)])}\n"
        if choice.choose(self.root).kind == "none" and "sandbox =" not in text:
            base += "sandbox = false\n"
        self.write({".kanban/config.toml": base + text}, self.home)

    def write(self, files, folder=None):
        for name, content in files.items():
            path = (folder or self.repo) / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content.encode() if isinstance(content, str) else content)

    def commit(self, files, folder=None):
        self.write(files, folder)
        self.git("add", "-A", cwd=folder)
        self.git("commit", "-qm", "A commit", cwd=folder)

    def git(self, *args, cwd=None):
        done = subprocess.run(
            ["git", *args], cwd=cwd or self.repo, env=self.env, capture_output=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout.decode(errors="replace").removesuffix("\n")

    def start(self, *args, **options):
        options = {
            "stdin": subprocess.DEVNULL,
            "stdout": subprocess.PIPE,
            "stderr": subprocess.PIPE,
        } | options
        options = {"cwd": self.repo, "env": self.env, "text": True} | options
        return subprocess.Popen([*KANBAN, *map(str, args)], **options)

    def cli(self, *args, code=0, input=None, **options):
        """The command's standard output and error together. `code=None` accepts any."""
        with self.start(*args, stdin=subprocess.PIPE, **options) as process:
            try:
                stdout, stderr = process.communicate(input, timeout=120)
            finally:
                process.kill()
        assert "Traceback" not in stderr, stderr
        assert code in (None, process.returncode), f"exit {process.returncode}: {stdout}{stderr}"
        return stdout + stderr

    def json(self, *args, **options):
        return json.loads(self.cli("--json", *args, **options))

    def error(self, *args, code=1, **options):
        return self.json(*args, code=code, **options)["error"]

    def plan_file(self, plan):
        path = self.root / "plan.json"
        path.write_text(json.dumps({"tasks": plan} if isinstance(plan, list) else plan))
        return path

    def submit(self, *args, plan=None, **options):
        given = ["--plan", self.plan_file(plan)] if plan is not None else []
        answer = self.json("submit", "--task", "Do the job.", *given, *args, **options)
        assert "run" in answer, answer
        return Run(self, answer)

    def starts(self):
        path = self.signals / "starts"
        return path.read_text().split() if path.exists() else []

    def signal(self, name):
        (self.signals / name).touch()

    def await_signal(self, name):
        wait_for((self.signals / name).exists)
        return int((self.signals / name).read_text() or 0)

    def processes(self):
        """Those that this world started: no other has its signals folder in its environment."""
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if process.environ().get("SIGNALS") == self.env["SIGNALS"]:
                    found.append(process)
        return found

    def command_lines(self):
        lines = []
        for process in self.processes():
            with suppress(psutil.Error):
                lines.append(process.cmdline())
        return lines

    def kill(self, chosen=lambda process: True):
        """All at one moment, as in a power cut: frozen first, so that none revives another."""
        frozen = set()
        while fresh := set(self.processes()) - frozen:
            for process in fresh:
                with suppress(psutil.Error):
                    process.suspend()
            frozen |= fresh
            time.sleep(0.05)  # in the middle of an exec, a process shows no environment
        doomed = []
        for process in frozen:
            with suppress(psutil.Error):
                doomed += [process] if chosen(process) else []
        for process in doomed:
            with suppress(psutil.Error):
                process.kill()
        wait_for(lambda: not any(is_alive(process.pid) for process in doomed))
        for process in frozen.difference(doomed):
            with suppress(psutil.Error):
                process.resume()

    def reboot(self):
        """The boot's id cannot be changed, so the one that the runs have noted is."""
        self.kill()
        boot = durable.epoch(self.root).partition("|")[0].encode()
        for pattern in ("**/keeper.jsonl", "*/worktrees/*.json"):
            for path in self.runs_dir.glob(pattern):
                path.write_bytes(path.read_bytes().replace(boot, b"an earlier boot"))


class Run:
    """A run, as the last answer about it showed it."""

    def __init__(self, world, answer):
        self.world, self.answer = world, answer
        self.id, self.dir = answer["run"]["runId"], Path(answer["run"]["runDir"])
        self.short = self.id[-6:]

    def __getitem__(self, key):
        return self.answer["run"][key]

    def do(self, command, *args, **options):
        self.answer = self.world.json(command, self.id, *args, **options)
        assert "run" in self.answer, self.answer
        return self

    def finish(self):
        return self.do("status", "--watch")

    def task(self, task_id):
        return next(each for each in self["tasks"] + self["steps"] if each["id"] == task_id)

    def endings(self, task_id):
        return [attempt["ending"]["kind"] for attempt in self.task(task_id)["attempts"]]

    def state(self):
        return json.loads((self.dir / "run_state.json").read_text())

    def read(self, name):
        return (self.dir / name).read_text()

    def file(self, path):
        """As it is on the run's branch."""
        return self.world.git("show", f"{self['branch']}:{path}")

    def files(self):
        return self.world.git("ls-tree", "-r", "-z", "--name-only", self["branch"]).split("\0")[:-1]

    def keeper(self, task_id):
        return json.loads(self.read(f"workers/{task_id}/keeper.jsonl").split("\n")[-1])["pid"]

    def flags(self):
        return [(flag["kind"], flag["taskId"]) for flag in self.answer["result"]["flags"]]
