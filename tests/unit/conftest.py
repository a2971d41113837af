import os
import subprocess

import pytest

from tests.support.core import Core


@pytest.fixture
def core():
    return Core()


@pytest.fixture(autouse=True)
def no_processes(monkeypatch):
    """Keeps this folder fast."""

    def refuse(*args, **options):
        pytest.fail("a test that starts a process belongs in another folder than tests/unit")

    monkeypatch.setattr(subprocess, "Popen", refuse)
    monkeypatch.setattr(os, "fork", refuse)
