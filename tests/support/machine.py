"""What a test does about a machine that lacks something, and how much it tries."""

import os

import pytest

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
