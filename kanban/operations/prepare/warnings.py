"""What to tell the user about a run's settings before it starts."""

import shlex
from collections.abc import Collection
from pathlib import Path

from kanban.agents import AGENTS
from kanban.core.messages import say
from kanban.core.model.settings import Settings
from kanban.locales import english
from kanban.runners.protocol import runner_named
from kanban.workspace import snapshot

INSTALLED = ("node_modules", ".venv", "venv", "vendor/bundle")


def about_worktrees(workspace: Path, settings: Settings) -> list[str]:
    if settings.in_place:
        return []
    found = [
        say("warning.copy_unmatched", workspace=workspace, pattern=pattern)
        for pattern in settings.copy
        if not snapshot.matches(workspace, pattern)
    ]
    found += [
        say("warning.copy_pipe", path=path)
        for pattern in settings.copy
        for path in snapshot.matches(workspace, pattern)
        if (workspace / path).is_fifo()  # as password managers make of `.env`
    ]
    needed = [n for n in INSTALLED if (workspace / n).is_dir() and n not in settings.copy]
    is_local = runner_named(settings.runner).is_local  # then worktrees get the user's own
    if needed and not (is_local or settings.install or settings.setup):
        found.append(say("warning.no_dependencies", folder=needed[0]))
    return [english(message) for message in found]


def about_codex(workspace: Path, agents: Collection[str], settings: Settings) -> list[str]:
    """In a worktree, such a link gets a stand-in. The user's own folder has to stay as it is."""
    names = AGENTS["codex"].allows_no_link_at if "codex" in agents and settings.in_place else ()
    links = (name for name in names if (workspace / name).is_symlink())
    return [english(say("warning.codex_link", name=name)) for name in links]


def offer_of_checks(workspace: Path) -> list[str]:
    """For a run with none, the flags that would give it the project's tests."""
    from kanban.workspace import detect  # its parsers are slow to import

    proposal = detect.proposals(workspace)[0]
    if not proposal.tests:
        return []
    options = [("--install", proposal.install), ("--setup", proposal.setup)]
    options += [("--verify", command) for command in proposal.tests]
    flags = " ".join(f"{flag} {shlex.quote(value)}" for flag, value in options if value)
    return [english(say("warning.no_checks", flags=flags))]
