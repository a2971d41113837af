import signal
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests.support.browser import browser, page  # noqa: F401
from tests.support.github import github  # noqa: F401
from tests.support.machine import examples, needs_namespaces, needs_rules, without_namespaces
from tests.support.server import Server
from tests.support.tiers import is_slow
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


def pytest_configure(config):
    """Leaves out the slow tests, unless the command line says which tests to run."""
    has_paths = config.args_source == pytest.Config.ArgsSource.ARGS
    if not (has_paths or config.option.markexpr or config.option.keyword):
        config.option.markexpr = "not slow"


def pytest_itemcollected(item):
    if is_slow(item.path.relative_to(Path(__file__).parent), item.originalname):
        item.add_marker("slow")


@pytest.fixture(scope="session", autouse=True)
def signals_work():
    """`pytest &` ignores SIGINT and `nohup` SIGHUP, and so would each process that a test starts."""
    signal.signal(signal.SIGHUP, signal.SIG_DFL)
    if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.default_int_handler)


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


@pytest.fixture(
    params=[
        pytest.param("namespaces", marks=needs_namespaces),
        pytest.param("rules", marks=needs_rules),
    ]
)
def kind(request, world):
    """Each kind of sandbox in turn."""
    if request.param == "rules":
        without_namespaces(world)
    return request.param
