"""A check's hooks work, and its results come out, in each kind of sandbox."""

import shlex
import sys

import pytest

from tests.support.machine import needs_namespaces, needs_rules, without_namespaces

KINDS = [
    pytest.param("namespaces", marks=needs_namespaces),
    pytest.param("rules", marks=needs_rules),
]


@pytest.mark.parametrize("kind", KINDS)
def test_pytest_is_heard_in_a_sandbox_and_its_session_is_removed(world, kind):
    if kind == "rules":
        without_namespaces(world)
    world.commit({"test_a.py": "def test_a(): pass", ".gitignore": "__pycache__\n"})
    python = shlex.quote(sys.executable)
    run = world.submit("--verify", f"PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 {python} -m pytest")
    [check] = [each for each in run.state()["tasks"].values() if each["kind"] == "check"]
    assert run["passed"] and check["result"]["proof"]["kept"] == 1
    assert not list(world.root.glob("**/.session"))
