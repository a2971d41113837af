"""The project that a storm works on: its files, its agents and its kinds of job."""

import json
import shutil
from pathlib import Path

from tests.support.flows import END, flow, save, stage
from tests.support.world import reply, task, verdict

HERE = Path(__file__).parent
CONFIG = """global_limit = 4
max_parallel = 2
verify = ["exec sh check.sh"]
[lanes.a]
agent = "codex"
concurrency = 3
env = { LANE = "a" }
[lanes.b]
agent = "codex"
concurrency = 3
env = { LANE = "b" }
"""
FILES = {
    "check.sh": (HERE / "check.sh").read_text(),
    "tests/first.t": "shared\n",
    "shared": "".join(sorted(["first\n", *(f"line {n}\n" for n in range(600))])),  # several blocks
    "rivals/README": "There can be only one.\n",
    "theirs": "",
} | {f"old/{digit}": f"For runs whose id ends in {digit}.\n" for digit in "0123456789abcdef"}
UNCOMMITTED = {"a.txt": "An edit of the user's.\n", "untracked": "The user's.\n"}

PLAN = [
    each | {"expectedArtifacts": [f"work/RUN/{each['id']}.log"]}
    for each in (task("clash-1"), task("clash-2"), task("flaky"), task("last", "clash-1", "flaky"))
]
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
# An agent dies if any of its commands is killed. All of its processes hold its lock, so one that
# was orphaned still counts. It reads its prompt last, so one that is killed has not heard it.
AGENT = """set -e; trap 'kill -9 $$' EXIT
me="$KANBAN_RUN_ID $KANBAN_TASK_ID"; attempt="$me $KANBAN_ATTEMPT"
echo "$attempt" >> "$SIGNALS/attempts"
exec 9> "$SIGNALS/lock $me"
flock -n 9 || {{ [ $? = 1 ] || exit; echo "$me runs twice at once" >> "$SIGNALS/faults"; }}
{script}
cat >> "$SIGNALS/heard"
trap - EXIT"""
# Every Python loads this. Each fsync takes a byte off the file `countdown`, and the last one kills.
COUNTDOWN = """
import fcntl, os

def fsync(descriptor, real=os.fsync):
    real(descriptor)
    if "/.index/" not in os.readlink(f"/proc/self/fd/{descriptor}"):
        with open(os.environ["SIGNALS"] + "/countdown", "ab") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            if (length := os.fstat(file.fileno()).st_size) and not file.truncate(length - 1):
                os.kill(os.getpid(), 9)

os.fsync = fsync
"""


def set_up(world):
    plan = json.dumps({"tasks": PLAN}).replace("RUN", "'$KANBAN_RUN_ID'")
    scripts = {
        "planner": f"reply '{plan}'",
        "worker": (HERE / "worker.sh").read_text(),
        "judge": verdict("passed"),
        "compare": reply({"outcome": "a"}),
    }
    world.script({name: AGENT.format(script=script) for name, script in scripts.items()})
    world.configure(CONFIG)
    world.commit(FILES)
    shutil.copytree(world.repo, second_checkout(world))
    world.write(UNCOMMITTED)
    world.write({"sitecustomize.py": COUNTDOWN}, hook := world.root / "hook")
    world.env["PYTHONPATH"] = ":".join(filter(None, [str(hook), world.env.get("PYTHONPATH")]))
    # Only the poll notices a keeper that dies after its fork server was killed.
    world.env["KANBAN_AUTO_POLL_MS"] = "3000"


def second_checkout(world):
    """Runs start from its uncommitted files, and are applied to it. In the first, they land."""
    return world.repo.with_name("second")


def jobs(world):
    """What `submit` is given, by the job's name."""
    return {
        "workflow": {"base": "main", "workflow": str(save(world, WORKFLOW))},
        "planned": {"base": "main"},
        "contest": {"base": "main", "solo": True, "best-of": 2},
        "rival": {"base": "main", "solo": True},
        "rival too": {"base": "main", "solo": True},
        "applied": {"workspace": str(second_checkout(world)), "solo": True},
    }
