"""Reading the streams that the real Codex printed."""

import json
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kanban.agents import stream
from kanban.agents.codex import Codex, reset_time
from kanban.agents.protocol import Digest

STREAMS = Path(__file__).parents[1] / "fixtures" / "codex"
FAULTS = {
    "login": ["401", "not-logged-in"],
    "rate": ["429", "429-retry-after", "rate-limit-in-stream"],
    "usage": ["usage-limit", "usage-limit-later-day"],
    "billing": ["quota", "quota-after-edit"],
    "outage": ["500", "503", "overloaded"],
    "network": ["connection-refused", "stream-cut"],
}


def activities(name):
    lines = stream.lines(STREAMS / f"{name}.jsonl")
    return [activity for line, _ in lines for activity in Codex().read(line)]


@pytest.mark.parametrize("name", sorted(path.stem for path in STREAMS.iterdir()))
def test_each_captured_stream_is_classified(name):
    digest = Digest()
    for activity in activities(name):
        digest.add(activity)
    fault = next((f for f, names in FAULTS.items() if name.removeprefix("fail-") in names), None)
    assert (digest.provider_error and digest.provider_error.fault) == fault
    assert digest.turn_completed == name.startswith("success") == (digest.usage.tokens > 0)
    assert bool(digest.error) == name.startswith("fail")
    assert len(digest.thread_id) == 36


def test_commands_are_shown_as_typed_with_their_output():
    failed = [each for each in activities("success") if each.state == "failed"]
    assert [(each.text, each.output) for each in failed] == [("echo oops >&2; exit 3", "oops\n")]


def test_reset_times_are_local():
    now = datetime(2027, 1, 1, 5, 30).astimezone()
    assert reset_time("... or try again at 8:00 AM.", now) == now.replace(hour=8, minute=1)
    assert reset_time("Try again at Jan 4th, 2027 12:05 AM.", now) == now.replace(
        day=4, hour=0, minute=6
    )
    assert reset_time("Please try again in 250ms.", now) == now + timedelta(seconds=0.25)
    assert reset_time("Try again later.", datetime.now(UTC)) is None


@given(
    st.binary() | st.text().map(lambda text: f'{{"type":"item.completed","item":{text}}}'.encode())
)
def test_no_line_raises(line):
    assert isinstance(Codex().read(line), list)


@given(
    st.lists(st.binary(max_size=30).map(lambda b: b.replace(b"\n", b"") + b"\n")), st.integers(1, 9)
)
def test_the_tail_is_the_last_lines(tmp_path, lines, count):
    path = tmp_path / "log"
    path.write_bytes(b"".join(lines))
    assert [line for line, _ in stream.lines(path, stream.offset_before(path, count))] == lines[
        -count:
    ]


def test_a_giant_line_is_cut_and_an_open_one_waits(tmp_path):
    path = tmp_path / "log"
    path.write_bytes(b"x" * 3 * stream.MAX_LINE + b"\nnext\xe2\x80\xa8\nopen")
    assert [len(line) for line, _ in stream.lines(path)] == [stream.MAX_LINE, 8]
    assert [line for line, _ in stream.lines(path, final=True)][-1] == b"open"


@pytest.mark.parametrize(("setting", "shown"), [("use_legacy_landlock", 0), ("users_own", 1)])
def test_a_warning_about_our_own_setting_is_left_out(setting, shown):
    item = {"type": "error", "message": f"`[features].{setting}` is deprecated and will be removed"}
    assert len(Codex().read(json.dumps({"type": "item.completed", "item": item}).encode())) == shown
