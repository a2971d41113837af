"""Coding agents: how to start each, and how to read what it prints."""

from kanban.agents.claude import Claude
from kanban.agents.codex import Codex
from kanban.agents.command import Command
from kanban.agents.gemini import Gemini
from kanban.agents.opencode import Opencode
from kanban.agents.protocol import Agent

AGENTS: dict[str, Agent] = {
    "codex": Codex(),
    "claude": Claude(),
    "opencode": Opencode(),
    "gemini": Gemini(),
    "command": Command(),
}
