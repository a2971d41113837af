"""`guide`, `install-skill` and `mcp`: for agents that use kanban."""

import os
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from kanban import skill
from kanban.cli import options
from kanban.cli.output import session
from kanban.core.errors import BadInput, Refused
from kanban.core.text import suggestion
from kanban.system import extras, files

HOMES = {"codex": ("CODEX_HOME", "~/.codex"), "claude": ("CLAUDE_CONFIG_DIR", "~/.claude")}


def guide() -> None:
    """Print the loop with which an agent submits a job and follows it."""
    text = skill.guide()
    session.reply(text, guide=text)


def install_skill(
    agent: Annotated[str, Argument(metavar="codex|claude", help="The agent to teach.")],
    force: Annotated[bool, Option("--force", help="Replace one that differs.")] = False,
) -> None:
    """Teach your agent when to hand a job over, how to write it, and how to follow it."""
    if agent.lower() not in HOMES:
        raise BadInput("bad_usage.no_skill", agent=agent, hint=suggestion(agent, HOMES))
    variable, usual = HOMES[agent.lower()]
    path = Path(os.environ.get(variable) or usual).expanduser() / "skills" / "kanban" / "SKILL.md"
    if path.exists() and files.head(path, 2**20) != skill.skill() and not force:
        raise Refused("skill_exists", path=path)
    path.parent.mkdir(parents=True, exist_ok=True)
    files.write(path, skill.skill())
    session.reply(f"Installed {path}", path=str(path))


def mcp(
    allow_gates: Annotated[
        bool, Option("--allow-gates", help="Let it approve and reject in your name.")
    ] = False,
    allow_apply: Annotated[
        bool, Option("--allow-apply", help="Let it write changes into your working tree.")
    ] = False,
    allow_land: Annotated[
        bool, Option("--allow-land", help="Let it commit to your branches in your name.")
    ] = False,
    allow_commands: Annotated[
        bool, Option("--allow-commands", help="Let it set the install, set-up and check commands.")
    ] = False,
    allow_sandbox: Annotated[
        bool, Option("--allow-sandbox", help="Let it widen the sandbox and choose lanes.")
    ] = False,
    workspace: options.Workspace = None,
) -> None:
    """Serve kanban's tools to an agent, over standard input and output."""
    extras.require("mcp", "`kanban mcp`")
    from kanban.mcp import server, tools
    from kanban.operations.caller import Caller

    options.set_default_workspace(workspace)
    flags = {
        "gates": allow_gates,
        "apply": allow_apply,
        "land": allow_land,
        "commands": allow_commands,
        "sandbox": allow_sandbox,
    }
    allowed = frozenset(name for name, is_given in flags.items() if is_given)
    caller = Caller("mcp", session.index(), allowed)
    server.serve("kanban", tools.INSTRUCTIONS, tools.offered(caller))
