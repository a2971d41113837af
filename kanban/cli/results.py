"""`wait`, `result` and `diff`: reading what a run has come to."""

import math
import sys
from typing import Annotated

from typer import Argument, Option, style

from kanban.cli import follow, prose
from kanban.cli.options import AnyTask, Attempt, LatestRun, RunId
from kanban.cli.output import printable, session
from kanban.core import commands
from kanban.core.errors import KanbanError
from kanban.core.text import parse_duration
from kanban.locales import english, status_word
from kanban.operations.wait import has_settled, wait_for
from kanban.store import journal
from kanban.store.layout import RunDir
from kanban.views import diffs, report, run_view, task_reports

_COLOURS = {"@": "cyan", "+": "green", "-": "red"}  # by the first character of a patch's line


def wait(
    run: RunId,
    timeout: Annotated[str | None, Option(metavar="TIME", help="Give up after this.")] = None,
) -> None:
    """Block until a run ends or needs a person, and exit with its code."""
    directory = session.find(run)
    state = wait_for(directory, parse_duration(timeout) if timeout else math.inf)
    view = run_view.view(directory, state)
    error = report.exit_error(state, view.reason)
    if not (has_settled(state) or view.stalled):
        error = KanbanError("wait_timeout", status=state.status)

    def show() -> None:
        from kanban.cli import render, render_runs

        still = "" if has_settled(state) else "still "
        verdict = f": {view.conclusion}" if view.status == "judged" else ""
        render.echo(f"{directory.id} is {still}{status_word(view.status)}{verdict}.")
        render_runs.breaches(view)
        render_runs.advice(view)

    session.reply(show, error, run=view)


def result(
    run: LatestRun = None,
    task: Annotated[
        str | None, Argument(metavar="[TASK]", help="Only this task's report, whole.")
    ] = None,
    copy: Annotated[bool, Option("--copy", help="Also put it on the clipboard.")] = False,
    markdown: Annotated[
        bool, Option("--markdown", help="Print it as a pull request's description.")
    ] = False,
) -> None:
    """Read the verdict, the changes, the proof and the cost. Exits with the run's code."""
    directory = session.find(run)
    if task:
        _task_report(directory, task, copy)
        return
    if not (copy or markdown):
        follow.conclude(directory)
        return
    state = journal.load(directory)
    view, found = run_view.view(directory, state), report.report(directory, state)
    answer = found.answer and f"{found.answer.rstrip()}\n"
    if markdown or answer:
        from kanban.views import pull_request

        text = printable(answer or pull_request.description(view, found))
        fields = {"run": view, "result": found, "markdown": text, "copied": copy and _copy(text)}
        session.reply(text, report.exit_error(state, view.reason), **fields)
    else:
        from kanban.cli import render, render_result

        follow.conclude(directory, copied=_copy(render.plain(render_result.report(view, found))))


def _task_report(directory: RunDir, task_id: str, copy: bool) -> None:
    run = journal.load(directory)
    task = commands.find_task(run, task_id)
    text = task_reports.of_task(directory, run, task)
    shown = text or f"{task.id} is {task.status}, and has no report."
    fields = {"runId": run.run_id, "taskId": task.id, "status": task.status, "report": text}
    copied = copy and _copy(printable(text))
    session.reply(lambda: prose.show(shown), None, copied=copied, **fields)


def _copy(text: str) -> bool:
    import pyperclip

    try:
        pyperclip.copy(text)
    except pyperclip.PyperclipException:
        raise KanbanError("no_clipboard") from None
    session.note("Copied to the clipboard.")
    return True


def diff(
    run: LatestRun = None,
    task: AnyTask = None,
    stat: Annotated[bool, Option("--stat", help="Only the files and their line counts.")] = False,
    attempt: Attempt = None,
    saved: Annotated[
        bool, Option("--saved", help="Leave out what agents are still editing.")
    ] = False,
) -> None:
    """Show what a run, or one of its tasks, has changed so far, even while its agents work.

    Piped, it is a patch for `git apply`.
    """
    directory = session.find(run)
    with diffs.opened(directory, journal.load(directory), task, attempt, live=not saved) as found:
        repository, old, new, note = found.repository, found.old, found.new, english(found.note)
        fields: dict[str, object] = {"runId": directory.id, "working": found.working, "note": note}
        if session.json:
            patch = None if stat else b"".join(repository.diff(old, new)).decode(errors="replace")
            fields |= {"files": repository.stat(old, new), "diff": patch}
        session.reply(lambda: _show_diff(found, stat), None, **fields)
    sys.stdout.flush()
    session.note(note)


def _show_diff(diff: diffs.Diff, stat: bool) -> None:
    repository, old, new = diff.repository, diff.old, diff.new
    if stat:
        from kanban.cli import render, render_result

        render.show(render_result.changes(repository.stat(old, new)))
    elif not session.is_terminal:
        sys.stdout.buffer.writelines(repository.diff(old, new, binary=True))
    else:
        line = b""
        for line in repository.diff(old, new):
            text = printable(line.decode(errors="replace").rstrip("\n"))
            is_header = text.startswith(("diff ", "+++ ", "--- "))
            print(style(text, bold=True) if is_header else style(text, fg=_COLOURS.get(text[:1])))
        if not line:
            print("Nothing has changed.")
