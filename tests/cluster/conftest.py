import shutil
import tempfile
from pathlib import Path

import pytest

from tests.cluster.nodes import Cluster


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    with tempfile.TemporaryDirectory(prefix="kc") as short:  # for the paths of Ray's sockets
        root = Path(short)
        cluster = Cluster(
            root,
            tmp_path_factory.getbasetemp(),
            {"SCRIPTS": f"{root}/scripts", "SIGNALS": f"{root}/signals"},
        )
        try:
            cluster.add(), cluster.add()
            yield cluster
        finally:
            cluster.close()


@pytest.fixture
def world(world, cluster):
    """The agents' scripts and signals are all that it shares with the nodes."""
    for name in ("scripts", "signals"):
        shutil.rmtree(cluster.root / name, ignore_errors=True)
        setattr(world, name, shutil.copytree(world.root / name, cluster.root / name))
    world.configure("")  # exposes the new folder of signals
    del world.env["KANBAN_CODEX_BIN"]
    world.env |= cluster.env | {"KANBAN_RUNNER": "ray"}
    return world
