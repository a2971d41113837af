"""One answer per call: a JSON object for programs, or text for people."""

import io
import os
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from kanban.config import locations
from kanban.core.errors import KanbanError
from kanban.core.messages import quoted
from kanban.core.text import storable
from kanban.locales import explain
from kanban.store.index import Index, shorten_ids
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
        self._runs_dir: Path | None = None  # once a command has looked for runs

    @contextmanager
    def until_exit(self) -> Iterator[None]:
        """Report what the block raises, and then end the process."""
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="replace")  # for a terminal that is not UTF-8
        try:
            yield
            sys.stdout.flush()
        except KanbanError as error:
            self.fail(error)
        except KeyboardInterrupt:
            self.exit_code = 130
        except BrokenPipeError:
            self.exit_code = 1
        except OSError as error:
            place = f" ({error.filename})" if error.filename else ""
            self.fail(KanbanError("system_error", quoted(f"{error.strerror or error}{place}.")))
        with suppress(OSError):
            sys.stdout.flush()
        os._exit(self.exit_code)  # everything is closed, and a normal exit takes 3 ms

    @property
    def is_terminal(self) -> bool:
        """Whether a person is reading the output as it comes."""
        return sys.stdout.isatty() and not self.json

    @property
    def can_ask(self) -> bool:
        return sys.stdin.isatty() and not self.json

    def index(self) -> Index:
        runs_dir = self._runs_dir = locations.runs_dir(self.runs_dir)
        log.write_to(runs_dir)
        return Index(runs_dir)

    def caller(self) -> "Caller":
        from kanban.operations.caller import Caller

        return Caller("cli", self.index())

    def find(self, part: str | None) -> RunDir:
        index = self.index()
        return index.latest_at(locations.find_workspace(None)) if part is None else index.find(part)

    def reply(
        self, for_people: str | Callable[[], None], error: KanbanError | None = None, **fields: Any
    ) -> None:
        """Print `fields` as JSON, or else print or call `for_people`.

        With `error`, the answer is still printed, and the exit code is the error's.
        """
        self.exit_code = error.exit_code if error else 0
        if self.json:
            sys.stdout.buffer.write(self.as_json(error, **fields))
        elif callable(for_people):
            for_people()
        else:
            self.echo(for_people.removesuffix("\n"))

    def as_json(self, error: KanbanError | None = None, **fields: Any) -> bytes:
        answer: dict[str, Any] = {"ok": not error, "command": self.command}
        if error:
            answer["error"] = {"code": error.code, "message": storable(explain(error))}
        return msgspec.json.encode(answer | fields) + b"\n"

    def echo(self, text: str) -> None:
        """Print text for people. With `--json`, only the reply is printed."""
        if text and not self.json:
            print(printable(text), flush=True)

    def fail(self, error: KanbanError) -> None:
        if self._runs_dir:
            shorten_ids(error, self._runs_dir)
        self.note(explain(error))
        self.reply("", error)

    def note(self, message: str) -> None:
        """Like `echo`, on standard error."""
        if message and not self.json:
            text = f"kanban: {printable(message)}"
            print(_fit_to_terminal(text) if sys.stderr.isatty() else text, file=sys.stderr)


def _fit_to_terminal(text: str) -> str:
    """Break lines between words, but not within a command, which must stay whole to be copied."""
    import textwrap

    width = os.get_terminal_size(sys.stderr.fileno()).columns or 80
    wrapper = textwrap.TextWrapper(width, break_long_words=False, break_on_hyphens=False)
    commands = r"`[^`\n]*`|(?<=: )(kanban |git |--).*"
    text = re.sub(commands, lambda command: command[0].replace(" ", "\0"), text)
    return "\n".join(map(wrapper.fill, text.split("\n"))).replace("\0", " ")


session = Session()
