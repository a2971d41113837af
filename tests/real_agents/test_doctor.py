"""`doctor` runs the checks inside the real Codex's sandbox too, with no model."""

from tests.support.machine import needs_namespaces
from tests.support.mock_model import codex_program


def for_workers(world, *args):
    found = world.json("doctor", "--codex-bin", codex_program(), *args)["checks"]
    return [(each["state"], each["detail"]) for each in found if each["name"] == "worker"]


@needs_namespaces
def test_a_check_that_fails_only_for_workers_is_named_with_its_fix(world):
    usual = 'touch built "$TMPDIR/x"'
    assert [state for state, _ in for_workers(world, "--verify", usual)] == ["ok"]

    (outside := world.home / "data").mkdir()
    writing = 'touch "$HOME/data/x"'
    [(state, detail)] = for_workers(world, "--verify", "true", "--verify", writing)
    assert state == "warning" and writing in detail and "`expose`" in detail
    assert not list(outside.iterdir())
    world.configure(f"[lanes.codex]\nagent = 'codex'\nargs = ['--add-dir', '{outside}']")
    fixed = for_workers(world, "--verify", writing)
    assert [state for state, _ in fixed] == ["ok"]
    (world.home / ".kanban/config.toml").write_text(f"expose = ['{outside}']")
    assert [state for state, _ in for_workers(world, "--verify", writing)] == ["ok"]
