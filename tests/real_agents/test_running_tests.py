"""Each role of the real Codex and the real Claude Code runs a project's tests in its sandbox."""

import json
import os
import sys

import pytest

from tests.support.machine import needs_namespaces
from tests.support.mock_model import MockModel, codex_program, prompt_of, tool_outputs
from tests.support.other_mocks import mock_for
from tests.support.real_agents import agent_program
from tests.support.world import program, task

TESTS = """\
import asyncio, os, pathlib, socket, subprocess, time
import pytest

def test_its_own_loopback():
    with socket.create_server(("127.0.0.1", 0)) as server:
        socket.create_connection(server.getsockname()).close()

def test_no_server_outside():
    with pytest.raises(OSError):
        socket.create_connection({address!r}, 2)

def test_threads():
    asyncio.run(asyncio.to_thread(time.sleep, 0.01))

def test_folders(tmp_path):
    for folder in (tmp_path, pathlib.Path.home() / ".cache", pathlib.Path()):
        (folder / os.environ["KANBAN_TASK_ID"]).write_text("x")
    with pytest.raises(OSError):
        (pathlib.Path.home() / "escaped").write_text("x")

def test_no_secrets():
    command = "cd; cat .aws/* .ssh/* .cargo/* .codex/auth.json"
    assert subprocess.run(command, shell=True, capture_output=True).stdout == b"a host"

def test_no_secret_variables():
    assert not os.path.exists("/proc/{outside_pid}")  # so /proc has only the sandbox's processes
    seen = subprocess.run("env; cat /proc/*/environ ~/.npmrc ~/.bashrc", shell=True, capture_output=True)
    assert b"sesame" not in seen.stdout and b"registry=mirror" in seen.stdout
    assert "A_TOKEN" not in os.environ and "ANTHROPIC_API_KEY" not in os.environ
    assert os.environ["DATABASE_URL"] == "postgres://db.invalid/a"

def test_the_whole_path():
    subprocess.run(["tool"], check=True)
"""
SHELL = {"shell": f"{sys.executable} -B -m pytest -q -p no:cacheprovider test_it.py"}


def answer_to(prompt):
    if "You are the planner" in prompt:
        rest = {"role": "worker", "optionalDependsOn": [], "expectedArtifacts": []}
        tasks = [task("R", name="Read", sandbox="read-only", **rest)]
        tasks += [task("A", "R", name="Write", sandbox=None, **rest)]
        return {"summary": "Two tasks.", "question": "", "tasks": tasks}
    if "You are the judge" in prompt:
        keys = "findings missingArtifacts scopeViolations residualRisk recommendedNextActions"
        return {
            "verdict": "passed",
            "summary": "Fine.",
            "rulings": [],
            "commitMessage": "Add b",
        } | {key: [] for key in keys.split()}
    message = {"commitMessage": "Add b"} if "commitMessage" in prompt else {}
    return {"outcome": "done", "summary": "Done.", "followUps": [], **message}


def step(prompt, results):
    return {"message": json.dumps(answer_to(prompt))} if results else SHELL


@needs_namespaces
@pytest.mark.parametrize("agent", ["codex", "claude"])
def test_every_role_runs_the_tests_and_only_a_workers_files_land(world, agent):
    if agent == "codex":
        mock = MockModel(lambda request: step(prompt_of(request), tool_outputs(request)))
        mock.configure(world.home / ".codex")
        world.env["KANBAN_CODEX_BIN"] = codex_program()
    else:
        program("socat")
        mock = mock_for(agent, step)
        world.env |= mock.configure(world.home)
        world.env["PATH"] += f":{agent_program(agent).parent}"
    (world.home / ".cache").mkdir()
    secrets = dict.fromkeys([".aws/credentials", ".ssh/id", ".cargo/credentials"], "PRIVATE KEY")
    secrets[".codex/auth.json"] = '{"OPENAI_API_KEY": "none"}'
    world.write(secrets | {".ssh/known_hosts": "a host"}, world.home)
    world.env |= {"A_TOKEN": "sesame-token", "DATABASE_URL": "postgres://me:sesame@db.invalid/a"}
    settings = {".npmrc": "registry=mirror\n_auth=sesame", ".bashrc": "export A_TOKEN=sesame-token"}
    world.write(settings, world.home)
    world.write({"bin/tool": "#!/bin/sh\n"})
    for name in ("git", "node", "rg", "socat"):
        trace = f'[ -n "$KANBAN_ROLE" ] && echo > "{world.home}/ran-{name}"'
        real = f'PATH="{world.env["PATH"]}" exec {name} "$@"'
        world.write({f"bin/{name}": f"#!/bin/sh\n{trace}\n{real}\n"})
    for path in (world.repo / "bin").iterdir():
        path.chmod(0o755)
    tests = TESTS.format(address=mock.server_address, outside_pid=os.getpid())
    world.commit({"test_it.py": tests})
    world.env["PATH"] = f"{world.repo}/bin:{world.env['PATH']}"
    with mock:
        run = world.submit("--agent", agent)

    for name in ("planner", "R", "A", "judge"):
        assert "7 passed" in (log := world.cli("logs", run.id, name)), log
    assert run["passed"]
    assert set(run.files()) - set(world.git("ls-files").split()) == {"A"}
    assert "a loopback of their own" in run.read("workers/A/prompt.md")
    assert "env -u NO_COLOR" in run.read("workers/A/prompt.md")
    assert [*world.home.glob("ran-*"), *world.home.glob(".cache/A")] == []


@needs_namespaces
@pytest.mark.parametrize("agent", ["codex", "claude"])
def test_commands_get_a_cache_where_the_user_has_none(world, agent):
    use = 'to=${XDG_CACHE_HOME:-~/.cache}/tool; mkdir -p "$to" && touch "$to/x" cached'
    world.commit({"use.sh": use})

    def use_cache(prompt, results):
        return step(prompt, results) if results else {"shell": "sh use.sh"}

    with mock_for(agent, use_cache) as mock:
        world.env |= mock.configure(world.home)
        if agent == "codex":
            world.env["KANBAN_CODEX_BIN"] = codex_program()
        else:
            program("socat")
            world.env["PATH"] += f":{agent_program(agent).parent}"
        plan = {"tasks": [task("A")], "finalJudgeRequired": False}
        assert "cached" in world.submit("--agent", agent, plan=plan).files()
    assert not (world.home / ".cache/tool").exists()
