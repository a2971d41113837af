"""A copy of the project in the user's environment never stands in for a run's code."""

import json
import subprocess
import sys

import pytest

from tests.support.world import task

CHECK = ".venv/bin/python -c 'import tally; assert tally.TOTAL == 4'"


def install_copy(world, origin):
    """As `pip install` leaves it."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", world.repo / ".venv"])
    copy = {
        "tally/__init__.py": "TOTAL = 4\n",
        "tally-1.dist-info/RECORD": "tally/__init__.py,,\n../../../bin/tally.py,,\n",
        "tally-1.dist-info/direct_url.json": json.dumps({"url": origin.as_uri(), "dir_info": {}}),
    }
    world.write(copy, next(world.repo.glob(".venv/lib/*/site-packages")))


def verdict_after(world, edit):
    world.script(A=edit)
    return world.submit("--verify", CHECK, "--max-rounds", 0, plan=[task("A")], code=None)[
        "verdict"
    ]


@pytest.mark.parametrize(
    ("edit", "passes"),
    [
        ("echo '# fine' >> src/tally/__init__.py", True),
        ("echo 'TOTAL = 5' > src/tally/__init__.py", False),
        ("rm -r src/tally", False),
    ],
)
def test_checks_import_the_worktrees_code(world, edit, passes):
    world.commit({"src/tally/__init__.py": "TOTAL = 4\n"})
    install_copy(world, world.repo)
    assert (verdict_after(world, edit) == "passed") == passes


def test_a_dependency_that_came_from_a_wheel_in_the_project_still_works(world):
    world.commit({"wheels/tally.whl": ""})
    install_copy(world, world.repo / "wheels/tally.whl")
    assert verdict_after(world, "touch new") == "passed"
