"""The GitHub CLI."""

import subprocess
from pathlib import Path

from kanban.adapters.github import gh_environment
from kanban.core.errors import BadInput, Refused

TIMEOUT = 60


class Failed(Refused):
    def __init__(self, words: list[str], said: str) -> None:
        super().__init__("gh_failed", command=" ".join(words[:2]), said=said)


def call(words: list[str], workspace: Path, data: str = "") -> bytes:
    try:
        done = subprocess.run(
            ["gh", *words],
            cwd=workspace,
            env=gh_environment(),
            input=data.encode(),
            capture_output=True,
            timeout=TIMEOUT,
        )
    except FileNotFoundError:
        raise BadInput("gh_not_found") from None
    except subprocess.TimeoutExpired as error:
        raise Failed(words, str(error)) from None
    if done.returncode:
        raise Failed(words, " ".join(done.stderr.decode(errors="replace").split()))
    return done.stdout
