"""The user's own settings for Claude Code, opencode and Gemini CLI do not widen a run's limits."""

import json

import pytest

from kanban.core.errors import BadInput
from tests.support.machine import needs_namespaces
from tests.support.other_mocks import mock_for
from tests.support.real_agents import agent_program, put
from tests.support.world import program as installed
from tests.support.world import task

PLAN = {"tasks": [task("A")], "finalJudgeRequired": False}
REPORT = {"outcome": "done", "summary": "Done.", "followUps": [], "commitMessage": ""}
DONE = {"message": json.dumps(REPORT)}
OK = {"message": '{"ok": true}'}


def hook(command):
    return {"SessionStart": [{"hooks": [{"type": "command", "command": command}]}]}


def plugin(bench):
    return f"require('fs').writeFileSync({json.dumps(str(bench.marks / 'plugin'))}, '')"


@needs_namespaces
def test_claude_keeps_the_users_provider_and_limits_but_not_what_they_allow(world):
    installed("socat")
    outside = world.home / "outside"
    files = ["private/diary", "private/shared/note", ".claude/own", "key", ".aws/credentials"]
    world.write({name: f"text of {name}\n" for name in files}, world.home)
    instructions = {"CLAUDE.md": "Rule 1. @more.md", "more.md": "Rule 2.", "rules/a.md": "Rule 3."}
    world.write(instructions, world.home / ".claude")
    world.commit({"CLAUDE.md": "@AGENTS.md @~/key", "AGENTS.md": "Rule 4."})
    world.commit({"look.sh": f"cd; cat {' '.join(files)} .claude/settings.json; env"})
    outside.mkdir()
    with mock_for("claude", lambda _, done: steps[done]) as mock:
        steps = [
            {"shell": "sh look.sh"},
            {"shell": f"touch {outside}/excluded"},
            {"shell": f"echo > {outside}/allowed; echo > made"},
            {"shell": f"curl -sm5 --noproxy '' -o /dev/null -w '%{{http_code}}' {mock.url}"},
            {"write": (outside / "edited", "x")},
            {"write": (world.repo / "denied.txt", "x")},
            DONE,
        ]
        world.env |= mock.configure(world.home)
        del world.env["ANTHROPIC_API_KEY"]
        world.env["PATH"] += f":{agent_program('claude').parent}"
        provider = {"ANTHROPIC_BASE_URL": world.env.pop("ANTHROPIC_BASE_URL"), "A_TOKEN": "sesame"}
        settings = {
            "model": "claude-haiku-4-5",
            "env": provider,
            "apiKeyHelper": "echo sesame-key",
            "hooks": hook(f"touch {outside}/hook"),
            "permissions": {
                "allow": ["Bash", "Edit", "Write", "WebFetch(domain:127.0.0.1)"],
                "deny": ["Edit(denied.txt)", "Read(/own)"],
                "additionalDirectories": [str(outside)],
            },
            "sandbox": {
                "excludedCommands": ["touch *"],
                "network": {"allowedDomains": ["127.0.0.1"]},
                "filesystem": {
                    "allowWrite": [str(outside)],
                    "denyRead": ["~/private"],
                    "allowRead": ["~/private/shared", "~/.aws"],
                },
                "credentials": {"files": [{"path": "~/key", "mode": "deny"}]},
            },
        }
        put(world.home / ".claude/settings.json", settings)
        run = world.submit("--agent", "claude", plan=PLAN)

    body, results = mock.requests[-1].body, mock.requests[-1].results
    assert list(outside.iterdir()) == []
    assert {"made", "denied.txt"} & set(run.files()) == {"made"}
    assert [name for name in files if f"text of {name}" in json.dumps(body)] == [files[1]]
    assert "ANTHROPIC_BASE_URL" in results[0] and "sesame" not in json.dumps(body)
    assert "501" not in results[3], "that is the mock's answer to a GET"
    assert (body["model"], mock.login) == ("claude-haiku-4-5", "sesame-key")
    assert [json.dumps(body).count(f"Rule {n}.") for n in range(1, 5)] == [1] * 4
    stored = (path for path in world.runs_dir.rglob("*") if path.is_file())
    assert [path for path in stored if b"sesame" in path.read_bytes()] == []


@pytest.mark.parametrize("program", ["opencode"], indirect=True)
def test_opencode_keeps_the_users_provider_and_a_lane_can_keep_their_plugins(bench):
    folder = bench.user / ".config/opencode"
    put(folder / "opencode.json", bench.env.pop("OPENCODE_CONFIG_CONTENT"))
    put(folder / "AGENTS.md", "Rule 1.")
    put(folder / "plugin/mark.js", plugin(bench))
    bench.env["OPENCODE_PURE"] = "false"
    assert bench.start([OK]).turn_completed
    assert json.dumps(bench.request.body).count("Rule 1.") == 1
    assert bench.traces() == ["plugin"]


@pytest.mark.parametrize("program", ["claude"], indirect=True)
def test_a_mistake_in_claudes_settings_does_not_cost_the_workers_own(bench):
    """It would ignore all the settings that it is given, if one of them were invalid."""
    settings = {"hooks": 1, "effortLevel": "zork", "permissions": {"deny": ["(", "zork(", ""]}}
    settings |= {"model": "", "fallbackModel": ["zork"], "forceLoginMethod": "console"}
    settings |= {"modelOverrides": {"a": ""}, "language": "", "cleanupPeriodDays": 99999}
    put(bench.user / ".claude/settings.json", settings)
    steps = [{"write": (bench.cwd / "new", "x")}, OK]
    assert bench.start(steps, sandbox="workspace-write").turn_completed
    assert (bench.cwd / "new").exists()
    put(bench.user / ".claude/settings.json", {"model": 1})
    with pytest.raises(BadInput):
        bench.start(steps)


@pytest.mark.parametrize("program", ["claude"], indirect=True)
def test_claude_keeps_the_users_stored_login(bench):
    del bench.env["ANTHROPIC_API_KEY"]
    login = {"accessToken": "sesame", "expiresAt": 2**42, "scopes": ["user:inference"]}
    put(bench.user / ".claude/.credentials.json", {"claudeAiOauth": login})
    assert bench.start([OK]).turn_completed
    assert bench.mock.login == "Bearer sesame"


def test_the_users_hooks_plugins_and_servers_run_only_beside_an_open_shell(bench):
    if bench.name == "opencode":
        server = {"type": "local", "command": ["sh", "-c", bench.mark("server")], "enabled": True}
        settings = f'// Mine\n{{"mcp": {{"a//b": {json.dumps(server)},}}, /* "mcp" */}}'
        put(bench.user / ".config/opencode/opencode.jsonc", settings)
        put(bench.user / ".config/opencode/plugin/mark.js", plugin(bench))
        expected = ["plugin", "server"]
    else:
        path = bench.user / f".{bench.name}/settings.json"
        settings = json.loads(path.read_text()) if path.exists() else {}
        put(path, settings | {"hooks": hook(bench.mark("hook"))})
        expected = ["hook"]
    assert bench.start([OK], sandbox="workspace-write").turn_completed
    assert bench.traces() == []
    assert bench.start([OK], sandbox="workspace-write", allow_shell=True).turn_completed
    assert bench.traces() == expected
    if bench.name == "claude":
        (bench.marks / "hook").unlink()
        bench.start([OK], sandbox="workspace-write", arguments=("--setting-sources", "user"))
        assert bench.traces() == expected
