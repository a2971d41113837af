"""Coding agents: how to start each, and how to read what it prints."""

from kanban.agents.codex import Codex
from kanban.agents.command import Command
from kanban.agents.protocol import Agent

AGENTS: dict[str, Agent] = {
    "codex": Codex(),
    "command": Command(),
}
