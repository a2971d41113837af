"""Writes format-N.tar.gz: runs as this version stores them. Never replace one that was released."""

import shutil
import sys
import tarfile
from pathlib import Path

from kanban.core.model.run import FORMAT
from tests.stored import ROOT, prepare
from tests.support.flows import END, flow, stage, start
from tests.support.world import World, task, wait_for


def anonymous(member):
    member.uid = member.gid = 0
    member.uname = member.gname = ""
    return None if member.isfifo() else member


ROOT.mkdir()
world = World(ROOT)
try:
    prepare(world)
    world.script({"A.1": "echo half > A.out; exit 1", "judge.1": 'reply \'{"verdict": "failed"}\''})
    world.submit("--label", "finished", "--verify", "test -f A.out")

    world.script({"A.1": "echo A > A.out", "B.1": "echo kept > kept; signal agent; await never"})
    plan = [task("A"), task("B", "A"), task("C", "B")]
    half = world.submit("-d", "--label", "half", plan=plan)
    world.await_signal("agent")
    half.do("stop")

    gated = flow(stage("a", "b"), stage("b", "done"), END, gates=[{"id": "sign", "after": "a"}])
    start(world, gated, "--label", "gated", code=3)
    wait_for(lambda: not world.processes())

    for job in world.runs_dir.rglob("spec.json"):
        job.write_text(job.read_text().replace(sys.executable, "python3"))
    with tarfile.open(Path(__file__).with_name(f"format-{FORMAT}.tar.gz"), "x:gz") as archive:
        for run in sorted(world.runs_dir.glob("run_*")):
            archive.add(run, run.name, filter=anonymous)
finally:
    world.kill()
    shutil.rmtree(ROOT)
