"""Reading the streams that the real Claude Code, opencode and Gemini CLI printed."""

import json
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kanban.agents import AGENTS
from kanban.agents.protocol import Activity, Answer
from kanban.core.model.attempt import ProviderError, Usage
from tests.support.streams import FIXTURES, digest_of, events, read

NAMES = ["claude", "opencode", "gemini"]
# Each stream's exit code, its provider's fault, and its answer if the turn completed.
STREAMS = {
    "claude/401": (1, "login", None),
    "claude/429": (1, "rate", None),
    "claude/denied": (0, None, "All done."),
    "claude/refused": (1, "network", None),
    "claude/schema": (0, None, '{"ok":true}'),
    "claude/sigterm": (143, None, None),
    "claude/usage-limit": (1, "usage", None),
    "claude/write": (0, None, "All done."),
    "gemini/401": (145, "login", None),
    "gemini/429": (173, "rate", None),
    "gemini/denied": (0, None, "All done."),
    "gemini/refused": (1, "network", None),
    "gemini/write": (0, None, "All done."),
    "opencode/401": (1, "login", None),
    "opencode/429": (1, "rate", None),
    "opencode/denied": (0, None, None),
    "opencode/refused": (1, "network", None),
    "opencode/write": (0, None, "All done."),
}


@pytest.mark.parametrize(
    "stream",
    sorted(f"{name}/{path.stem}" for name in NAMES for path in (FIXTURES / name).iterdir()),
)
def test_each_captured_stream_is_classified(stream):
    name, (exit_code, fault, said) = stream.split("/")[0], STREAMS[stream]
    digest, answer = digest_of(name, events(stream), exit_code), Answer()
    for activity in read(name, events(stream)):
        assert activity.kind != "output"
        answer.add(activity)
    assert (digest.provider_error and digest.provider_error.fault) == fault
    assert bool(digest.error) == bool(fault)
    assert (bytes(answer).decode() if digest.turn_completed else None) == said
    assert (digest.thread_id is None) == (name == "opencode" and bool(fault))


@pytest.mark.parametrize(
    ("name", "cost"), [("claude", 0.0016), ("opencode", 0.0012), ("gemini", None)]
)
def test_an_edit_is_shown_and_paid_for(name, cost):
    assert digest_of(name, events(f"{name}/write"), 0).usage == Usage(200, 0, 40, cost)
    steps = [each for each in read(name, events(f"{name}/write")) if each.id]
    assert (steps[0].kind, steps[0].text) == ("edit", "write /workspace/out.txt")
    assert (steps[-1].id, steps[-1].state) == (steps[0].id, "ok")


@pytest.mark.parametrize("name", NAMES)
def test_a_denied_call_fails_with_its_reason(name):
    failed = [each for each in read(name, events(f"{name}/denied")) if each.state == "failed"]
    assert failed
    assert all(each.id and each.output for each in failed)


def test_claudes_usage_limit_says_when_it_resets():
    found = digest_of("claude", events("claude/usage-limit"), 1).provider_error
    assert found == ProviderError("usage", datetime(2027, 1, 1, 8, 8, 48, tzinfo=UTC))


@pytest.mark.parametrize(
    ("details", "expected"),
    [
        ({"statusCode": 400, "message": "429 rate limit"}, None),
        ({"statusCode": 404}, None),
        ({"statusCode": 529}, ProviderError("outage")),
        ({"responseBody": '{"error": {"code": "insufficient_quota"}}'}, ProviderError("billing")),
        ({"responseHeaders": {"retry-after": "1e99"}}, ProviderError("rate")),
        (
            {"responseHeaders": {"retry-after": "60"}},
            ProviderError("rate", datetime(2027, 1, 1, 4, 9, 17, 950000, tzinfo=UTC)),
        ),
    ],
)
def test_opencodes_errors_are_told_apart_by_their_fields(details, expected):
    [event] = events("opencode/429")
    event["error"]["data"] |= details
    assert digest_of("opencode", [event], 1).provider_error == expected


def test_opencode_has_not_finished_until_it_exits():
    assert not digest_of("opencode", events("opencode/write"), None).turn_completed


@pytest.mark.parametrize(
    ("exit_code", "fault"), [(400 % 256, None), (1, None), (503 % 256, "outage"), (41, "login")]
)
def test_geminis_exit_code_gives_the_status(exit_code, fault):
    found = digest_of("gemini", events("gemini/429"), exit_code).provider_error
    assert (found and found.fault) == fault


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=4,
)


def places(value):
    keys = value if isinstance(value, dict) else range(len(value) if isinstance(value, list) else 0)
    for key in keys:
        yield value, key
        yield from places(value[key])


@st.composite
def damaged(draw, name):
    """A real event with one value replaced, which gets further than random bytes do."""
    stream = draw(st.sampled_from([each for each in STREAMS if each.startswith(name)]))
    event = draw(st.sampled_from(events(stream)))
    holder, key = draw(st.sampled_from(list(places(event))))
    holder[key] = draw(VALUES)
    return json.dumps(event).encode()


@pytest.mark.parametrize("name", NAMES)
@given(data=st.data())
def test_no_line_raises(name, data):
    deep = b'{"type":"result","structured_output":' + b"[" * 5000 + b"]" * 5000 + b"}"
    line = data.draw(damaged(name) | st.binary() | st.just(deep))
    assert all(isinstance(each, Activity) for each in AGENTS[name].read(line))
