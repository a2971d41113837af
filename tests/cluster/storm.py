"""The storm of tests/chaos, with its agents and checks on two nodes. It takes a count of kills."""

import shutil
import sys
import tempfile
from pathlib import Path

from tests.chaos import project
from tests.chaos.storm import Storm
from tests.cluster.nodes import Cluster
from tests.support.world import World

world = World(tempfile.mkdtemp(prefix="kanban-chaos-"))
root = Path(tempfile.mkdtemp(prefix="kc"))  # short, for the paths of Ray's sockets
cluster = Cluster(root, world.root)
try:
    for _ in range(2):  # a lane's variables come from the node's own config
        world.write({".kanban/config.toml": project.CONFIG}, cluster.nodes[cluster.add(cpus=3)])
    cluster.serve(world)
    storm = Storm(world, seed=0)
    storm.at_random(int(sys.argv[1]))
finally:
    cluster.close()
print("Storm on a cluster", *storm.report(), sep="\n  ")
if storm.faults:
    sys.exit(f"The files are in {world.root} and {root}")
shutil.rmtree(world.root)
shutil.rmtree(root)
