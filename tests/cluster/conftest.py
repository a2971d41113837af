import tempfile
from pathlib import Path

import pytest

from tests.cluster.nodes import Cluster


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    with tempfile.TemporaryDirectory(prefix="kc") as short:  # for the paths of Ray's sockets
        cluster = Cluster(Path(short), tmp_path_factory.getbasetemp())
        try:
            cluster.add(), cluster.add()
            yield cluster
        finally:
            cluster.close()


@pytest.fixture
def world(world, cluster):
    cluster.serve(world)
    return world
