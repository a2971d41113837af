"""What a test does about a machine that lacks something, and how much it tries."""

import os
from pathlib import Path
from tempfile import gettempdir

import pytest

from kanban.sandbox import choice

# Set by .ci/run, which installs every program that a test needs.
EVERYTHING = bool(os.environ.get("KANBAN_TEST_EVERYTHING"))


def missing(reason):
    """Skips the test, or fails it where everything should have been installed."""
    if EVERYTHING:
        pytest.fail(reason)
    pytest.skip(reason)


def examples(full):
    """How many examples a property test tries: `full` in CI, and a fifth of that otherwise."""
    return full if EVERYTHING else full // 5


needs_namespaces = pytest.mark.skipif(
    not choice.choose(Path(gettempdir())).bwrap,
    reason="bubblewrap cannot make user namespaces with overlays here",
)

needs_rules = pytest.mark.skipif(
    bool(choice.problem_with_rules()), reason="neither Landlock nor Seatbelt can be used here"
)


def without_namespaces(world):
    """Gives the world a bubblewrap that is refused, and hides the one in Codex's package."""
    folder = world.root / "forbidden"
    refusal = "#!/bin/sh\necho 'bwrap: No permissions to create a new namespace' >&2; exit 1\n"
    world.write({"bwrap": refusal, "codex_cli_bin.py": ""}, folder)
    (folder / "bwrap").chmod(0o755)
    world.env |= {"PATH": f"{folder}:{world.env['PATH']}", "PYTHONPATH": str(folder)}
