"""The file to which one run of tests writes its results. See `kanban.suites.reports.Line`."""

from __future__ import annotations

import os
from contextlib import suppress
from json import dumps

FOLDER = os.path.dirname(os.path.dirname(__file__))
IN_TEST = "KANBAN_IN_TEST"  # the hooks of every language set it and heed it
MAX_NAME = 100_000
MAX_MESSAGE = 1900


def note_going_on() -> None:
    """Call this when a runner is made to exit with 0 although tests failed."""
    with suppress(OSError):
        os.close(os.open(os.path.join(FOLDER, "went-on"), os.O_CREAT, 0o600))


class Report:
    """While one is open, the runners that its tests start neither report nor see the hooks."""

    is_open = False

    def __init__(self) -> None:
        path = os.path.join(FOLDER, f"{os.urandom(8).hex()}.jsonl")
        # Opened once, as tests may replace `open`. Unbuffered, as the process may end at any time.
        self._file = open(path, "ab", buffering=0)  # noqa: SIM115
        self._python_path = os.environ.pop("PYTHONPATH", "")
        own = [path for path in self._python_path.split(":") if path != FOLDER]
        if self._python_path and own:
            os.environ["PYTHONPATH"] = ":".join(own)
        os.environ[IN_TEST] = "1"
        Report.is_open = True

    @classmethod
    def start(cls) -> Report | None:
        with suppress(OSError):
            return None if cls.is_open else cls()
        return None

    def write(self, name: str, status: str, file: str, message: str = "") -> None:
        if len(message) > MAX_MESSAGE:  # what matters is at one end or the other
            message = f"{message[: MAX_MESSAGE // 2]}\n…\n{message[-MAX_MESSAGE // 2 :]}"
        line = {"name": name[:MAX_NAME], "status": status, "file": file, "message": message}
        with suppress(OSError):
            self._file.write(f"{dumps(line)}\n".encode())

    def close(self) -> None:
        Report.is_open = False
        os.environ.pop(IN_TEST, None)
        if self._python_path:
            os.environ["PYTHONPATH"] = self._python_path
        with suppress(OSError):
            self._file.close()
