"""The GitHub CLI."""

import subprocess
from pathlib import Path

from kanban.adapters.github import gh_environment
from kanban.core.errors import BadInput

TIMEOUT = 60


class Failed(Exception):
    """With what `gh` said."""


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
        raise Failed(error) from None
    if done.returncode:
        raise Failed(" ".join(done.stderr.decode(errors="replace").split()))
    return done.stdout
