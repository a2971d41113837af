"""The entry point. Agents poll this CLI, so it imports as little as it can."""

import gc
import os
import sys

POLLS = (
    ["--json", "runs", "--active"],
    ["runs", "--json", "--active"],
    ["runs", "--active", "--json"],
)


def main() -> None:
    gc.disable()  # it slows imports down, so `app` enables it once the command is imported
    words, runs_dir = sys.argv[1:], None
    if "--runs-dir" in words[:-1]:
        at = words.index("--runs-dir")
        runs_dir, words = words[at + 1], words[:at] + words[at + 2 :]
    if words in POLLS:
        _exit_with_saved_answer(runs_dir)
    _import_msgspec()
    from kanban.cli.output import session

    with session.until_exit():
        if words in POLLS:
            from kanban.cli import poll

            poll.answer(runs_dir)
        else:
            from kanban.cli import app

            app.run()


def _exit_with_saved_answer(runs_dir: str | None) -> None:
    """It returns if there is none."""
    from kanban.cli import saved_poll

    if answer := saved_poll.load(saved_poll.path(runs_dir)):
        try:
            sys.stdout.buffer.write(answer)
            sys.stdout.flush()
        except OSError:  # as when the reader has closed the pipe
            os._exit(1)
        os._exit(0)


def _import_msgspec() -> None:
    """Keep msgspec from importing typing_extensions, which is slow. It falls back to `typing`."""
    if "typing_extensions" not in sys.modules:
        sys.modules["typing_extensions"] = None  # type: ignore[assignment]
        import msgspec  # noqa: F401

        del sys.modules["typing_extensions"]
