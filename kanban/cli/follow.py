"""Following a run until it ends or needs a person, and showing its result."""

import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from kanban.cli import prose
from kanban.cli.output import printable, session
from kanban.core import status
from kanban.core.errors import KanbanError, Refused
from kanban.core.messages import say
from kanban.core.model.run import Run
from kanban.engine import supervisor
from kanban.engine.executors.local import launcher_for
from kanban.operations import control, wait
from kanban.store import journal
from kanban.store.layout import RunDir
from kanban.system import posix
from kanban.views import report, run_summary, run_view, timeline

REFRESH_SECONDS = 0.2


def drive(directory: RunDir) -> None:
    """Supervise from this process. If it dies, as with a closed terminal, another takes over."""
    suspending = threading.Event()

    def should_continue(run: Run) -> bool:
        # In a terminal a request for permission is shown, so there is no need to exit for it.
        is_due = status.needs_driving(run) if session.is_terminal else not wait.has_settled(run)
        return is_due and not suspending.is_set()

    def suspend(*_: object) -> None:
        """On Ctrl-Z, hand the run to another supervisor first, to free its slots and locks."""
        suspending.set()
        posix.wake(directory.wake_pipe)

    launcher = launcher_for(directory)
    launcher.warm_up(by_forking=threading.active_count() == 1)
    previous = signal.getsignal(signal.SIGTSTP)  # a shell has it ignored inside $(...)
    while True:
        signal.signal(signal.SIGTSTP, previous if previous == signal.SIG_IGN else suspend)
        work = _Background(lambda: supervisor.drive(directory, launcher, should_continue))
        try:
            work.show(directory)
        except KeyboardInterrupt:
            signal.signal(signal.SIGINT, signal.SIG_IGN)
            session.note("Stopping the agents. Their work is kept.")
            with suppress(Refused):  # it has just ended
                control.stop_run(directory, "Interrupted with Ctrl-C")
            work.join()
        signal.signal(signal.SIGTSTP, previous)
        if work.error or not suspending.is_set():
            break
        suspending.clear()
        signal.raise_signal(signal.SIGTSTP)
    if error := work.error:
        resume = run_summary.command(directory, "resume RUN")
        code = getattr(error, "code", "system_error")
        raise KanbanError(code, say("problem.cannot_go_on", error=error, resume=resume))


def watch(directory: RunDir) -> None:
    """Only reads. Ctrl-C ends the watching, and not the run."""
    work = _Background(
        lambda: wait.wait_for(directory, is_over=lambda run: not status.needs_driving(run))
    )
    work.show(directory)
    if work.error:
        raise work.error


class _Background(threading.Thread):
    def __init__(self, work: Callable[[], object]) -> None:
        super().__init__(daemon=True)
        self._work = work
        self.error: Exception | None = None
        self.start()

    def run(self) -> None:
        try:
            self._work()
        except Exception as error:
            self.error = error

    def show(self, directory: RunDir) -> None:
        with _display(directory) as refresh:
            while self.is_alive():
                refresh()
                self.join(REFRESH_SECONDS)


def conclude(
    directory: RunDir, with_exit_code: bool = True, may_hold: bool = False, **fields: Any
) -> None:
    """Show the report. With `may_hold`, a run that is held counts as a success."""
    run = journal.load(directory)
    view, result = run_view.view(directory, run), report.report(directory, run)

    def show() -> None:
        from kanban.cli import render, render_result, render_runs

        if result.answer is not None:
            prose.show(result.answer)
            if session.is_terminal:
                render_runs.advice(view)
            return
        render.show(render_result.report(view, result))
        render_runs.advice(view)
        if result.publish:
            render.echo("\nTo open a pull request", "bold")
            render.echo("\n".join(f"  {command}" for command in result.publish))

    exits_with_0 = not with_exit_code or (may_hold and report.is_held(run))
    error = None if exits_with_0 else report.exit_error(run, view.reason)
    session.reply(show, error, run=view, result=result, **fields)


@contextmanager
def _display(directory: RunDir) -> Iterator[Callable[[], None]]:
    if session.json:
        yield lambda: None
    elif session.is_terminal:
        from kanban.cli import render_runs

        with render_runs.live(directory) as refresh:
            yield refresh
    else:
        history = timeline.Timeline(directory)
        # A question's standard output is only its answer.
        stream = sys.stderr if journal.load(directory).is_question else sys.stdout

        def print_new_events() -> None:
            for moment in history.read():
                line = f"{moment.at.astimezone():%H:%M:%S} {printable(moment.text)}"
                print(line, file=stream, flush=True)

        yield print_new_events
        print_new_events()
        print(file=stream)
