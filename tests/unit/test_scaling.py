"""The core's cost grows no faster than the job. It is counted in calls, which no load can change."""

import cProfile
import pstats

import pytest

from kanban.core import simulation
from kanban.core.model.settings import Settings
from kanban.core.model.team import BUILT_IN_ROLES, Lane, Role, Team
from kanban.core.parsing import plans
from tests.support.world import task

TEAM = Team({"codex": Lane("codex")}, {name: Role(lanes=("codex",)) for name in BUILT_IN_ROLES})
SHAPES = {
    "wide": lambda n: [],
    "chain": lambda n: [f"t{n - 1}"] if n else [],
    "tree": lambda n: [f"t{(n - 1) // 2}"] if n else [],
}


def calls(needs, size):
    plan = plans.from_user({"tasks": [task(f"t{n}", *needs(n)) for n in range(size)]})
    play = lambda each: simulation.Play(10 + len(each.id) + each.attempts[-1].serial % 7, False)  # noqa: E731
    with cProfile.Profile() as profile:
        forecast = simulation.simulate(plan, Settings(verify=("test",)), TEAM, 1, play)
    assert (forecast.passed, forecast.attempts) == (1, size + 2)
    return pstats.Stats(profile).total_calls


@pytest.mark.parametrize("shape", SHAPES)
def test_ten_times_the_tasks_take_about_ten_times_the_calls(shape):
    assert calls(SHAPES[shape], 500) < 11 * calls(SHAPES[shape], 50)
