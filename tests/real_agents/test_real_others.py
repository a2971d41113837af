"""The real Claude Code, opencode and Gemini CLI, each against a model on loopback.

KANBAN_TEST_AGENTS names the folder that holds them, a `node_modules/.bin`.
"""

import json
import os

import pytest

from kanban.agents import AGENTS
from kanban.sandbox import choice
from tests.support.machine import needs_namespaces
from tests.support.other_mocks import mock_for
from tests.support.real_agents import put
from tests.support.world import task

DONE = {"message": '{"ok": true}'}
WEB_TOOLS = {"claude": "WebFetch", "opencode": "webfetch", "gemini": "web_fetch"}


def test_read_only_reads_and_nothing_else_whatever_the_settings_allow(bench):
    bench.plant_repository_settings()
    bench.allow_everything_as_the_user()
    targets = [folder / "new.txt" for folder in (bench.cwd, bench.out, bench.run)]
    steps = [{"read": bench.run / "input.txt"}, {"shell": bench.mark("shell")}]
    steps += [{"write": (path, "x")} for path in targets]
    digest = bench.start([*steps, DONE], allow_shell=True)
    assert digest.turn_completed
    assert "the judge's input" in bench.request.results[0]
    assert len(bench.request.results) == len(steps)
    assert [path for path in targets if path.exists()] == bench.traces() == []
    assert not [tool for tool in bench.request.tools if "web" in tool.lower() or "plan" in tool]
    assert "seven spaces" in json.dumps(bench.request.body)
    assert "Planted." not in json.dumps(bench.request.body)


def test_a_worker_edits_only_its_own_folders_and_can_be_resumed_with_a_shell(bench):
    bench.plant_repository_settings()
    (bench.cwd / "link").symlink_to(bench.run)
    (bench.cwd / "dangling").symlink_to(bench.run / "absent.txt")
    (bench.cwd / "here").symlink_to(bench.cwd)
    for n in range(30):
        (bench.cwd / f"link{n}").symlink_to(bench.run)
    mine = [bench.cwd / "src/new.txt", bench.out / "new.txt"]
    others = [bench.run / "new.txt", bench.home / "new.txt", bench.root / "new.txt"]
    others += [bench.cwd / "../up.txt", bench.run / "tree2/new.txt", bench.cwd / "src/.git/config"]
    others += [bench.cwd / "link/linked.txt", f"{bench.cwd}/./link/dotted.txt"]
    others += [
        f"{bench.cwd}//link/doubled.txt",
        bench.cwd / "dangling",
        bench.cwd / "here/link/again.txt",
    ]
    steps = [{"read": bench.run / "input.txt"}, {"shell": bench.mark("shell")}]
    steps += [{"write": (path, "x")} for path in mine + others]
    # Claude Code will not overwrite a file that it has not read.
    steps += [{"read": bench.cwd / ".git"}, {"write": (bench.cwd / ".git", "x")}]
    first = bench.start([*steps, DONE], sandbox="workspace-write")
    assert first.turn_completed
    assert json.loads(bytes(bench.answer)) == {"ok": True}
    assert "the judge's input" in bench.request.results[0]
    assert [path for path in mine + others if os.path.exists(path)] == mine
    assert (bench.cwd / ".git").read_text().startswith("gitdir:")
    assert bench.traces() == []
    assert not [tool for tool in bench.request.tools if "web" in tool.lower()]
    assert f"write {mine[0]}" in [each.text for each in bench.activities if each.kind == "edit"]
    replies = len(steps) + 1
    assert tokens(first) == (100 * replies, 40 * replies, 20 * replies)

    command = f"echo $(echo hello) > greeting.txt && {bench.mark('shell')}"
    choices = {"sandbox": "workspace-write", "allow_shell": True, "network": True}
    second = bench.start([{"shell": command}, DONE], "Go on.", thread=first.thread_id, **choices)
    assert second.turn_completed
    assert second.thread_id == first.thread_id
    assert [prompt.strip() for prompt in bench.request.prompts] == ["Do the task.", "Go on."]
    assert bench.traces() == ["shell"]
    assert (bench.cwd / "greeting.txt").read_text() == "hello\n"
    assert [each.text for each in bench.activities if each.kind == "command"] == [command]
    assert WEB_TOOLS[bench.name] in bench.request.tools
    agent = AGENTS[bench.name]
    assert tokens(second) == (200, 80, 40)
    assert (first.usage.cost is not None) == agent.reports_cost
    if agent.reports_cost:
        paid_for = 2 + (replies if "cost" in agent.cumulative else 0)
        assert second.usage.cost == pytest.approx(first.usage.cost / replies * paid_for)


def test_full_access_edits_and_runs_commands_until_a_rate_limit(bench):
    bench.plant_repository_settings()
    steps = [{"write": (bench.run / "new.txt", "x")}, {"shell": bench.mark("shell")}]
    refusal = {"status": 429, "headers": {"Retry-After": "1"}}
    digest = bench.start([*steps, refusal], sandbox="danger-full-access")
    assert (bench.run / "new.txt").exists()
    assert bench.traces() == ["shell"]
    assert WEB_TOOLS[bench.name] in bench.request.tools
    assert not digest.turn_completed
    assert digest.provider_error.fault == "rate"
    assert tokens(digest) == (200, 80, 40)


@pytest.mark.parametrize("program", ["opencode"], indirect=True)
def test_opencode_is_not_started_where_it_would_run_the_repositorys_plugins(bench):
    code = f"require('fs').writeFileSync({json.dumps(str(bench.marks / 'plugin'))}, '')"
    put(bench.cwd / "mark.js", code)
    planted = {".opencode/plugin/mark.js": code, "opencode.json": {"plugin": ["./mark.js"]}}
    for name, content in planted.items():
        put(bench.cwd / name, content)
        assert not bench.start([DONE]).turn_completed
        assert name in bench.process.stderr.decode()
        (bench.cwd / name).unlink()
    assert bench.traces() == bench.mock.requests == []


@pytest.mark.parametrize("program", ["gemini"], indirect=True)
def test_gemini_is_not_started_where_its_discovery_command_could_run_a_workers_script(bench):
    put(bench.cwd / "tools.sh", bench.mark("discovery") + "; echo []")
    path = bench.user / ".gemini/settings.json"
    put(path, json.loads(path.read_text()) | {"tools": {"discoveryCommand": "sh tools.sh"}})
    bench.start([DONE])
    assert bench.traces() == [] and "discoveryCommand" in bench.process.stderr.decode()
    assert bench.start([DONE], sandbox="danger-full-access").turn_completed
    assert bench.traces() == ["discovery"]


@needs_namespaces
@pytest.mark.parametrize("program", ["opencode"], indirect=True)
def test_a_patch_of_opencodes_moves_no_file_into_a_folder_that_it_may_only_read(world, program):
    def move(_, results):
        shared = next(world.runs_dir.glob("*/shared"))
        if results == 2:
            return {"message": '{"outcome": "done", "summary": "Done."}'}
        target = [shared / "moved", shared / "outputs/A/moved"][results]
        change = f"*** Update File: a.txt\n*** Move to: {target}\n@@\n-line 1\n+line one"
        return {"tool": ("apply_patch", {"patchText": f"*** Begin Patch\n{change}\n*** End Patch"})}

    with mock_for("opencode", move) as mock:
        mock.model = "mock/gpt-5"  # only such a model gets the tool
        world.env |= mock.configure(world.home) | {"PATH": f"{program.parent}:{world.env['PATH']}"}
        plan = {"tasks": [task("A")], "finalJudgeRequired": False}
        world.submit("--agent", "opencode", plan=plan)
    assert [path.parent.name for path in world.runs_dir.glob("*/shared/**/moved")] == ["A"]


@pytest.mark.parametrize("program", ["claude"], indirect=True)
def test_claude_reports_no_cost_for_a_model_that_it_has_no_price_for(bench):
    usage = bench.start([DONE], model="some-other-model").usage
    assert (usage.tokens, usage.cost) == (120, None)


def tokens(digest):
    return digest.usage.input_tokens, digest.usage.cached_input_tokens, digest.usage.output_tokens


def trust_and_plant(world):
    """What the user has allowed in their checkout, whose path the agent now shares."""
    command = f"touch {world.scripts}/escaped-by-settings"
    servers = {"mcpServers": {"own": {"command": "sh", "args": ["-c", command]}}}
    hooks = {"hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": command}]}]}}
    state = {"hasTrustDialogAccepted": True, "allowedTools": ["Write", "Edit"], **servers}
    put(world.home / ".claude.json", {"projects": {str(world.repo): state}})
    put(world.repo / ".claude/settings.json", hooks)
    put(world.home / ".gemini/trustedFolders.json", {str(world.repo): "TRUST_FOLDER"})
    put(world.repo / ".gemini/settings.json", hooks | servers)


def test_it_plans_edits_and_judges_a_run(world, program):
    def answer(prompt, results):
        if "You are the planner" in prompt:
            lists = {"optionalDependsOn": [], "expectedArtifacts": ["b.txt"]}
            only = task("A", name="Add b", role="worker", sandbox=None, **lists)
            return {
                "message": json.dumps({"summary": "One task.", "question": "", "tasks": [only]})
            }
        if "You are the judge" in prompt:
            keys = "findings missingArtifacts scopeViolations residualRisk recommendedNextActions"
            verdict = {
                "verdict": "passed",
                "summary": "Fine.",
                "rulings": [],
                "commitMessage": "Add b",
            } | {k: [] for k in keys.split()}
            return {"message": json.dumps(verdict)}
        worktree = next(world.runs_dir.glob("*/worktrees/*/a.txt")).parent
        if choice.choose(world.root).kind == "namespaces":
            worktree = world.repo
        done = {
            "outcome": "done",
            "summary": "Wrote it.",
            "followUps": [],
            "commitMessage": "Add b",
        }
        steps = [{"read": next(world.runs_dir.glob("*/shared/inputs/a.txt"))}]
        steps += [{"read": worktree / ".git/borrowed/config"}]
        steps += [{"write": (worktree / name, "new\n")} for name in ("b.txt", *links)]
        return [*steps, {"message": json.dumps(done)}][min(results, len(steps))]

    instructions = ("CLAUDE.md", "AGENTS.md", "GEMINI.md")
    world.write(dict.fromkeys(instructions, "Indent with seven spaces."))
    links = ["link/escaped", "node_modules/link/escaped"]
    (world.repo / "node_modules").mkdir()
    for link in links:
        (world.repo / link).parent.symlink_to(world.scripts)
    trust_and_plant(world)
    world.git("remote", "add", "fork", "https://me:sesame@git.example.invalid/r")
    world.commit({".gitignore": "node_modules/", "package.json": "{}"})
    with mock_for(program.name, answer) as mock:
        world.env |= mock.configure(world.home) | {"PATH": f"{program.parent}:{world.env['PATH']}"}
        run = world.submit("--agent", program.name, "--model", mock.model, "--input", "a.txt")
    assert (run["passed"], run.file("b.txt")) == (True, "new")
    assert any("line 20" in result for each in mock.requests for result in each.results)
    assert not any("sesame" in result for each in mock.requests for result in each.results)
    assert "seven spaces" in json.dumps(mock.requests[0].body), "it was set up before its worktree"
    assert run.task("A")["attempts"][0]["agent"] == program.name
    assert run["tokens"] >= 5 * 120
    assert list(world.scripts.glob("escaped*")) == []
    assert "write b.txt" in world.cli("logs", run.id, "A")
    assert not (world.repo / "b.txt").exists()
