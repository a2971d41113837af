import pytest

from tests.support.real_agents import AgentBench, CodexBench, agent_program


@pytest.fixture
def codex(tmp_path):
    bench = CodexBench(tmp_path)
    with bench.mock:
        yield bench


@pytest.fixture(params=["claude", "opencode", "gemini"])
def program(request):
    return agent_program(request.param)


@pytest.fixture
def bench(program, tmp_path):
    """Each agent other than Codex in turn."""
    bench = AgentBench(program.name, str(program), tmp_path)
    with bench.mock:
        yield bench
