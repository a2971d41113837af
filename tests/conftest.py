import pytest
from hypothesis import HealthCheck, settings

from tests.support.browser import browser, page  # noqa: F401
from tests.support.github import github  # noqa: F401
from tests.support.machine import examples
from tests.support.server import Server
from tests.support.world import World

settings.register_profile(
    "seeded",
    derandomize=True,
    max_examples=examples(100),
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture
def world(tmp_path):
    world = World(tmp_path)
    yield world
    world.kill()
    for log in [*tmp_path.glob("**/supervisor.log"), *tmp_path.glob("**/.scheduler/log")]:
        assert "Traceback" not in log.read_text()


@pytest.fixture
def server(world):
    server = Server(world)
    yield server
    said = server.stop()
    assert "Traceback" not in said, said
