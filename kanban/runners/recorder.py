"""Following an agent's events: stamping each with the time, and adding up what they say."""

import time
from datetime import UTC, datetime
from pathlib import Path
from typing import BinaryIO

import msgspec
import orjson

from kanban.agents import stream
from kanban.agents.protocol import Agent, Answer, Digest
from kanban.store.attempt_files import EVENTS, TIMED_EVENTS

READ_SECONDS = 0.1  # seconds of reading before the keeper looks at its limits again


class Recorder:
    def __init__(self, directory: Path, agent: Agent) -> None:
        self.digest = Digest()
        self.answer = Answer()
        self._agent = agent
        self._events = directory / EVENTS
        self._timed = directory / TIMED_EVENTS
        self._offset = 0
        self._stamped = 0  # lines that an earlier keeper has copied already
        end = 0
        for _, end in stream.lines(self._timed):  # noqa: B007
            self._stamped += 1
        with open(self._timed, "ab") as timed:
            timed.truncate(end)

    def catch_up(self, final: bool = False) -> None:
        stamp = b'{"receivedAt":' + orjson.dumps(datetime.now(UTC), option=orjson.OPT_UTC_Z)
        deadline = time.monotonic() + READ_SECONDS
        with open(self._timed, "ab") as timed:
            for line, offset in stream.lines(self._events, self._offset, final):
                self._offset = offset
                self._record(line, stamp, timed)
                del line
                if not final and time.monotonic() > deadline:
                    return

    def _record(self, line: bytes, stamp: bytes, timed: BinaryIO) -> None:
        for activity in self._agent.read(line):
            self.digest.add(activity)
            self.answer.add(activity)
        if line.isspace():
            return
        if self._stamped:
            self._stamped -= 1
        else:
            timed.writelines((stamp, *_field(line), b"}\n"))


def _field(line: bytes) -> tuple[bytes, bytes | msgspec.Raw]:
    try:
        return b',"event":', msgspec.json.decode(line, type=msgspec.Raw)
    except (msgspec.DecodeError, RecursionError):
        return b',"rawLine":', orjson.dumps(line[:2000].decode(errors="replace").rstrip())
