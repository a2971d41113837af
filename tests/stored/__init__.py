"""Runs of each format version, which every later release must open."""

import shutil
from pathlib import Path

from tests.support.world import AGENT

ROOT = Path("/tmp/kanban-stored")  # where they were made


def prepare(world):
    """A plain folder, so that each run holds its own repository."""
    shutil.rmtree(world.repo / ".git")
    world.env |= {"KANBAN_CODEX_BIN": shutil.copy(AGENT, world.root), "USER": "user"}
