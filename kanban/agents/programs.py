"""Finding an agent's program."""

import os
import shutil
from contextlib import suppress

from kanban.agents.protocol import Agent
from kanban.core.errors import BadInput


def locate(agent: Agent, program: str | None) -> str:
    """Its full path, so that a supervisor with another PATH finds the same one."""
    program = program or agent.program
    if found := shutil.which(os.path.expanduser(program)):
        return os.path.abspath(found)
    if program == "codex":
        with suppress(ImportError):
            from codex_cli_bin import bundled_codex_path

            return str(bundled_codex_path())
    if program != agent.program:
        raise BadInput("agent_not_found.not_a_program", agent=agent.title, program=program)
    raise BadInput("agent_not_found", agent=agent.title, how_to_install=agent.how_to_install)
