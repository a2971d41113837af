"""The entry point. Agents poll this CLI, so it imports as little as it can."""

import gc
import sys

POLLS = (
    ["--json", "runs", "--active"],
    ["runs", "--json", "--active"],
    ["runs", "--active", "--json"],
)


def main() -> None:
    gc.disable()  # it slows imports down, so `app` enables it once the command is imported
    _import_msgspec()
    from kanban.cli.output import session

    with session.until_exit():
        if not _answer_poll(sys.argv[1:]):
            from kanban.cli import app

            app.run()


def _import_msgspec() -> None:
    """Keep msgspec from importing typing_extensions, which is slow. It falls back to `typing`."""
    if "typing_extensions" not in sys.modules:
        sys.modules["typing_extensions"] = None  # type: ignore[assignment]
        import msgspec  # noqa: F401

        del sys.modules["typing_extensions"]


def _answer_poll(words: list[str]) -> bool:
    """Answer `--json runs --active [--runs-dir DIR]` without typer, which is slow to import.

    If no run is active, the views and the core are not imported either.
    """
    runs_dir = None
    if "--runs-dir" in words[:-1]:
        at = words.index("--runs-dir")
        runs_dir, words = words[at + 1], words[:at] + words[at + 2 :]
    if words not in POLLS:
        return False
    from kanban.cli.output import session

    session.json, session.command, session.runs_dir = True, "runs", runs_dir
    if session.index().maybe_active():
        from kanban.cli.listing import list_runs
        from kanban.views.run_list import Selection

        list_runs(Selection(active=True, limit=0))
    else:
        session.reply("", count=0, hasMore=False, runs=[])
    return True
