"""Writes release-VERSION.tar.gz: a project and its runs, as a reboot leaves them in that release.

Usage: python -m tests.stored.release PYTHON, where PYTHON has the release installed.
"""

import shutil
import sys

from tests.stored import FOLDER, ROOT, pack, use_own_agent
from tests.support.flows import END, claim, flow, pulled, save, stage, start, until
from tests.support.world import KANBAN, World, task

CHECK = "test -f a.txt"
SLOW_CHECK = 'until test -e "$SIGNALS/go"; do touch "$SIGNALS/checking"; sleep 0.1; done'


def store_runs(world):
    def submit(label, *args, **options):
        return world.submit("--label", label, *args, **options)

    world.write({"private.txt": "Never committed.\n"})
    submit("finished", "--verify", CHECK, plan=[task("F")])
    submit("failed", "--verify", "test -f revise.out", "--max-rounds", 0, plan=[task("X")], code=1)

    gated = flow(stage("g", "done"), END, gates=[{"id": "sign", "after": "g"}])
    start(world, gated, "--label", "gated", code=3)
    save(world, gated | {"name": "inner"}, "inner")
    outer = flow(stage("child", "done", workflow="inner.json"), END)
    start(world, outer, "--label", "parent", code=3)

    start(world, pulled(stage("pull", "done"), END), "-d", "--label", "pulled")
    claimed = claim(world, "--wait")
    world.write({"claimed.txt": "Half done.\n"}, claimed.workdir)
    world.write({"attempt": claimed["attempt"]}, world.root)

    world.script(P="touch P.out; signal working; await paused")
    paused = submit("paused", "-d", plan=[task("P"), task("Q", "P")])
    world.await_signal("working")
    paused.do("pause")
    world.signal("paused")
    until(paused, status="waiting")

    world.script(B="echo unsaved > edit.txt; signal editing; await never")
    submit("editing", "-d", "--verify", CHECK, plan=[task("A"), task("B", "A")])
    world.await_signal("editing")
    submit("checking", "-d", "--verify", SLOW_CHECK, plan=[task("C")])
    world.await_signal("checking")


if __name__ == "__main__":
    KANBAN[0] = sys.argv[1]
    ROOT.mkdir()
    world = World(ROOT)
    try:
        use_own_agent(world)
        world.write({".kanban/config.toml": ""}, world.home)  # the release may lack a newer setting
        store_runs(world)
        world.kill()
        shutil.rmtree(world.repo / ".git" / "hooks")
        name = f"release-{world.json('--version')['version']}.tar.gz"
        pack(FOLDER / name, ROOT, [world.repo, world.runs_dir, ROOT / "attempt"])
    finally:
        world.kill()
        shutil.rmtree(ROOT)
