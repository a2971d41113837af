"""A real Ray cluster on loopback, with token authentication. Its head takes no work."""

import json
import os
import secrets
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil

from tests.support.world import AGENT, wait_for

RAY = str(Path(sys.executable).with_name("ray"))
ADDRESS = "127.0.0.1:6379"
# So that a node which is killed is known to be dead in seconds.
HEALTH = {
    "health_check_initial_delay_ms": 0,
    "health_check_period_ms": 500,
    "health_check_failure_threshold": 6,
}
ACTORS = """
import ray
ray.init(namespace="kanban", logging_level="ERROR")
print(*ray.util.list_named_actors())
"""


class Cluster:
    def __init__(self, root, hidden, env=()):
        """No working node can see the folder `hidden`, where the submitter keeps its files."""
        assert all(name == "lo" or not stats.isup for name, stats in psutil.net_if_stats().items())
        self.root, self._hidden, self._count = root, hidden, 0
        self._own = {"SCRIPTS": f"{root}/scripts", "SIGNALS": f"{root}/signals", **dict(env)}
        self.env = {
            "RAY_ADDRESS": ADDRESS,
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": secrets.token_hex(16),
        }
        self.nodes = {}
        options = [
            "--head",
            "--port=6379",
            "--num-cpus=0",
            "--include-dashboard=false",
            f"--temp-dir={root}/ray",
        ]
        self._start("head", [*options, f"--system-config={json.dumps(HEALTH)}"])

    def add(self, cpus=2, agent=AGENT, **resources):
        self._count += 1
        name = f"node{self._count}"
        options = [
            f"--address={ADDRESS}",
            f"--num-cpus={cpus}",
            f"--resources={json.dumps({name: 9} | resources)}",
        ]
        hide = [
            "unshare",
            "--mount",
            "sh",
            "-c",
            'mount -t tmpfs none "$0" && exec "$@"',
            str(self._hidden),
        ]
        self._start(name, options, hide, {"KANBAN_CODEX_BIN": str(agent)})
        return name

    def serve(self, world):
        """The agents' scripts and signals are all that the world then shares with the nodes."""
        for name in ("scripts", "signals"):
            shutil.rmtree(self.root / name, ignore_errors=True)
            setattr(world, name, shutil.copytree(world.root / name, self.root / name))
        world.configure("")  # exposes the new folder of signals
        del world.env["KANBAN_CODEX_BIN"]
        world.env |= self.env | {"KANBAN_RUNNER": "ray"}

    def _start(self, name, options, wrapper=(), more=()):
        (home := self.root / name).mkdir()
        env = {
            "PATH": os.environ["PATH"],
            "HOME": str(home),
            "NODE": name,
            "CLUSTER": str(self.root),
            "RAY_USAGE_STATS_ENABLED": "0",
            "GRPC_ENABLE_FORK_SUPPORT": "0",  # or the head's fork for a ray:// client may crash
        }
        env |= self.env | self._own | dict(more)
        common = [
            "--node-ip-address=127.0.0.1",
            "--object-store-memory=200000000",
            "--disable-usage-stats",
        ]
        done = subprocess.run(
            [*wrapper, RAY, "start", *common, *options],
            env=env,
            cwd=home,
            stdout=subprocess.DEVNULL,
            start_new_session=True,
        )
        assert done.returncode == 0
        self.nodes[name] = home

    def processes(self, name=None):
        """By their folder as well: Ray's workers overwrite their environment with a title."""
        found, homes = [], {str(self.nodes[name])} if name else set(map(str, self.nodes.values()))
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                env = process.environ()
                if (
                    env.get("CLUSTER") == str(self.root) and name in (None, env.get("NODE"))
                ) or process.cwd() in homes:
                    found.append(process)
        return found

    def kill(self, name=None, chosen=lambda process: True):
        doomed = []
        for process in self.processes(name):
            with suppress(psutil.Error):
                doomed += [process] * chosen(process)
        for process in doomed:
            with suppress(psutil.Error):
                process.kill()

    def actors(self):
        env = {"PATH": os.environ["PATH"], "HOME": str(self.root)} | self.env
        return subprocess.run(
            [sys.executable, "-c", ACTORS], env=env, capture_output=True, text=True, check=True
        ).stdout.split()

    def close(self):
        wait_for(lambda: self.kill() or not self.processes())
