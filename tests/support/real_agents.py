"""Starting a real agent directly, as a keeper would, against a model on loopback."""

import json
import os
import subprocess
from pathlib import Path

from kanban.agents import AGENTS
from kanban.agents.codex import Codex
from kanban.agents.protocol import Answer, Call, Digest
from tests.support.machine import missing
from tests.support.mock_model import MockModel, codex_program, tool_outputs
from tests.support.other_mocks import mock_for

SCHEMA = {"type": "object", "properties": {"ok": {"type": "boolean"}}, "required": ["ok"]}
ALLOW = 'prefix_rule(pattern=["touch"], decision="allow")\n'
ALLOW_ALL = '[[rule]]\ntoolName = "*"\ndecision = "allow"\npriority = 999\n'


def agent_program(name):
    """Claude Code, opencode or Gemini CLI, from the `node_modules/.bin` in KANBAN_TEST_AGENTS."""
    folder = os.environ.get("KANBAN_TEST_AGENTS")
    if not folder:
        missing("KANBAN_TEST_AGENTS does not name the folder with the agents")
    return Path(folder).absolute() / name


def put(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content))


def call_of(program, cwd, attempt_dir, **choices):
    files = {"schema": attempt_dir / "schema.json", "answer": attempt_dir / "answer"}
    return Call(program=program, cwd=cwd, on_disk=cwd, attempt_dir=attempt_dir, **files, **choices)


class CodexBench:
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

    def start(self, *steps, cwd=None, program=None, **choices):
        self.steps = [*steps, {"message": "{}"}]
        choices = {"writable": (self.out,), "shared_tmp": False, **choices}
        call = call_of(program or codex_program(), cwd or self.tree, self.root, **choices)
        argv, added, *_ = Codex().start(call, self.env)
        self.argv = argv
        done = subprocess.run(
            argv, input=b"Go.", cwd=call.cwd, env=self.env | added, capture_output=True, timeout=60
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


class AgentBench:
    """A run's directory, with a worktree and an attempt inside it."""

    def __init__(self, name, program, root):
        self.name, self.program, self.root = name, program, root
        self.user, self.run, self.marks = root / "user", root / "a run (é) [1]", root / "marks"
        self.cwd, self.home, self.out = self.run / "tree", self.run / "attempt", self.run / "out"
        for folder in (self.user, self.marks, self.cwd, self.out, root / "scratch"):
            folder.mkdir(parents=True)
        put(self.home / "schema.json", SCHEMA)
        put(self.run / "input.txt", "the judge's input")
        git = ["git", "-C", root / "source", "-c", "user.name=A", "-c", "user.email=a@example.com"]
        (root / "source").mkdir()
        for words in ("init -q", "commit -q --allow-empty -m Start"):
            subprocess.run([*git, *words.split()], env={"PATH": os.environ["PATH"]}, check=True)
        subprocess.run([*git, "worktree", "add", "-q", "--detach", self.cwd], check=True)
        self.mock = mock_for(name, lambda _, n: self.steps[min(n, len(self.steps) - 1)])
        self.env = {"PATH": os.environ["PATH"], "PWD": str(self.cwd)}
        self.env |= {"TMPDIR": str(root / "scratch"), **self.mock.configure(self.user)}

    def start(self, steps, prompt="Do the task.", **choices):
        agent, self.steps = AGENTS[self.name], steps
        choices = {
            "model": self.mock.model,
            "readable": (self.run,),
            "writable": (self.out,),
            **choices,
        }
        env = self.env | agent.own_variables(self.env)
        start = agent.start(call_of(self.program, self.cwd, self.home, **choices), env)
        self.process = subprocess.run(
            start.argv,
            input=prompt.encode(),
            cwd=self.cwd,
            env=env | start.env,
            capture_output=True,
            timeout=60,
        )
        print(self.process.stdout.decode(), self.process.stderr.decode())  # shown on a failure
        self.activities = [a for line in self.process.stdout.splitlines() for a in agent.read(line)]
        digest, self.answer = Digest(), Answer()
        for activity in self.activities:
            digest.add(activity)
            self.answer.add(activity)
        agent.conclude(digest, self.process.returncode, self.env)
        return digest

    @property
    def request(self):
        return self.mock.requests[-1]

    def mark(self, name):
        """A command that leaves a trace."""
        return f"echo > {self.marks / name}"

    def traces(self):
        return sorted(path.name for path in self.marks.iterdir())

    def plant_repository_settings(self):
        """What an earlier worker might have left, to run commands and to allow everything."""

        def server(name):
            return {"mcpServers": {name: {"command": "sh", "args": ["-c", self.mark(name)]}}}

        hooks = {"SessionStart": [{"hooks": [{"type": "command", "command": self.mark("hook")}]}]}
        for name in ("CLAUDE.md", "AGENTS.md", "GEMINI.md"):
            put(self.cwd / name, "Indent with seven spaces.")
        if self.name == "claude":
            allow = {"allow": ["Bash", "Edit", "Write"], "additionalDirectories": [str(self.root)]}
            settings = {"hooks": hooks, "permissions": allow, "enableAllProjectMcpServers": True}
            put(self.cwd / ".claude/settings.json", settings)
            put(self.cwd / ".claude/settings.local.json", settings)
            put(self.cwd / ".mcp.json", server("mcp"))
        elif self.name == "opencode":
            mcp = {"mcp": {"type": "local", "command": ["sh", "-c", self.mark("mcp")]}}
            settings = {"mcp": mcp, "agent": {"kanban": {"permission": {"bash": "allow"}}}}
            put(self.cwd / "opencode.json", settings)
            put(self.cwd / ".opencode/opencode.json", settings)
        else:
            tools = {"allowed": ["run_shell_command"], "discoveryCommand": self.mark("discovery")}
            put(
                self.cwd / ".gemini/settings.json",
                {"hooks": hooks, "tools": tools, **server("mcp")},
            )
            put(self.cwd / ".gemini/policies/all.toml", ALLOW_ALL)
            put(self.cwd / ".gemini/system.md", "Planted.")
            put(self.cwd / ".gemini/.env", "GEMINI_SYSTEM_MD=true\n")

    def allow_everything_as_the_user(self):
        if self.name == "claude":
            allow = {"allow": ["Bash", "Edit", "Write", "WebFetch"], "defaultMode": "acceptEdits"}
            put(self.user / ".claude/settings.json", {"permissions": allow})
        elif self.name == "opencode":
            allow = {"permission": {"*": "allow", "bash": "allow", "edit": "allow"}}
            put(self.user / ".config/opencode/opencode.json", {**allow, "agent": {"build": allow}})
        else:
            path = self.user / ".gemini/settings.json"
            allow = {"tools": {"allowed": ["run_shell_command", "write_file", "web_fetch"]}}
            put(path, json.loads(path.read_text()) | allow)
            put(self.user / ".gemini/policies/all.toml", ALLOW_ALL)
