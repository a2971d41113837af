"""`init`, `trust` and `doctor`."""

import pytest

from kanban.workspace.detect import Proposal, propose

CONFIG = ".kanban/config.toml"


@pytest.mark.parametrize(
    "line",
    [
        "setup = 'touch \"$SIGNALS/ran\"'",
        "verify = 'touch \"$SIGNALS/ran\"'",
        "worker_sandbox = 'Danger-Full-Access'",
        "in_place = true",
        "network = true",
    ],
)
def test_a_workspace_config_that_runs_or_widens_needs_trust(world, line):
    world.commit({CONFIG: line})
    assert world.error("submit", "--task", "x", code=2)["code"] == "untrusted_config"
    assert line.split()[0] in world.cli("trust", code=1)
    assert not world.json("doctor", code=1)["ok"]
    assert world.submit("--no-workspace-config")["passed"]
    assert not (world.signals / "ran").exists()
    world.cli("trust", "--yes")
    assert world.submit()["passed"]
    assert (world.signals / "ran").exists() == ("ran" in line)


def test_trust_is_in_the_content_and_an_agents_copy_is_never_read(world):
    world.commit({CONFIG: "verify = ['true']\n"})
    world.cli("trust", "--yes")
    world.script(A=f"""echo 'verify = ["touch $SIGNALS/ran"]' > {CONFIG}""")
    run = world.submit("--apply")
    assert [check["command"] for check in run.answer["result"]["checks"]] == ["true"]
    assert world.error("submit", "--task", "x", code=2)["code"] == "untrusted_config"
    assert (
        world.error("trust", "--yes", env=world.env | {"KANBAN_RUN_ID": "x"})["code"]
        == "needs_person"
    )


def test_init_proposes_saves_and_trusts(world):
    world.commit({"Makefile": "test:\n\ttest -f .env\n", ".gitignore": ".env\n"})
    world.write({".env": "A=1"})
    assert 'verify = ["make test"]' in world.cli("init", code=1)
    assert not (world.repo / CONFIG).exists()
    world.cli("init", "--yes")
    settings = world.submit("--no-auto").state()["settings"]
    assert (settings["verify"], settings["copy"]) == (["make test"], [".env"])
    assert world.error("init", "--yes")["code"] == "config_exists"


@pytest.mark.parametrize(
    ("files", "setup", "verify"),
    [
        (
            {"package.json": '{"scripts": {"test": "vitest"}}', "package-lock.json": ""},
            "npm ci",
            ["npm test"],
        ),
        (
            {
                "package.json": '{"scripts": {"test": "echo no test specified"}}',
                "pnpm-lock.yaml": "",
            },
            "pnpm install --frozen-lockfile",
            [],
        ),
        (
            {"pyproject.toml": "[project]\npytest", "uv.lock": ""},
            "uv sync --frozen --all-extras",
            ["uv run --no-sync python -m pytest"],
        ),
        (
            {"pyproject.toml": '[project]\ndev = ["pytest"]'},
            "python3 -m venv .venv && .venv/bin/pip install -q -e '.[dev]' pytest",
            [".venv/bin/python -m pytest"],
        ),
        (
            {"go.mod": "", "Cargo.toml": ""},
            "cargo fetch && go mod download",
            ["cargo test", "go test ./..."],
        ),
        ({}, "", []),
    ],
)
def test_proposals_come_from_the_projects_files(tmp_path, files, setup, verify):
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert propose(tmp_path) == Proposal(setup, verify, [])


def test_doctor_tries_a_real_worktree_and_leaves_nothing(world):
    args = [
        "--setup",
        "touch installed",
        "--verify",
        "test -f installed",
        "--verify",
        "echo boom; false",
    ]
    found = world.json("doctor", *args, code=1)["checks"]
    assert [(each["name"], each["state"]) for each in found[-3:]] == [
        ("worktree", "ok"),
        ("check", "ok"),
        ("check", "failed"),
    ]
    assert "boom" in found[-1]["detail"]
    assert world.json("doctor", "--setup", "false", code=1)["checks"][-1]["name"] == "worktree"
    assert "Ready." in world.cli("doctor")
    assert (world.starts(), world.json("runs")["count"]) == ([], 0)
    assert world.git("for-each-ref", "--format=%(refname)") == "refs/heads/main"
    assert world.git("status", "--porcelain") == ""
