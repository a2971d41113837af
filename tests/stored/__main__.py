"""Writes format-N.tar.gz: runs as this version stores them. Never replace one that was released."""

import shutil

from kanban.core.model.run import FORMAT
from tests.stored import FOLDER, ROOT, pack, prepare
from tests.support.flows import END, flow, stage, start
from tests.support.world import World, task, wait_for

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

    pack(FOLDER / f"format-{FORMAT}.tar.gz", world.runs_dir, sorted(world.runs_dir.glob("run_*")))
finally:
    world.kill()
    shutil.rmtree(ROOT)
