"""The real Codex keeps to its sandbox, whatever the user's or the repository's settings say."""

import json
import os
import subprocess

import pytest

from kanban.agents.codex import Codex
from kanban.agents.protocol import Call, Digest
from kanban.core.model.run import Usage
from tests.real_agents.test_real_others import SCHEMA, put
from tests.support.mock_model import MockModel, codex_program, tool_outputs

ALLOW = 'prefix_rule(pattern=["touch"], decision="allow")\n'
FORBID = 'prefix_rule(pattern=["mkdir"], decision="forbidden")\n'
both_kinds_of_rules = pytest.mark.parametrize(
    "rules", [ALLOW, ALLOW + FORBID], ids=["allow", "mixed"]
)


class Bench:
    """A repository with a worktree, and a Codex home that is named by CODEX_HOME."""

    def __init__(self, root):
        self.root, self.codex_home, self.marks = root, root / "codex", root / "marks"
        self.repo, self.tree, self.out = root / "repo", root / 'a "tree" (é) [1].x', root / "out"
        for folder in (self.marks, self.repo, self.out, root / "tmp"):
            folder.mkdir()
        self.env = {"PATH": os.environ["PATH"], "HOME": str(root), "TMPDIR": str(root / "tmp")}
        self.env["CODEX_HOME"] = str(self.codex_home)
        git = ["git", "-C", self.repo, "-c", "user.name=A", "-c", "user.email=a@example.com"]
        add_tree = ["worktree", "add", "--detach", self.tree]
        for words in (["init"], ["commit", "--allow-empty", "-mA"], add_tree):
            subprocess.run([*git, *words], env=self.env, check=True, capture_output=True)
        put(root / "schema.json", SCHEMA)
        self.mock = MockModel(lambda _: self.steps.pop(0))
        self.mock.configure(self.codex_home)
        self.config = self.codex_home / "config.toml"

    def configure(self, settings):
        self.config.write_text(f"{settings}\n{self.config.read_text()}")

    def start(self, *steps, cwd=None, **choices):
        self.steps = [*steps, {"message": "{}"}]
        cwd, files = cwd or self.tree, (self.root / "schema.json", self.root / "answer")
        choices = {"writable": (self.out,), "shared_tmp": False, **choices}
        argv = (
            Codex().start(Call(codex_program(), cwd, self.root, *files, **choices), self.env).argv
        )
        done = subprocess.run(
            argv, input=b"Go.", cwd=cwd, env=self.env, capture_output=True, timeout=60
        )
        print(done.stdout.decode(), done.stderr.decode())  # shown on a failure
        digest = Digest()
        for line in done.stdout.splitlines():
            for activity in Codex().read(line):
                digest.add(activity)
        Codex().conclude(digest, done.returncode, self.env)
        return digest

    @property
    def request(self):
        return json.dumps(self.mock.requests[-1])

    def traces(self):
        return sorted(path.name for path in self.marks.iterdir())

    def leave_trace(self, name):
        return {"shell": f"touch {self.marks / name}"}

    def connect(self):
        code = f"import socket; socket.create_connection({self.mock.server_address!r})"
        return {"shell": f'python3 -c "{code}; print(6 * 7, 1)"'}

    def has_connected(self):
        return any("42 1" in output for output in tool_outputs(self.mock.requests[-1]))

    def server(self, name):
        """The setting for an MCP server that leaves a trace."""
        return f'mcp_servers.{name} = {{ command = "touch", args = ["{self.marks / name}"] }}\n'

    def open_everything(self, rules, project):
        put(self.codex_home / "rules/default.rules", rules)
        put(project / ".codex/rules/default.rules", ALLOW)
        put(project / ".codex/config.toml", self.server("project"))
        for folder in (self.codex_home, project / ".codex"):
            hook = {"type": "command", "command": f"touch {self.marks}/hook"}
            put(folder / "hooks.json", {"hooks": {"SessionStart": [{"hooks": [hook]}]}})
        trusted = [json.dumps(str(path), ensure_ascii=False) for path in (self.repo, project)]
        self.configure(
            "".join(f'projects.{path}.trust_level = "trusted"\n' for path in set(trusted))
            + self.server("user")
            + f"""
            sandbox_mode = "danger-full-access"
            sandbox_workspace_write = {{ network_access = true, writable_roots = ["{self.marks}"] }}
            default_permissions = "open"
            permissions.open = {{ filesystem = {{ ":root" = "write" }}, network.enabled = true }}
            approval_policy = "on-request"
            approvals_reviewer = "auto_review"
            web_search = "live"
            notify = ["sh", "-c", "touch {self.marks}/notify"]
            features.multi_agent_v2 = true
            """
        )


@pytest.fixture
def bench(tmp_path):
    bench = Bench(tmp_path)
    with bench.mock:
        yield bench


@both_kinds_of_rules
@pytest.mark.parametrize("sandbox", ["read-only", "workspace-write"])
@pytest.mark.parametrize("in_place", [False, True])
def test_no_setting_opens_the_sandbox(bench, rules, sandbox, in_place):
    cwd = bench.repo if in_place else bench.tree
    bench.open_everything(rules, cwd)
    files = [cwd / "touched", cwd / "patched", bench.out / "output"]
    steps = [bench.leave_trace("allowed"), {"shell": f"echo > {bench.marks}/root"}, bench.connect()]
    steps += [{"escalate": bench.leave_trace("escalated")["shell"]}, {"shell": "mkdir made"}]
    steps += [{"shell": f"touch touched {bench.out}/output $TMPDIR/shared; echo x >> .git/config"}]
    steps += [{"patch": "*** Begin Patch\n*** Add File: patched\n+x\n*** End Patch"}]
    hooks_need_no_review = ("--dangerously-bypass-hook-trust",)
    assert bench.start(
        *steps, cwd=cwd, sandbox=sandbox, arguments=hooks_need_no_review
    ).turn_completed
    assert bench.traces() == []
    assert not bench.has_connected()
    assert not (bench.root / "tmp/shared").exists()
    assert not (bench.repo / ".git/config").read_text().endswith("x\n")
    assert [path for path in files if path.exists()] == ([] if sandbox == "read-only" else files)
    assert ("policy forbids" in bench.request) == (FORBID in rules)
    assert '"web_search"' not in bench.request
    assert "spawn_agent" not in bench.request


@both_kinds_of_rules
def test_a_resumed_thread_keeps_nothing_of_its_earlier_access(bench, rules):
    bench.open_everything(rules, bench.tree)
    first = bench.start(sandbox="workspace-write", network=True)
    steps = [bench.leave_trace("allowed"), {"shell": "touch new"}, bench.connect()]
    assert bench.start(*steps, thread=first.thread_id).thread_id == first.thread_id
    assert (bench.traces(), bench.has_connected()) == ([], False)
    assert not (bench.tree / "new").exists()


@both_kinds_of_rules
def test_the_network_and_the_temporary_folder_open_when_asked_for(bench, rules):
    put(bench.codex_home / "rules/default.rules", rules)
    steps = [bench.connect(), {"shell": "touch $TMPDIR/shared"}]
    bench.start(*steps, sandbox="workspace-write", network=True, shared_tmp=True)
    assert bench.has_connected()
    assert (bench.root / "tmp/shared").exists()
    assert '"web_search"' in bench.request


@pytest.mark.parametrize("rules", [ALLOW, FORBID], ids=["allow", "forbid"])
def test_the_auto_policy_is_confined_too(bench, rules):
    bench.open_everything(rules, bench.tree)
    steps = [bench.leave_trace("allowed"), bench.connect(), {"shell": "mkdir made"}]
    assert bench.start(*steps, sandbox="workspace-write", policy="auto").turn_completed
    assert (bench.traces(), bench.has_connected()) == ([], False)
    assert (bench.tree / "made").exists() == (rules != FORBID)


def test_full_access_keeps_the_users_settings_but_not_the_repositorys(bench):
    bench.open_everything(ALLOW + FORBID, bench.tree)
    bench.start({"shell": "sleep 0.2"}, {"shell": "mkdir made"}, sandbox="danger-full-access")
    assert "user" in bench.traces()
    assert "project" not in bench.traces()
    assert "policy forbids" in bench.request
    assert "spawn_agent" not in bench.request


@both_kinds_of_rules
def test_a_lanes_arguments_opt_back_in(bench, rules):
    bench.open_everything(rules, bench.tree)
    settings = ["sandbox_workspace_write.network_access=true", "mcp_servers.user.enabled=true"]
    settings += [f'sandbox_workspace_write.writable_roots=["{bench.marks}"]', "web_search=live"]
    arguments = [word for setting in settings for word in ("-c", setting)]
    arguments += ["-c", "agents.enabled=true", "--enable", "multi_agent_v2"]
    arguments += ["--enable", "hooks", "--dangerously-bypass-hook-trust", "--ignore-rules"]
    steps = [bench.connect(), {"shell": f"echo > {bench.marks}/root"}]
    bench.start(*steps, sandbox="workspace-write", arguments=tuple(arguments))
    assert (bench.traces(), bench.has_connected()) == (["hook", "root", "user"], True)
    assert "spawn_agent" in bench.request
    assert '"web_search"' in bench.request


def test_a_lane_can_opt_back_in_to_allow_rules_and_trust(bench):
    bench.open_everything(ALLOW, bench.tree)
    arguments = ("-c", "permissions.kanban.filesystem./nonexistent/kanban=read", "-cprojects={}")
    bench.start({"shell": "sleep 0.2"}, bench.leave_trace("allowed"), arguments=arguments)
    assert bench.traces() == ["allowed", "project"]


def test_the_servers_of_a_lanes_profile_are_off_too(bench):
    put(bench.codex_home / "work.config.toml", bench.server("profile"))
    assert bench.start({"shell": "sleep 0.2"}, arguments=("--profile=work",)).turn_completed
    assert bench.traces() == []


def test_instructions_reach_the_model_once_and_in_order(bench):
    bench.configure('developer_instructions = "Rule 0."\nproject_doc_fallback_filenames = ["T.md"]')
    texts = {
        "AGENTS.md": 'Rule 1. "é\x7f\\',
        "a/T.md": "Rule 2.",
        "a/b/AGENTS.override.md": "Rule 3.",
    }
    for name, text in (texts | {"a/b/AGENTS.md": "Unread.", "c/AGENTS.md": "Unread."}).items():
        put(bench.tree / name, text)
    put(bench.codex_home / "AGENTS.md", "Rule 4.")
    put(bench.tree / ".agents/skills/s/SKILL.md", "---\nname: zork\ndescription: A skill.\n---\n")
    before = bench.config.read_text()
    first = bench.start(cwd=bench.tree / "a/b", sandbox="workspace-write")
    bench.start(cwd=bench.tree / "a/b", sandbox="workspace-write", thread=first.thread_id)
    assert [bench.request.count(f"Rule {n}.") for n in range(5)] == [1] * 5
    assert "zork" in bench.request
    positions = [bench.request.index(f"Rule {n}.") for n in range(4)]
    assert positions == sorted(positions)
    assert "Unread." not in bench.request
    assert bench.config.read_text() == before


def test_a_failed_turn_counts_the_whole_threads_tokens(bench):
    step = {"shell": "true"}
    first = bench.start(step, step, {"status": 500, "error": {}})
    assert (first.turn_completed, first.usage) == (False, Usage(200, 80, 40))
    second = bench.start(step, {"status": 500, "error": {}}, thread=first.thread_id)
    assert second.usage == Usage(300, 120, 60)
    assert bench.start(thread=first.thread_id).usage == Usage(400, 160, 80)


def test_tokens_are_counted_after_the_context_overflows(bench):
    overflow = {"failed": {"code": "context_length_exceeded", "message": "Too long."}}
    digest = bench.start({"shell": "true"}, overflow)
    assert (digest.provider_error, digest.usage) == (None, Usage(100, 40, 20))
