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
