"""Commands cannot read the user's credentials, except those that an install needs."""

import pytest

from tests.support.machine import needs_namespaces, needs_rules, without_namespaces
from tests.support.world import task


@pytest.mark.parametrize(
    "kind",
    [pytest.param("namespaces", marks=needs_namespaces), pytest.param("rules", marks=needs_rules)],
)
def test_credentials_are_hidden_unless_they_are_exposed_or_for_a_registry(world, kind):
    if kind == "rules":
        without_namespaces(world)
    stored = {
        ".ssh/work": "PRIVATE KEY",
        ".ssh/known_hosts": "hosts",
        ".aws/credentials": "aws",
        ".kube/config": "kube",
        ".cargo/credentials.toml": "cargo",
        ".npmrc": "npm",
        "dotfiles/hosts.yml": "gh",
        "spare/auth.json": "codex",
    }
    world.write({name: f"{text}\n" for name, text in stored.items()}, world.home)
    world.write({".server/token": "server\n"}, world.runs_dir)
    (world.home / ".config/gh").mkdir(parents=True)
    (world.home / ".config/gh/hosts.yml").symlink_to(world.home / "dotfiles/hosts.yml")
    world.env["CODEX_HOME"] = str(world.home / "spare")
    paths = [*(world.home / name for name in stored), world.runs_dir / ".server/token"]
    read = "(cat " + " ".join(f"'{path}'" for path in paths) + " || true) | xargs"

    run = world.submit(
        *("--setup", f'test "$({read})" = "hosts kube cargo npm"'),
        *("--verify", f'test "$({read})" = "hosts kube npm"'),
        *("--expose", "~/.kube", "--max-rounds", 0),
        plan=[task("A")],
    )

    assert run["passed"]
