"""Only the user can turn the sandbox off."""

from tests.support.flows import save
from tests.support.world import task

WRITE = "touch ~/outside"


def test_no_sandbox_gives_checks_the_users_rights(world):
    world.submit("--no-sandbox", "--verify", WRITE, plan=[task("A")])
    assert (world.home / "outside").exists()


def test_a_projects_config_needs_trust_to_turn_it_off(world):
    world.write({".kanban/config.toml": "sandbox = false\n"})
    error = world.error("submit", "--task", "x", code=2)
    assert error["code"] == "untrusted_config" and "sandbox" in error["message"]


def test_one_stage_can_have_full_access(world):
    stage = {"id": "publish", "run": WRITE, "sandbox": "danger-full-access"}
    world.submit("--workflow", save(world, {"name": "one", "stages": [stage]}))
    assert (world.home / "outside").exists()


def test_a_relative_path_cannot_be_exposed(world):
    assert "absolute" in world.error("submit", "--task", "x", "--expose", "data", code=2)["message"]
