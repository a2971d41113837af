"""The entry point. Agents poll this CLI, so it imports as little as it can."""

import gc
import io
import os
import sys
from contextlib import suppress

gc.disable()  # until the imports are over: they make many objects and no garbage

# msgspec uses typing_extensions if it can import it, which takes a sixth of a poll's time. From
# Python 3.11, its fallback to `typing` does the same job.
if "typing_extensions" not in sys.modules:
    sys.modules["typing_extensions"] = None  # type: ignore[assignment]
    import msgspec  # noqa: F401

    del sys.modules["typing_extensions"]

from kanban.cli.output import session  # noqa: E402
from kanban.core.errors import KanbanError  # noqa: E402
from kanban.core.messages import quoted  # noqa: E402
from kanban.system import locks  # noqa: E402

POLLS = (
    ["--json", "runs", "--active"],
    ["runs", "--json", "--active"],
    ["runs", "--active", "--json"],
)


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # for a terminal that is not UTF-8
    code = None
    try:
        if not _answer_poll(sys.argv[1:]):
            from kanban.cli import app

            locks.handle_ctrl_z()
            locks.report_waits(session.note)
            code = app.run()
        sys.stdout.flush()
    except KanbanError as error:
        code = session.fail(error)
    except KeyboardInterrupt:
        code = 130
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        code = 1
    except OSError as error:
        place = f" ({error.filename})" if error.filename else ""
        code = session.fail(
            KanbanError("system_error", quoted(f"{error.strerror or error}{place}."))
        )
    with suppress(OSError):
        sys.stdout.flush()
    os._exit(code or session.exit_code)  # everything is closed, and a normal exit takes 3 ms


def _answer_poll(words: list[str]) -> bool:
    """Answer `--json runs --active [--runs-dir DIR]` without typer, which is slow to import."""
    runs_dir = None
    if "--runs-dir" in words[:-1]:
        at = words.index("--runs-dir")
        runs_dir, words = words[at + 1], words[:at] + words[at + 2 :]
    if words not in POLLS:
        return False
    from kanban.cli.listing import list_runs

    session.json, session.command, session.runs_dir = True, "runs", runs_dir
    list_runs(active=True)
    return True
