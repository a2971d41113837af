"""One answer per call: a JSON object for programs, or text for people."""

import re
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import msgspec

from kanban.config import locations
from kanban.core.errors import KanbanError
from kanban.core.text import storable
from kanban.locales import explain
from kanban.store.index import Index
from kanban.store.layout import RunDir
from kanban.system import log

if TYPE_CHECKING:
    from kanban.operations.caller import Caller


def printable(text: str) -> str:
    """Text from an agent or a file name must not move the cursor or reorder a line."""
    text = re.sub(r"\x1b\[[0-9;]*m|\r(?=\n|$)", "", text)
    return re.sub(
        "[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]", "\ufffd", text
    )


class Session:
    def __init__(self) -> None:
        self.json = False
        self.runs_dir: str | None = None
        self.command = ""
        self.exit_code = 0

    def index(self) -> Index:
        runs_dir = locations.runs_dir(self.runs_dir)
        log.write_to(runs_dir)
        return Index(runs_dir)

    def caller(self) -> "Caller":
        from kanban.operations.caller import Caller

        return Caller("cli", self.index())

    def find(self, part: str | None) -> RunDir:
        return self.index().find(part)

    def reply(
        self, for_people: Callable[[], object], error: KanbanError | None = None, **fields: Any
    ) -> None:
        """With `error`, the fields are still printed, and the exit code is the error's."""
        self.exit_code = error.exit_code if error else 0
        if not self.json:
            for_people()
            return
        problem = (
            {"error": {"code": error.code, "message": storable(explain(error))}} if error else {}
        )
        answer = {"ok": not error, "command": self.command, **problem, **fields}
        sys.stdout.buffer.write(msgspec.json.encode(answer) + b"\n")

    def fail(self, error: KanbanError) -> int:
        self.reply(lambda: self.note(explain(error)), error)
        return error.exit_code

    def note(self, message: str) -> None:
        if message and not self.json:
            print(f"kanban: {printable(message)}", file=sys.stderr)


session = Session()
