"""Reading an agent's events, from the streams in tests/fixtures or from a test's own."""

import json
from pathlib import Path

from kanban.agents import AGENTS
from kanban.agents.protocol import Digest

FIXTURES = Path(__file__).parents[1] / "fixtures"


def events(stream):
    return [json.loads(line) for line in (FIXTURES / f"{stream}.jsonl").read_bytes().splitlines()]


def read(name, events):
    return [each for event in events for each in AGENTS[name].read(json.dumps(event).encode())]


def digest_of(name, events, exit_code):
    digest = Digest()
    for activity in read(name, events):
        digest.add(activity)
    AGENTS[name].conclude(digest, exit_code, {})
    return digest


def fault_of(digest):
    assert digest.error
    return digest.provider_error and digest.provider_error.fault
